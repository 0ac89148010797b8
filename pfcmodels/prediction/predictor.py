"""All that it takes to predict: feature steps, a reduction and a rule."""

from typing import cast

import numpy as np

from ..data.dataset import FeatureMap, features
from ..numerics.record import Array, Matrix, Record
from .reductions import Reduction
from .rules import LinearRule, Rule


class Predictor(Record):
    steps: tuple[FeatureMap, ...]
    reduction: Reduction
    rule: Rule | None = None
    """Without one, the predictor gives the scores."""

    def scores(self, x: Matrix) -> Array:
        return self.reduction.scores(features(self.steps, x))

    def __call__(self, x: Matrix) -> Array:
        """The predicted targets, with NaN in a row that lacks a predictor."""
        return self.from_scores(self.scores(x))

    def from_scores(self, scores: Array) -> Array:
        if self.rule is None:
            return scores.copy()
        gaps = np.isnan(scores)
        if not gaps.any():
            return self.rule(scores)
        values = self.rule(np.where(gaps, 0.0, scores))
        return np.where(gaps.any(axis=1, keepdims=True), np.nan, values)

    def coefficients(self) -> Array:
        """(1 + p) × targets: the intercept and slopes of a linear rule."""
        rule, reduction = cast(LinearRule, self.rule), self.reduction
        coefficients = np.empty((len(reduction.mean) + 1, len(rule.intercept)))
        np.dot(reduction.directions, rule.slopes, out=coefficients[1:])
        coefficients[0] = rule.intercept - reduction.mean @ coefficients[1:]
        return coefficients
