"""One representation for every Δ, a diagonal plus a low-rank part; and the root of Σ."""

from functools import cached_property

import numpy as np

from .blocks import dense
from .checks import ColumnError, require_memory
from .linalg import thin_svd
from .moments import Moments
from .record import Array, Record

LOG_2PI = float(np.log(2 * np.pi))


class Covariance(Record):
    """diag(diagonal) + factor·factor′."""

    diagonal: Array
    factor: Array

    @classmethod
    def independent(cls, variances: Array) -> "Covariance":
        return cls(variances, np.empty((len(variances), 0)))

    @property
    def variances(self) -> Array:
        return self.diagonal + np.einsum("ij,ij->i", self.factor, self.factor)

    def matrix(self) -> Array:
        p = len(self.diagonal)
        require_memory(p * p, f"Δ as a {p:,} × {p:,} matrix", "`variances` holds its diagonal.")
        matrix = dense(self.factor @ self.factor.T)
        matrix[np.diag_indices(p)] += self.diagonal
        return matrix

    def between(self, directions: Array) -> Array:
        """W′ΔW."""
        through = self.factor.T @ directions
        return (directions.T * self.diagonal) @ directions + through.T @ through

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """For Woodbury's identity, which needs a positive diagonal."""
        scale = np.sqrt(self.diagonal)[:, None]
        axes, lengths, _ = thin_svd(self.factor / scale)
        return scale, axes, lengths**2

    def solve(self, vectors: Array) -> Array:
        scale, axes, extra = self._spectrum
        scaled = vectors / scale
        along = axes.T @ scaled
        solution = axes @ (along / (1 + extra)[:, None])
        if axes.shape[1] < len(axes):
            outside = scaled - axes @ along
            # The second sweep removes rounding error, which a tiny diagonal would magnify.
            solution += outside - axes @ (axes.T @ outside)
        return solution / scale

    @property
    def logdet(self) -> float:
        return float(np.log(self.diagonal).sum() + np.log1p(self._spectrum[2]).sum())


class SparseCovariance(Covariance):
    """diag(diagonal) + factor·factor′ − less·less′, with a sparse factor. It only describes."""

    less: Array

    @property
    def variances(self) -> Array:
        return self.diagonal + (self.factor**2).sum(axis=1) - np.square(self.less).sum(axis=1)

    def matrix(self) -> Array:
        return super().matrix() - self.less @ self.less.T

    def between(self, directions: Array) -> Array:
        through = self.less.T @ directions
        return super().between(directions) - through.T @ through

    @property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        raise NotImplementedError("Solving with this Δ would make it dense.")


def maximum(n: float, p: int, logdet: float) -> float:
    """The normal log-likelihood at a maximum: −(n/2)[p(1 + log 2π) + log|Δ̂|]."""
    return float(-n / 2 * (p * (1 + LOG_2PI) + logdet))


def covariance_root(m: Moments, remedy: str) -> Array:
    """Upper R with R′R = Σ for the columns that vary, which must not be collinear."""
    active = m.active
    root, scale = active.spread / np.sqrt(m.n), np.sqrt(active.variances)
    # A large offset leaves rounding noise that would pass for independent variation.
    collinear = np.abs(root.diagonal()) < 1e-7 * scale + 1e-15 * np.abs(active.mean)
    if collinear.any():
        raise ColumnError(
            "The predictors are collinear: {column} is a linear combination of those before it. "
            f"Remove it, or {remedy}.",
            np.flatnonzero(m.varies)[collinear.argmax()],
        )
    return root
