"""The missing cells of normal rows, given the cells that are observed.

A covariance V·diag(s)·V′ + λI has the precision P/λ, where P = I − WW′ and
W = V·diag(√(s/(s + λ))). The cells m of a row z then have the conditional mean zₘ − Pₘₘ⁻¹(Pz)ₘ,
whatever zₘ held, and the covariance λPₘₘ⁻¹.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .record import Array

_BATCH = 2**20
"""Numbers in the largest array of a batch of rows: 8 MB."""
_MOST_SQUARED = 1500
"""Up to this many columns, WW′ is formed once rather than in part for each row."""


def batches(gaps: Array, rank: int) -> Iterator[tuple[Array, Array]]:
    """Rows with gaps, and each one's missing columns, padded with the position after the last."""
    counts, p = gaps.sum(axis=1), gaps.shape[1]
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    while len(order):
        most = counts[order[0]]
        rows = order[: max(_BATCH // (most * max(rank, 1)), 1)]
        # Padding to twice the length costs eight times the work, which only tiny systems can bear.
        rows = rows[2 * counts[rows] + 4 >= most]
        cells = np.full((len(rows), most), p)
        cells[np.arange(most) < counts[rows, None]] = np.nonzero(gaps[rows])[1]
        yield rows, cells
        order = order[len(rows) :]


def padded(z: Array) -> Array:
    """With a last column of zeros, which the padding of `batches` points to."""
    return np.hstack([z, np.zeros((len(z), 1))])


class Precision:
    """P, for rows that are `padded`."""

    def __init__(self, axes: Array, variances: Array, ridge: float) -> None:
        self.w = padded((axes * np.sqrt(variances / (variances + ridge))).T).T.copy()

    def __call__(self, z: Array) -> Array:
        return z - (z @ self.w) @ self.w.T

    @cached_property
    def _square(self) -> Array | None:
        return self.w @ self.w.T if len(self.w) <= _MOST_SQUARED else None

    def block(self, cells: Array) -> Array:
        """Pₘₘ for each row."""
        if self._square is None:
            return np.eye(cells.shape[1]) - self.w[cells] @ self.w[cells].swapaxes(1, 2)
        return np.eye(cells.shape[1]) - self._square[cells[:, :, None], cells[:, None]]

    def between(self, cells: Array, columns: Array) -> Array:
        """−Pₘⱼ for each row, at columns j that it does not lack."""
        return (self.w @ self.w[columns].T)[cells]

    def solve(self, cells: Array, right: Array) -> Array:
        """Pₘₘ⁻¹·right for each row; by Woodbury's identity if the gaps outnumber the axes."""
        rank = self.w.shape[1]
        if cells.shape[1] <= rank:
            return np.linalg.inv(self.block(cells)) @ right
        own = self.w[cells]
        across = own.swapaxes(1, 2)
        return right + own @ np.linalg.solve(np.eye(rank) - across @ own, across @ right)

    def conditioned(self, z: Array, gaps: Array) -> Array:
        """z with conditional means in its gaps."""
        z = padded(np.where(gaps, 0.0, z))
        pulls = self(z)
        for rows, cells in batches(gaps, self.w.shape[1]):
            at = rows[:, None], cells
            z[at] -= self.solve(cells, pulls[at][..., None])[..., 0]
        return z[:, :-1]
