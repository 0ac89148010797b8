"""Sandwich standard errors for PFC, from each row's influence on the estimates.

An estimate is a smooth function of second moments. Its derivative along one row's contribution
to them is that row's influence, and the variance of the influences is the estimate's variance
whatever the true Δ is. Rows are inflated for their leverage, as in HC2 and HC3.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..data.dataset import Data
from ..fitting.pfc.likelihood import PFCFit, embed, orthonormalise
from ..numerics.blocks import TILE, centred_blocks, project
from ..numerics.checks import require_memory
from ..numerics.linalg import (
    column_squares,
    descending_eigh,
    solve_upper,
    weighted_cross,
    weighted_mean,
)
from ..numerics.moments import Detail, part_moments
from ..numerics.record import Array, Record

_MOST_NOISE = 0.5
"""A direction whose squared standard errors sum to more than this is mostly noise."""


class StandardErrors(Record):
    """NaN where no valid figure exists."""

    params: Array
    """(1 + p) × targets."""
    df: float
    gamma: Array | None = None
    beta: Array | None = None
    directions: Array | None = None


@dataclass(frozen=True)
class _Block:
    """Influences of some rows, along the first axis, each times √weight/n."""

    level: Array
    slopes: Array
    gamma: Array
    beta: Array
    directions: Array


def standard_errors(data: Data, fit: PFCFit, structure: str, triangle: Array) -> StandardErrors:
    """`triangle` takes the whitened basis to the user's, in whose coordinates β is reported."""
    totals: list[Array | float] = [0.0] * 5
    to_user, mean = np.linalg.inv(triangle).T, fit.mean[fit.varies]
    for block in _influences(data, fit, structure):
        intercept = block.level - block.slopes @ mean
        parts = (intercept, block.slopes, block.gamma, block.beta @ to_user, block.directions)
        for k, part in enumerate(parts):
            totals[k] += column_squares(part.reshape(len(part), -1)).reshape(part.shape[1:])
    intercept, slopes, gamma, beta, directions = (np.sqrt(np.atleast_1d(total)) for total in totals)
    # A direction that is not pinned down has no local approximation, nor have those after it.
    # The measure is taken in units of the predictors' spread, unless the model itself has units.
    unit = 1.0 if structure == "isotropic" else fit.delta.variances[fit.varies]
    noise = (gamma**2 / unit).sum(axis=1) / (fit.gamma[fit.varies].T ** 2 / unit).sum(axis=1)
    vague = np.where(np.logical_or.accumulate(~(noise <= _MOST_NOISE)), np.nan, 1.0)[:, None]
    beta = np.hypot(beta, np.square(gamma).sum(axis=1, keepdims=True) / 2 * (fit.beta @ to_user))
    gamma = _unit_vector_errors(gamma, fit.gamma[fit.varies].T)
    directions = _unit_vector_errors(directions, fit.directions[fit.varies].T)

    def full(values: Array) -> Array:
        return np.where(fit.varies[:, None], embed(values.T, fit.varies), np.nan)

    used = fit.varies.sum() if structure == "unstructured" else data.f.shape[1]
    params = np.vstack([intercept, full(slopes)])
    return StandardErrors(
        params, data.n - used - 1, full(gamma * vague), beta * vague, full(directions * vague)
    )


def _unit_vector_errors(errors: Array, estimates: Array) -> Array:
    """Noise lengthens a vector. That biases its length β up, and shrinks its unit-length entries
    along with their errors. Both effects grow with p/n, and both are counted.
    """
    noise = np.square(errors).sum(axis=1, keepdims=True)
    return np.hypot(errors * np.sqrt(1 + noise), noise / 2 * estimates)


def centred_covariance(data: Data, fit: PFCFit, structure: str) -> Array:
    """The covariance of the prediction at x̄ and the slopes, for a numeric response."""
    p = len(fit.mean)
    require_memory(3.0 * p * p, f"The covariance of {p:,} slopes", "Use bse.")
    total = np.zeros((fit.varies.sum() + 1,) * 2)
    for block in _influences(data, fit, structure):
        rows = np.hstack([block.level, block.slopes[:, 0]])
        total += rows.T @ rows
    present = np.append(True, fit.varies)
    return embed(embed(total, present).T, present)


