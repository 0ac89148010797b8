"""A symmetric tridiagonal T, with T + κI solved for many κ at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from .record import Array


@dataclass(frozen=True)
class Tridiagonal:
    diagonal: Array
    beside: Array | None = None
    """With a zero at its end, so that it is as long as the diagonal. None if T is diagonal."""

    @cached_property
    def bound(self) -> float:
        """No eigenvalue is larger, and the largest is at least a third of it."""
        off = 0.0 if self.beside is None else np.abs(self.beside).max()
        return float(self.diagonal.max(initial=0) + 2 * off)

    def exceeds(self, value: float) -> bool:
        """Whether every eigenvalue is above this."""
        return bool((self.pivots(np.array([-value])) > 0).all())

    def count_below(self, value: float) -> int:
        """Of the eigenvalues. A loose tolerance stops the bisection once they are counted."""
        if self.beside is None:
            return int(np.count_nonzero(self.diagonal < value))
        ends = (-self.bound, value)
        return lapack.dstebz(self.diagonal, self.beside[:-1], 1, *ends, 0, 0, self.bound, "B")[0]

    def eigenvalues(self) -> Array:
        if self.beside is None:
            return self.diagonal
        return lapack.dsterf(self.diagonal, self.beside[:-1])[0]

    def times(self, columns: Array) -> Array:
        product = self.diagonal[:, None] * columns
        if self.beside is not None:
            product[:-1] += self.beside[:-1, None] * columns[1:]
            product[1:] += self.beside[:-1, None] * columns[:-1]
        return product

    def pivots(self, shifts: Array) -> Array:
        """Shifts × m: D in T + κI = LDL′."""
        if self.beside is None:
            return self.diagonal + shifts[:, None]
        return lapack.dpttrf(*self._joined(shifts, self.beside))[0][:-1].reshape(len(shifts), -1)

    def solve(self, shifts: Array, columns: Array) -> Array:
        """m × shifts × columns: (T + κI)⁻¹·columns."""
        if self.beside is None:
            return columns[:, None] / (self.diagonal[:, None] + shifts)[..., None]
        repeated = np.zeros((columns.shape[1], len(shifts) * len(columns) + 1))
        repeated[:, :-1] = np.tile(columns.T, len(shifts))
        *_, solved, failed = lapack.dptsv(*self._joined(shifts, self.beside), repeated.T)
        if failed:
            raise np.linalg.LinAlgError("The penalty is below the Gram matrix's rounding error.")
        return solved[:-1].reshape(len(shifts), *columns.shape).swapaxes(0, 1)

    def _joined(self, shifts: Array, beside: Array) -> tuple[Array, Array]:
        """One matrix with a block for each shift; and a last 1, as SciPy needs two rows."""
        return np.append(self.diagonal + shifts[:, None], 1.0), np.tile(beside, len(shifts))
