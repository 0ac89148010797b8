"""The rows that a model is fitted to, and the labels that outlive them."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.blocks import take_rows
from ..numerics.checks import suggestion
from ..numerics.record import Array, Matrix, Record
from .coding import observed_levels
from .encoder import Encoder
from .table import is_time, names_rows, reject_numeric_text

_LAST_DIGITS = np.array([f"{k:02}" for k in range(100)], object)


class Schema(Record):
    response: str
    classes: tuple[Any, ...] | None
    width: int
    encoder: Encoder | None
    """None if the predictors came without names."""
    formula: str | None
    dropped: int
    """Rows dropped for missing values."""

    @cached_property
    def names(self) -> pd.Index:
        return self.param_names[1:]

    @cached_property
    def param_names(self) -> pd.Index:
        if self.encoder:
            names = np.array(["Intercept", *self.encoder.names], object)
        else:
            # Joining prepared halves is three times faster than formatting every number.
            stems = np.array([f"x{k}" for k in range(self.width // 100 + 1)], object)
            names = (stems[:, None] + _LAST_DIGITS).ravel()[: self.width + 1]
            names[:100] = ["Intercept", *(f"x{k}" for k in range(1, min(len(names), 100)))]
        return pd.Index(names, dtype=object, copy=False)

    def positions(self, name: str) -> Array:
        """Where the predictor is, or all columns of the factor or spline with this name."""
        found = self.names == name
        if not found.any():
            found = self.names.str.fullmatch(
                rf"(C\({re.escape(name)}(,.*)?\)|{re.escape(name)})\[[^\]]*\]+"
            )
        if not found.any():
            raise ValueError(
                f"{name!r} is not a predictor of this model.{suggestion(name, self.names)}"
            )
        return np.flatnonzero(found)

    @cached_property
    def class_index(self) -> pd.Index:
        return pd.Index(self.classes, name=self.response, tupleize_cols=False)


class Sample(Record):
    schema: Schema
    x: Matrix
    y: Array
    """Numbers, or positions in `schema.classes`."""
    weights: Array | None
    source_index: pd.Index | range
    """The row labels of the data as it was given."""
    rows: Array | None
    """The positions of the rows in use; None if all are."""
    basis_columns: Array | None = None
    """A basis that the user computed."""

    @property
    def index(self) -> pd.Index:
        index = self.source_index
        index = pd.RangeIndex(len(index)) if isinstance(index, range) else index
        return index if self.rows is None else index[self.rows]

    def take(self, rows: Array) -> "Sample":
        weights, basis = (
            None if a is None else a[rows] for a in (self.weights, self.basis_columns)
        )
        source = rows if self.rows is None else self.rows[rows]
        return Sample(
            self.schema,
            take_rows(self.x, rows),
            self.y[rows],
            weights,
            self.source_index,
            source,
            basis,
        )

    def align(self, values: Any, what: str) -> Array:
        """Values given for each row of the data, or for each row in use, for the rows in use."""
        if self.rows is not None and len(values) == len(self.rows) != len(self.source_index):
            return per_row(values, self.index, what)
        aligned = per_row(values, self.source_index, what)
        return aligned if self.rows is None else aligned[self.rows]


def per_row(values: Any, index: pd.Index | range, what: str) -> Array:
    """`values` in row order. Where both sides have row labels, the labels decide."""
    labelled = isinstance(values, pd.Series | pd.DataFrame) and isinstance(index, pd.Index)
    if labelled and not values.index.equals(index):
        if not (values.index.is_unique and pd.Index(index).isin(values.index).all()):
            raise ValueError(
                f"The index of {what} differs from that of the data. Align them, or pass "
                "an array to match rows by position."
            )
        values = values.loc[index]
    array = np.asarray(values)
    if array.ndim == 0 or len(array) != len(index):
        found = f"has {len(array):,}" if array.ndim else f"is {values!r}"
        raise ValueError(f"{what} needs a value for each of the {len(index):,} rows, but {found}.")
    return array


def read_weights(weights: Any, index: pd.Index | range) -> Array | None:
    """Frequencies as floats, NaN where missing."""
    if weights is None:
        return None
    values = per_row(weights, index, "weights")
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    try:
        values = values.astype(float).reshape(len(index))
    except (TypeError, ValueError) as error:
        raise ValueError(f"weights must be one number per row: {error}") from None
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(f"weights are frequencies, finite and ≥ 0, but one is {values[bad][0]}.")
    return values


def read_response(
    values: pd.Series | Array, name: str, as_classes: bool = False
) -> tuple[Array, tuple[Any, ...] | None]:
    """Numbers, or class codes and their labels, from values with none missing."""
    if values.dtype.kind in "iuf" and not as_classes:
        y, classes = np.array(values, float), None
        low, high = y.min(), y.max()
        if np.isinf(low) or np.isinf(high):
            raise ValueError(f"The response {name!r} holds inf. Correct or drop those rows.")
    else:
        labels = pd.Series(values)
        if not as_classes and labels.dtype.kind != "b":
            _reject_unlikely_classes(labels, name)
        classes = observed_levels(labels)
        y = pd.factorize(labels, sort=True)[0]
        low, high = 0, len(classes) - 1
    if low == high:
        value = f"the one class {classes[0]!r}" if classes else float(low)
        raise ValueError(
            f"The response {name!r} is constant: it is {value} in all {len(y):,} rows in use. "
            "Use rows in which it varies."
        )
    return y, classes


def _reject_unlikely_classes(labels: pd.Series, name: str) -> None:
    if is_time(labels) or labels.dtype.kind == "c":
        raise ValueError(
            f"The response {name!r} holds {labels.iloc[0]}. Convert it to real numbers."
        )
    reject_numeric_text(labels, name, "give it the category dtype or wrap it in C()")
    if names_rows(labels.nunique(), len(labels)) and not isinstance(
        labels.dtype, pd.CategoricalDtype
    ):
        raise ValueError(
            f"The response {name!r} is text with a different value in nearly every row, such as "
            f"{labels.iloc[0]!r}. Convert it to numbers, or group it into classes."
        )


def reject_infinite(x: Array, schema: Schema) -> None:
    if (infinite := np.isinf(x)).any():
        row, column = np.unravel_index(infinite.argmax(), x.shape)
        raise ValueError(
            f"Predictor {schema.names[column]!r} holds {x[row, column]}. Correct it, or replace "
            "it with NaN to treat it as missing."
        )


def missing_error(name: str) -> ValueError:
    return ValueError(f'{name!r} has missing values (NaN). Fill them, or pass missing="drop".')


def empty_error(name: str, remedy: str) -> ValueError:
    return ValueError(f"Column {name!r} is empty: every value is missing. {remedy}")
