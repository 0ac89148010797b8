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
from ...data.densify import centred_matrix
from ...numerics.blocks import TILE, centred_blocks, project, spans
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
from .sandwich import left, left_out, row_shares

_BAND = 256
"""Columns of a triangular matrix in one product, and the fewest rows that are worth one."""


class Metric:
    """For an isotropic Δ. There dΔ is a multiple of I, which turns nothing.

    Directions run along the second axis of each array, and predictors along the last.
    """

    least_rows = 16
    """In a block of influences."""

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

    def respond(self, turn: Array, x: Array, px: Array, f: Array, u: Array) -> tuple[Array, Array]:
        """t and P(fₖx − dΔ·wₖ), from what t would be if Δ stood still."""
        return turn, f[:, : self.fit.ndir, None] * px[:, None]

    def inflation(self, x: Array, px: Array, f: Array, rows: slice) -> Array:
        """Of a row's influence on the directions and the rule: HC3's, for the basis."""
        return 1 / left(self.fixed[rows] + column_squares(f.T), self.data, rows)

    def forward_rows(
        self, x: Array, stretched: Array, f: Array, scores: Array, residuals: Array
    ) -> tuple[Array, Array, Array]:
        """For groups: the x and f that move the directions, and the rule's left-out residuals."""
        return stretched, f, left_out(residuals, scores, self.data)

    def moves(self, x: Array, px: Array, f: Array) -> tuple[Array, Array]:
        """t and dw for these rows, where px is x·P."""
        d, u = self.fit.ndir, x @ self.solved.T
        first = f[:, :d, None]
        turn = (
            first * (u[:, None] - self.values[:d, None] * f[:, None]) + u[:, :d, None] * f[:, None]
        )
        turn = turn * self.gaps - np.eye(d, f.shape[1]) * first**2 / 2
        turn, moved = self.respond(turn, x, px, f, u)
        moved += _times(turn, self.solved)
        return turn, moved


class DiagonalMetric(Metric):
    """δⱼ = Var(xⱼ) − Σₖℓₖⱼ², so dδⱼ = xⱼ(xⱼ − 2Σₖfₖℓₖⱼ) − 2ΣₖΣₗ tₖₗℓₖⱼcₗⱼ.

    dδ and t depend on each other, which makes a linear system for t.
    """

    def respond(self, turn: Array, x: Array, px: Array, f: Array, u: Array) -> tuple[Array, Array]:
        d, gaps = self.fit.ndir, self.gaps.ravel()
        pairs = (self.solved[:d, None] * self.solved).reshape(-1, x.shape[1])
        echo = 2 * (self.slopes[:d, None] * self.slopes).reshape(pairs.shape)
        direct = x * (x - 2 * f[:, :d] @ self.slopes[:d])
        feedback = np.eye(len(pairs)) - echo @ pairs.T * gaps
        flat = turn.reshape(len(x), -1) - direct @ pairs.T * gaps
        flat = np.linalg.solve(feedback.T, flat.T).T
        pull = (direct - flat @ echo)[:, None] * self.times(self.solved[:d])
        return flat.reshape(turn.shape), f[:, :d, None] * px[:, None] - pull


