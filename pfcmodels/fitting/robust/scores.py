"""How far each row lies from the rest, in its predictors and in its response."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from ...numerics.blocks import spans
from ...numerics.linalg import reciprocal
from ...numerics.record import Array
from .pilot import Pilot

_BULK = 0.85
"""Spreads are this quantile of the deviations: it sees a long tail, but not 15% of errors."""
_FLOOR = 1e-3
"""Added to each variance, so that a nearly exact relation among columns need not hold exactly."""
_MOST_TRUSTED = 500
"""More rows would cost time, and a gross error needs no finer fit to show."""
_ROUNDS = 4
"""The trusted rows seldom change after the second."""
_TRUSTED_DISTANCE, _TRUSTED_RESIDUAL = 2.5, 3.5
"""Well inside the cutoffs, so that a doubtful row cannot hide others like it."""
_NEIGHBOURS = 3
"""The fewest whose median is not moved by one that has an error itself."""
_LONG_TAIL = 1.5
"""A residual r in log y allows a score of (r/1.5)²: at r = 3 it is no longer a long tail."""


def spread(deviations: Array) -> Array:
    """Of each column, on the scale of a normal standard deviation."""
    return np.quantile(np.abs(deviations), _BULK, axis=0, method="lower") / ndtri(0.5 + _BULK / 2)


def standardised(x: Array) -> tuple[Array, Array]:
    """The columns that vary, in spreads from their medians; and which of them are measurements.

    An indicator, or a column that is mostly one value, has rare values by nature.
    """
    z = x - np.median(x, axis=0)
    z = z[:, z.any(axis=0)]
    scale = spread(z)
    is_extreme = (z == z.min(axis=0)) | (z == z.max(axis=0))
    is_measured = ((z == 0).mean(axis=0) <= 0.5) & ~is_extreme.all(axis=0) & (scale > 0)
    scale[~is_measured] = z[:, ~is_measured].std(axis=0)
    z /= scale
    return z, is_measured


def distances(z: Array, y: Array, units: Array, is_discrete: bool) -> Array:
    """Each row's distance from the centre, in multiples of what the bulk stays within.

    It is the greater of two. The held-out Mahalanobis distance sees a broken relation among the
    columns. The plain one sees a shift along their main axes, which the first misses when p > n.
    """
    if not z.shape[1]:
        return np.zeros(len(z))

    def relative(squares: Array) -> Array:
        ratios = np.sqrt(squares * reciprocal(np.quantile(squares, [_BULK], method="lower")))
        # A small class may lie far from the others.
        return ratios / np.maximum(_class_medians(ratios, y), 1) if is_discrete else ratios

    # The start is strict, since equal errors, such as rows of zeros, would vouch for each other.
    plain = relative(np.square(z).sum(axis=1))

    def score(pilot: Pilot) -> Array:
        return np.maximum(relative(pilot.leverages(_FLOOR)), plain)

    return _settled(score, z, y, units, plain <= 1, _TRUSTED_DISTANCE)


def number_misfits(z: Array, y: Array, units: Array, usable: Array) -> Array:
    """Each row's held-out residual in spreads. If log y fits better, it must be large there too."""
    views, slopes = _views(y)
    targets = views - np.median(views, axis=0)
    if not (scale := spread(targets)).all() or len(np.unique(y)) == 2:
        return np.zeros(len(y))
    targets /= scale
    sample = np.flatnonzero(_sampled(z, y) & usable)

    def misfits(pilot: Pilot) -> Array:
        errors = np.hstack([np.divide(*pilot.residuals(own[:, None])) for own in targets.T])
        noise = np.maximum(spread(errors[usable]), np.sqrt(_FLOOR))
        sizes = _beyond_neighbours(errors / noise, z, units, sample)
        # Box and Cox's criterion: the noise over the geometric mean of the transform's slope.
        best = (noise * scale / slopes).argmin()
        return np.minimum(sizes[:, 0], (sizes[:, best] / _LONG_TAIL) ** 2 if best else np.inf)

    start = np.abs(targets).min(axis=1) <= _TRUSTED_RESIDUAL
    return _settled(misfits, z, y, units, start, _TRUSTED_RESIDUAL, usable)


