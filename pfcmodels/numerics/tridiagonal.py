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
        if self.beside is None:
            return bool((self.diagonal > value).all())
        return not lapack.dpttrf(np.append(self.diagonal - value, 1.0), self.beside)[2]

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

    def solve(self, shifts: Array, columns: Array) -> tuple[Array, Array]:
        """(T + κI)⁻¹·columns, as m × shifts × columns; and D in T + κI = LDL′, as shifts × m."""
        pivots, (m, r) = self.diagonal + shifts[:, None], columns.shape
        if self.beside is None:
            return columns[:, None] / pivots.T[..., None], pivots
        # One matrix has a block for each shift, and a last 1, as SciPy needs two rows.
        size = pivots.size
        beside, repeated = np.empty((len(shifts), m)), np.zeros((r, size + 1))
        beside[:], repeated[:, :-1].reshape(r, -1, m)[:] = self.beside, columns.T[:, None]
        pivots, _, solved, failed = lapack.dptsv(
            np.append(pivots, 1.0), beside.ravel(), repeated.T, True, True, True
        )
        if failed:
            raise np.linalg.LinAlgError("The penalty is below the Gram matrix's rounding error.")
        return solved[:-1].reshape(-1, m, r).swapaxes(0, 1), pivots[:-1].reshape(-1, m)
