"""One representation for every Δ: a diagonal plus a low-rank part."""

from functools import cached_property

import numpy as np

from .checks import require_memory
from .linalg import thin_svd
from .record import Array, Record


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
        matrix = self.factor @ self.factor.T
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
