"""Where the training rows lie, and how far a row is from there.

With z the standardised features, and vₖ and λₖ the leading principal axes and their variances,
T² = Σ (z′vₖ)²/λₖ is the distance within their span and Q = ‖z − Σ (z′vₖ)vₖ‖² the distance from it.
"""

import numpy as np

from ..numerics.blocks import TILE, gather, over_parts, spans
from ..numerics.record import Array, Matrix, Record
from .spikes import Spikes


class Subspace(Record):
    columns: Array
    """The features that vary. The others take no part."""
    mean: Array
    spreads: Array
    axes: Array
    variances: Array

    def distances(self, x: Matrix) -> Array:
        """T² and Q in two columns, with NaN in a row that lacks a feature."""
        return np.concatenate(over_parts(x, self._of_part))

    def _of_part(self, x: Matrix) -> Array:
        distances = np.empty((x.shape[0], 2))
        for rows in spans(x.shape[0], 16 * TILE // x.shape[1]):
            # Clipped, so that squares stay finite.
            z = (gather(x[rows], slice(None), self.columns) - self.mean).clip(-1e150, 1e150)
            z = (z / self.spreads).clip(-1e100, 1e100)
            along = z @ self.axes
            z -= along @ self.axes.T
            q = np.einsum("ij,ij->i", z, z)
            t2 = np.square(along) @ (1 / self.variances)
            distances[rows] = np.column_stack([np.where(np.isnan(q), np.nan, t2), q])
        return distances


class Domain(Record):
    subspace: Subspace
    limits: Array
    """Of T² and Q. A row that is over either is outside."""
    spikes: Spikes | None = None
    """For spectra. A row with a height over 1 is outside too."""
