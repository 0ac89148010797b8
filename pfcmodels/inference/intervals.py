"""The width of prediction intervals."""

import numpy as np
from scipy.special import stdtrit

from ..numerics.record import Array, Record

_MOST_KEPT = 2000


class ErrorSizes(Record):
    """The distribution of |y − ŷ| for new rows: as observed, or else Student's t."""

    sizes: Array
    levels: Array
    """The probability that a new error is no larger than each size."""
    mean_square: float
    df: float
    mean_variance: float | None
    """The part of `mean_square` that is the variance of ŷ at an average row, if that is known."""

    @classmethod
    def observed(cls, errors: Array, weights: Array, mean_variance: float | None) -> "ErrorSizes":
        order = np.argsort(np.abs(errors))
        n, sizes, counts = weights.sum(), np.abs(errors[order]), weights[order]
        # A row of weight w stands for the ranks from its first repeat to its last.
        ranks = np.cumsum(counts)[:, None] - np.outer(np.maximum(counts - 1, 0), [1, 0])
        sizes, levels = np.repeat(sizes, 2), ranks.ravel() / (n + 1)
        if len(sizes) > 2 * _MOST_KEPT:
            coarse = np.linspace(levels[0], levels[-1], _MOST_KEPT)
            sizes, levels = np.interp(coarse, levels, sizes), coarse
        return cls(sizes, levels, float(weights @ errors**2 / n), n - 1, mean_variance)

    def half_width(self, alpha: float, mean_se: Array) -> Array:
        normal = stdtrit(self.df, 1 - alpha / 2) * np.sqrt(self.mean_square)
        if len(self.sizes) and 1 - alpha <= self.levels[-1]:
            typical = np.interp(1 - alpha, self.levels, self.sizes)
        else:
            typical = max(normal, self.sizes.max(initial=0))
        if self.mean_variance is None or not self.mean_square:
            return np.full(len(mean_se), typical)
        # Rows far from the centre have less certain predictions, and so wider intervals.
        noise = max(self.mean_square - self.mean_variance, self.mean_square / 4)
        return typical * np.sqrt((noise + mean_se**2) / (noise + self.mean_variance))
