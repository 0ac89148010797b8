"""Sandwich standard errors for PFC: the variance of the rows' influences, whatever the true Δ."""

import numpy as np

from ..data.dataset import Data
from ..numerics.checks import Unavailable, require_memory
from ..numerics.linalg import column_squares, embed
from ..numerics.record import Array, Record
from ..prediction.reductions import PFCFit
from .influence import Metric, influences

_MOST_NOISE = 0.5
"""A direction whose squared standard errors sum to more than this is mostly noise."""
_MOST_BETAS = 400
"""The cost of standard errors grows with the square of this."""


class StandardErrors(Record):
    """NaN where no valid figure exists."""

    params: Array
    """(1 + p) × targets."""
    df: float
    gamma: Array | None = None
    beta: Array | None = None
    directions: Array | None = None


def standard_errors(data: Data, fit: PFCFit, metric: type[Metric]) -> StandardErrors:
    """β is reported in the coordinates of the user's basis."""
    p, r = data.p, data.f.shape[1]
    if not fit.ndir or fit.eigenvalues[-1] <= 1e-14 * fit.eigenvalues[0]:
        raise Unavailable("the fit has no direction, or one of no strength")
    if 2 * max(p, r) > data.n:
        needed = 2 * max(p, r)
        raise Unavailable(f"with p = {p:,} they need {needed:,} rows. See screen() and bootstrap()")
    if fit.beta.size > _MOST_BETAS:
        raise Unavailable(f"beta has more than {_MOST_BETAS} entries. See bootstrap()")
    if not data.in_memory:
        raise Unavailable("they need the training rows in memory")
    totals: list[Array | float] = [0.0] * 5
    to_user, mean, own = np.linalg.inv(data.triangle).T, fit.mean[fit.varies], metric(data, fit)
    for block in influences(data, fit, own):
        intercept = block.level - block.slopes @ mean
        parts = (intercept, block.slopes, block.gamma, block.beta @ to_user, block.directions)
        for k, part in enumerate(parts):
            totals[k] += column_squares(part.reshape(len(part), -1)).reshape(part.shape[1:])
    intercept, slopes, gamma, beta, directions = (np.sqrt(np.atleast_1d(total)) for total in totals)
    # A direction that is not pinned down has no local approximation, nor have those after it.
    unit = fit.delta.variances[fit.varies]
    noise = (gamma**2 / unit).sum(axis=1) / (fit.gamma[fit.varies].T ** 2 / unit).sum(axis=1)
    vague = np.where(np.logical_or.accumulate(~(noise <= _MOST_NOISE)), np.nan, 1.0)[:, None]
    beta = np.hypot(beta, np.square(gamma).sum(axis=1, keepdims=True) / 2 * (fit.beta @ to_user))
    gamma = _unit_vector_errors(gamma, fit.gamma[fit.varies].T)
    directions = _unit_vector_errors(directions, fit.directions[fit.varies].T)

    def full(values: Array) -> Array:
        return np.where(fit.varies[:, None], embed(values.T, fit.varies), np.nan)

    params, df = np.vstack([intercept, full(slopes)]), data.n - own.regressors - 1
    return StandardErrors(params, df, full(gamma * vague), beta * vague, full(directions * vague))


def _unit_vector_errors(errors: Array, estimates: Array) -> Array:
    """Count the length that noise adds to a vector, which grows with p/n.

    With v the sum of the squared errors of a unit vector, its length is too high by a factor of
    √(1 + v) ≈ 1 + v/2. That biases β up, and shrinks the unit-length entries and their errors.
    """
    noise = np.square(errors).sum(axis=1, keepdims=True)
    return np.hypot(errors * np.sqrt(1 + noise), noise / 2 * estimates)


def centred_covariance(data: Data, fit: PFCFit, metric: type[Metric]) -> Array:
    """The covariance of the prediction at x̄ and the slopes, for a numeric response."""
    p = len(fit.mean)
    require_memory(3.0 * p * p, f"The covariance of {p:,} slopes", "Use bse.")
    total = np.zeros((fit.varies.sum() + 1,) * 2)
    for block in influences(data, fit, metric(data, fit)):
        rows = np.hstack([block.level, block.slopes[:, 0]])
        total += rows.T @ rows
    present = np.append(True, fit.varies)
    return embed(embed(total, present).T, present)
