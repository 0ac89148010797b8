"""What OLS, ridge, LASSO and PLS share: one linear rule, chosen from a path."""

from dataclasses import replace
from typing import Self, cast

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import reciprocal, weighted_mean
from ...numerics.record import Array
from ...prediction.reductions import Reduction
from ...prediction.rules import LinearRule, Rule
from ...selection.curves import Tuning
from ...selection.folds import Plan
from ...selection.validation import CrossValidation
from ..estimator import Estimator, Fit, Fitted


class PathFit(Reduction):
    on_scores: Array
    """The slopes of y on the scores; for several targets, a column for each."""
    path: Array
    """p × grid; for several targets, p × grid × targets."""
    grid: Array
    chosen: int

    @classmethod
    def of(cls, data: Data, path: Array, grid: Array, chosen: int) -> "PathFit":
        """With a direction for each target."""
        m, slopes = data.moments(), path[:, chosen].reshape(len(path), -1)
        length = np.linalg.norm(slopes, axis=0)
        on_scores = length if path.ndim == 2 else np.diag(length)
        return cls(m.mean, slopes * reciprocal(length), m.varies, on_scores, path, grid, chosen)

    def concealed(self, rows: int) -> Self:
        fit, own = super().concealed(rows), [self.chosen]
        # The paths of ridge and PLS lie in the rows' span. The LASSO's, with its zeros, does not.
        if self.varies.sum() < rows or not self.path[self.varies].all():
            return fit
        return replace(fit, path=self.path[:, own], grid=self.grid[own], chosen=0)


class Regression(Estimator):
    no_errors = "the coefficients are biased by design"

    def check(self, data: Data) -> None:
        self.check_response(data)
        super().check(data)

    def check_response(self, data: Data) -> None:
        data.response.require_numbers(
            self.title, "Convert it to numbers, or use pfc(), pls() or lad()."
        )

    def solve(self, cv: CrossValidation) -> tuple[PathFit, Tuning | None]:
        raise NotImplementedError

    def fit(self, data: Data, plan: Plan) -> Fitted:
        reduction, tuning = self.solve(CrossValidation(data, plan))
        return Fitted(Fit(self, reduction, "linear", data.steps, tuning), data, plan)

    def rule(self, fitted: Fitted, method: str) -> Rule:
        level = weighted_mean(fitted.data.targets, fitted.data.weights)
        slopes = cast(PathFit, fitted.fit.reduction).on_scores
        return LinearRule(level, slopes.reshape(len(slopes), len(level)))
