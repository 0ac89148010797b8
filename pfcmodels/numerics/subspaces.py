"""Minimise Σ aₖ·log|G′MₖG| over d-dimensional subspaces: the problem of envelopes, LAD and CORE.

There are many local minima, so many starts descend together as one separable L-BFGS problem.
After each round the worse ones are dropped and the rest are re-centred.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from .checks import require_memory
from .record import Array
from .threads import one_blas_thread

STARTS = 32
"""The likelihood has local maxima. So many starts reach the best known on every test set."""
_TOLERANCE = 1e-6
"""On the gradient, in coordinates where the curvature is about 1."""


@dataclass(frozen=True)
class LogDeterminants:
    """The weights sum to zero, so the value depends on G only through its span."""

    weights: Array
    matrices: Array

    def products(self, bases: Array) -> tuple[Array, Array]:
        """MₖG and G′MₖG, each matrices × starts × …, for bases of shape starts × p × d."""
        count, p, d = bases.shape
        flat = self.matrices.reshape(-1, p) @ bases.swapaxes(0, 1).reshape(p, count * d)
        applied = flat.reshape(len(self.matrices), p, count, d).swapaxes(1, 2)
        return applied, bases.swapaxes(1, 2) @ applied

    def value(self, bases: Array) -> Array:
        return self.weights @ np.linalg.slogdet(self.products(bases)[1])[1]

    def value_and_gradient(self, bases: Array) -> tuple[Array, Array]:
        applied, inner = self.products(bases)
        scaled = np.linalg.inv(inner) * (2 * self.weights[:, None, None, None])
        return self.weights @ np.linalg.slogdet(inner)[1], (applied @ scaled).sum(axis=0)


def best_subspace(
    objective: LogDeterminants, ndir: int, guides: Sequence[Array], starts: int, seed: int | None
) -> tuple[Array, bool]:
    """An orthonormal basis of the best subspace found, and whether its gradient vanished.

    Each guide holds promising directions in its columns, the best first.
    """
    p = objective.matrices.shape[1]
    if ndir in (0, p):
        return np.eye(p)[:, :ndir], True
    require_memory(
        3.0 * starts * ndir * p * p,
        f"Searching from {starts} starts in {p:,} dimensions",
        "Use fewer predictors or starts.",
    )
    with one_blas_thread():
        bases = _starts(objective, ndir, guides, starts, np.random.default_rng(seed))
        for iterations, survivors in (
            (20, max(starts // 3, 1)),
            (25, max(starts // 10, 1)),
            (60, 1),
        ):
            bases = _descend(objective, bases, iterations)[0]
            bases = _best_distinct(objective.value(bases), bases, survivors)
        for _ in range(30):
            bases, slope = _descend(objective, bases, 200)
            if slope < _TOLERANCE:
                break
    return np.linalg.qr(bases[0])[0], bool(slope < _TOLERANCE)


def _best_distinct(values: Array, bases: Array, count: int) -> Array:
    """The lowest, skipping any that has joined a lower one."""
    bases = np.linalg.qr(bases[np.argsort(values)])[0]
    overlap = np.square(bases.swapaxes(1, 2)[:, None] @ bases).sum(axis=(2, 3))
    joined = np.tril(overlap > bases.shape[2] - 1e-3, -1).any(axis=1)
    return bases[~joined][:count]


def _starts(
    objective: LogDeterminants,
    ndir: int,
    guides: Sequence[Array],
    count: int,
    rng: np.random.Generator,
) -> Array:
    """The guides; the best eigenvectors of each matrix; random mixtures of those; random points."""
    p = objective.matrices.shape[1]
    pools = [*guides, *np.linalg.eigh(objective.matrices[:-1])[1]]
    pools = [pool[:, np.argsort(objective.value(pool.T[:, :, None]))] for pool in pools]
    fixed = [pool[:, :ndir] for pool in (*guides, *pools) if pool.shape[1] >= ndir]
    promising = np.hstack([pool[:, : ndir + 2] for pool in pools]).T
    promising /= np.linalg.norm(promising, axis=1, keepdims=True)
    fixed = fixed[: (count + 1) // 2]
    rest = count - len(fixed)
    picks = np.argsort(rng.random((rest, len(promising))), axis=1)[:, :ndir]
    noise = np.where(np.arange(rest) % 3 == 2, 10.0, 1e-4)[:, None, None]
    mixed = promising[picks].swapaxes(1, 2) + noise * rng.normal(size=(rest, p, ndir))
    return np.concatenate([fixed, mixed])


def _descend(objective: LogDeterminants, bases: Array, iterations: int) -> tuple[Array, float]:
    """L-BFGS in coordinates scaled by each column's approximate curvature at the start."""
    bases = np.linalg.qr(bases)[0]
    bases = bases @ np.linalg.eigh(objective.products(bases)[1][0])[1]
    inverses = np.linalg.inv(objective.products(bases)[1]).diagonal(axis1=2, axis2=3)
    curvature = np.tensordot(
        inverses * np.abs(objective.weights)[:, None, None], objective.matrices, (0, 0)
    )
    charts = np.linalg.inv(np.linalg.cholesky(curvature))
    shape = (*charts.shape[:2], 1, -1)

    def moved(steps: Array) -> Array:
        return bases + (steps.reshape(shape) @ charts)[:, :, 0].swapaxes(1, 2)

    def total(steps: Array) -> tuple[float, Array]:
        values, gradients = objective.value_and_gradient(moved(steps))
        return values.sum(), (charts @ gradients.swapaxes(1, 2)[..., None]).ravel()

    options = {"maxiter": iterations, "ftol": 0.0, "gtol": _TOLERANCE / 20, "maxcor": 8}
    found = minimize(total, np.zeros(bases.size), jac=True, method="L-BFGS-B", options=options)
    return moved(found.x), float(np.abs(found.jac).max())
