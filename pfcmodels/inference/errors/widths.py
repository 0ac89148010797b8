"""How the size of the error changes with the prediction.

log E(y − ŷ)² is a quadratic in the rank of ŷ, fitted to held-out errors by gamma regression. A term
with Wald statistic W is shrunk by (1 − c/W)₊, so that without evidence the width is constant.
"""

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import centred, reciprocal, weighted_cross, weighted_mean
from ...numerics.quantiles import mid_ranks
from ...numerics.record import Array, Record
from .sandwich import standard_error_of_mean

_EVIDENCE = np.array([1.0, 2.0])
"""c for the slope, which makes it an empirical Bayes estimate, and for the rarer bend."""
_FEWEST_ROWS = 20
"""Fewer errors cannot show a trend in their size."""
_LEVELS = np.linspace(0, 1, 21)
"""The ranks at which the curve is kept."""
_STEPS = 12
"""Of Fisher scoring, which gains about a digit in two."""
_DRIFT = 0.25
"""Beyond the predictions seen, a standard deviation of this share of the excess is added."""


class Widths(Record):
    """The relative size of the error along a grid that spans the held-out predictions."""

    grid: Array
    scales: Array

    def at(self, predicted: Array) -> Array:
        return np.interp(predicted, self.grid, self.scales)

    def drift(self, predicted: Array) -> Array:
        """The standard deviation that extrapolation adds. No data can measure it."""
        return _DRIFT * np.abs(predicted - predicted.clip(self.grid[0], self.grid[-1]))


def learn_widths(predicted: Array, errors: Array, rows: Data) -> tuple[Widths, Array]:
    """The widths, and each error over the scale that the other rows give it."""
    weights, sizes = rows.frequencies, np.abs(errors)
    distinct, ranks = mid_ranks(predicted, weights)
    grid = np.unique(np.interp(_LEVELS, ranks, distinct))
    flat = Widths(grid, np.ones(len(grid)))
    units = len(sizes) if rows.groups is None else rows.groups.max() + 1
    if min(units, len(distinct), np.count_nonzero(sizes)) < _FEWEST_ROWS:
        return flat, errors

    rank = np.interp(np.append(predicted, grid), distinct, ranks) - 0.5
    terms, on_grid = np.split(_orthonormal_terms(rank, weights), [len(sizes)])
    slopes = np.zeros(2)
    for _ in range(_STEPS):
        # The information is the identity. Short steps keep one huge error from overshooting.
        slopes += weighted_mean(terms * _excess(sizes, terms @ slopes, weights), weights).clip(
            -0.5, 0.5
        )
    pulls = terms * _excess(sizes, terms @ slopes, weights)
    variances = np.square(standard_error_of_mean(centred(pulls, weights), rows))
    kept = (1 - _EVIDENCE * variances * reciprocal(slopes**2)).clip(0) * (slopes != 0)
    if not kept.any():
        return flat, errors
    # Without its own row, or group, the slopes would be less that part of the score equation.
    codes = np.arange(len(sizes)) if rows.groups is None else rows.groups
    own = np.column_stack([np.bincount(codes, pull * weights / rows.n)[codes] for pull in pulls.T])
    log_scales = (terms * (slopes - own) * kept).sum(axis=1)
    return Widths(grid, np.exp(on_grid @ (slopes * kept))), errors / np.exp(log_scales)


def _orthonormal_terms(rank: Array, weights: Array) -> Array:
    """The linear and quadratic terms, orthonormal over the first rows, which have the weights."""
    n, terms = len(weights), np.column_stack([rank, rank**2])
    terms -= weighted_mean(terms[:n], weights)
    return np.linalg.solve(
        np.linalg.cholesky(weighted_cross(terms[:n], terms[:n], weights)), terms.T
    ).T


def _excess(sizes: Array, log_scales: Array, weights: Array) -> Array:
    """(e²/E e² − 1)/2, as a column. Squares follow the tail, which is what an interval needs."""
    ratios = np.square(sizes / np.exp(log_scales))
    return (ratios / weighted_mean(ratios, weights) - 1)[:, None] / 2
