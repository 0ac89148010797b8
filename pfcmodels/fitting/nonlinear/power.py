"""The Box–Cox transform of a skewed response, and the way back to its mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from ...numerics.linalg import centred, weighted_mean
from ...numerics.quantiles import weighted_quantiles
from ...numerics.record import Array
from ...prediction.rules import Rule

_POWERS = np.linspace(0, 1, 11)
"""From the logarithm to no transform at all."""
_ERRORS = 50
"""So many quantiles stand for the distribution of the errors."""


class Smearing(Rule):
    """E[y | score] as the mean of T⁻¹(score + e) over errors e (Duan's smearing estimate).

    T⁻¹(score) alone would be nearer the median, and too low.
    """

    power: float
    origin: float
    unit: float
    level: float
    spread: float
    """T(y) is (boxcox((y − origin)/unit, power) − level)/spread."""
    errors: Array
    low: float
    high: float
    """Bounds on T(y). T⁻¹ grows so fast that above `high` its tangent takes over."""

    def __call__(self, scores: Array) -> Array:
        shifted = scores + self.errors
        ratios = inv_boxcox(
            self.level + self.spread * shifted.clip(self.low, self.high), self.power
        )
        # The slope of inv_boxcox is its value to the power 1 − λ.
        ratios += ratios ** (1 - self.power) * self.spread * (shifted - self.high).clip(0)
        return self.origin + self.unit * ratios.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class Transformed:
    """A response under the power, from 0 to 1, that makes it most nearly normal."""

    power: float
    origin: float
    unit: float
    level: float
    spread: float
    values: Array
    """T(y), as a column with mean 0 and variance 1."""

    @classmethod
    def of(cls, y: Array, weights: Array | None) -> Self:
        mean, least = float(weighted_mean(y, weights)), float(y.min())
        # A response that reaches 0 is measured from a little below its least value.
        origin = 0.0 if least > 0 else least - (mean - least) / 10
        ratios = (y - origin) / (mean - origin)
        table = boxcox(ratios[:, None], _POWERS)
        variances = weighted_mean(np.square(centred(table, weights)), weights)
        # The normal log-likelihood per row, with the Jacobian of the transform.
        k = (_POWERS * weighted_mean(np.log(ratios), weights) - np.log(variances) / 2).argmax()
        level, spread = float(weighted_mean(table[:, k], weights)), float(np.sqrt(variances[k]))
        values = (table[:, [k]] - level) / spread
        return cls(float(_POWERS[k]), origin, mean - origin, level, spread, values)

    def smearing(self, errors: Array, weights: Array) -> Smearing:
        """The rule back to y, given held-out errors in T(y)."""
        levels = (np.arange(_ERRORS) + 0.5) / _ERRORS
        quantiles = weighted_quantiles(errors.astype(np.float32), weights, levels)
        least, most = inv_boxcox(
            self.level + self.spread * np.sort(self.values[:, 0])[[0, -1]], self.power
        )
        ends = boxcox([least / 2, most + (most - least) / 10], self.power)
        low, high = (ends - self.level) / self.spread
        transform = (self.power, self.origin, self.unit, self.level, self.spread)
        return Smearing(*transform, quantiles - quantiles.mean(), float(low), float(high))
