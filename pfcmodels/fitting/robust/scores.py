"""How far each row lies from the rest, in its predictors and in its response."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from ...numerics.blocks import TILE, spans
from ...numerics.linalg import column_squares, reciprocal, whitener
from ...numerics.record import Array
from .pilot import Pilot

CUTOFF = 4.0
"""Normal errors pass it once in 16,000 rows. So far out, trimming barely moves a standard error."""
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
_TRACE = 3.0
"""Leaving out one of m rows lowers its own label's prediction by 1/m. Noise of 3/m hides that."""
_LONG_TAIL = 1.5
"""A residual r in log y allows a score of (r/1.5)²: at r = 3 it is no longer a long tail."""


def spread(deviations: Array) -> Array:
    """Of each column, on the scale of a normal standard deviation."""
    rank = int(_BULK * (len(deviations) - 1))
    return np.sort(np.abs(deviations), axis=0)[rank] / ndtri(0.5 + _BULK / 2)


def standardised(x: Array) -> tuple[Array, Array]:
    """The columns that vary, in spreads from their medians; and which of them are measurements.

    An indicator, or a column that is mostly one value, has rare values by nature.
    """
    z, is_measured, count = np.empty(x.shape, order="F"), np.empty(x.shape[1], bool), 0
    # A few contiguous columns at a time, which stay in cache while they are sorted.
    for span in spans(x.shape[1], max(4 * TILE // len(x), 8)):
        own = np.array(x[:, span], order="F")
        own = own[:, np.ptp(own, axis=0) > 0]
        ordered = np.sort(own, axis=0)
        is_extreme = (own == ordered[0]) | (own == ordered[-1])
        own -= ordered[[(len(x) - 1) // 2, len(x) // 2]].mean(axis=0)
        scale = spread(own)
        is_rare = ((own == 0).mean(axis=0) > 0.5) | is_extreme.all(axis=0) | (scale == 0)
        scale[is_rare] = own[:, is_rare].std(axis=0)
        places = slice(count, count := count + len(scale))
        z[:, places], is_measured[places] = own / scale, ~is_rare
    return z[:, :count], is_measured[:count]


def distances(z: Array, y: Array, units: Array, is_discrete: bool) -> Array:
    """Each row's distance from the centre, in multiples of what the bulk stays within.

    It is the greater of two. The held-out Mahalanobis distance sees a broken relation among the
    columns. The plain one sees a shift along their main axes, which the first misses when p > n.
    """
    if not z.shape[1]:
        return np.zeros(len(z))

    def relative(squares: Array, rows: Array) -> Array:
        ratios = np.sqrt(squares * reciprocal(np.quantile(squares, [_BULK], method="lower")))
        # A small class may lie far from the others.
        return ratios / np.maximum(_class_medians(ratios, y[rows]), 1) if is_discrete else ratios

    def score(pilot: Pilot, rows: Array) -> Array:
        scores = plain.copy()
        scores[rows] = np.maximum(relative(pilot.leverages(_FLOOR, rows), rows), plain[rows])
        return scores

    every, sample = np.arange(len(y)), np.flatnonzero(_sampled(z, y))
    # The start is strict, since equal errors, such as rows of zeros, would vouch for each other.
    plain = relative(column_squares(z.T), every)
    pilot = _settled(partial(score, rows=sample), z, y, units, plain <= 1, _TRUSTED_DISTANCE)
    return score(pilot, every) if pilot else np.zeros(len(y))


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
        allowed = (sizes[:, best] / _LONG_TAIL) ** 2 if best else np.inf
        # A row that is beyond the tail does harm by its residual in y, which is what is squared.
        return np.where(allowed > CUTOFF, sizes[:, 0], np.minimum(sizes[:, 0], allowed))

    start = np.abs(targets).min(axis=1) <= _TRUSTED_RESIDUAL
    pilot = _settled(misfits, z, y, units, start, _TRUSTED_RESIDUAL, usable)
    return misfits(pilot) if pilot else np.zeros(len(y))


def class_misfits(z: Array, y: Array, units: Array, usable: Array) -> Array:
    """For a row that is nearer to another class, how many spreads it lies from its own toward it.

    Distances are those of discriminant analysis on the held-out predictions of the indicators.
    The greatest prediction would not do: a class that lies between two others seldom has it.
    """
    codes = np.unique(y, return_inverse=True)[1]
    indicators, rows = np.eye(codes.max() + 1)[codes], np.arange(len(y))

    def misfits(pilot: Pilot) -> Array:
        errors, widths = pilot.residuals(indicators)
        points = indicators - errors
        centres = np.array([np.median(points[own > 0], axis=0) for own in indicators.T])
        points -= centres[codes]
        within = points[pilot.trusted]
        white = whitener((within.T @ within + _TRACE**2 / pilot.m * np.eye(len(centres))) / pilot.m)
        points, centres = points @ white, centres @ white
        # With a and b the centres, (x − a)′(b − a) is over |b − a|²/2 if x is nearer to b.
        along, apart = points @ centres.T, cdist(centres, centres)[codes]
        along -= along[rows, codes, None]
        excess = along - apart**2 / 2
        excess[rows, codes] = -np.inf
        rival = rows, excess.argmax(axis=1)
        shifts = along[rival] * reciprocal(apart[rival])
        shifts = (shifts - _class_medians(shifts, y)) / widths[:, 0]
        # Classes differ in spread, and a wide one must not lose its edge.
        pooled = max(spread(shifts[usable]), np.sqrt(_FLOOR))
        spreads = [max(spread(shifts[own > 0]), pooled) for own in indicators.T]
        return np.where(excess[rival] > 0, shifts / np.array(spreads)[codes], 0.0)

    pilot = _settled(misfits, z, y, units, usable, _TRUSTED_RESIDUAL, usable)
    return misfits(pilot) if pilot else np.zeros(len(y))


def _settled(
    score: Callable[[Pilot], Array],
    z: Array,
    y: Array,
    units: Array,
    trusted: Array,
    limit: float,
    usable: Array | bool = True,
) -> Pilot | None:
    """Score the rows from the trusted ones, trust those within the limit, and repeat."""
    sampled, pilot = _sampled(z, y), None
    trusted = trusted & usable & sampled
    for left in reversed(range(_ROUNDS)):
        rows = np.flatnonzero(trusted)
        if len(np.unique(units[rows])) < 2:
            break
        pilot, before = Pilot(z, rows, units), trusted
        if not left or (before == (trusted := (score(pilot) <= limit) & usable & sampled)).all():
            break
    return pilot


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
