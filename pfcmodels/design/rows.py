"""The rows that a model is fitted to, and the arguments that hold a value for each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.blocks import take_rows
from ..numerics.checks import check_choice
from ..numerics.record import Array, Matrix, Record
from .schema import Schema


@dataclass(frozen=True, eq=False)
class RowOptions:
    """Which rows to use, and how much each counts."""

    missing: str
    """Either "drop" or "raise"."""
    weights: Any = None
    """A column's name, or a number for each row."""
    subset: Any = None
    """A boolean mask, or row labels."""

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("raise", "drop"))

    @property
    def columns(self) -> list[str]:
        """The columns that these options name. They leave the dot."""
        return [self.weights] if isinstance(self.weights, str) else []

    @property
    def has_values(self) -> bool:
        """Whether any option gives its values apart from the data."""
        return self.weights is not None and not isinstance(self.weights, str)


class Sample(Record):
    """The rows in use, as numbers."""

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
        """The sample of these positions among the rows in use."""
        own = {name: getattr(self, name) for name in ("y", "weights", "basis_columns")}
        taken = {name: values[rows] for name, values in own.items() if values is not None}
        source = rows if self.rows is None else self.rows[rows]
        return replace(self, x=take_rows(self.x, rows), rows=source, **taken)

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
        # One value per row, under labels that do not repeat as the rows' do, was renumbered.
        renumbered = len(values) == len(index) and not pd.Index(index).is_unique
        if renumbered or not (values.index.is_unique and pd.Index(index).isin(values.index).all()):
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


def read_weights(values: Array) -> Array:
    """Frequencies as floats, NaN where missing."""
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    try:
        values = values.astype(float).reshape(len(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"weights must be one number per row: {error}") from None
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(f"weights are frequencies, finite and ≥ 0, but one is {values[bad][0]}.")
    return values


def subset_rows(subset: Any, index: pd.Index) -> Array:
    """The positions that a mask of booleans or of 0 and 1 selects, or row labels as in statsmodels."""
    values = np.atleast_1d(subset)
    present = values[~pd.isna(values)]
    is_flags = len(values) > 2 and not isinstance(subset, pd.Index) and set(present) <= {0, 1}
    if is_flags or pd.api.types.infer_dtype(present) == "boolean":
        mask = per_row(subset, index, "subset")
        return np.flatnonzero(np.where(pd.isna(mask), False, mask).astype(bool))
    try:
        rows = np.atleast_1d(pd.Series(np.arange(len(index)), index).loc[subset])
        return rows if index.is_unique else np.unique(rows)
    except KeyError as error:
        raise ValueError(
            f"subset must be a boolean mask or row labels of the data: {error}"
        ) from None
