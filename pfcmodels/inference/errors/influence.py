"""Each row's influence on a PFC fit: the derivative of the estimates along that row's moments.

Let C be the slopes of x on the whitened basis f, and P the metric, Δ⁻¹. The axes aₖ solve
CPC′aₖ = λₖ·Cov(f)·aₖ, the loadings are ℓₖ = C′aₖ and the directions are wₖ = Pℓₖ. Take f and
the rows cₗ of C in the coordinates of the axes, and let u = CPx. A row (x, f) then moves

    the axes by        daₖ = Σₗ tₖₗaₗ, with tₖₖ = −fₖ²/2 and otherwise
                       tₖₗ = (fₖuₗ + uₖfₗ − λₖfₖfₗ − cₖ′P·dΔ·Pcₗ)/(λₖ − λₗ)
    the loadings by    dℓₖ = fₖx + Σₗ tₖₗcₗ
    the directions by  dwₖ = P(dℓₖ − dΔ·wₖ).

The structures differ only in dΔ, which a `Metric` supplies. Terms that are the same for every
row only rescale the moments, which changes no estimate, so they are left out. Rows are inflated
for their leverage, as in HC2 and HC3. With groups, their residuals are, as in CR3.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data.dataset import Data
from ...numerics.blocks import TILE, centred_blocks, project
from ...numerics.linalg import (
    centred,
    column_squares,
    descending_eigh,
    embed,
    orthonormalise,
    solve_upper,
    weighted_cross,
)
from ...numerics.moments import Detail, part_moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from ...selection.training_sets import centred_matrix
from .sandwich import left, left_out, row_shares


class Metric:
    """For an isotropic Δ. There dΔ is a multiple of I, which turns nothing.

    Directions run along the second axis of each array, and predictors along the last.
    """

    def __init__(self, data: Data, fit: PFCFit) -> None:
        self.data, self.fit, d = data, fit, fit.ndir
        self.fixed = fixed_distances(data)
        slopes = data.moments().cross[:, fit.varies] / data.n
        self.values, axes = descending_eigh(self.times(slopes) @ slopes.T)
        agree = ((axes[:, :d].T @ slopes) * fit.gamma[fit.varies].T).sum(axis=1)
        self.axes = np.hstack([axes[:, :d] * np.where(agree < 0, -1, 1), axes[:, d:]])
        self.slopes = self.axes.T @ slopes
        self.solved = self.times(self.slopes)
        with np.errstate(divide="ignore"):
            gaps = 1 / (self.values[:d, None] - self.values)
        self.gaps = np.where(np.eye(d, len(axes)), 0.0, gaps)

    @property
    def regressors(self) -> int:
        """How many degrees of freedom the slopes of the linear rule use."""
        return self.data.f.shape[1]

    def times(self, rows: Array) -> Array:
        """rows·P."""
        return rows / self.fit.delta.diagonal[self.fit.varies]

    def respond(self, turn: Array, x: Array, f: Array, u: Array) -> tuple[Array, Array | float]:
        """t and dΔ·w, from what t would be if Δ stood still."""
        return turn, 0.0

    def inflation(self, x: Array, f: Array, rows: slice) -> Array:
        """Of a row's influence on the directions and the rule: HC3's, for the basis."""
        return 1 / left(self.fixed[rows] + np.square(f).sum(axis=1), self.data, rows)

    def forward_rows(
        self, x: Array, stretched: Array, f: Array, scores: Array
    ) -> tuple[Array, Array, Array]:
        """For groups: the x and f that move the directions, and the rule's regressors."""
        return stretched, f, scores

    def moves(self, x: Array, f: Array) -> tuple[Array, Array, Array]:
        """t, dℓ and dΔ·w for these rows."""
        d, u = self.fit.ndir, x @ self.solved.T
        first = f[:, :d, None]
        turn = (
            first * (u[:, None] - self.values[:d, None] * f[:, None]) + u[:, :d, None] * f[:, None]
        )
        turn, pull = self.respond(turn * self.gaps - np.eye(d, f.shape[1]) * first**2 / 2, x, f, u)
        return turn, first * x[:, None] + _times(turn, self.slopes), np.asarray(pull)


