"""Passes over the predictors that never copy or densify all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .record import Array, Matrix
from .threads import progress

TILE = 2**16
"""Numbers per tile: half a megabyte, which stays in cache between operations."""
_WORTH_A_BAR = 10**7
"""No pass over fewer numbers takes seconds."""


class Partitioned(ABC):
    """Predictors whose rows live elsewhere, in parts."""

    shape: tuple[int, int]

    @abstractmethod
    def map(self, function: Callable[..., Any], *per_row: Array | None) -> list[Any]:
        """Call `function(part, *the part's rows of per_row)` on every part that has rows."""


def over_parts(x: Matrix, function: Callable[..., Any], *per_row: Array | None) -> list[Any]:
    return x.map(function, *per_row) if isinstance(x, Partitioned) else [function(x, *per_row)]


def spans(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def blas_ready(x: Matrix) -> bool:
    """Whether BLAS can read x where it lies."""
    return isinstance(x, np.ndarray) and x.dtype == np.float64 and x.itemsize in x.strides


def shifted_tiles(x: Array, shift: Array) -> Iterator[tuple[slice, slice, Array]]:
    """Rows, columns and float64 values of x − shift, in tiles that follow the memory layout."""
    n, p = x.shape
    by_column = abs(x.strides[0]) < abs(x.strides[1])
    width = TILE // min(n, 4096) if by_column else min(p, 4096)
    for columns in spans(p, width):
        for rows in spans(n, TILE // min(p, width)):
            yield rows, columns, x[rows, columns] - shift[columns]


def centred_blocks(x: Matrix, centre: Array, height: int = 0) -> Iterator[tuple[slice, Array]]:
    """Whole rows of x − centre as dense float64, in blocks that overwrite each other.

    On a Dask worker, fresh memory for each block would cost more than the subtraction.
    """
    (n, p), block = x.shape, None
    pieces = list(spans(n, height or 16 * TILE // p))
    for rows in progress("rows", pieces) if n * p > _WORTH_A_BAR else pieces:
        reused = None if block is None else block[: rows.stop - rows.start]
        block = np.subtract(dense(x[rows]), centre, out=reused)
        yield rows, block


def take_rows(x: Matrix, rows: Array) -> Matrix:
    """x[rows]. A column-major array, as from a data frame, stays so, which is much faster."""
    if isinstance(x, np.ndarray) and x.flags.f_contiguous:
        return x.T.take(rows, axis=-1).T
    return x[rows]


def dense(x: Matrix) -> Array:
    return x.toarray() if sparse.issparse(x) else x


def shift_sparse(x: Matrix, centre: Array) -> tuple[Matrix, Array]:
    """Subtract `centre` from the columns that store every row; return the shift that was applied.

    Only those columns can have a mean that dwarfs their spread.
    """
    shift = np.where(np.bincount(x.indices, minlength=x.shape[1]) == x.shape[0], centre, 0.0)
    values = x.data - shift[x.indices] if shift.any() else x.data.astype(float, copy=False)
    return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape), shift


def differ(a: Array, b: Array, offset: Array | float = 0.0) -> Array:
    """Whether a and b, which were `offset` larger, differ by more than rounding error."""
    if b.dtype.kind != "f":
        return a != b
    # A sum of a thousand proportions misses 1 by a few units in the last place.
    slack = 2.0**-47 if b.itemsize >= 8 else 2 * np.finfo(b.dtype).eps
    with np.errstate(invalid="ignore"):
        return ~(np.abs(a - b) <= slack * (np.abs(b) + offset))


def varying(x: Matrix, offset: Array | None = None) -> Array:
    """Which columns hold more than one value. Most are settled by a few rows."""
    if sparse.issparse(x):
        return differ(x.max(axis=0).toarray(), x.min(axis=0).toarray()).ravel()
    varies = differ(x[-1], x[0], 0.0 if offset is None else offset)
    start = 1
    while start < len(x) and not varies.all():
        own = np.flatnonzero(~varies)
        stop = start + min(8 * start, max(16 * TILE // len(own), 1))
        gaps = differ(x[start:stop, own], x[0, own], 0.0 if offset is None else offset[own])
        varies[own], start = gaps.any(axis=0), stop
    return varies


def gather(x: Matrix, rows: Array | slice, columns: Array | slice = slice(None)) -> Array:
    """Those rows, in their own order, and those columns, as a dense array in this process."""
    if not isinstance(x, Partitioned):
        return dense(x[rows][:, columns] if isinstance(columns, slice) else x[:, columns][rows])
    wanted = np.zeros(x.shape[0], bool)
    wanted[rows] = True
    return np.vstack(x.map(lambda part, own: gather(part, np.flatnonzero(own), columns), wanted))


def project(x: Matrix, centre: Array, directions: Array) -> Array:
    """(x − centre) @ directions, accurate however large the centre is."""
    if isinstance(x, Partitioned):
        return np.concatenate(x.map(lambda part: project(part, centre, directions)))
    if sparse.issparse(x):
        shifted, shift = shift_sparse(x, centre)
        return shifted @ directions - (centre - shift) @ directions
    with np.errstate(invalid="ignore"):
        if x.size <= TILE // 8:
            return (x - centre) @ directions
        if blas_ready(x):
            scores = x @ directions
            scores -= centre @ directions
            cancelled = np.abs(centre) @ np.abs(directions)
            if (cancelled <= 1e4 * np.abs(scores[:32]).max(axis=0)).all():
                return scores
        scores = np.zeros((len(x), directions.shape[1]))
        for rows, columns, tile in shifted_tiles(x, centre):
            scores[rows] += tile @ directions[columns]
    return scores
