"""Errors that are independent given y: what the isotropic and the diagonal Δ share."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import field, replace

import numpy as np

from ...data.dataset import Data
from ...inference.errors.standard_errors import StandardErrors
from ...inference.hypotheses.permutation import permutation_pvalue
from ...inference.hypotheses.predictors import loading_ratio
from ...inference.hypotheses.quick_structure import Evidence, effective_df, evidence
from ...inference.hypotheses.references import Test
from ...inference.ladder import Ladder, Reference
from ...numerics.checks import Unavailable
from ...numerics.moments import Moments, is_fused
from ...numerics.record import Array
from ...numerics.threads import one_blas_thread
from ...prediction.reductions import PFCFit
from ...prediction.rules import Rule
from ...selection.folds import Plan
from ...selection.validation import CrossValidation
from ..estimator import Fitted
from .base import ClosedForm, Regularised
from .unstructured import Unstructured, unstructured_obstacle


class Independent(ClosedForm):
    def from_moments(self, m: Moments, ndir: int) -> PFCFit:
        raise NotImplementedError

    def check(self, data: Data) -> None:
        with _cores_for_passes(data):
            super().check(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        with _cores_for_passes(data):
            return super().fit(data, plan)

    def linear_rule(self, fitted: Fitted, fit: PFCFit) -> Rule:
        with _cores_for_passes(fitted.data):
            return super().linear_rule(fitted, fit)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        return self.from_moments(m, ndir)

    def pooled(self, variances: Array) -> Array:
        """Each predictor's own error variance, as this structure constrains it."""
        return variances

    def eigenvalue_unit(self, variances: Array) -> float:
        """What takes the eigenvalues of Δ⁻¹Σfit to those that it reports."""
        return 1.0

    def dimension_pvalue(
        self, data: Data, reference: Reference, fit: PFCFit, statistic: float
    ) -> float:
        if not reference.is_exact:
            return self.robust_pvalue(data, fit.ndir)
        if data.covariates is not None:
            raise Unavailable('Adjusted rows cannot be permuted. Use method="calibrated".')
        return permutation_pvalue(data, fit, reference.permutations, reference.seed)

    def robust_pvalue(self, data: Data, ndir: int) -> float:
        raise NotImplementedError

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, reference: Reference | None
    ) -> Test:
        """Whether the tested rows of Γ are zero, which is d = 0 for those predictors alone."""
        ratio = loading_ratio(data, self.from_moments, self.estimate(data, ndir), tested)
        if reference is None:
            return ratio
        own = replace(data, x=data.x[:, np.flatnonzero(tested)])
        return ratio._replace(
            pvalue=self.dimension_pvalue(own, reference, self.estimate(own, 0), 0.0)
        )

    def standard_errors(self, fitted: Fitted) -> StandardErrors:
        errors = super().standard_errors(fitted)
        if errors.params is None or (doubt := _doubt(fitted)) is None:
            return errors
        doubt = fitted.predictor("linear").uncentred(doubt)
        return replace(errors, params=np.hypot(errors.params, doubt))

    def covariance(self, fitted: Fitted) -> Array:
        own, doubt = super().covariance(fitted), _doubt(fitted)
        return own if doubt is None else own + doubt @ doubt.T

    def misfit(self, data: Data) -> float:
        testable = data.in_memory and data.p > 1 and effective_df(data) >= 3
        return self.pvalue(evidence(data)) if testable else 1.0

    def pvalue(self, found: Evidence) -> float:
        return found.independent


def _cores_for_passes(data: Data) -> AbstractContextManager[None]:
    """After even a dot product, BLAS threads spin and take cores from the compiled pass."""
    return one_blas_thread() if is_fused(data.x, data.f.shape[1]) else nullcontext()


def _doubt(fitted: Fitted) -> Array | None:
    """The error in the centred coefficients that comes of having chosen independence by a test.

    A correlation that is too weak to detect still biases the slopes, by several standard errors
    if the signal is strong. Their gap b from the unstructured slopes estimates that bias, and
    2bb′/(p − 1) is added to the covariance. The test pools p − 1 such gaps, so the more there are,
    the less of each can hide from it. The factor 2 balances, in simulation, coverage that is too
    low when a correlation is missed against coverage that is too high when there is none.
    """
    data, fit = fitted.data, fitted.fit
    if not fit.reason or data.p == 1 or unstructured_obstacle(data):
        return None
    general = Unstructured().at(fit.reduction.ndir, data, fitted.plan)
    own, other = (each.predictor("linear").centred_coefficients() for each in (fitted, general))
    return (own - other) * np.sqrt(2 / (data.p - 1))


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

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        return self.plain.ladder(data, reference)

    def misfit(self, data: Data) -> float:
        return self.plain.misfit(data)
