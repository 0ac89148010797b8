"""`endog` and `exog` to a sample, and new data to predictors."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..numerics.blocks import TILE, dense, spans
from ..numerics.record import Array, Matrix
from .formula import Terms, complete_rows
from .sample import (
    Sample,
    Schema,
    empty_error,
    missing_error,
    read_response,
    read_weights,
    reject_infinite,
)
from .table import Table, as_frame, is_instance, plain


def as_matrix(exog: Any) -> Matrix:
    """A two-dimensional array or CSR array. Arrays of real numbers are not copied."""
    if sparse.issparse(exog):
        x = sparse.csr_array(exog)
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


def as_response(endog: Any) -> pd.Series | Array:
    """A plain Series, or an array of numbers."""
    frame = as_frame(endog.to_frame() if is_instance(endog, "polars", "Series") else endog)
    if frame is not None and frame.shape[1] == 1:
        endog = frame.iloc[:, 0]
    if isinstance(endog, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return plain(pd.Series(endog))
    if np.ma.isMaskedArray(endog):
        endog = endog.tolist()
    values = np.asarray(endog)
    if values.dtype.kind == "U":
        values = np.asarray(endog, object)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"endog must be one column, but has shape {values.shape}. Is it exog?")
    return values.ravel() if values.dtype.kind in "iuf" else plain(pd.Series(values.ravel()))


def from_arrays(endog: Any, exog: Any, weights: Any, missing: str) -> Sample:
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    frame, y = as_frame(exog), as_response(endog)
    name = "y" if getattr(y, "name", None) is None else str(getattr(y, "name", None))
    x = as_matrix(exog) if frame is None else frame
    if len(y) != x.shape[0]:
        raise ValueError(f"endog has {len(y):,} rows and exog has {x.shape[0]:,}. They must match.")
    if 0 in x.shape:
        raise ValueError(f"exog has shape {x.shape}. It needs rows and at least one column.")
    index = endog.index if isinstance(endog, pd.Series | pd.DataFrame) else range(len(y))
    if isinstance(exog, pd.DataFrame):
        if isinstance(index, pd.Index) and not index.equals(exog.index):
            raise ValueError(
                "endog and exog have different indexes. Align them with endog.loc[exog.index], "
                "or pass endog.to_numpy() to match rows by position."
            )
        index = exog.index
    weights, no_response = read_weights(weights, index), np.asarray(pd.isna(y))
    if frame is None:
        rows, dropped = usable_rows(x, no_response, name, weights, missing)
    else:
        table = Table(frame, copy=True)
        terms = Terms.every_column(table)
        rows, dropped = complete_rows(terms, table, no_response, name, weights, missing)
    if rows is not None:
        y, weights = y.take(rows), None if weights is None else weights[rows]
        y = plain(y) if isinstance(y, pd.Series) else y
    codes, classes = read_response(y, name)
    if frame is None:
        schema = Schema(name, classes, x.shape[1], None, None, dropped)
        return Sample(schema, x if rows is None else x[rows], codes, weights, index, rows)
    table = table if rows is None else table.take(rows)
    encoder, values = terms.learn(table, weights)
    schema = Schema(name, classes, len(encoder.names), encoder, None, dropped)
    return Sample(schema, encoder.matrix(table, values), codes, weights, index, rows)


def usable_rows(
    x: Matrix, no_response: Array, name: str, weights: Array | None, missing: str
) -> tuple[Array | None, int]:
    """As `complete_rows`. Unless rows may be dropped, or x is None, the first pass checks x."""
    gaps = no_response if weights is None else no_response | np.isnan(weights)
    if missing == "drop" and x is not None:
        gaps = gaps | nan_rows(x)
    if weights is None and not gaps.any():
        return None, 0
    counted = np.ones(len(gaps), bool) if weights is None else weights != 0
    gaps = gaps & counted
    if missing != "drop" and gaps.any():
        raise missing_error(name if no_response[gaps].any() else "weights")
    keep = counted & ~gaps
    if not keep.any():
        if x is not None and (empty := np.isnan(dense(x)).all(axis=0)).any():
            raise empty_error(f"x{empty.argmax() + 1}", "Drop it.")
        raise ValueError("No row is complete and has a positive weight. Fill the gaps first.")
    return None if keep.all() else np.flatnonzero(keep), int(gaps.sum())


def nan_rows(x: Matrix) -> Array:
    if sparse.issparse(x):
        rows = np.zeros(x.shape[0], bool)
        rows[np.searchsorted(x.indptr, np.flatnonzero(np.isnan(x.data)), side="right") - 1] = True
        return rows
    blocks = spans(len(x), 16 * TILE // x.shape[1])
    return np.concatenate([np.isnan(x[rows]).any(axis=1) for rows in blocks] or [np.zeros(0, bool)])


def reject_not_finite(x: Matrix, schema: Schema, allow_nan: bool = False) -> None:
    """Name the column that holds inf, NaN, or a number whose square overflows."""
    for rows in spans(x.shape[0], 16 * TILE // x.shape[1]):
        block = dense(x[rows])
        reject_infinite(block, schema)
        if not allow_nan and (gaps := np.isnan(block).any(axis=0)).any():
            raise missing_error(schema.names[gaps.argmax()])
        if not allow_nan and (huge := (np.abs(block, dtype=float) > 1e140).any(axis=0)).any():
            raise ValueError(f"Predictor {schema.names[huge.argmax()]!r} is too large. Rescale it.")


def new_predictors(schema: Schema, data: Any) -> tuple[Matrix, pd.Index | None]:
    """The predictors for new rows, with NaN where they are missing, and the rows' labels."""
    encoder = schema.encoder
    if isinstance(data, pd.Series):
        inputs = [] if encoder is None else [*encoder.columns, *encoder.factors]
        is_column = schema.width == 1 if encoder is None else inputs == [str(data.name)]
        data = data.to_frame() if is_column else data.to_frame().T.infer_objects()
    frame = as_frame(data)
    if frame is not None:
        table = Table(frame)
        if encoder is not None:
            return encoder.matrix(table), frame.index
        if schema.names.isin(table.positions).all():
            return table.numbers(tuple(schema.names)), frame.index
        data = Table(frame.set_axis(range(frame.shape[1]), axis=1))
        data = data.numbers(tuple(data.positions))
    elif encoder is not None and encoder.products:
        raise ValueError("This model codes or transforms its columns. Pass a data frame or a dict.")
    x = as_matrix(data)
    if np.ndim(data) == 1 and schema.width > 1:
        x = x.T
    if x.shape[1] != schema.width:
        raise ValueError(
            f"The new data has {x.shape[1]:,} columns, but the model has {schema.width:,} "
            "predictors. Pass the same columns in the same order, with no constant."
        )
    return x, None if frame is None else frame.index
