"""The default: the simplest Δ that the data support."""

from dataclasses import replace
from typing import cast

from scipy import sparse

from ...data.dataset import Data
from ...inference.ladder import Simulation
from ...inference.quick_structure import Evidence, evidence, is_tall, residual_df
from ...numerics.checks import ColumnError, TooLargeError
from ...numerics.moments import Detail
from ...selection.curves import Tuning
from ...selection.folds import Plan
from ..estimator import Fitted
from .base import PFCEstimator
from .diagonal import Diagonal
from .independent import Independent
from .isotropic import Isotropic
from .shrunk import Shrunk
from .unstructured import Unstructured

_EQUAL_LEVEL, _INDEPENDENT_LEVEL = 0.002, 0.006
"""Under 1% in all, so that data from the paper's model nearly always get the paper's fit."""
_AMPLE = 10
"""Rows a predictor. With so many, least squares errs at most a tenth more than the truth does."""
_WORTH = 1.1
"""With fewer, shrinkage must cut the CV error by this factor to be worth the standard errors."""
_MOST_DENSE = 2e8
"""Numbers. A sparse matrix that is larger is not made dense unless the user asks for it."""


class Suited(PFCEstimator):
    name = "auto"

    def check(self, data: Data) -> None:
        data.moments(Detail.ROOT if is_tall(data) else Detail.DIAGONAL)

    def independent(self, data: Data) -> Independent:
        """For the fits that need independent errors."""
        return Isotropic() if _tested(data).equal > _EQUAL_LEVEL else Diagonal()

    def fit(self, data: Data, plan: Plan) -> Fitted:
        fitted, reason = self._chosen(data, plan)
        return replace(fitted, fit=replace(fitted.fit, reason=reason))

    def _chosen(self, data: Data, plan: Plan) -> tuple[Fitted, str]:
        found, p, rows = _tested(data), data.p, residual_df(data)
        if found.independent > _INDEPENDENT_LEVEL:
            if found.equal > _EQUAL_LEVEL:
                reason = "no evidence that the errors are correlated or differ in variance"
                return Isotropic(self.ndir).fit(data, plan), reason
            reason = f"the errors differ in variance ({stated(found.equal)}) but seem uncorrelated"
            return Diagonal(self.ndir).fit(data, plan), reason

        correlated = f"the errors are correlated ({stated(found.independent)})"
        obstacle = _obstacle(data)
        if obstacle is None and rows >= _AMPLE * p:
            return Unstructured(self.ndir).fit(data, plan), f"{correlated}, and the rows suffice"
        if sparse.issparse(data.x) and data.size > _MOST_DENSE:
            reason = f"{correlated}, but a shrunk Delta would need this sparse matrix to be dense"
            return Diagonal(self.ndir).fit(data, plan), reason
        stand_in, ndir = Diagonal() if obstacle else Unstructured(), self.ndir
        if ndir in ("aic", "bic", "lrt"):
            ndir = stand_in.ladder(data, Simulation(seed=plan.seed)).choose(cast(str, ndir))
        if ndir == 0:
            return stand_in.at(0, data, plan), f"{correlated}, and the fit has no direction"
        shrunk = Shrunk(ndir, stand_in=stand_in).fit(data, plan)
        if obstacle is not None:
            return shrunk, f"{correlated}, and {obstacle}"
        curve = cast(Tuning, shrunk.fit.tuning)
        if (gain := curve.error[-1] / curve.error[curve.index]) > _WORTH:
            return shrunk, f"{correlated}, and shrinkage cuts the CV error by {1 - 1 / gain:.0%}"
        reason = f"{correlated}, and shrinkage would gain little"
        return Unstructured(self.ndir).fit(data, plan), reason


def _tested(data: Data) -> Evidence:
    """With one predictor all structures are the same, and with so few rows none can be told."""
    return Evidence(1.0, 1.0) if data.p == 1 or residual_df(data) < 3 else evidence(data)


def _obstacle(data: Data) -> str | None:
    """Why an unstructured Δ will not do."""
    if 2 * data.p > data.n - data.ncovariates or data.p >= len(data.y) - data.f.shape[1]:
        return f"the rows are too few for an unstructured Delta of {data.p:,} predictors"
    try:
        Unstructured().check(data)
        Unstructured().estimate(data, 1)
    except ColumnError as error:
        return f"predictor {{{error.column}}} is a linear function of others or of the response"
    except TooLargeError:
        return "an unstructured Delta would not fit in memory"
    return None


def stated(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"
