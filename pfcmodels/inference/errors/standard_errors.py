"""Sandwich standard errors for PFC: the variance of the rows' influences, whatever the true Δ."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from ...data.dataset import Data
from ...data.densify import centred_matrix
from ...numerics.blocks import TILE, centred_blocks
from ...numerics.checks import Unavailable, require_memory
from ...numerics.linalg import column_squares, embed
from ...numerics.record import Array, Record
from ...prediction.predictor import Predictor
from ...prediction.reductions import PFCFit
from .influence import Metric, fixed_distances, influences
from .sandwich import by_unit, degrees_of_freedom, left, left_out, row_shares, unit_squares

_MOST_NOISE = 0.5
"""A direction whose squared standard errors sum to more than this is mostly noise."""
_MOST_BETAS = 400
"""The cost of standard errors grows with the square of this."""


class StandardErrors(Record):
    """NaN or None where no valid figure exists."""

    params: Array | None
    """A row for each parameter, and a column for each target."""
    df: float
    gamma: Array | None = None
    beta: Array | None = None
    directions: Array | None = None
    standardized: Array | None = None
    gamma_beta: Array | None = None
    reason: str = ""
    """Why `params` has none."""


def standard_errors(data: Data, fit: PFCFit, metric: type[Metric]) -> StandardErrors:
    """β is reported in the coordinates of the user's basis."""
    p, r = data.p, data.f.shape[1]
    if not fit.ndir or fit.eigenvalues[-1] <= 1e-14 * fit.eigenvalues[0]:
        raise Unavailable("the fit has no direction, or one of no strength")
    if (needed := 2 * max(p, r) + data.ncovariates) > data.n:
        raise Unavailable(f"with p = {p:,} they need {needed:,} rows. See screen() and bootstrap()")
    if fit.beta.size > _MOST_BETAS:
        raise Unavailable(f"beta has more than {_MOST_BETAS} entries. See bootstrap()")
    if not data.in_memory:
        raise Unavailable("they need the training rows in memory")
    to_user, own = np.linalg.inv(data.triangle).T, metric(data, fit)
    predictor = Predictor(data.steps, fit)

    def as_reported() -> Iterator[tuple[slice, Sequence[Array]]]:
        for rows, block in influences(data, fit, own):
            params = block.params.reshape(-1, block.params.shape[2]).T
            params = predictor.uncentred(_with_constants(params, fit))
            params = params.T.reshape(*block.params.shape[:2], -1)
            yield rows, block._replace(params=params, beta=np.tensordot(block.beta, to_user, 1))

    params, gamma, beta, directions, standardized = map(np.sqrt, unit_squares(as_reported(), data))
    # A direction that is not pinned down has no local approximation, nor have those after it.
    unit = fit.delta.variances[fit.varies]
    noise = (gamma**2 / unit).sum(axis=1) / (fit.gamma[fit.varies].T ** 2 / unit).sum(axis=1)
    vague = np.where(np.logical_or.accumulate(~(noise <= _MOST_NOISE)), np.nan, 1.0)[:, None]
    beta = np.hypot(beta, np.square(gamma).sum(axis=1, keepdims=True) / 2 * (fit.beta @ to_user))
    gamma = _unit_vector_errors(gamma, fit.gamma[fit.varies].T)
    directions = _unit_vector_errors(directions, fit.directions[fit.varies].T)

    def full(values: Array) -> Array:
        return np.where(fit.varies[:, None], embed(values.T, fit.varies), np.nan)

    params[:, 1 + np.flatnonzero(~fit.varies)] = np.nan
    estimates = (
        full(gamma * vague),
        beta * vague,
        full(directions * vague),
        full(standardized * vague),
    )
    return StandardErrors(params.T, degrees_of_freedom(data, own.regressors), *estimates)


def slope_errors(data: Data) -> Array:
    """Of each predictor's regression on the user's basis, p × r: HC3, or CR3 with groups.

    At d = r those slopes are Γ̂β̂, whatever Δ is and however large p.
    """
    m, shares = data.moments(), row_shares(data)[:, None]
    weights, slopes = data.f @ np.linalg.inv(data.triangle).T * shares, m.cross / m.n
    if data.groups is None:
        distances = fixed_distances(data) + column_squares(data.f.T)
        weights /= left(distances, data, slice(None))[:, None]
        squares = np.zeros(slopes.T.shape)
        for rows, x in centred_blocks(data.x, m.mean, max(TILE // len(m.mean), 16)):
            x -= np.dot(data.f[rows], slopes)
            squares += np.square(x, out=x).T @ weights[rows] ** 2
    else:
        errors = left_out(centred_matrix(data) - data.f @ slopes, data.f, data)
        sums = (next(by_unit([(slice(None), errors * own[:, None])], data)) for own in weights.T)
        squares = np.transpose([column_squares(own) for own in sums])
    return np.where(m.varies[:, None], np.sqrt(squares), np.nan)


def _with_constants(rows: Array, fit: PFCFit) -> Array:
    """Give the constant predictors rows of zeros, after the first row and before any covariates."""
    others = np.ones(len(rows) - fit.varies.sum(), bool)
    return embed(rows, np.concatenate([others[:1], fit.varies, others[1:]]))


def _unit_vector_errors(errors: Array, estimates: Array) -> Array:
    """Count the length that noise adds to a vector, which grows with p/n.

    With v the sum of the squared errors of a unit vector, its length is too high by a factor of
    √(1 + v) ≈ 1 + v/2. That biases β up, and shrinks the unit-length entries and their errors.
    """
    noise = np.square(errors).sum(axis=1, keepdims=True)
    return np.hypot(errors * np.sqrt(1 + noise), noise / 2 * estimates)


def centred_covariance(data: Data, fit: PFCFit, metric: type[Metric]) -> Array:
    """Of the prediction at x̄, the slopes and those of the whitened covariates."""
    p, count = len(fit.mean), data.targets.shape[1]
    require_memory(3.0 * p * p * count, f"The covariance of {p:,} slopes", "Use bse.")
    blocks = (
        (rows, own.params.reshape(len(own.params), -1))
        for rows, own in influences(data, fit, metric(data, fit))
    )
    units = (np.split(own, count, axis=1) for own in by_unit(blocks, data))
    totals = cast(Array, sum(np.array([own.T @ own for own in each]) for each in units))
    found = [_with_constants(_with_constants(own, fit).T, fit) for own in totals]
    return found[0] if count == 1 else np.array(found)
