"""The default: the simplest Δ that the data support."""

from dataclasses import replace
from typing import cast

from ...data.dataset import Data
from ...inference.hypotheses.quick_structure import Evidence, effective_df, evidence, is_tall
from ...inference.ladder import Reference
from ...numerics.moments import Detail
from ...numerics.threads import cores_for_folds
from ...selection.folds import Plan
from ..estimator import Fitted
from ..reducer import BY_LIKELIHOOD
from .base import PFCEstimator
from .diagonal import Diagonal
from .independent import Independent
from .isotropic import Isotropic
from .shrunk import Shrunk, stand_in
from .unstructured import Unstructured, unstructured_obstacle

_EQUAL_LEVEL, _INDEPENDENT_LEVEL = 0.002, 0.006
"""Under 1% in all, so that data from the paper's model nearly always get the paper's fit."""
_AMPLE = 5
"""Rows a predictor. With so many, least squares errs a quarter more than the truth at most.

The rule does not look at the fit, since a choice that did would bias the intervals.
"""


class Suited(PFCEstimator):
    name = "auto"

    def check(self, data: Data) -> None:
        with cores_for_folds(data.size):
            data.moments(Detail.ROOT if is_tall(data) else Detail.DIAGONAL)

    def independent(self, data: Data) -> Independent:
        """For the fits that need independent errors."""
        return Isotropic() if _tested(data).equal > _EQUAL_LEVEL else Diagonal()

    def fit(self, data: Data, plan: Plan) -> Fitted:
        with cores_for_folds(data.size):
            fitted, reason = self._chosen(data, plan)
        return replace(fitted, fit=replace(fitted.fit, reason=reason))

    def _chosen(self, data: Data, plan: Plan) -> tuple[Fitted, str]:
        found, p, has_rows = _tested(data), data.p, is_ample(data)
        # Among few predictors a missed correlation biases the slopes, and a false one costs little.
        if found.independent > max(_INDEPENDENT_LEVEL, has_rows / max(p, 4) ** 2):
            if found.equal > _EQUAL_LEVEL:
                reason = "no evidence that the errors are correlated or differ in variance"
                return Isotropic(self.ndir).fit(data, plan), reason
            reason = f"the errors differ in variance ({stated(found.equal)}) but seem uncorrelated"
            return Diagonal(self.ndir).fit(data, plan), reason

        correlated = f"the errors are correlated ({stated(found.independent)})"
        obstacle = unstructured_obstacle(data) if has_rows else None
        if has_rows and not obstacle:
            return Unstructured(self.ndir).fit(data, plan), f"{correlated}, and the rows suffice"
        ndir, shrunk = self.ndir, Shrunk(has_stand_in=True)
        if ndir in BY_LIKELIHOOD:
            ndir = shrunk.ladder(data, Reference()).choose(cast(str, ndir))
        if ndir == 0:
            return stand_in(data).at(0, data, plan), f"{correlated}, but the fit has no direction"
        if not has_rows:
            obstacle = f"an unstructured one needs {_AMPLE * p:,} independent rows"
        return replace(shrunk, ndir=ndir).fit(data, plan), f"{correlated}, and {obstacle}"


def is_ample(data: Data, rows_each: int = _AMPLE) -> bool:
    return data.effective_n - data.ncovariates >= rows_each * data.p


def is_correlated(data: Data) -> bool:
    return _tested(data).independent <= _INDEPENDENT_LEVEL


def _tested(data: Data) -> Evidence:
    """With one predictor all structures are the same, and with so few rows none can be told."""
    return Evidence(1.0, 1.0) if data.p == 1 or effective_df(data) < 3 else evidence(data)


def stated(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"
