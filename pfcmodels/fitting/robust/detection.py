"""Which rows hold gross errors, and whether they are enough to matter."""

import numpy as np

from ...data.copies import copies
from ...data.dataset import Data
from ...data.responses import Response, Tabulated
from ...data.several import Several
from ...numerics.blocks import dense
from ...numerics.checks import require_memory
from ...numerics.record import Array
from ..outliers import Outliers
from .scores import CUTOFF, class_misfits, distances, number_misfits, standardised

_FLAT_DISTANCE = 2.0
"""A dead reading is told from a row of true zeros by being at least this far out."""
_FEWEST_FLAT = 5
"""Fewer measurements could be equal by chance."""
_FEWEST_ROWS = 12
"""Fewer have no bulk to judge a row by."""
_MOST = 0.25
"""A greater share of the observations is a part of the population, not a set of errors."""
_ALLOWANCE = 64.0
"""A squared score of 8, which one true row of a small, heavy-tailed sample can reach."""


def find_outliers(data: Data) -> Outliers:
    """Weights play no part, and copies of a row are judged as one."""
    raw = (data.source or data).require_in_memory("robust=True")
    n, p = raw.x.shape
    require_memory(4.0 * n * p, f"Checking {n:,} × {p:,} predictors", "Use robust=False.")
    x, codes = np.asarray(dense(raw.x), float), copies(raw.x, raw.y)
    if data.has_gaps:
        x = data.steps[0].prepare(raw).x
    first = slice(None) if codes is None else np.unique(codes, return_index=True)[1]
    y = raw.y[first]
    units = np.arange(len(y)) if raw.groups is None else raw.groups[first]
    far, misfit = _scores(x[first], y, units, raw.response)
    if codes is not None:
        far, misfit = far[codes], misfit[codes]
    scores = np.where(far > CUTOFF, far, misfit)
    rows = np.flatnonzero(_spared(scores > CUTOFF, raw))
    return Outliers(rows, far[rows] > CUTOFF, scores[rows])


def harmful(found: Outliers, data: Data) -> Outliers | None:
    """Those in x, in y or in both, if they alone would double the variance there.

    An ordinary row's squared score is about 1, so all of them together give about n, or n for each
    of several responses.
    """
    counts = data.row_counts
    kinds = found.in_predictors.astype(int)
    totals = np.bincount(kinds, counts[found.rows] * found.scores**2, 2)
    limits = (counts.sum() + _ALLOWANCE) * np.array([len(data.response.names), 1])
    if not (own := (totals > limits)[kinds]).any():
        return None
    return Outliers(found.rows[own], found.in_predictors[own], found.scores[own], is_chosen=True)


def _scores(x: Array, y: Array, units: Array, response: Response) -> tuple[Array, Array]:
    z, is_measured = standardised(x)
    if len(y) < _FEWEST_ROWS or not z.shape[1]:
        return np.zeros(len(y)), np.zeros(len(y))
    # A few large groups cannot stand in for each other, and no row of one has a twin to hide it.
    if len(np.unique(units)) < _FEWEST_ROWS:
        units = np.arange(len(y))
    far = distances(z if is_measured.all() else z[:, is_measured], y, units, response.is_discrete)
    if is_measured.sum() >= _FEWEST_FLAT:
        # Spectra vary most in their level, so that a row of zeros is not far out by itself.
        distant = np.flatnonzero(far > _FLAT_DISTANCE)
        far[distant[np.ptp(x[distant], axis=1) == 0]] *= CUTOFF
    return far, _misfits(z, y, units, far <= CUTOFF, response)


def _misfits(z: Array, y: Array, units: Array, usable: Array, response: Response) -> Array:
    """Of several responses, the worst. A time is not judged, since only its rank is fitted."""
    if not isinstance(response, Tabulated):
        return (class_misfits if response.is_discrete else number_misfits)(z, y, units, usable)
    worst = np.zeros(len(y))
    for own in response.observed(y).T if isinstance(response, Several) else ():
        rows = np.flatnonzero(~np.isnan(own))
        if usable[rows].sum() >= _FEWEST_ROWS:
            found = number_misfits(z[rows], own[rows], units[rows], usable[rows])
            worst[rows] = np.maximum(worst[rows], found)
    return worst


def _spared(is_out: Array, data: Data) -> Array:
    """These flags, less those that would take away half of a class, or much of the sample."""
    counts = data.row_counts
    if data.response.is_discrete:
        is_lost = 2 * np.bincount(data.y, counts * is_out) >= np.bincount(data.y, counts)
        is_out = is_out & ~is_lost[data.y]
    return is_out & (counts @ is_out <= _MOST * counts.sum())
