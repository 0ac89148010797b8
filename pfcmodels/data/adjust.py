"""Covariates, which are in the model and the prediction but are never reduced or penalised.

The partial model X | y, W ~ N(μ + AW + Γβf(y), Δ) is the ordinary one for what a regression on W
leaves of X and of f.
"""

from dataclasses import field, replace
from typing import Self

import numpy as np

from ..numerics.blocks import dense, varying
from ..numerics.checks import NotFiniteError, Unavailable, require_memory
from ..numerics.linalg import column_squares, regress, weighted_cross, weighted_mean, whitening
from ..numerics.record import Array, Matrix
from .bases import Basis
from .dataset import Data, FeatureMap

_EXPLAINED = 1e-20
"""A predictor that keeps less than this share of its variance is a function of the covariates."""


class Adjust(FeatureMap):
    """Takes (X, W) to (X − wA, w), where w = (W − centre)·white has unit covariance."""

    count: int
    """How many of the last columns are W."""
    given: Basis | None = None
    """If not None, A comes from a regression on W and this basis together."""
    centre: Array = field(default_factory=lambda: np.empty(0))
    white: Array = field(default_factory=lambda: np.empty(0))
    slopes: Array = field(default_factory=lambda: np.empty(0))
    explained: Array = field(default_factory=lambda: np.empty(0))
    """The predictors that W determines. They become their mean, `level`."""
    level: Array = field(default_factory=lambda: np.empty(0))

    def learn(self, data: Data) -> Self:
        n, width = data.require_in_memory("adjust").x.shape
        require_memory(4.0 * n * width, f"Adjusting {n:,} × {width:,} predictors", "Use fewer.")
        if not np.isfinite(rows := dense(data.x)).all():
            raise NotFiniteError("The predictors or the covariates hold NaN or inf.")
        mean = weighted_mean(rows - rows[0], data.weights) + rows[0]
        x, own = np.split((rows - mean) * varying(rows), [-self.count], axis=1)
        white = whitening(own, data.weights)
        if white.shape[1] >= n - 2:
            raise Unavailable(
                f"{white.shape[1]} covariates leave too few of the {n} rows. Use fewer."
            )
        w = design = own @ white
        if self.given is not None:
            design = np.hstack([w, data.response.evaluate(self.given, data.y, data.weights).white])
        slopes = regress(design, x, data.weights)[: w.shape[1]]
        explained = column_squares(x - w @ slopes) <= _EXPLAINED * column_squares(x)
        level, centre = np.split(mean, [-self.count])
        return replace(
            self, centre=centre, white=white, slopes=slopes, explained=explained, level=level
        )

    def __call__(self, x: Matrix) -> Array:
        x, own = np.split(dense(x), [-self.count], axis=1)
        w = (own - self.centre) @ self.white
        return np.hstack([np.where(self.explained, self.level + 0 * x, x - w @ self.slopes), w])

    def prepare(self, data: Data) -> Data:
        x, w = np.split(self(data.x), [len(self.level)], axis=1)
        of_f, baseline = (
            w @ weighted_cross(w, own, data.weights) for own in (data.f, data.targets)
        )
        return replace(data, x=x, f=data.f - of_f, covariates=w, baseline=baseline)

    def pull_back(self, coefficients: Array) -> Array:
        intercept, slopes, on_w = np.split(coefficients, [1, 1 + len(self.level)])
        on_covariates = self.white @ (on_w - self.slopes @ slopes)
        return np.vstack([intercept - self.centre @ on_covariates, slopes, on_covariates])