def _influences(data: Data, fit: PFCFit, structure: str) -> Iterator[_Block]:
    """Directions run along the second axis of each array, and predictors along the last."""
    n, d, varies = data.n, fit.ndir, fit.varies
    m = data.moments(Detail.ROOT) if structure == "unstructured" else data.moments_at_hand()
    variances = fit.delta.diagonal[varies]
    if structure == "unstructured":
        inverse = solve_upper(m.active.spread, np.sqrt(n) * np.eye(len(variances)))

    def precision(rows: Array) -> Array:
        """Times Δ⁻¹; or Σ⁻¹, which gives an unstructured fit the same directions."""
        if structure != "unstructured":
            return rows / variances
        return _times(_times(rows, inverse), inverse.T)

    slopes = m.cross[:, varies] / n
    values, axes = descending_eigh(precision(slopes) @ slopes.T)
    axes = axes.copy()
    axes[:, :d] *= np.where(((axes[:, :d].T @ slopes) * fit.gamma[varies].T).sum(axis=1) < 0, -1, 1)
    slopes = axes.T @ slopes
    solved = precision(slopes)
    loadings, directions = slopes[:d], solved[:d]
    gamma, triangle = orthonormalise(loadings.T)
    lengths = np.linalg.norm(directions, axis=1)[:, None]
    with np.errstate(divide="ignore"):
        gaps = np.where(np.eye(d, len(values)), 0.0, 1 / (values[:d, None] - values))

    scores = project(data.x, fit.mean, embed(directions.T, varies))
    targets = data.targets - weighted_mean(data.targets, data.weights)
    score_precision = np.linalg.inv(weighted_cross(scores, scores, data.weights))
    coefficients = score_precision @ weighted_cross(scores, targets, data.weights)
    residuals = targets - scores @ coefficients
    height = max(TILE // (len(varies) * max(d, targets.shape[1])), 16)
    both = np.hstack([scores, residuals])
    with_x = part_moments(data.x, both, data.weights, Detail.TRACE).cross[:, varies] / n

    for rows, x in centred_blocks(data.x, fit.mean, height):
        x, f = x if varies.all() else x[:, varies], data.f[rows] @ axes
        u, z, e = x @ solved.T, scores[rows], residuals[rows]
        symmetric = f[:, :d, None] * u[:, None] + u[:, :d, None] * f[:, None]
        symmetric -= values[:d, None] * f[:, :d, None] * f[:, None]
        if structure == "unstructured":
            symmetric -= u[:, :d, None] * u[:, None]
        own = -np.eye(d, len(values)) * f[:, :d, None] ** 2 / 2
        turn = symmetric * gaps + own
        if structure == "diagonal":
            # δ and the axes depend on each other, which for the derivatives is a linear system.
            pairs = (solved[:d, None] * solved).reshape(-1, len(variances))
            echo = 2 * (loadings[:, None] * slopes).reshape(pairs.shape)
            direct = x * (x - 2 * f[:, :d] @ loadings)
            feedback = np.eye(len(pairs)) - echo @ pairs.T * gaps.ravel()
            flat = turn.reshape(len(x), -1) - direct @ pairs.T * gaps.ravel()
            turn = np.linalg.solve(feedback.T, flat.T).T.reshape(turn.shape)
            by_variances = direct - turn.reshape(len(x), -1) @ echo
        by_loadings = f[:, :d, None] * x[:, None] + _times(turn, slopes)
        weights = data.frequencies[rows]
        on_basis = 1 + np.square(f).sum(axis=1)
        scale = forward = np.sqrt(weights) / (n * _left(on_basis, weights, n))
        if structure == "unstructured":
            by_directions = precision(by_loadings - z[:, :, None] * x[:, None])
            # These directions are a regression on all of x, where HC3 would be far too wide.
            beyond_first = np.square(f[:, 1:]).sum(axis=1)
            on_x = 1 + (precision(x) * x).sum(axis=1)
            forward = np.sqrt(weights / _left(on_x, weights, n)) / (
                n * _left(beyond_first, weights, n)
            )
        elif structure == "diagonal":
            by_directions = precision(by_loadings - by_variances[:, None] * directions)
        else:
            by_directions = precision(by_loadings)
        by_loadings, turn = by_loadings * scale[:, None, None], turn * scale[:, None, None]
        by_directions, e = by_directions * forward[:, None, None], e * forward[:, None]

        # The regression of the response on the scores.
        through = coefficients.T @ by_directions
        normal = z[:, :, None] * e[:, None] + _times(by_directions, with_x[d:].T)
        normal -= _times(through, with_x[:d].T).swapaxes(1, 2)
        by_slopes = through + _times((score_precision @ normal).swapaxes(1, 2), directions)

        # Gram–Schmidt, and scaling to unit length.
        spread = np.linalg.inv(triangle).T @ by_loadings
        inside = _times(spread, gamma).swapaxes(1, 2)
        lower = np.tril(inside, -1)
        stretch = inside - lower + lower.swapaxes(1, 2)
        along = (by_directions * (directions / lengths**2)).sum(axis=2, keepdims=True)
        yield _Block(
            level=e,
            slopes=by_slopes,
            gamma=spread - _times(stretch.swapaxes(1, 2), gamma.T),
            beta=stretch @ triangle @ axes[:, :d].T + triangle @ turn @ axes.T,
            directions=(by_directions - along * directions) / lengths,
        )


def _left(distance: Array, weights: Array, n: float) -> Array:
    """1 − leverage, for one repeat of a row at this squared distance from the centre."""
    return np.maximum(1 - distance * np.minimum(weights, 1) / n, 1e-3)


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product."""
    return np.dot(stack.reshape(-1, stack.shape[-1]), matrix).reshape(*stack.shape[:-1], -1)
