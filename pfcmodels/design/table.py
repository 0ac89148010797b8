"""A data frame as users bring it, read as plain numbers and labels."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..numerics.blocks import take_rows
from ..numerics.checks import require_memory, suggestion
from ..numerics.record import Array

_NO_COLUMNS = pd.DataFrame()
_NUMBER_KINDS = frozenset("iufb")
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_NUMBER_TEXT = r"\s*[-+−<>$€£(]*\s*[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?\s*[%$€£)]?\s*"


def is_instance(value: Any, module: str, name: str) -> bool:
    """isinstance for a class of an optional package, without importing it."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def as_frame(data: Any) -> pd.DataFrame | None:
    """`data` as a pandas frame, or None if its columns have no names."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data) if data.dtype.names else None
    if is_instance(data, "polars", "DataFrame"):
        return pd.DataFrame({column.name: _from_polars(column) for column in data})
    if is_instance(data, "pyarrow", "Table"):
        return data.to_pandas()
    if isinstance(data, Mapping) and not sparse.issparse(data):
        one_row = all(np.ndim(value) == 0 for value in data.values())
        return pd.DataFrame([dict(data)] if one_row else dict(data))
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return pd.DataFrame(data)
    return None


def as_series(column: Any) -> pd.Series:
    """A Polars Series in pandas."""
    return pd.Series(_from_polars(column), name=column.name)


def _from_polars(column: Any) -> Any:
    """Polars' own to_pandas needs pyarrow, which its users need not have."""
    if is_instance(column.dtype, "polars", "Enum"):
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list())
    is_labels = is_instance(column.dtype, "polars", "Categorical")
    return pd.Categorical(column.to_list()) if is_labels else column.to_numpy()


def plain(column: pd.Series) -> pd.Series:
    """Numbers in a NumPy dtype, with NaN for any missing one. Labels stay labels."""
    if is_instance(getattr(column.dtype, "pyarrow_dtype", None), "pyarrow", "DictionaryType"):
        return column.array.__arrow_array__().to_pandas().set_axis(column.index).rename(column.name)
    if isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype) or column.dtype.kind in "mM":
        return column
    if column.dtype.kind not in _NUMBER_KINDS:
        column = column.astype(object)
        present = column.dropna()
        if pd.api.types.infer_dtype(present) not in _NUMBER_OBJECTS:
            return column
        kind = present.infer_objects().dtype.kind
    else:
        kind = column.dtype.kind
    if kind in "biu" and not column.hasnans:
        is_huge = kind == "u" and len(column) and column.max() >= 2**63
        return column.astype(bool if kind == "b" else np.uint64 if is_huge else np.int64)
    return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name)


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in _NUMBER_KINDS


def is_time(column: pd.Series) -> bool:
    kinds = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
    return pd.api.types.infer_dtype(column) in kinds


def names_rows(nlabels: int, nrows: int) -> bool:
    """Whether nearly every row has a label of its own."""
    return nlabels > max(0.75 * nrows, 2)


