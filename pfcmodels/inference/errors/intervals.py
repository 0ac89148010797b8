"""The width of prediction intervals."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ...data.dataset import Data
from ...numerics.linalg import centred, weighted_mean
from ...numerics.record import Array, Record
from .sandwich import standard_error_of_mean
from .widths import Widths, learn_widths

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
    widths: Widths | None = None
    """If given, the sizes are relative to its scale at each prediction."""

    @classmethod
    def observed(cls, predicted: Array, rows: Data, mean_variance: float | None) -> "ErrorSizes":
        """From the held-out predictions of these rows."""
        errors = rows.y - predicted
        mean_square = float(weighted_mean(errors**2, rows.weights))
        widths, errors = learn_widths(predicted, errors, rows)
        order, weights, n = np.argsort(np.abs(errors)), rows.frequencies, rows.n
        # The errors are worth as many independent ones as would fix their mean size as closely.
        worth, sizes = n, np.abs(errors)[:, None]
        if not rows.is_plain and np.ptp(sizes):
            sizes = centred(sizes, weights)
            variance = standard_error_of_mean(sizes, rows)[0] ** 2
            worth = float(np.clip(weighted_mean(sizes**2, weights)[0] / variance, 2, n))
        # A row that is counted c times stands for the ranks from its first repeat to its last.
        repeats = np.ones(len(order)) if rows.counts is None else rows.counts.clip(1)
        ranks = np.cumsum(weights[order])[:, None] - np.outer(
            (weights * (1 - 1 / repeats))[order], [1, 0]
        )
        sizes, levels = np.repeat(np.abs(errors[order]), 2), ranks.ravel() / n * worth / (worth + 1)
        if len(sizes) > 2 * _MOST_KEPT:
            coarse = np.linspace(levels[0], levels[-1], _MOST_KEPT)
            sizes, levels = np.interp(coarse, levels, sizes), coarse
        return cls(sizes, levels, mean_square, worth - 1, mean_variance, widths)

    def half_width(self, alpha: float, predicted: Array, mean_se: Array) -> Array:
        """Of the interval about each prediction that holds a new response with chance 1 − alpha."""
        half = self._unscaled(alpha, mean_se)
        if self.widths is None:
            return half
        drift = ndtri(1 - alpha / 2) * self.widths.drift(predicted)
        return np.hypot(half * self.widths.at(predicted), drift)

    def _unscaled(self, alpha: float, mean_se: Array) -> Array:
        # The scales' mean square takes that of the errors to that of the relative sizes.
        unit = 1.0 if self.widths is None else np.square(self.widths.scales).mean()
        normal = stdtrit(self.df, 1 - alpha / 2) * np.sqrt(self.mean_square / unit)
        if len(self.sizes) and 1 - alpha <= self.levels[-1]:
            typical = np.interp(1 - alpha, self.levels, self.sizes)
        else:
            typical = max(normal, self.sizes.max(initial=0))
        if self.mean_variance is None or not self.mean_square:
            return np.full(len(mean_se), typical)
        # Rows far from the centre have less certain predictions, and so wider intervals.
        # At least a quarter of the error is taken to be noise, however uncertain the fit.
        noise = max(self.mean_square - self.mean_variance, self.mean_square / 4)
        return typical * np.sqrt((noise + mean_se**2) / (noise + self.mean_variance))
