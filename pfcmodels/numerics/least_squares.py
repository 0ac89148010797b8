"""A ridge regression's data, and what its solvers have in common.

Each works with the smaller Gram matrix G, since (z′z + κI)⁻¹z′f = z′(zz′ + κI)⁻¹f.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .lapack import symmetric_times
from .record import Array, Matrix
from .sparse_rows import SparseRows
from .threads import unlocked_property


@dataclass(frozen=True)
class LeastSquares:
    """The regression of f on the columns of z."""

    rows: Callable[[bool], tuple[Matrix, Array]]
    """z and f, given `is_single`. With `products`, they are needed only if those lack digits."""
    shape: tuple[int, int]
    """Of z."""
    count: int
    """Columns of f."""
    products: tuple[Array, Array] | None = None
    """z′z and z′f."""
    is_sparse: bool = False
    is_single: bool = False
    """Whether z and G are in single precision, which halves the work."""

    @unlocked_property
    def single(self) -> "LeastSquares":
        return replace(self, is_single=True)

    @unlocked_property
    def _rows(self) -> tuple[Matrix, Array]:
        return self.rows(self.is_single)

    @property
    def z(self) -> Matrix:
        return self._rows[0]

    @property
    def f(self) -> Array:
        return self._rows[1]

    @property
    def is_wide(self) -> bool:
        return self.shape[0] < self.shape[1]

    @property
    def order(self) -> int:
        """Of G."""
        return min(self.shape)

    @unlocked_property
    def right(self) -> Array:
        """What G + κI is solved for."""
        if self.products is not None:
            return self.products[1]
        return self.f if self.is_wide else times(self.z.T, self.f)

    @unlocked_property
    def gram(self) -> Array:
        if self.products is not None:
            return self.products[0].astype(np.float32) if self.is_single else self.products[0]
        return self.z @ self.z.T if self.is_wide else self.z.T @ self.z

    def times_gram(self) -> Callable[[Array], Array]:
        if not self.is_sparse:
            return partial(symmetric_times, self.gram)
        first, second = (self.z.T, self.z) if self.is_wide else (self.z, self.z.T)
        return lambda vector: second @ (first @ vector)


class Solver:
    """Ridge regressions of the columns of f. Results have axes … × penalties × columns."""

    floor = 0.0
    """Smaller penalties are raised to this."""
    _rows: Matrix | None
    """z, if G is zz′."""

    def _solved(self, penalties: Array, columns: slice) -> Array:
        """(G + κI)⁻¹·right."""
        raise NotImplementedError

    def explained(self, penalties: Array, columns: slice) -> Array:
        """Penalties × columns × columns: f′z(z′z + κI)⁻¹z′f."""
        raise NotImplementedError

    def slopes(self, penalties: Array, columns: slice = slice(None)) -> Array:
        solved = self._solved(penalties, columns)
        return solved if self._rows is None else through(self._rows.T, solved)

    def factors(self, rows: Matrix, penalties: Array, columns: slice) -> tuple[Matrix, Array]:
        """A pair for `through` to give the predictions of these rows."""
        return rows, self.slopes(penalties, columns)

    def sums(self, penalty: float) -> tuple[float, float]:
        """log|I + G/κ| and tr G(G + κI)⁻¹; NaN if G was never formed."""
        return np.nan, np.nan


def times(matrix: Matrix, columns: Array) -> Array:
    """The product, made in the matrix's precision so that the matrix is not copied."""
    if isinstance(matrix, SparseRows) or matrix.dtype == columns.dtype:
        return matrix @ columns
    return (matrix @ columns.astype(matrix.dtype)).astype(float)


def through(matrix: Matrix, stack: Array) -> Array:
    """The product with the first axis of a three-way array."""
    m, k, r = stack.shape
    return times(matrix, stack.reshape(m, k * r)).reshape(len(matrix), k, r)