class UnstructuredMetric(Metric):
    """P = Σ⁻¹, which gives the same directions as Δ⁻¹; and dΣ = xx′."""

    least_rows = _BAND

    @cached_property
    def _inverse(self) -> Array:
        root = self.data.moments(Detail.ROOT).active.spread
        return solve_upper(root, np.sqrt(self.data.n) * np.eye(len(root)))

    @property
    def regressors(self) -> int:
        return self.data.p

    def _whitened(self, rows: Array) -> Array:
        """rows·U, where UU′ = P. Leaving out U's zeros halves the work."""
        u, white = self._inverse, np.empty(rows.shape)
        for band in spans(len(u), _BAND):
            np.matmul(rows[:, : band.stop], u[: band.stop, band], out=white[:, band])
        return white

    def times(self, rows: Array) -> Array:
        u, white = self._inverse, self._whitened(rows)
        for band in spans(len(u), _BAND):
            white[:, band] = white[:, band.start :] @ u[band, band.start :].T
        return white

    def respond(self, turn: Array, x: Array, px: Array, f: Array, u: Array) -> tuple[Array, Array]:
        z = u[:, : self.fit.ndir, None]
        return turn - z * u[:, None] * self.gaps, (f[:, : z.shape[1], None] - z) * px[:, None]

    def inflation(self, x: Array, px: Array, f: Array, rows: slice) -> Array:
        """The directions are a regression on all of x, where HC3 would be far too wide: HC2's."""
        on_x = left(self.fixed[rows] + np.einsum("ij,ij->i", px, x), self.data, rows)
        return 1 / (np.sqrt(on_x) * left(np.square(f[:, 1:]).sum(axis=1), self.data, rows))

    def forward_rows(
        self, x: Array, stretched: Array, f: Array, scores: Array, residuals: Array
    ) -> tuple[Array, Array, Array]:
        fitted = x @ self.solved.T
        errors = left_out(np.hstack([f - fitted, residuals]), self._whitened(x), self.data)
        return x, fitted + errors[:, : f.shape[1]], errors[:, f.shape[1] :]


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
    targets = centred(data.targets, data.weights)
    covariance = weighted_cross(scores, scores, data.weights)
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
        forward_x, forward_f, residuals = metric.forward_rows(
            whole, stretched, basis, scores, residuals
        )

    score_variance, untriangle = covariance.diagonal()[:, None], np.linalg.inv(triangle).T
    to_standard = np.sqrt(variances / score_variance)
    # A block's dozen arrays then stay in cache together.
    height = max(TILE // (4 * len(varies) * max(d, targets.shape[1])), metric.least_rows // d, 16)
    for rows, x in centred_blocks(data.x, fit.mean, height):
        x, f, z = x if varies.all() else x[:, varies], basis[rows], scores[rows, :, None]
        forward = inverse = shares[rows]
        if data.groups is None:
            own, px = x, metric.times(x)
            turn, by_directions = metric.moves(x, px, f)
            forward = forward * metric.inflation(x, px, f, rows)
            inverse = inverse * Metric.inflation(metric, x, px, f, rows)
        else:
            own, px = stretched[rows], metric.times(forward_x[rows])
            turn = metric.moves(own, px, f)[0]  # px has no part in t.
            by_directions = metric.moves(forward_x[rows], px, forward_f[rows])[1]
        turn, e = turn * inverse[:, None, None], residuals[rows] * forward[:, None]
        by_directions *= forward[:, None, None]

        # The rule regresses y on z = W′x, with coefficients b and residuals e. So its slopes Wb
        # move by dW·b + W·Cov(z)⁻¹[ze + dW′Cov(x, e) − Cov(z, x)·dW·b].
        with_ze = _times(by_directions, with_x.T)
        normal = (
            z * e[:, None]
            + with_ze[..., d:]
            - _times(with_ze[..., :d].swapaxes(1, 2), coefficients)
        )
        by_slopes = _mixed(coefficients.T, by_directions)
        by_slopes += _times(normal.swapaxes(1, 2), score_precision @ directions)
        by_fixed = e[:, :, None] * fixed[rows, None]

        # Gram–Schmidt gives L = ΓR. With M = Γ′dL·R⁻¹, and U the upper triangular matrix for
        # which M − U is skew, dΓ = dL·R⁻¹ − ΓU and dR = UR. Then β = RA′.
        by_gamma = (np.dot(f[:, :d], untriangle.T) * inverse[:, None])[..., None] * own[:, None]
        mixed = _mixed(untriangle, turn)
        inside = (_times(by_gamma, gamma) + _times(mixed, metric.slopes @ gamma)).swapaxes(1, 2)
        lower = np.tril(inside, -1)
        stretch = inside - lower + lower.swapaxes(1, 2)
        by_gamma += _times(
            np.concatenate([mixed, -stretch.swapaxes(1, 2)], axis=2),
            np.vstack([metric.slopes, gamma.T]),
        )
        by_beta = _times(stretch, triangle @ axes[:, :d].T) + _times(_mixed(triangle, turn), axes.T)

        # A unit vector w/‖w‖ moves by the part of dw/‖w‖ that is perpendicular to w.
        along = np.einsum("ikj,kj->ik", by_directions, directions / lengths**2)
        by_unit = by_directions - along[..., None] * directions
        by_unit /= lengths
        # The standardised wⱼ·sd(xⱼ)/sd(z) moves with wⱼ, and with the log of that ratio.
        half = shares[rows, None] / 2
        of_z = (z[..., 0] ** 2 * half + np.einsum("ikk->ik", with_ze[..., :d])) / score_variance.T
        by_standard = (np.square(x) * half)[:, None] * (directions / variances)
        by_standard += by_directions
        by_standard -= of_z[..., None] * directions
        by_standard *= to_standard
        params = np.concatenate([by_fixed[..., :1], by_slopes, by_fixed[..., 1:]], axis=2)
        yield rows, Influences(params, by_gamma, by_beta, by_unit, by_standard)


def _mixed(matrix: Array, stack: Array) -> Array:
    """matrix @ stack. NumPy would take a tiny product for each row."""
    return matrix * stack if matrix.shape[1] == 1 else matrix @ stack


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product."""
    return np.dot(stack.reshape(-1, stack.shape[-1]), matrix).reshape(*stack.shape[:-1], -1)