class DiagonalMetric(Metric):
    """δⱼ = Var(xⱼ) − Σₖℓₖⱼ², so dδⱼ = xⱼ(xⱼ − 2Σₖfₖℓₖⱼ) − 2ΣₖΣₗ tₖₗℓₖⱼcₗⱼ.

    dδ and t depend on each other, which makes a linear system for t.
    """

    def respond(self, turn: Array, x: Array, f: Array, u: Array) -> tuple[Array, Array]:
        d, gaps = self.fit.ndir, self.gaps.ravel()
        pairs = (self.solved[:d, None] * self.solved).reshape(-1, x.shape[1])
        echo = 2 * (self.slopes[:d, None] * self.slopes).reshape(pairs.shape)
        direct = x * (x - 2 * f[:, :d] @ self.slopes[:d])
        feedback = np.eye(len(pairs)) - echo @ pairs.T * gaps
        flat = turn.reshape(len(x), -1) - direct @ pairs.T * gaps
        flat = np.linalg.solve(feedback.T, flat.T).T
        return flat.reshape(turn.shape), (direct - flat @ echo)[:, None] * self.solved[:d]


class UnstructuredMetric(Metric):
    """P = Σ⁻¹, which gives the same directions as Δ⁻¹; and dΣ = xx′."""

    @cached_property
    def _inverse(self) -> Array:
        root = self.data.moments(Detail.ROOT).active.spread
        return solve_upper(root, np.sqrt(self.data.n) * np.eye(len(root)))

    @property
    def regressors(self) -> int:
        return self.data.p

    def times(self, rows: Array) -> Array:
        return _times(_times(rows, self._inverse), self._inverse.T)

    def respond(self, turn: Array, x: Array, f: Array, u: Array) -> tuple[Array, Array]:
        z = u[:, : self.fit.ndir, None]
        return turn - z * u[:, None] * self.gaps, z * x[:, None]

    def inflation(self, x: Array, f: Array, rows: slice) -> Array:
        """The directions are a regression on all of x, where HC3 would be far too wide: HC2's."""
        on_x = left(self.fixed[rows] + (self.times(x) * x).sum(axis=1), self.data, rows)
        return 1 / (np.sqrt(on_x) * left(np.square(f[:, 1:]).sum(axis=1), self.data, rows))

    def forward_rows(
        self, x: Array, stretched: Array, f: Array, scores: Array
    ) -> tuple[Array, Array, Array]:
        fitted, white = x @ self.solved.T, x @ self._inverse
        return x, fitted + left_out(f - fitted, white, self.data), white


class Influences(NamedTuple):
    """Of some rows, along the first axis, each times its share."""

    params: Array
    """Targets × (the prediction at x̄, the slopes, and those of the whitened covariates)."""
    gamma: Array
    beta: Array
    directions: Array
    standardized: Array


def fixed_distances(data: Data) -> Array:
    """Each row's squared length in the intercept and the covariates."""
    return np.ones(len(data.y)) + (
        0 if data.covariates is None else column_squares(data.covariates.T)
    )


