"""(G + κI)⁻¹b for many κ, from products with a semidefinite G alone.

Lanczos's recurrence gives GQ = QT + βqe′, with b along the first column of Q. For every κ the
solution in Q's span is ‖b‖·Q(T + κI)⁻¹e₁. Its residual is ‖b‖·Π(βᵢ/dᵢ), with dᵢ its pivots.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from .blocks import spans
from .record import Array
from .tridiagonal import Tridiagonal

_GUARDED = 32
"""Dominant eigenvectors are found in so many steps, and rounding would keep bringing them back."""
_MOST_KEPT = 10_000_000
"""Numbers. A larger Q is made again when it is needed."""


class Lanczos:
    def __init__(
        self,
        product: Callable[[Array], Array],
        b: Array,
        penalties: Array,
        most_steps: int,
        tolerance: float,
    ) -> None:
        """It stops when every residual is within `tolerance` of b."""
        self._product, self._b, self._length = product, b, float(np.linalg.norm(b))
        self._kept: list[Array] = []
        pivots, residuals = np.ones(len(penalties)), np.ones(len(penalties))
        entries = [(0.0, 0.0)]
        for vector, alpha, beta in islice(self._steps(), most_steps):
            if len(entries) * len(b) <= _MOST_KEPT:
                self._kept.append(vector)
            pivots = alpha + penalties - entries[-1][1] ** 2 / pivots
            # Rounding has swamped a penalty whose pivot is not positive, and it stays unsolved.
            pivots[pivots <= 0] = np.nan
            residuals *= beta / pivots
            entries.append((alpha, beta))
            if not (residuals > tolerance).any():
                break
        diagonal, beside = np.array(entries[1:]).T
        self.matrix = Tridiagonal(diagonal, np.append(beside[:-1], 0.0))
        self.least = float(penalties[residuals <= tolerance].min(initial=np.inf))
        """The least of the penalties that it solves."""

    def _steps(self) -> Iterator[tuple[Array, float, float]]:
        if not self._length:
            yield self._b, 1.0, 0.0
            return
        first = np.empty((_GUARDED, len(self._b)))
        vector, before, beta, count = self._b / self._length, 0 * self._b, 0.0, 0
        while True:
            if count < _GUARDED:
                first[count], count = vector, count + 1
            rest = self._product(vector) - beta * before
            alpha = vector @ rest
            rest -= alpha * vector
            rest -= first[:count] @ rest @ first[:count]
            beta = float(np.linalg.norm(rest))
            yield vector, alpha, beta
            vector, before = rest / beta, vector

    def solve(self, penalties: Array) -> Array:
        """len(b) × penalties."""
        count = len(self.matrix.diagonal)
        coordinates = self.matrix.solve(penalties, self._length * np.eye(count, 1))[0][..., 0]
        vectors = iter(self._kept) if len(self._kept) == count else (s[0] for s in self._steps())
        solution = np.zeros((len(self._b), len(penalties)))
        for own in spans(count, 64):
            solution += np.array(list(islice(vectors, own.stop - own.start))).T @ coordinates[own]
        return solution
