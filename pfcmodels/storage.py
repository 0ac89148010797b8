"""The saved form of results: a versioned JSON tree beside NumPy arrays.

Files and pickles both hold this form, so neither depends on the internals of pandas or patsy.
"""

import datetime
import json
import os
import pickle
import pkgutil
import shutil
import uuid
import zipfile
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .numerics.record import Record

FORMAT_VERSION = 1
_SCALARS = (str, int, float, bool, type(None))
_FROM_TEXT: dict[str, Any] = {
    "Timedelta": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": Decimal,
}


class Stateful:
    """An object whose saved form is the attributes named in `_stored`."""

    _stored: tuple[str, ...] = ()

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._stored}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Any:
        restored = object.__new__(cls)
        vars(restored).update(state)
        return restored

    def __reduce__(self) -> tuple[Any, ...]:
        writer = _Writer(for_file=False)
        return restore, (FORMAT_VERSION, writer.write(self), writer.arrays)


def restore(version: int, tree: Any, arrays: Any) -> Any:
    """Pickles call this function by name."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"These results have format version {version}, and this release of pfcmodels reads "
            f"up to {FORMAT_VERSION}. Upgrade pfcmodels."
        )
    return _Reader(arrays).read(tree)


def save(value: Stateful, path: str | os.PathLike[str]) -> None:
    """Write beside the target and rename, so that a failure leaves an existing file whole."""
    writer = _Writer(for_file=True)
    header = json.dumps({"pfcmodels": FORMAT_VERSION, "tree": writer.write(value)})
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder does not exist. Create it.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Open results written by `save`.

    Code in the saved formula runs when the results predict, so load only files that you trust.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            header = json.loads(arrays["header"].tobytes())
            version, tree = header["pfcmodels"], header["tree"]
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise ValueError(
                f"{path} is damaged or was not written by save(). Open a pickle with pickle.load."
            ) from error
    return restore(version, tree, arrays)


class _Writer:
    """Every value that is not a JSON scalar becomes [kind, *contents]."""

    def __init__(self, for_file: bool) -> None:
        self.for_file = for_file
        self.arrays: dict[str, Any] = {}
        self._seen: dict[int, tuple[int, Any]] = {}

    def write(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, Record | Stateful):
            return self._object(value)
        if isinstance(value, np.ndarray) and value.dtype != object:
            return self._attach(np.asarray(value))
        if isinstance(value, np.datetime64 | np.timedelta64):
            return ["item", self._attach(np.asarray(value))]
        if isinstance(value, np.generic):
            return self.write(value.item())
        kind, *contents = self._parts(value)
        if kind == "opaque":
            return self._attach(value)
        return [kind, *[item if type(item) is str else self.write(item) for item in contents]]

    def _object(self, value: Record | Stateful) -> list[Any]:
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if isinstance(value, Stateful):
            state = value._state()
        else:
            state = {field.name: getattr(value, field.name) for field in fields(value)}
        written = {name: self.write(item) for name, item in state.items()}
        # The value is held so that its id is not reused.
        self._seen[id(value)] = (len(self._seen), value)
        return ["object", _own_class(value).__name__, written]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        match value:
            case list() | tuple() | set() | frozenset() if type(value).__module__ == "builtins":
                return type(value).__name__, *value
            case dict():
                return "dict", *value.items()
            case range() | pd.RangeIndex():
                ends = (value.start, value.stop, value.step)
                return (
                    ("range", *ends)
                    if isinstance(value, range)
                    else ("RangeIndex", *ends, value.name)
                )
            case np.ndarray():
                return "objects", value.ravel().tolist(), value.shape
            case pd.MultiIndex():
                levels = [value.get_level_values(k) for k in range(value.nlevels)]
                return "MultiIndex", *levels
            case pd.DatetimeIndex() if value.tz is not None:
                return "zoned", value.tz_convert(None), str(value.tz)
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


class _Reader:
    def __init__(self, arrays: Any) -> None:
        self.arrays = arrays
        self._classes = {cls.__name__: cls for cls in _subclasses(Record) + _subclasses(Stateful)}
        self._seen: list[Any] = []

    def read(self, tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        kind, *contents = tree
        if kind == "object":
            cls = self._classes[contents[0]]
            state = {name: self.read(item) for name, item in contents[1].items()}
            self._seen.append(cls(**state) if issubclass(cls, Record) else cls._from_state(state))
            return self._seen[-1]
        if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](*contents)
        return self._build(kind, [self.read(item) for item in contents])

    def _build(self, kind: str, parts: list[Any]) -> Any:
        containers = {
            "list": list,
            "tuple": tuple,
            "set": set,
            "frozenset": frozenset,
            "dict": dict,
        }
        if kind in containers:
            return containers[kind](parts)
        builders: dict[str, Any] = {
            "same": self._seen.__getitem__,
            "array": self.arrays.__getitem__,
            "item": lambda array: array[()],
            "range": range,
            "RangeIndex": lambda start, stop, step, name: pd.RangeIndex(
                start, stop, step, name=name
            ),
            "objects": lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
            "MultiIndex": lambda *levels: pd.MultiIndex.from_arrays(levels),
            "zoned": lambda times, zone: times.tz_localize("UTC").tz_convert(zone),
            "Index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
            "Series": pd.Series,
            "Interval": pd.Interval,
            "Period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
            "missing": lambda: None,
            "Timestamp": pd.Timestamp,
            "csr": lambda *parts: sparse.csr_array(parts[:3], shape=parts[3]),
            "import": pkgutil.resolve_name,
        }
        return builders[kind](*parts)


def _subclasses(base: type) -> list[Any]:
    children: list[type] = base.__subclasses__()
    own = [cls for cls in children if cls.__module__.startswith("pfcmodels.")]
    return own + [descendant for cls in own for descendant in _subclasses(cls)]


def _own_class(value: Any) -> type:
    """A user's subclass is saved as the class of this package that it extends."""
    return next(cls for cls in type(value).__mro__ if cls.__module__.startswith("pfcmodels."))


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