def influences(data: Data, fit: PFCFit, metric: Metric) -> Iterator[tuple[slice, Influences]]:
    n, d, varies, axes = data.n, fit.ndir, fit.varies, metric.axes
    directions, shares = metric.solved[:d], row_shares(data)
    gamma, triangle = orthonormalise(metric.slopes[:d].T)
    lengths = np.linalg.norm(directions, axis=1)[:, None]

    scores = project(data.x, fit.mean, embed(directions.T, varies))
    targets, covariance = (
        centred(data.targets, data.weights),
        weighted_cross(scores, scores, data.weights),
    )
    score_precision = np.linalg.inv(covariance)
    coefficients = score_precision @ weighted_cross(scores, targets, data.weights)
    residuals = targets - scores @ coefficients
    m = part_moments(data.x, np.hstack([scores, residuals]), data.weights, Detail.DIAGONAL)
    with_x, variances, basis = m.cross[:, varies] / n, m.variances[varies], data.f @ axes
    fixed = np.hstack(
        [np.ones((len(basis), 1)), basis[:, :0] if data.covariates is None else data.covariates]
    )
    if data.groups is not None:
        whole = centred_matrix(data)[:, varies]
        stretched = basis @ metric.slopes + left_out(whole - basis @ metric.slopes, basis, data)
        forward_x, forward_f, regressors = metric.forward_rows(whole, stretched, basis, scores)
        residuals = left_out(residuals, regressors, data)

    height = max(TILE // (len(varies) * max(d, targets.shape[1])), 16)
    for rows, x in centred_blocks(data.x, fit.mean, height):
        x, f, z = x if varies.all() else x[:, varies], basis[rows], scores[rows, :, None]
        forward = inverse = shares[rows]
        if data.groups is None:
            turn, by_loadings, pull = metric.moves(x, f)
            pushed = by_loadings - pull
            forward = forward * metric.inflation(x, f, rows)
            inverse = inverse * Metric.inflation(metric, x, f, rows)
        else:
            turn, by_loadings, _ = metric.moves(stretched[rows], f)
            pushed = np.subtract(*metric.moves(forward_x[rows], forward_f[rows])[1:])
        inverse, e = inverse[:, None, None], residuals[rows] * forward[:, None]
        by_directions = metric.times(pushed) * forward[:, None, None]

        # The rule regresses y on z = W′x, with coefficients b and residuals e. So its slopes Wb
        # move by dW·b + W·Cov(z)⁻¹[ze + dW′Cov(x, e) − Cov(z, x)·dW·b].
        through = coefficients.T @ by_directions
        normal = z * e[:, None] + _times(by_directions, with_x[d:].T)
        normal -= _times(through, with_x[:d].T).swapaxes(1, 2)
        by_slopes = through + _times((score_precision @ normal).swapaxes(1, 2), directions)
        by_fixed = e[:, :, None] * fixed[rows, None]

        # Gram–Schmidt gives L = ΓR. With M = Γ′dL·R⁻¹, and U the upper triangular matrix for
        # which M − U is skew, dΓ = dL·R⁻¹ − ΓU and dR = UR. Then β = RA′.
        spread = np.linalg.inv(triangle).T @ (by_loadings * inverse)
        inside = _times(spread, gamma).swapaxes(1, 2)
        lower = np.tril(inside, -1)
        stretch = inside - lower + lower.swapaxes(1, 2)
        # A unit vector w/‖w‖ moves by the part of dw/‖w‖ that is perpendicular to w.
        along = (by_directions * (directions / lengths**2)).sum(axis=2, keepdims=True)
        # The standardised wⱼ·sd(xⱼ)/sd(z) moves with wⱼ, and with the log of that ratio.
        score_variance = covariance.diagonal()[:, None]
        ratio = (x[:, None] ** 2 / variances - z**2 / score_variance) * shares[rows, None, None] / 2
        ratio -= (by_directions * with_x[:d]).sum(axis=2, keepdims=True) / score_variance
        yield (
            rows,
            Influences(
                params=np.concatenate([by_fixed[..., :1], by_slopes, by_fixed[..., 1:]], axis=2),
                gamma=spread - _times(stretch.swapaxes(1, 2), gamma.T),
                beta=stretch @ triangle @ axes[:, :d].T + triangle @ (turn * inverse) @ axes.T,
                directions=(by_directions - along * directions) / lengths,
                standardized=(by_directions + ratio * directions)
                * np.sqrt(variances / score_variance),
            ),
        )


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product."""
    return np.dot(stack.reshape(-1, stack.shape[-1]), matrix).reshape(*stack.shape[:-1], -1)
