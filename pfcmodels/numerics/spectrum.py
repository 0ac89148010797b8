"""One decomposition that solves a ridge regression for every penalty.

It is of the smaller Gram matrix G, since (z′z + κI)⁻¹z′f = z′(zz′ + κI)⁻¹f.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial

import numpy as np

from .checks import Unavailable
from .lanczos import Lanczos
from .lapack import Reflections, ridge_freedom, symmetric_times
from .linalg import thin_svd
from .record import Array, Matrix
from .sparse_rows import SparseRows
from .tridiagonal import Tridiagonal

_SMALL = 40
"""Up to this order, eigenvectors cost less than the calls that would avoid them."""
_SINGLE = 150
"""From this order, single precision saves time."""
_ITERATIVE, _ITERATIVE_SPARSE = 2000, 500
"""From this order for each column of f, Lanczos's method is tried first."""
LARGEST_GRAM = 6000
"""Sparse rows are never squared to a higher order. Each decomposition would take ten seconds."""
_MOST_STEPS = 5000
"""Enough for a condition number of 200,000."""
_TIGHT, _LOOSE = 1e-9, 1e-4
"""Lanczos's relative residuals. The second is for a dense fold, whose steps are costly.

It binds at the least penalty, and those near the best one are solved far more closely.
"""


class Grade(Enum):
    """The least eigenvalue of G + κI that can be trusted, as a share of the largest."""

    EXACT = 1e-7
    """Below it the rows themselves are decomposed, since squaring them has cost the digits."""
    SEARCH = 1e-12
    """Smaller penalties are raised to it."""
    ROUGH = 3e-6
    """The same, in single precision."""


@dataclass(frozen=True)
class LeastSquares:
    """The regression of f on the columns of z."""

    rows: Callable[[], tuple[Matrix, Array]]
    """z and f. With `products`, they are asked for only if those are not accurate enough."""
    products: tuple[Array, Array] | None = None
    """z′z and z′f."""

    @cached_property
    def _rows(self) -> tuple[Matrix, Array]:
        return self.rows()

    @property
    def z(self) -> Matrix:
        return self._rows[0]

    @property
    def f(self) -> Array:
        return self._rows[1]

    @cached_property
    def is_wide(self) -> bool:
        return self.products is None and self.z.shape[0] < self.z.shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.products is None and isinstance(self.z, SparseRows)

    @cached_property
    def right(self) -> Array:
        """What G + κI is solved for."""
        if self.products is not None:
            return self.products[1]
        return self.f if self.is_wide else self.z.T @ self.f

    @cached_property
    def gram(self) -> Array:
        return self._squared(self.z) if self.products is None else self.products[0]

    def single_gram(self) -> Array:
        if self.products is not None or self.is_sparse:
            return self.gram.astype(np.float32)
        return self._squared(self.z.astype(np.float32))

    def _squared(self, z: Matrix) -> Array:
        return z @ z.T if self.is_wide else z.T @ z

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


def through(matrix: Matrix, stack: Array) -> Array:
    """The product with the first axis of a three-way array."""
    m, k, r = stack.shape
    return (matrix @ stack.reshape(m, k * r)).reshape(len(matrix), k, r)


