"""One training set in a compact form that serves wide and tall data alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import TILE, spans
from ..numerics.least_squares import LeastSquares
from ..numerics.linalg import column_squares, reciprocal, whitener
from ..numerics.moments import Moments
from ..numerics.record import Array, Matrix
from ..numerics.sparse_rows import SparseRows
from ..numerics.threads import unlocked_property


@dataclass(frozen=True)
class Training:
    """At most p rows with x′x = Cov(x) and x′f = Cov(x, f), and the rows that were held out."""

    compact: Callable[[], tuple[Array, Array]]
    gram_f: Array
    mean_f: Array
    share: float
    """Of the weight of all the rows, in `data`."""
    data: Data
    test: Array
    held: Callable[[], Matrix]
    """Gives the held-out rows less the mean of all rows: an array, or `SparseRows`."""
    offset: Array
    """The training mean less the mean of all rows."""
    covariances: tuple[Array, Array] | None = None
    """Cov(x) and Cov(x, f), where they are at hand."""
    is_accurate: Callable[[], bool] | None = None
    """Whether those keep the digits that an unpenalised fit needs."""
    test_moments: Moments | None = None
    """For partitions, those of all the held-out rows; `test` then lists only the scored ones."""
    sparse_rows: tuple[SparseRows, Array, Array] | None = None
    """For sparse predictors: rows like x and f, and the variances. Asking for x makes it dense."""

    @unlocked_property
    def test_x(self) -> Matrix:
        return self.held()

    @property
    def is_fold(self) -> bool:
        return len(self.test) > 0 or self.test_moments is not None

    @property
    def products(self) -> tuple[Array, Array] | None:
        """The covariances, if they are accurate."""
        return self.covariances if self.is_accurate and self.is_accurate() else None

    @unlocked_property
    def _rows(self) -> tuple[Array, Array]:
        return self.compact()

    @property
    def x(self) -> Array:
        return self._rows[0]

    @property
    def f(self) -> Array:
        return self._rows[1]

    @property
    def n(self) -> float:
        """How many independent rows it is worth."""
        return self.share * self.data.effective_n

    @unlocked_property
    def variances(self) -> Array:
        if self.sparse_rows:
            return self.sparse_rows[2]
        return self.covariances[0].diagonal() if self.covariances else column_squares(self.x)

    @property
    def rows(self) -> tuple[Matrix, Array]:
        """x and f, or the sparse rows that stand for them."""
        return self.sparse_rows[:2] if self.sparse_rows else self._rows

    @property
    def cross(self) -> Array:
        """Cov(x, f)."""
        return self.covariances[1] if self.covariances else self.rows[0].T @ self.rows[1]

    @unlocked_property
    def _single_rows(self) -> tuple[Array, Array]:
        """Standardised, to be in range; and in the order of f, whatever order they came in."""
        x, order = np.empty(self.x.shape, np.float32), np.argsort(self.f[:, -1])
        scale = self.scale(standardize=True)
        for own in spans(len(x), TILE // len(scale)):
            np.multiply(self.x[order[own]], scale, out=x[own])
        return x, self.f[order]

    def problem(self, kept: Array, scale: Array, densely: bool = False) -> LeastSquares:
        """The regression of f on the columns at these positions, each times its scale."""
        is_all, count = len(kept) == len(self.offset), len(self.mean_f)

        def rows(is_single: bool) -> tuple[Matrix, Array]:
            x, f = self._single_rows if is_single else self._rows if densely else self.rows
            own = (scale * np.sqrt(self.variances[kept])).astype(x.dtype) if is_single else scale
            if is_all or isinstance(x, SparseRows):
                return (x if is_all else x[:, kept]) * own, f
            x = x.take(kept, axis=1)
            x *= own
            return x, f

        if self.covariances is None:
            is_sparse = self.sparse_rows is not None and not densely
            height = len(self.rows[0] if is_sparse else self.x)
            return LeastSquares(rows, (height, len(kept)), count, None, is_sparse)
        gram, cross = self.covariances
        gram = (gram if is_all else gram.take(kept, axis=0).take(kept, axis=1)) * scale
        gram *= scale[:, None]
        return LeastSquares(rows, gram.shape, count, (gram, cross[kept] * scale[:, None]))

    def scale(self, standardize: bool) -> Array:
        """What to multiply the columns by; 0 for those that are constant."""
        return reciprocal(np.sqrt(self.variances)) if standardize else 1.0 * (self.variances > 0)

    def held_out(self, coefficients: Array) -> Array:
        """k × rows: p × k coefficients applied to the held-out rows less the training mean."""
        return (self.test_x @ coefficients - self.offset @ coefficients).T

    def moment_losses(self, coefficients: Array) -> Array:
        """The held-out mean squared error of each of p × k × q coefficients, from moments.

        The sum of squares is ‖RB‖² − 2·tr(F′XB) + tr F′F about the held-out means, plus their miss.
        """
        m, flat = cast(Moments, self.test_moments), coefficients.reshape(len(coefficients), -1)
        shape, mean = coefficients.shape[1:], self.data.moments().mean
        squares = column_squares(m.spread @ flat).reshape(shape) + m.gram_f.diagonal()
        squares -= 2 * np.einsum("qp,pkq->kq", m.cross, coefficients)
        miss = ((m.mean - mean - self.offset) @ flat).reshape(shape) + self.mean_f - m.mean_f
        return (squares.clip(0) / m.n + miss**2).sum(axis=1)


def residual_rows(training: Training, r: int) -> Array:
    """Rows whose Gram matrix is Σres, the covariance of x left by the first r columns of f."""
    f = training.f[:, :r] @ whitener(training.gram_f[:r, :r])
    shares, axes = np.linalg.eigh(f.T @ f)
    f = f @ axes
    return training.x - (f / (1 + np.sqrt((1 - shares).clip(0)))) @ (f.T @ training.x)
