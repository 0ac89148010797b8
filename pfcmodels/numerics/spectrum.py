"""One decomposition that solves a ridge regression for every penalty."""

import numpy as np

from .linalg import thin_svd
from .record import Array


class Spectrum:
    """(z′z + κI)⁻¹z′f = lift(coordinates / (values + κ)), through the smaller Gram matrix.

    Squaring z costs digits. If `least_penalty` is too small to hide that, z itself is decomposed.
    """

    def __init__(self, z: Array, f: Array, least_penalty: float = np.inf) -> None:
        wide = z.shape[0] < z.shape[1]
        values, vectors = np.linalg.eigh(z @ z.T if wide else z.T @ z)
        floor = 1e-15 * len(values) * values[-1]
        # Centred rows always leave one zero.
        smallest = values[min(int(wide), len(values) - 1)]
        if smallest + least_penalty < 1e-7 * values[-1]:
            vectors, lengths, _ = thin_svd(z.T)
            values, wide, floor = lengths**2, False, (1e-15 * max(z.shape) * lengths[0]) ** 2
            self.coordinates = (z @ vectors).T @ f
        else:
            self.coordinates = vectors.T @ (f if wide else z.T @ f)
        kept = values > floor
        self.values, self.coordinates = values[kept], self.coordinates[kept]
        self._vectors, self._rows = vectors[:, kept], z if wide else None

    @property
    def explained(self) -> Array:
        """The coordinates of f along the unit-length principal components of z."""
        wide = self._rows is not None
        return self.coordinates if wide else self.coordinates / np.sqrt(self.values)[:, None]

    def lift(self, coordinates: Array) -> Array:
        lifted = self._vectors @ coordinates
        return lifted if self._rows is None else self._rows.T @ lifted

    def locate(self, rows: Array) -> Array:
        """L such that rows @ lift(c) = L @ c."""
        return (rows if self._rows is None else rows @ self._rows.T) @ self._vectors

    def freedom(self, penalty: float) -> Array:
        """Each column's share of the ridge fit's degrees of freedom."""
        if self._rows is None:
            return np.square(self._vectors) @ (self.values / (self.values + penalty))
        return 1 / (self.values + penalty) @ np.square(self._vectors.T @ self._rows)
