"""The rows that a model is fitted to, and the arguments that hold a value for each row."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.checks import check_choice
from ..numerics.record import Array, Matrix, Record
from .schema import Schema
from .table import Table


@dataclass(frozen=True, eq=False)
class RowOptions:
    """Which rows to use, and how much each counts."""

    missing: str | None
    """One of "drop", "raise" or "model". None drops rows, unless that would lose most of them."""
    weights: Any = None
    """Sampling weights, whose scale has no meaning: a column's name, or a number for each row."""
    subset: Any = None
    """A boolean mask, or row labels."""
    freq_weights: Any = None
    """How many times each row was observed: a column's name, or a number for each row."""
    groups: Any = None
    """Which rows are not independent: a column's name, or a label for each row."""
    adjust: Any = None
    """Covariates: a formula's right side, a list of column names, or values with a row each."""

    def __post_init__(self) -> None:
        if self.missing is not None:
            check_choice("missing", self.missing, ("raise", "drop", "model"))

    @property
    def named(self) -> dict[str, str | None]:
        """For each per-row option that is given: its column, or None if it came as values."""
        given = ((name, getattr(self, name)) for name in ("weights", "freq_weights", "groups"))
        return {
            name: own if isinstance(own, str) else None for name, own in given if own is not None
        }

    @property
    def columns(self) -> list[str]:
        """The columns of the per-row options. They leave the dot."""
        return [column for column in self.named.values() if column is not None]

    def read(self, table: Table) -> dict[str, Array]:
        """The per-row options that are given, for the table's rows, with any gaps left in."""
        found = {}
        for name, column in self.named.items():
            if column is None:
                values = table.in_use(per_row(getattr(self, name), table.labels, name))
            else:
                values = table.variable(column).to_numpy()
            if values.size != len(values):
                raise ValueError(f"{name} must be one value per row, not of shape {values.shape}.")
            found[name] = values.ravel() if name == "groups" else _weights(values.ravel(), name)
        return found


class Sample(Record):
    """The rows in use, as numbers."""

    schema: Schema
    x: Matrix
    """The `schema.width` predictors, and then the covariates."""
    y: Array
    """Numbers, or positions in `schema.classes` or in `outcomes`."""
    weights: Array | None
    """Sampling weights, as they were given."""
    source_index: pd.Index | range
    """The row labels of the data as it was given."""
    rows: Array | None
    """The positions of the rows in use; None if all are."""
    basis_columns: Array | None = None
    """A basis that the user computed."""
    counts: Array | None = None
    """How many times each row was observed."""
    groups: Array | None = None
    """Codes from 0, with none left out."""
    read_column: InitVar[Callable[[str], Any] | None] = None
    """Reads a column of the caller's frame. It is not a field, so it is never saved."""
    outcomes: Array | None = None
    """For several responses or censored times, the table that y points into."""

    def __post_init__(self, read_column: Callable[[str], Any] | None) -> None:
        # Under its own name, so that `replace` passes it on.
        vars(self)["read_column"] = read_column

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the sample without the caller's frame."""
        return vars(self) | {"read_column": None}

    def column(self, name: str) -> Array:
        """A column of the caller's frame, for the rows in use."""
        if (read := vars(self).get("read_column")) is None:
            raise ValueError(
                f"Column {name!r} cannot be read: this model was built from arrays or loaded from "
                "a file, and holds no frame. Give cv a label for each row instead."
            )
        values = per_row(read(name), self.source_index, f"Column {name!r}")
        return values if self.rows is None else values[self.rows]

    @property
    def observed(self) -> Array:
        """The response as it was given: numbers, labels, or a column for each part."""
        schema = self.schema
        if schema.classes:
            return schema.class_index.to_numpy()[self.y]
        return schema.kind.of(self.outcomes).observed(self.y)

    @property
    def index(self) -> pd.Index:
        index = self.source_index
        index = pd.RangeIndex(len(index)) if isinstance(index, range) else index
        return index if self.rows is None else index[self.rows]

    def align(self, values: Any, what: str) -> Array:
        """Values given for each row of the data, or for each row in use, for the rows in use."""
        if self.rows is not None and len(values) == len(self.rows) != len(self.source_index):
            return per_row(values, self.index, what)
        aligned = per_row(values, self.source_index, what)
        return aligned if self.rows is None else aligned[self.rows]


def row_order(labels: pd.Index | range, index: pd.Index | range, what: str) -> Array:
    """For each row of `index`, its position among `labels`. A range means no labels."""
    if isinstance(labels, range) or isinstance(index, range) or labels.equals(index):
        if len(labels) != len(index):
            raise ValueError(
                f"{what} needs a value for each of the {len(index):,} rows, not {len(labels):,}."
            )
        return np.arange(len(index))
    # One value per row, under labels that do not repeat as the rows' do, was renumbered.
    renumbered = len(labels) == len(index) and not index.is_unique
    if renumbered or not labels.is_unique or not index.isin(labels).all():
        raise ValueError(
            f"The index of {what} differs from that of the data. Align them, or pass "
            "an array to match rows by position."
        )
    return labels.get_indexer(index)


def per_row(values: Any, index: pd.Index | range, what: str) -> Array:
    """`values` in row order. Where both sides have row labels, the labels decide."""
    array = np.asarray(values)
    if array.ndim == 0:
        raise ValueError(
            f"{what} needs a value for each of the {len(index):,} rows, but is {values!r}."
        )
    if array.dtype.kind == "U":
        # Among text in a list, NaN would have become "nan".
        array = np.asarray(values, object)
    labels = values.index if isinstance(values, pd.Series | pd.DataFrame) else range(len(array))
    return array[row_order(labels, index, what)]


def _weights(values: Array, name: str) -> Array:
    """Floats, NaN where missing."""
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    try:
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be one number per row: {error}") from None
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(f"{name} must be finite and ≥ 0, but one is {values[bad][0]}.")
    return values


def group_codes(labels: Array) -> Array:
    """Codes from 0 in the labels' sorted order, so that the order of the rows changes nothing."""
    codes, found = pd.factorize(labels, sort=True)
    if len(found) < 2:
        raise ValueError(
            f"groups needs at least 2 groups, but every row in use is in {found.tolist()[0]!r}. "
            "Leave out `groups`, or give the labels of independent units."
        )
    return codes


def subset_rows(subset: Any, index: pd.Index) -> Array:
    """The positions for a mask of booleans or of 0 and 1, or for row labels as in statsmodels."""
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
