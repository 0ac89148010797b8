"""Errors that are independent given y: what the isotropic and the diagonal Δ share."""

from dataclasses import field, replace

import numpy as np

from ...data.dataset import Data
from ...inference.dimension import permutation_pvalue
from ...inference.ladder import Ladder, Simulation
from ...inference.quick_structure import Evidence, evidence, residual_df
from ...inference.references import chi_square
from ...inference.structure import Test
from ...numerics.checks import Unavailable
from ...numerics.moments import Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from ...selection.folds import Plan
from ...selection.validation import CrossValidation
from ..estimator import Fitted
from .base import ClosedForm, Regularised


class Independent(ClosedForm):
    def from_moments(self, m: Moments, ndir: int) -> PFCFit:
        raise NotImplementedError

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        return self.from_moments(m, ndir)

    def pooled(self, variances: Array) -> Array:
        """Each predictor's own error variance, as this structure constrains it."""
        return variances

    def eigenvalue_unit(self, variances: Array) -> float:
        """What takes the eigenvalues of Δ⁻¹Σfit to those that it reports."""
        return 1.0

    def dimension_pvalue(
        self, data: Data, draws: Simulation, fit: PFCFit, statistic: float
    ) -> float:
        return permutation_pvalue(data, fit, *draws)

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, draws: Simulation | None
    ) -> Test:
        """Whether the tested rows of Γ are zero."""
        fit, m = self.estimate(data, ndir), data.moments()
        without = self.from_moments(replace(m, cross=m.cross * ~tested), ndir)
        statistic, df = max(2 * (fit.llf - without.llf), 0.0), ndir * int((tested & m.varies).sum())
        if draws is None:
            return Test(statistic, df, chi_square(statistic, df))
        own = replace(data, x=data.x[:, np.flatnonzero(tested)])
        return Test(statistic, df, permutation_pvalue(own, self.estimate(own, 0), *draws))

    def misfit(self, data: Data) -> float:
        testable = data.in_memory and data.p > 1 and residual_df(data) >= 3
        return self.pvalue(evidence(data)) if testable else 1.0

    def pvalue(self, found: Evidence) -> float:
        return found.independent


class Sparse(Regularised):
    """Regularised loadings under independent errors. The plain fit decides the dimension."""

    plain: Independent = field(kw_only=True)

    @property
    def structure(self) -> str:
        return self.plain.name

    def fit(self, data: Data, plan: Plan) -> Fitted:
        ndir = replace(self.plain, ndir=self.ndir).fit(data, plan).fit.reduction.ndir
        if not ndir:
            raise Unavailable(f"ndir={self.ndir!r} leaves no direction to regularise. Use ndir=1.")
        return replace(self, ndir=ndir).tune(CrossValidation(data, plan), [ndir])

    def ladder(self, data: Data, draws: Simulation | None) -> Ladder:
        return self.plain.ladder(data, draws)

    def misfit(self, data: Data) -> float:
        return self.plain.misfit(data)
