"""The width of prediction intervals."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtrit

from ...data.dataset import Data
from ...numerics.linalg import centred, weighted_mean
from ...numerics.quantiles import mid_ranks
from ...numerics.record import Array, Record
from .sandwich import standard_error_of_mean
from .widths import Widths, learn_widths

_MOST_KEPT = 2000
"""More errors than this are kept as so many quantiles, so that results do not grow with n."""
_LOCAL_LEVELS = np.r_[0:0.79:0.1, 0.8:0.94:0.025, 0.95:0.991:0.01, 0.995, 0.998, 0.999, 1]
"""Those at which local quantiles are kept."""
_WINDOW = 0.15
"""The standard deviation, in ranks, of the predictions that count as near: about a third of all."""
_PRIOR_ROWS = 30.0
"""All errors together count as this many near ones, which steadies a small sample."""
_FEWEST_LOCAL = 100
"""With fewer errors, a window would hold too few beyond its 95% point."""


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
    local: Array | None = None
    """At each point of the widths' grid, quantiles of the sizes near it. They follow what a smooth
    scale cannot, such as a tail that is longer at one end."""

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
        repeats = np.ones(len(order)) if rows.counts is None else rows.counts[order].clip(1)
        sizes, weights = np.repeat(np.abs(errors[order]), 2), weights[order]
        levels, local = _levels(weights, repeats, worth), None
        if worth >= _FEWEST_LOCAL:
            nearness = _nearness(predicted[order], weights, widths.grid, worth)
            each = (
                _levels(weights * own, repeats, worth * _share(own, weights)) for own in nearness
            )
            local = np.array([np.interp(_LOCAL_LEVELS, own, sizes) for own in each])
        if len(sizes) > 2 * _MOST_KEPT:
            coarse = np.linspace(levels[0], levels[-1], _MOST_KEPT)
            sizes, levels = np.interp(coarse, levels, sizes), coarse
        return cls(sizes, levels, mean_square, worth - 1, mean_variance, widths, local)

    def half_width(self, alpha: float, predicted: Array, mean_se: Array) -> Array:
        """Of the interval about each prediction that holds a new response with chance 1 − alpha."""
        half = self._quantile(alpha, predicted) * self._remoteness(mean_se)
        if self.widths is None:
            return half
        drift = ndtri(1 - alpha / 2) * self.widths.drift(predicted)
        return np.hypot(half * self.widths.at(predicted), drift)

    def _quantile(self, alpha: float, predicted: Array) -> Array | float:
        if not len(self.sizes) or 1 - alpha > self.levels[-1]:
            # The scales' mean square takes that of the errors to that of the relative sizes.
            unit = 1.0 if self.widths is None else np.square(self.widths.scales).mean()
            normal = stdtrit(self.df, 1 - alpha / 2) * np.sqrt(self.mean_square / unit)
            return max(normal, self.sizes.max(initial=0))
        if self.local is None or self.widths is None:
            return np.interp(1 - alpha, self.levels, self.sizes)
        on_grid = [np.interp(1 - alpha, _LOCAL_LEVELS, own) for own in self.local]
        return np.interp(predicted, self.widths.grid, on_grid)

    def _remoteness(self, mean_se: Array) -> Array:
        """Rows far from the centre have less certain predictions, and so wider intervals."""
        if self.mean_variance is None or not self.mean_square:
            return np.ones(len(mean_se))
        # At least a quarter of the error is taken to be noise, however uncertain the fit.
        noise = max(self.mean_square - self.mean_variance, self.mean_square / 4)
        return np.sqrt((noise + mean_se**2) / (noise + self.mean_variance))


def _levels(weights: Array, repeats: Array, worth: float) -> Array:
    """A new error is under the k-th of m with chance k/(m + 1).

    A row that is counted c times stands for the ranks from its first repeat to its last.
    """
    ranks = np.cumsum(weights)[:, None] - np.outer(weights * (1 - 1 / repeats), [1, 0])
    return ranks.ravel() / weights.sum() * worth / (worth + 1)


def _nearness(predicted: Array, weights: Array, grid: Array, worth: float) -> Iterator[Array]:
    """For each point of the grid, how much each error counts there."""
    table = mid_ranks(predicted, weights)
    ranks = np.interp(predicted, *table)
    for centre in np.interp(grid, *table):
        window = np.exp(-np.square((ranks - centre) / _WINDOW) / 2)
        near = worth * _share(window, weights)
        yield near * window / weighted_mean(window, weights) + _PRIOR_ROWS


def _share(factors: Array, weights: Array) -> float:
    """Of the errors' worth, the share that is left when they count so unequally (Kish's)."""
    return float(weighted_mean(factors, weights) ** 2 / weighted_mean(factors**2, weights))
