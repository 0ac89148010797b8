"""All that it takes to predict: feature steps, a reduction and a rule."""

from functools import reduce
from typing import cast

import numpy as np

from ..data.dataset import FeatureMap, features
from ..numerics.record import Array, Matrix, Record
from ..numerics.threads import one_blas_thread
from .reductions import Reduction
from .rules import LinearRule, Rule


class Predictor(Record):
    steps: tuple[FeatureMap, ...]
    reduction: Reduction
    rule: Rule | None = None
    """Without one, the predictor gives the scores."""
    floor: float | Array | None = None

    def scores(self, x: Matrix) -> Array:
        """What the rule takes: the reduction, and then any covariates."""
        return self.from_features(features(self.steps, x))

    def from_features(self, x: Matrix) -> Array:
        """`scores`, of rows that have been through the steps."""
        p = len(self.reduction.mean)
        if x.shape[1] == p:
            return self.reduction.scores(x)
        return np.hstack([self.reduction.scores(x[:, :p]), x[:, p:]])

    def __call__(self, x: Matrix) -> Array:
        """The predicted targets, with NaN in a row that lacks a predictor."""
        return self.from_scores(self.scores(x))

    def from_scores(self, scores: Array) -> Array:
        if self.rule is None:
            return scores[:, : self.reduction.ndir].copy()
        gaps = np.isnan(scores)
        if gaps.any():
            values = self.rule(np.where(gaps, 0.0, scores))
            values = np.where(gaps.any(axis=1, keepdims=True), np.nan, values)
        else:
            values = self.rule(scores)
        return values if self.floor is None else np.maximum(values, self.floor)

    def coefficients(self) -> Array:
        """The intercept and slopes of a linear rule, with a column for each target."""
        with one_blas_thread():  # Waking its threads would cost more than these products.
            return self.uncentred(self.centred_coefficients())

    def centred_coefficients(self) -> Array:
        rule, d = cast(LinearRule, self.rule), self.reduction.ndir
        slopes = np.dot(self.reduction.slopes, rule.slopes[:d])
        return np.vstack([rule.intercept, slopes, rule.slopes[d:]])

    def uncentred(self, coefficients: Array) -> Array:
        """From those of the centred features, in place, the coefficients of the predictors."""
        mean = self.reduction.mean
        coefficients[0] -= mean @ coefficients[1 : 1 + len(mean)]
        return reduce(lambda own, step: step.pull_back(own), self.steps[::-1], coefficients)
