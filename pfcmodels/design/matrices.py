"""Predictors that come as a matrix: dense, sparse, or in parts on Dask workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..numerics.blocks import TILE, dense, over_parts, spans
from ..numerics.record import Array, Matrix
from .formula.statistics import Weighting
from .missing import missing_error
from .schema import Schema
from .table import Table


def as_matrix(exog: Any) -> Matrix:
    """A two-dimensional array or CSR array. Arrays of real numbers are not copied."""
    if sparse.issparse(exog):
        x = sparse.csr_array(exog.reshape((-1, 1)) if exog.ndim == 1 else exog)
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
    else:
        x = (
            np.ma.filled(exog.astype(float), np.nan)
            if np.ma.isMaskedArray(exog)
            else np.asarray(exog)
        )
    if x.dtype.kind == "O" and x.ndim in (1, 2):
        table = Table(pd.DataFrame(x).rename(columns=lambda k: f"x{k + 1}"))
        x = table.numbers(tuple(table.positions)).reshape(x.shape)
    if x.dtype.kind not in "iufb" or x.ndim not in (1, 2):
        raise ValueError(
            f"The predictors must be a matrix of real numbers, not {x.ndim}-dimensional data of "
            f"type {x.dtype}. For text or categories, pass a data frame."
        )
    return x[:, None] if x.ndim == 1 else x


@dataclass(frozen=True)
class Unnamed:
    """The predictors of `pipeline.build_sample`, for a matrix."""

    x: Matrix
    search: bool
    """Whether to look for NaN now. Otherwise the first pass of the fit does, at no cost."""

    def incomplete(self, table: Table, in_use: Array) -> Array | bool:
        return self.search and table.in_use(np.concatenate(over_parts(self.x, _nan_rows)))

    def gaps(self, table: Table) -> pd.Series:
        x = self.x if table.rows is None else self.x[table.rows]
        counts = over_parts(x, lambda x: sum(np.isnan(own).sum(axis=0) for own in _blocks(x)))
        return pd.Series(sum(counts)).rename(lambda k: f"x{k + 1}")

    def encode(self, table: Table, weighting: Weighting) -> tuple[None, Matrix]:
        return None, self.x if table.rows is None else self.x[table.rows]


def _blocks(x: Matrix) -> Iterator[Array]:
    return (dense(x[rows]) for rows in spans(x.shape[0], 16 * TILE // x.shape[1]))


def _nan_rows(x: Matrix) -> Array:
    if sparse.issparse(x):
        rows = np.zeros(x.shape[0], bool)
        rows[np.searchsorted(x.indptr, np.flatnonzero(np.isnan(x.data)), side="right") - 1] = True
        return rows
    return np.concatenate([np.isnan(block).any(axis=1) for block in _blocks(x)])


def reject_not_finite(x: Matrix, schema: Schema, allow_nan: bool = False) -> None:
    """Name the column that holds inf, NaN, or a number whose square overflows."""
    names = schema.param_names[1:]
    for block in _blocks(x):
        if (infinite := np.isinf(block)).any():
            row, column = np.unravel_index(infinite.argmax(), block.shape)
            raise ValueError(
                f"Predictor {names[column]!r} holds {block[row, column]}. Correct it, or "
                "replace it with NaN to treat it as missing."
            )
        if not allow_nan and (gaps := np.isnan(block).any(axis=0)).any():
            raise missing_error(names[gaps.argmax()])
        if not allow_nan and (huge := (np.abs(block, dtype=float) > 1e140).any(axis=0)).any():
            raise ValueError(f"Predictor {names[huge.argmax()]!r} is too large. Rescale it.")