def reject_numeric_text(column: pd.Series, name: str, as_labels: str) -> None:
    """Text that is nearly all numbers is a reading fault, never a set of levels."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    counts = column.value_counts(sort=False)
    text = counts.index.astype(str)
    numeric = np.asarray(text.str.fullmatch(_NUMBER_TEXT), bool)
    if not numeric.any() or max(numeric.mean(), counts[numeric].sum() / counts.sum()) < 0.8:
        return
    strings = [value for value in counts.index[np.argsort(numeric)] if isinstance(value, str)]
    raise ValueError(
        f"Column {name!r} holds text that is nearly all numbers, such as "
        f"{(strings or text)[0]!r}. Convert it with pd.to_numeric, or read the file with decimal=, "
        f"thousands= or na_values=. If the values are labels, {as_labels}."
    )


class Table:
    """Chosen rows of a frame, with columns looked up by the text of their labels."""

    def __init__(self, frame: pd.DataFrame | None, copy: bool = False, labels: Any = None) -> None:
        """With `copy`, the numbers share no memory with the frame, so they can outlive it."""
        self.frame, self._copy = _NO_COLUMNS if frame is None else frame, copy
        self.labels: pd.Index | range = self.frame.index if labels is None else labels
        """The labels of all rows, chosen or not. A range if the data came without any."""
        self.rows: Array | None = None
        self.outside: dict[str, pd.Series | Array] = {}
        """Variables of the caller that have one value per row."""
        self.lazy: Any = None
        """The Dask frame, if this table is only an example of its rows."""
        names = self.frame.columns.tolist()
        self.positions = dict(zip(map(str, names), range(len(names)), strict=True))
        self.repeated: set[str] = set()
        if len(self.positions) < len(names):
            self.repeated = {name for name, k in Counter(map(str, names)).items() if k > 1}
        self._numbers: dict[tuple[str, ...], Array] = {}

    def __len__(self) -> int:
        return len(self.labels if self.rows is None else self.rows)

    @property
    def index(self) -> pd.Index:
        return self.in_use(pd.Index(self.labels) if isinstance(self.labels, range) else self.labels)

    def in_use(self, values: Any) -> Any:
        """The chosen rows of values that are given for all rows."""
        return values if self.rows is None else values.take(self.rows, axis=0)

    @cached_property
    def _dtypes(self) -> Array:
        return self.frame.dtypes.to_numpy()

    @cached_property
    def _numeric(self) -> Array:
        return np.array([dtype.kind in _NUMBER_KINDS for dtype in self._dtypes], bool)

    def take(self, rows: Array) -> "Table":
        """The table of these positions among the chosen rows. The frame is not copied."""
        taken = object.__new__(Table)
        vars(taken).update(vars(self), rows=rows if self.rows is None else self.rows[rows])
        taken._numbers = {names: take_rows(values, rows) for names, values in self._numbers.items()}
        return taken

    def whole(self) -> "Table":
        """The table of all rows, chosen or not."""
        table = object.__new__(Table)
        vars(table).update(vars(self), rows=None, _numbers={})
        return table

    def require(self, names: Sequence[str]) -> None:
        """Raise unless each name is one column or one variable of the caller's."""
        absent = [name for name in names if name not in self.positions and name not in self.outside]
        if absent:
            others = f" or {len(absent) - 1} more that are needed" if absent[1:] else ""
            spare = self.positions.keys() - set(names)
            raise ValueError(
                f"The data has no column {absent[0]!r}{others}.{suggestion(absent[0], spare)}"
            )
        if self.repeated and (repeated := self.repeated.intersection(names)):
            raise ValueError(f"Two columns are named {min(repeated)!r}. Rename or drop one.")

    def variable(self, name: str) -> Any:
        """A plain Series numbered from 0, or a matrix from the caller."""
        self.require([name])
        values = self.outside.get(name)
        values = self.in_use(self.frame.iloc[:, self.positions[name]] if values is None else values)
        return plain(values.reset_index(drop=True)) if isinstance(values, pd.Series) else values

    def holds_numbers(self, name: str) -> bool:
        return self._numeric[self.positions[name]] or is_number(self.variable(name))

    def numbers(self, names: tuple[str, ...]) -> Array:
        """The columns as one matrix, read in bulk."""
        if names not in self._numbers:
            self.require(names)
            require_memory(
                len(self.frame) * len(names),
                f"A matrix of {len(self.frame):,} rows and {len(names):,} predictors",
                "Pass a SciPy sparse matrix, a memory-mapped array or a Dask collection.",
            )
            self._numbers[names] = self._read(names)
        return self._numbers[names]

    def _read(self, names: tuple[str, ...]) -> Array:
        positions = np.fromiter(map(self.positions.__getitem__, names), np.intp, len(names))
        frame, numeric = self.frame, self._numeric
        if not numeric[positions].all():
            values = np.empty((len(self), len(names)), order="F")
            ready = numeric[positions]
            values[:, ready] = self._read(tuple(np.array(names, object)[ready]))
            for k in np.flatnonzero(~ready):
                values[:, k] = self.as_numbers(names[k])
            return values
        # With a block per column, as from read_csv, selecting costs more than converting them all.
        most = 2 * len(names) > len(numeric)
        if most and numeric.all() and len(frame) < 1000:
            values = frame.to_numpy(float, na_value=np.nan).T[positions].T
        elif (
            most
            and len(frame) < 150
            and all(isinstance(t, np.dtype) for t in self._dtypes[positions])
        ):
            values = frame.to_numpy(object).T[positions].T.astype(float)
        else:
            values = frame.iloc[:, positions].to_numpy(float, copy=self._copy, na_value=np.nan)
        return values if self.rows is None else take_rows(values, self.rows)

    def as_numbers(self, name: str) -> pd.Series:
        """A column that held numbers in the fit."""
        column = self.variable(name)
        if not is_number(column):
            column = plain(column.astype(object))
        if not is_number(column):
            present = column.dropna()
            odd = present[pd.to_numeric(present.astype(str), errors="coerce").isna()]
            raise ValueError(
                f"Column {name!r} must hold numbers, as it did in the fit, but holds "
                f"{(odd if len(odd) else present).iloc[0]!r}. Convert it with pd.to_numeric."
            )
        return column