def class_misfits(z: Array, y: Array, units: Array, usable: Array) -> Array:
    """For a row that is predicted to be of another class, its margin's shortfall in spreads.

    The margin is the held-out prediction of its own indicator, less the greatest of the others.
    """
    is_own = y[:, None] == np.unique(y)

    def misfits(pilot: Pilot) -> Array:
        errors, widths = pilot.residuals(1.0 * is_own)
        predicted = is_own - errors
        margins = predicted[is_own] - np.where(is_own, -np.inf, predicted).max(axis=1)
        usual = _class_medians(margins, y)
        shortfalls = (usual - margins) / widths[:, 0]
        shortfalls /= max(spread(shortfalls[usable]), np.sqrt(_FLOOR))
        return np.where((margins < 0) & (usual > 0), shortfalls, 0.0)

    return _settled(misfits, z, y, units, usable, _TRUSTED_RESIDUAL, usable)


def _settled(
    score: Callable[[Pilot], Array],
    z: Array,
    y: Array,
    units: Array,
    trusted: Array,
    limit: float,
    usable: Array | bool = True,
) -> Array:
    """Score all rows from the trusted ones, trust those within the limit, and repeat."""
    sampled = _sampled(z, y)
    scores, trusted = np.zeros(len(y)), trusted & usable & sampled
    for _ in range(_ROUNDS):
        rows = np.flatnonzero(trusted)
        if len(np.unique(units[rows])) < 2:
            break
        scores = score(Pilot(z, rows, units))
        before, trusted = trusted, (scores <= limit) & usable & sampled
        if (before == trusted).all():
            break
    return scores


def _sampled(z: Array, y: Array) -> Array:
    """All rows, or some that are evenly spaced in y, whatever their order."""
    sampled = np.zeros(len(y), bool)
    ranks = np.linspace(0, len(y) - 1, min(len(y), _MOST_TRUSTED)).round().astype(int)
    sampled[np.lexsort((z[:, -1], z[:, 0], y))[ranks]] = True
    return sampled


def _views(y: Array) -> tuple[Array, Array]:
    """y, and its logarithm if the bulk is positive and skewed; and the usual slope of each in y."""
    low, middle, high = np.quantile(y, [1 - _BULK, 0.5, _BULK])
    if low < 0 or high - middle <= middle - low:
        return y[:, None], np.ones(1)
    # asinh(y/c) is log y + constant for y ≫ c, is finite at 0, and has the slope 1/√(c² + y²).
    bend = (middle or high) / 10
    slope = np.exp(-np.log(np.hypot(bend, y.clip(low, high))).mean())
    return np.column_stack([y, np.arcsinh(y / bend)]), np.array([1, slope])


def _beyond_neighbours(errors: Array, z: Array, units: Array, sample: Array) -> Array:
    """The errors' sizes, less what the nearest rows share: that is curvature, not a mistake."""
    sizes, known = np.abs(errors), z[sample]
    doubtful = np.flatnonzero(sizes[:, 0] > _TRUSTED_RESIDUAL)
    for block in spans(len(doubtful), _MOST_TRUSTED):
        rows = doubtful[block]
        gaps = np.square(known).sum(axis=1) - 2 * z[rows] @ known.T
        gaps[units[rows, None] == units[sample]] = np.inf
        shared = np.median(errors[sample[np.argsort(gaps)[:, :_NEIGHBOURS]]], axis=1)
        sizes[rows] = np.minimum(sizes[rows], np.abs(errors[rows] - shared))
    return sizes


def _class_medians(values: Array, y: Array) -> Array:
    labels, codes = np.unique(y, return_inverse=True)
    return np.array([np.median(values[y == label]) for label in labels])[codes]
