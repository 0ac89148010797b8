"""A spike in one channel of a spectrum, which Q misses when the rows are too few for many axes.

A channel's bend is xⱼ₋₁ − 2xⱼ + xⱼ₊₁. The smooth differences between samples have almost none.
"""

from typing import Self

import numpy as np

from ..numerics.blocks import TILE, gather, spans
from ..numerics.linalg import reciprocal, weighted_mean
from ..numerics.record import Array, Matrix, Record


class Spikes(Record):
    columns: Array
    mean: Array
    scale: Array
    """Takes each channel's bend to standard deviations, or to multiples of a limit."""

    @classmethod
    def learn(cls, columns: Array, x: Array, weights: Array) -> Self:
        """From the training rows' values in these columns."""
        bends = np.diff(x.astype(float, copy=False), 2)
        mean = weighted_mean(bends, weights)
        spreads = np.sqrt(weighted_mean(np.square(bends - mean), weights))
        # Among many channels and few rows, some would seem quiet by chance.
        return cls(columns, mean, reciprocal(np.maximum(spreads, np.median(spreads))))

    def heights(self, x: Matrix) -> Array:
        """Each row's most unusual bend."""
        heights = np.empty(x.shape[0])
        for rows in spans(x.shape[0], 16 * TILE // x.shape[1]):
            own = gather(x[rows], slice(None), self.columns).astype(float).clip(-1e100, 1e100)
            heights[rows] = np.abs((np.diff(own, 2) - self.mean) * self.scale).max(axis=1)
        return heights
