"""Learn the domain of a fit. Training rows lie too close, so its limits are from held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.special import ndtri, stdtrit

from ..data.dataset import Data
from ..data.spectra import SpectralStep, is_spectrum
from ..numerics.blocks import gather, varying
from ..numerics.checks import require_memory
from ..numerics.linalg import column_squares
from ..numerics.quantiles import weighted_quantiles
from ..numerics.record import Array
from ..numerics.threads import one_blas_thread
from ..prediction.domain import Domain, Subspace
from ..prediction.spikes import Spikes
from .folds import Folds, Plan

_LEVEL = 0.99
"""Of each limit, so that about 2% of ordinary rows are over one or the other."""
_AXES = 1.3
"""Times √n. Too few leave a spike hidden in Q, and too many dilute the leading ones in T²."""
_MOST_AXES = 40
"""Enough for the smooth variation of spectra."""
_ROWS_PER_AXIS = 5
"""Fewer would fix an axis badly, and axes that span the rows could rebuild them."""
_GROSS = 25.0
"""A row five times as far out as nine in ten others is an error, and must not set a limit."""
_SPIKE = 2.0
"""A spike is this many times the limit of ordinary bends, so that it adds almost no false flags."""
_FOLDS, _MOST_FOLDS = 5, 20
"""Each costs an eigendecomposition. The user's own are followed, if they are this few."""


@dataclass(frozen=True)
class Survey:
    domain: Domain
    rows: Array
    """Those that the domain was learned from."""
    distances: Array
    """Their T² and Q when they were held out."""
    is_spiked: Array


def survey(data: Data, plan: Plan) -> Survey:
    """The domain of these features and covariates."""
    rows = data.spaced_rows(_affordable_rows(data.x.shape[1]))
    own, width = data.responses(rows), data.x.shape[1]
    units = len(rows) if own.groups is None else own.groups.max() + 1
    folds = _folds(own, rows, plan)
    columns, x = _varying_part(data, rows)
    require_memory(4.0 * x.size, f"T² and Q of {x.shape[1]:,} predictors", "Use predict().")
    spikes, is_spiked = None, np.zeros(len(rows), bool)
    is_prepared = any(isinstance(step, SpectralStep) for step in data.steps)
    if len(columns) > 2 and (is_prepared or is_spectrum(replace(own, x=x))):
        spikes, is_spiked = _spikes(columns, x, own.frequencies, folds, units)
    if data.covariates is not None:
        columns = np.append(columns, width + np.arange(data.ncovariates))
        x = np.hstack([x, data.covariates[rows]])
    most = int(min(_AXES * np.sqrt(units), units // _ROWS_PER_AXIS, _MOST_AXES))
    with one_blas_thread():
        whole = principal_subspace(x, own.frequencies, most)
        distances = np.empty((len(rows), 2))
        for train, test in folds:
            part = principal_subspace(x[train], own.frequencies[train], len(whole.variances))
            distances[test] = part.distances(x[test])
    limits = np.array([upper_limit(values, own.frequencies, units) for values in distances.T])
    # Where the axes leave nothing, Q is rounding error. A feature's variance is 1.
    limits = np.maximum(limits, 1e-12 * x.shape[1])
    whole = Subspace(columns[whole.columns], whole.mean, whole.spreads, whole.axes, whole.variances)
    return Survey(Domain(whole, limits, spikes), rows, distances, is_spiked)


def _spikes(
    columns: Array, x: Array, weights: Array, folds: Folds, units: int
) -> tuple[Spikes, Array]:
    """The check, and which of these rows fail it when they are held out."""
    heights, every = np.empty(len(x)), np.arange(len(columns))
    for train, test in folds:
        heights[test] = Spikes.learn(every, x[train], weights[train]).heights(x[test])
    # Heights are standard deviations, so that a limit below 1 could only be rounding error.
    limit = _SPIKE * max(np.sqrt(upper_limit(heights**2, weights, units)), 1)
    is_spiked = heights > limit
    whole = Spikes.learn(columns, x[~is_spiked], weights[~is_spiked])
    return replace(whole, scale=whole.scale / limit), is_spiked


def principal_subspace(x: Array, weights: Array, most: int) -> Subspace:
    """Up to `most` leading axes of the standardised rows, and at most half of their rank."""
    columns, shares = np.flatnonzero(varying(x)), weights / weights.sum()
    z = x[:, columns].astype(float, copy=False)
    mean = shares @ z
    z -= mean
    z *= np.sqrt(shares)[:, None]
    spreads = np.sqrt(column_squares(z))
    z /= spreads
    if not (size := min(z.shape)) or not most:
        return Subspace(columns, mean, spreads, np.empty((len(columns), 0)), np.empty(0))
    is_wide = size < len(columns)
    gram = z @ z.T if is_wide else z.T @ z
    values, vectors = eigh(gram, subset_by_index=[max(size - 2 * most, 0), size - 1])
    count = max(int((values > 1e-10 * values[-1]).sum()) // 2, 1)
    values, vectors = values[-count:], vectors[:, -count:]
    axes = z.T @ vectors / np.sqrt(values) if is_wide else vectors
    # An axis that is mostly one row would hide errors like that row, and give the row away.
    shared = np.square(z @ axes).max(axis=0) < values / 2
    return Subspace(columns, mean, spreads, axes[:, shared], values[shared])


def upper_limit(values: Array, weights: Array, units: int) -> float:
    """What a new row's value stays under with probability `_LEVEL`.

    It is the observed quantile or, if that is more, the prediction limit of a log-normal law
    through the median and the ninth decile, which reaches beyond the largest of few values.
    """
    median, decile = weighted_quantiles(values, weights, np.array([0.5, 0.9]))
    usual = (values <= _GROSS * decile) | (decile == 0)
    observed = weighted_quantiles(values[usual], weights[usual], np.array([_LEVEL]))[0]
    # No more spread than a χ² on 1 degree of freedom has, which also serves a median of 0.
    ratio = decile / max(median, decile / 6) if decile else 1.0
    reach = stdtrit(max(units - 1, 2), _LEVEL) * np.sqrt(1 + 1 / units) / ndtri(0.9)
    return float(max(observed, decile * ratio ** (reach - 1)))


def _affordable_rows(width: int) -> int:
    """So many that an eigendecomposition takes a tenth of a second, and a copy about 64 MB."""
    return 5000 if width <= 200 else int(np.clip(2**23 // width, 100, 600))


def _varying_part(data: Data, rows: Array) -> tuple[Array, Array]:
    """Which columns vary in these rows, and their values. Empty sparse columns stay sparse."""
    x = data.x[rows] if sparse.issparse(data.x) else gather(data.x, rows)
    columns = np.flatnonzero(varying(x))
    return columns, gather(x, slice(None), columns)


def _folds(own: Data, rows: Array, plan: Plan) -> Folds:
    if isinstance(plan.cv, Folds) and plan.cv.is_partition and len(plan.cv) <= _MOST_FOLDS:
        labels = np.unique(plan.cv.test[rows].argmax(axis=1), return_inverse=True)[1]
        if labels.any():
            return Folds.from_labels(labels)
    return Folds.stratified(own, _FOLDS, plan.seed)
