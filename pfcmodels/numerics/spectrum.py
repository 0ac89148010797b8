"""One decomposition of a Gram matrix G that solves a ridge regression for every penalty."""

from enum import Enum

import numpy as np

from .banded import Banded
from .lapack import Reflections, ridge_freedom
from .least_squares import LeastSquares, Solver, through, times
from .linalg import thin_svd
from .record import Array, Matrix
from .sparse_rows import SparseRows
from .tridiagonal import Tridiagonal

_SMALL = 40
"""Up to this order, eigenvectors cost less than the calls that would avoid them."""
_SINGLE = 150
"""From this order, single precision saves time."""
_BANDED, _BAND = 2200, 64
"""From this order G is out of cache, and T keeps so many diagonals: that reads G far less often."""


class Grade(Enum):
    """The least eigenvalue of G + κI that can be trusted, as a share of the largest."""

    EXACT = 1e-7
    """Below it the rows themselves are decomposed, since squaring them has cost the digits."""
    SEARCH = 1e-12
    """Smaller penalties are raised to it."""
    ROUGH = 3e-6
    """The same, in single precision."""


class Spectrum(Solver):
    """G = QTQ′, with T tridiagonal or banded: a small part of the work of making it diagonal."""

    def __init__(self, problem: LeastSquares, least: float, grade: Grade = Grade.EXACT) -> None:
        """`least` is the least penalty that it will be asked for."""
        order = problem.order
        self.grade = grade = Grade.SEARCH if grade is Grade.ROUGH and order < _SINGLE else grade
        problem = problem.single if grade is Grade.ROUGH else problem
        self._rows, self._gram = problem.z if problem.is_wide else None, problem.gram
        if order > _SMALL:
            self._q: Reflections | Array = (
                q := Reflections(self._gram, _BAND if order >= _BANDED else 1)
            )
            self._t = Banded(q.bands) if len(q.bands) > 2 else Tridiagonal(*q.bands)
            trusted = grade.value * self._t.bound
            self.floor = 0.0 if self._t.exceeds(trusted - least) else trusted
            if not (self.floor and grade is Grade.EXACT):
                self._along = self._turned(problem.right)
                return
        self._diagonalise(problem, least if grade is Grade.EXACT else np.inf)

    def _diagonalise(self, problem: LeastSquares, least: float) -> None:
        values, vectors = np.linalg.eigh(self._gram)
        noise, self.floor = 1e-15 * len(values) * values[-1], 0.0
        if values[0] + least < Grade.EXACT.value * values[-1] and not problem.is_sparse:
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
        return self._t.solve(self._raised(penalties), self._along[:, columns])[0]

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
        inner = rows.T if self._rows is None else times(self._rows, rows.T)
        return self._turned(inner).T, self._coordinates(penalties, columns)

    def explained(self, penalties: Array, columns: slice) -> Array:
        along = self._along[:, columns]
        along = along if self._rows is None else self._t.times(along)
        return along.T @ self._coordinates(penalties, columns).swapaxes(0, 1)

    def deviances(self, penalties: Array, columns: slice, total: float, n: float) -> Array:
        """−2·log evidence: (n − 1)·log(total − explained) + log|I + G/κ|, with total = ‖f‖²."""
        along, penalties = self._along[:, columns], self._raised(penalties)
        solved, pivots = self._t.solve(penalties, along)
        inner = np.einsum("mkr,mr->k", solved, along)
        if self._rows is None:
            left = np.maximum(total - inner, 1e-15 * total + 1e-300)
        else:
            left = max(total - np.vdot(along, along), 1e-300) + penalties * inner
        return (n - 1) * np.log(left) + np.log(pivots / penalties[:, None]).sum(axis=1)

    def freedom(self, penalty: float) -> Array:
        """Each column's share of the ridge fit's degrees of freedom."""
        q, values, rows = self._q, self._t.diagonal, self._rows
        if isinstance(q, Reflections):
            return ridge_freedom(self._gram, max(penalty, self.floor), rows)
        if rows is None:
            return np.square(q) @ (values / (values + penalty))
        return 1 / (values + penalty) @ np.square(q.T @ rows)

    def suits(self, grade: Grade) -> bool:
        """Whether it is of that grade, or would have no floor if it were."""
        return self.grade is grade or self._t.exceeds(grade.value * self._t.bound)

    def near_floor(self, times: float) -> int:
        """How many eigenvalues are below so many times the floor."""
        return self._t.count_below(times * self.floor) if self.floor else 0

    def sums(self, penalty: float) -> tuple[float, float]:
        values = self._t.eigenvalues().clip(0)
        return np.log1p(values / penalty).sum(), (values / (values + penalty)).sum()
