"""Sparse rows that are centred without being made dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .blocks import dense, shift_sparse
from .record import Array, Matrix


@dataclass(frozen=True)
class SparseRows:
    """stored − left·right′, with as much of an array's behaviour as a ridge regression needs."""

    stored: Matrix
    left: Array
    right: Array

    @classmethod
    def centred(cls, x: Matrix, centre: Array, roots: Array | None = None) -> "SparseRows":
        """x − centre, with each row times its entry of `roots`."""
        stored, shift = shift_sparse(x, centre)
        if roots is None:
            return cls(stored, np.ones(x.shape[0]), centre - shift)
        return cls(sparse.diags_array(roots) @ stored, roots, centre - shift)

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    @property
    def T(self) -> "SparseRows":
        return SparseRows(self.stored.T, self.right, self.left)

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, key: Any) -> "SparseRows":
        """By rows or by columns, but not by both."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return SparseRows(self.stored[rows, columns], self.left[rows], self.right[columns])

    def __mul__(self, scale: Array) -> "SparseRows":
        """Each column times its scale."""
        return SparseRows(
            self.stored @ sparse.diags_array(1.0 * scale), self.left, self.right * scale
        )

    def __matmul__(self, other: "Array | SparseRows") -> Array:
        if not isinstance(other, SparseRows):
            product = self.stored @ other
            product -= np.multiply.outer(self.left, self.right @ other)
            return product
        product = dense(self.stored @ other.stored)
        product -= np.outer(self.left, self.right @ other.stored)
        product -= np.outer(self @ other.left, other.right)
        return product

    def toarray(self) -> Array:
        return dense(self.stored) - np.outer(self.left, self.right)