class Spectrum(Solver):
    """G = QTQ′, with T tridiagonal: a quarter of the work of making it diagonal."""

    def __init__(self, problem: LeastSquares, least: float, grade: Grade = Grade.EXACT) -> None:
        """`least` is the least penalty that it will be asked for."""
        self._rows, order = problem.z if problem.is_wide else None, len(problem.right)
        if grade is Grade.ROUGH and order < _SINGLE:
            grade = Grade.SEARCH
        self.grade = grade
        self._gram = problem.single_gram() if grade is Grade.ROUGH else problem.gram
        if order > _SMALL:
            self._q: Reflections | Array = (q := Reflections(self._gram))
            self._t = Tridiagonal(q.diagonal, q.beside)
            trusted = grade.value * self._t.bound
            self.floor = 0.0 if self._t.exceeds(trusted - least) else trusted
            if not (self.floor and grade is Grade.EXACT):
                self._along = self._turned(problem.right).astype(float)
                return
        self._diagonalise(problem, least if grade is Grade.EXACT else np.inf)

    def _diagonalise(self, problem: LeastSquares, least: float) -> None:
        values, vectors = np.linalg.eigh(self._gram)
        noise, self.floor = 1e-15 * len(values) * values[-1], 0.0
        # Centred rows always leave one zero.
        smallest = values[min(int(problem.is_wide), len(values) - 1)]
        if smallest + least < Grade.EXACT.value * values[-1] and not problem.is_sparse:
            z = problem.z
            vectors, lengths, _ = thin_svd(z.T)
            values, self._rows, noise = lengths**2, None, (1e-15 * max(z.shape) * lengths[0]) ** 2
            along = (z @ vectors).T @ problem.f
        else:
            along = vectors.T @ problem.right
        if not (kept := values > noise).all():
            values, vectors, along = values[kept], vectors[:, kept], along[kept]
        self._t, self._q, self._along = Tridiagonal(values), vectors, along

    def _turned(self, columns: Array) -> Array:
        """Q′·columns."""
        q = self._q
        return q.times(columns, transposed=True) if isinstance(q, Reflections) else q.T @ columns

    def _raised(self, penalties: Array) -> Array:
        return np.maximum(penalties, self.floor) if self.floor else penalties

    def _coordinates(self, penalties: Array, columns: slice) -> Array:
        return self._t.solve(self._raised(penalties), self._along[:, columns])

    def _solved(self, penalties: Array, columns: slice) -> Array:
        q, own = self._q, self._coordinates(penalties, columns)
        if isinstance(q, Reflections):
            return q.times(own.reshape(len(own), -1)).reshape(own.shape)
        return through(q, own)

    def factors(self, rows: Matrix, penalties: Array, columns: slice) -> tuple[Matrix, Array]:
        if (
            isinstance(rows, SparseRows)
            or len(rows) > len(penalties) * self._along[:, columns].shape[1]
        ):
            return super().factors(rows, penalties, columns)
        inner = rows.T if self._rows is None else self._rows @ rows.T
        return self._turned(inner).T, self._coordinates(penalties, columns)

    def explained(self, penalties: Array, columns: slice) -> Array:
        along = self._along[:, columns]
        along = along if self._rows is None else self._t.times(along)
        return along.T @ self._coordinates(penalties, columns).swapaxes(0, 1)

    def deviances(self, penalties: Array, columns: slice, total: float, n: float) -> Array:
        """−2·log evidence: (n − 1)·log(total − explained) + log|I + G/κ|, with total = ‖f‖²."""
        along, penalties = self._along[:, columns], self._raised(penalties)
        inner = np.einsum("mkr,mr->k", self._t.solve(penalties, along), along)
        if self._rows is None:
            left = np.maximum(total - inner, 1e-15 * total + 1e-300)
        else:
            left = max(total - np.vdot(along, along), 1e-300) + penalties * inner
        growth = np.log(self._t.pivots(penalties) / penalties[:, None]).sum(axis=1)
        return (n - 1) * np.log(left) + growth

    def freedom(self, penalty: float) -> Array:
        """Each column's share of the ridge fit's degrees of freedom."""
        q, values, rows = self._q, self._t.diagonal, self._rows
        if isinstance(q, Reflections):
            return ridge_freedom(self._gram, max(penalty, self.floor), rows)
        if rows is None:
            return np.square(q) @ (values / (values + penalty))
        return 1 / (values + penalty) @ np.square(q.T @ rows)

    def unresolved(self) -> int:
        """How many eigenvalues are too near the floor to be trusted, less a centred G's zero."""
        return self._t.count_below(3 * self.floor) - (self._rows is not None) if self.floor else 0

    def eigenvalues(self) -> Array:
        return self._t.eigenvalues().clip(0)


class Iterative(Solver):
    """Lanczos's method for each column of f. It stops long before G has been reduced."""

    def __init__(
        self, problem: LeastSquares, penalties: Array, most_steps: int, tolerance: float = _TIGHT
    ) -> None:
        self._rows, self._right = problem.z if problem.is_wide else None, problem.right
        self._product = problem.times_gram()
        self._runs = [
            Lanczos(self._product, b, penalties, most_steps, tolerance) for b in self._right.T
        ]
        self.floor = max(run.least for run in self._runs)

    def _solved(self, penalties: Array, columns: slice) -> Array:
        penalties = np.maximum(penalties, self.floor)
        return np.stack([run.solve(penalties) for run in self._runs[columns]], axis=2)

    def explained(self, penalties: Array, columns: slice) -> Array:
        right = self._right[:, columns].T
        right = right if self._rows is None else np.array(list(map(self._product, right)))
        return right @ self._solved(penalties, columns).swapaxes(0, 1)


def solver(
    problem: LeastSquares, penalties: Array, grade: Grade = Grade.EXACT, is_fold: bool = False
) -> Solver:
    """The fastest way to solve for these penalties."""
    (order, count), least = problem.right.shape, penalties.min()
    must_iterate = problem.is_sparse and order > LARGEST_GRAM
    if must_iterate or order > count * (_ITERATIVE_SPARSE if problem.is_sparse else _ITERATIVE):
        # Each limit is about as many steps as would pay for a decomposition.
        most = _MOST_STEPS if must_iterate else order if problem.is_sparse else order // 4
        found = Iterative(
            problem, penalties, most, _LOOSE if is_fold and not problem.is_sparse else _TIGHT
        )
        if found.floor == least or (
            must_iterate and grade is not Grade.EXACT and found.floor < np.inf
        ):
            return found
        if must_iterate:
            raise Unavailable(
                f"A penalty of {least:.3g} is too small to solve for with this many sparse, "
                "collinear predictors. Give a larger penalty or shrinkage."
            )
    return Spectrum(problem, least, grade)
