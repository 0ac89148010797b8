"""A symmetric band matrix T, with the methods of a tridiagonal one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import eigvals_banded

from .blocks import spans
from .lapack import band_solve
from .record import Array, Matrix


@dataclass(frozen=True)
class Banded:
    bands: Array
    """Row k is the kth diagonal, with k zeros at its end."""

    @property
    def diagonal(self) -> Array:
        return self.bands[0]

    @cached_property
    def _matrix(self) -> Matrix:
        count, m = self.bands.shape
        lower = sparse.dia_array((self.bands[1:], -np.arange(1, count)), (m, m)).tocsr()
        return lower + lower.T + sparse.diags_array(self.diagonal)

    @cached_property
    def bound(self) -> float:
        """Twice what a few steps of the power method find of the largest eigenvalue."""
        vector = 1.0 * (np.arange(len(self.diagonal)) == self.diagonal.argmax())
        for _ in range(8):
            vector = self.times(vector / (np.linalg.norm(vector) or 1.0))
        return 2 * float(np.linalg.norm(vector))

    def exceeds(self, value: float) -> bool:
        return band_solve(self.bands, -value, np.empty((len(self.diagonal), 0))) is not None

    def count_below(self, value: float) -> int:
        """By Sylvester's law: the negative eigenvalues in a block LDL′ of T − value·I."""
        count, before, inverse = 0, slice(0), np.empty((0, 0))
        for own in spans(len(self.diagonal), len(self.bands) - 1):
            block, left = (self._matrix[own, columns].toarray() for columns in (own, before))
            block -= left @ inverse @ left.T + value * np.eye(len(block))
            values, vectors = np.linalg.eigh(block)
            count, before = count + int((values < 0).sum()), own
            inverse = (vectors / values) @ vectors.T
        return count

    def eigenvalues(self) -> Array:
        return eigvals_banded(self.bands, lower=True)

    def times(self, columns: Array) -> Array:
        return self._matrix @ columns

    def solve(self, shifts: Array, columns: Array) -> tuple[Array, Array]:
        found = [band_solve(self.bands, shift, columns) for shift in shifts]
        if not all(found):
            raise np.linalg.LinAlgError("The penalty is below the Gram matrix's rounding error.")
        solved, pivots = zip(*filter(None, found), strict=True)
        return np.stack(solved, axis=1), np.array(pivots)
