"""A quick ridge regression on trusted rows, which judges every row as if it were new."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...numerics.blocks import TILE, spans
from ...numerics.linalg import descending_eigh
from ...numerics.record import Array

_PENALTIES = np.geomspace(1e3, 1e-6, 10)
"""For columns of variance 1: from nearly no fit, to the little that precise spectra need."""


class Pilot:
    """With Z = USV′ for the m trusted rows, centred, H = 11′/m + U·diag(s²/(s² + mλ))·U′.

    A unit g that is left out has residuals (I − H_gg)⁻¹rg, with variances σ²·diag (I − H_gg)⁻¹.
    Any other row z has variance σ²(1 + 1/m + z′(Z′Z + mλI)⁻¹z).
    """

    def __init__(self, z: Array, trusted: Array, units: Array) -> None:
        self.trusted, self.units, self.m = trusted, units[trusted], len(trusted)
        own = z[trusted]
        mean = own.mean(axis=0)
        own -= mean
        is_wide = own.shape[1] > self.m
        values, vectors = descending_eigh(own @ own.T if is_wide else own.T @ own)
        kept = values > 1e-12 * values[0]  # Below this is the Gram matrix's rounding error.
        self.values, vectors = values[kept], vectors[:, kept]
        lengths = np.sqrt(self.values)
        self.u = vectors if is_wide else own @ vectors / lengths
        self.others = np.delete(np.arange(len(z)), trusted)
        self.scores = np.empty((len(self.others), len(lengths)))
        self.beyond = np.empty(len(self.others))
        for rows in spans(len(self.others), 16 * TILE // z.shape[1]):
            block = z[self.others[rows]] - mean
            scores = block @ own.T @ vectors / lengths if is_wide else block @ vectors
            self.scores[rows] = scores
            self.beyond[rows] = (np.square(block).sum(1) - np.square(scores).sum(1)).clip(0)

    def leverages(self, penalty: float) -> Array:
        """z′(Z′Z + mλI)⁻¹z + 1/m for each row, with its own unit left out of Z."""
        inside = np.empty(self.m)
        for rows, inverse in self._inverses(penalty):
            inside[rows] = np.diagonal(inverse, axis1=1, axis2=2) - 1
        ridge = self.m * penalty
        outside = self.scores**2 @ (1 / (self.values + ridge)) + self.beyond / ridge + 1 / self.m
        return self._joined(inside, outside)

    def residuals(self, targets: Array) -> tuple[Array, Array]:
        """Each row's held-out residuals at the best penalty, and how much more they may vary.

        That is their standard deviation over the median row's, and at least 1.
        """
        targets = targets - targets[self.trusted].mean(axis=0)
        own = targets[self.trusted]
        along, held_out = self.u.T @ own, np.empty((len(_PENALTIES), *own.shape))
        for penalty, errors in zip(_PENALTIES, held_out, strict=True):
            plain = own - self.u @ (self._shares(penalty)[:, None] * along)
            for rows, inverse in self._inverses(penalty):
                errors[rows] = inverse @ plain[rows]
        best = np.abs(held_out).sum(axis=(1, 2)).argmin()
        slopes = (self._shares(_PENALTIES[best]) / np.sqrt(self.values))[:, None] * along
        outside = targets[self.others] - self.scores @ slopes
        widths = np.sqrt(1 + self.leverages(_PENALTIES[best]))[:, None]
        return self._joined(held_out[best], outside), np.maximum(widths / np.median(widths), 1)

    def _shares(self, penalty: float) -> Array:
        return self.values / (self.values + self.m * penalty)

    @cached_property
    def _blocks(self) -> list[tuple[Array, Array]]:
        """For each size of unit, the units × size positions of its rows, and those rows of U."""
        order = np.argsort(self.units, kind="stable")
        sizes = np.bincount(self.units)[self.units[order]]
        positions = (order[sizes == size].reshape(-1, size) for size in np.unique(sizes))
        return [(rows, self.u[rows]) for rows in positions]

    def _inverses(self, penalty: float) -> Iterator[tuple[Array, Array]]:
        shares = self._shares(penalty)
        for rows, u in self._blocks:
            rest = np.eye(rows.shape[1]) - 1 / self.m - (u * shares) @ u.swapaxes(1, 2)
            yield rows, 1 / rest if rows.shape[1] == 1 else np.linalg.inv(rest)

    def _joined(self, inside: Array, outside: Array) -> Array:
        whole = np.empty((len(inside) + len(outside), *inside.shape[1:]))
        whole[self.trusted], whole[self.others] = inside, outside
        return whole
