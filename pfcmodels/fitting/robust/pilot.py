"""A quick ridge regression on trusted rows, which judges every row as if it were new."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...numerics.blocks import TILE, spans
from ...numerics.linalg import column_squares, descending_eigh
from ...numerics.record import Array

_PENALTIES = np.geomspace(1e3, 1e-6, 10)
"""For columns of variance 1: from nearly no fit, to the little that precise spectra need."""
_USUAL = 0.95
"""A residual below this quantile of the trusted rows' is no error, whatever the row's leverage."""


class Pilot:
    """With Z = USV′ for the m trusted rows, centred, H = 11′/m + U·diag(s²/(s² + mλ))·U′.

    A unit g that is left out has residuals (I − H_gg)⁻¹rg, with variances σ²·diag (I − H_gg)⁻¹.
    Any other row z has variance σ²(1 + 1/m + z′(Z′Z + mλI)⁻¹z).
    """

    def __init__(self, z: Array, trusted: Array, units: Array) -> None:
        self.z, self.trusted, self.units, self.m = z, trusted, units[trusted], len(trusted)
        own = z[trusted]
        self.mean = own.mean(axis=0)
        own -= self.mean
        is_wide = own.shape[1] > self.m
        values, vectors = descending_eigh(own @ own.T if is_wide else own.T @ own)
        kept = values > 1e-12 * values[0]  # Below this is the Gram matrix's rounding error.
        self.values, vectors = values[kept], vectors[:, kept]
        lengths = np.sqrt(self.values)
        self.u = vectors if is_wide else own @ vectors / lengths
        self.v = own.T @ (vectors / lengths) if is_wide else vectors

    def leverages(self, penalty: float, rows: Array) -> Array:
        """z′(Z′Z + mλI)⁻¹z + 1/m for these rows, each with its own unit left out of Z."""
        whole, ridge = np.empty(len(self.z)), self.m * penalty
        for own, inverse in self._inverses(penalty):
            whole[self.trusted[own]] = np.diagonal(inverse, axis1=1, axis2=2) - 1
        others = np.setdiff1d(rows, self.trusted)
        for span in spans(len(others), 16 * TILE // self.z.shape[1]):
            block = self.z[others[span]] - self.mean
            squares = np.square(block @ self.v)
            beyond = (column_squares(block.T) - squares.sum(axis=1)).clip(0)
            whole[others[span]] = (
                squares @ (1 / (self.values + ridge)) + beyond / ridge + 1 / self.m
            )
        return whole[rows]

    def residuals(self, targets: Array) -> tuple[Array, Array]:
        """Each row's held-out residuals at the best penalty, and how much more they may vary.

        That is their standard deviation over the median trusted row's, and at least 1. It is
        costly, so it stays 1 for any other row whose residuals are small.
        """
        errors = targets - targets[self.trusted].mean(axis=0)
        own = errors[self.trusted]
        along = self.u.T @ own

        def held_out(penalty: float) -> Array:
            values = own - self.u @ (self._shares(penalty)[:, None] * along)
            for rows, inverse in self._inverses(penalty):
                values[rows] = inverse @ values[rows]
            return values

        best = min(_PENALTIES, key=lambda penalty: np.abs(held_out(penalty)).sum())
        slopes = self.v @ ((self._shares(best) / np.sqrt(self.values))[:, None] * along)
        errors -= self.z @ slopes - self.mean @ slopes
        errors[self.trusted] = held_out(best)
        sizes, widths = column_squares(errors.T), np.ones(len(errors))
        is_large = sizes > np.quantile(sizes[self.trusted], _USUAL)
        rows = np.union1d(self.trusted, np.flatnonzero(is_large))
        widths[rows] = np.sqrt(1 + self.leverages(best, rows))
        return errors, np.maximum(widths / np.median(widths[self.trusted]), 1)[:, None]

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
