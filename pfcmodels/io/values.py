"""Values to and from the saved tree. Whatever is not a JSON scalar becomes [kind, *contents]."""

import datetime
import pickle
import pkgutil
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import sparse

from ..design import Factor
from ..design.formula.safety import allowed_callable, require_safe
from ..numerics.record import Matrix
from .schema import build, state_of, tag_of

_SCALARS = (str, int, float, bool, type(None))


class Writer:
    def __init__(self, for_file: bool) -> None:
        self.for_file = for_file
        self.arrays: dict[str, Any] = {}

    def write(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if tag := tag_of(value):
            return ["record", tag, {k: self.write(own) for k, own in state_of(value, tag).items()}]
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
            return self._attach(np.asarray(value))
        if isinstance(value, np.datetime64 | np.timedelta64):
            return ["item", self._attach(np.asarray(value))]
        if isinstance(value, np.generic):
            return self.write(value.item())
        kind, *contents = self._parts(value)
        if kind == "opaque":
            return self._attach(value)
        return [kind, *[item if type(item) is str else self.write(item) for item in contents]]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        match value:
            case list() | tuple() | set() | frozenset() if type(value).__module__ == "builtins":
                return type(value).__name__, *value
            case dict():
                return "dict", *value.items()
            case range() | pd.RangeIndex():
                name = [value.name] if isinstance(value, pd.Index) else []
                return type(value).__name__, value.start, value.stop, value.step, *name
            case np.ndarray():
                return "objects", value.ravel().tolist(), value.shape
            case pd.MultiIndex():
                levels = [value.get_level_values(k) for k in range(value.nlevels)]
                return "MultiIndex", *levels
            case pd.DatetimeIndex() if value.tz is not None:
                fixed = value.tz.utcoffset(None)
                return "zoned", value.tz_convert(None), str(value.tz), fixed
            case pd.Index():
                is_numpy = isinstance(value.dtype, np.dtype) and value.dtype != object
                return "Index", value.to_numpy() if is_numpy else value.tolist(), value.name
            case pd.Series():
                return "Series", pd.Index(value), value.index
            case pd.Interval():
                return "Interval", value.left, value.right, value.closed
            case pd.Period():
                return "Period", value.ordinal, value.freqstr
            case _ if value is pd.NA or value is pd.NaT:
                return ("missing",)
            case datetime.datetime():
                return "Timestamp", value.isoformat()
            case datetime.timedelta():
                return "Timedelta", str(pd.Timedelta(value))
            case datetime.date() | datetime.time() | Decimal():
                return type(value).__name__, str(value)
            case _ if sparse.issparse(value):
                return "csr", value.data, value.indices, value.indptr, value.shape
            case _ if reference := _importable(value):
                return "import", reference
            case _ if not self.for_file:
                return ("opaque",)
        raise ValueError(
            f"{getattr(value, '__qualname__', value)!r} cannot be saved, because another process "
            "could not rebuild it. Move a function that the formula uses into a module, or add "
            "its result to the data as a column; use numbers, text or dates as labels."
        )

    def _attach(self, value: Any) -> list[Any]:
        name = f"a{len(self.arrays)}"
        self.arrays[name] = value
        return ["array", name]


def _zoned(times: pd.Index, zone: str, fixed: datetime.timedelta | None = None) -> pd.Index:
    """A zone is a key of the IANA database, or a fixed offset. Any other is shown as UTC."""
    found: datetime.tzinfo = datetime.UTC
    if fixed:
        found = datetime.timezone(fixed, *([zone] if zone.isalpha() else []))
    elif fixed is None:
        with suppress(KeyError, ValueError, OSError):
            # dateutil names a zone by its file.
            found = ZoneInfo(re.sub(r"^tzfile\('(.*zoneinfo/)?|'\)$", "", zone))
    return times.tz_localize("UTC").tz_convert(found)


_CONTAINERS = {own.__name__: own for own in (list, tuple, set, frozenset, dict)}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "item": lambda array: array[()],
    "range": range,
    "RangeIndex": lambda *parts: pd.RangeIndex(*parts[:3], name=parts[3]),
    "objects": lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    "MultiIndex": lambda *levels: pd.MultiIndex.from_arrays(levels),
    "zoned": _zoned,
    "Index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "Series": lambda values, index: pd.Series(values, index),
    "Interval": pd.Interval,
    "Period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "missing": lambda: None,
    "Timestamp": lambda text: pd.Timestamp(text),
    "Timedelta": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": Decimal,
    "csr": lambda *parts: _checked(sparse.csr_array(parts[:3], shape=parts[3])),
}


def _checked(matrix: Matrix) -> Matrix:
    matrix.check_format()  # SciPy would follow a damaged index out of its array.
    return matrix


class Reader:
    def __init__(self, arrays: Mapping[str, Any], trusted: bool) -> None:
        self.arrays, self.trusted = arrays, trusted

    def read(self, tree: Any) -> Any:
        if isinstance(tree, dict):
            return {key: self.read(item) for key, item in tree.items()}
        if not isinstance(tree, list):
            return tree
        value = self.build(tree[0], [self.read(item) for item in tree[1:]])
        # A factor that is not row-wise is never evaluated again.
        if isinstance(value, Factor) and value.rowwise is not False and not self.trusted:
            require_safe(value.expression)
        return value

    def build(self, kind: str, parts: list[Any]) -> Any:
        if kind == "record":
            return build(*parts)
        if kind == "array":
            return self.arrays[parts[0]]
        if kind == "import":
            return self._function(*parts)
        return _CONTAINERS[kind](parts) if kind in _CONTAINERS else _BUILDERS[kind](*parts)

    def _function(self, reference: str) -> Any:
        if self.trusted:
            return pkgutil.resolve_name(reference)
        if (function := allowed_callable(reference)) is None:
            raise ValueError(
                f"The saved formula uses {reference!r}, which is not on the list of what a file "
                "may run. If you trust the file, load it with trusted=True."
            )
        return function


def _importable(value: Any) -> str | None:
    """'module:name' for a function or class that another process can import."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str) or "<" in name:
        return None
    try:
        module = pickle.whichmodule(value, name)  # type: ignore[attr-defined]
        found = pkgutil.resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError, ValueError, pickle.PicklingError):
        return None
    return f"{module}:{name}" if found is value and module != "__main__" else None
