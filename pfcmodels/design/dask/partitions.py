"""Dask collections as rows that stay on the workers."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.blocks import Partitioned, spans
from ...numerics.merging import Mergeable
from ...numerics.record import Array
from ..rows import RowOptions, Sample
from ..table import is_instance

_SHUFFLE = re.compile("shuffle-partition|shuffle-transfer|hash-join-transfer")
"""The tasks that send rows to partitions in whatever order they arrive."""
_MERGED_AT_ONCE = 8
"""A worker holds this many results of a `Mergeable` while it merges them."""


def is_dask(data: Any) -> bool:
    return is_instance(data, "dask.array", "Array") or is_instance(
        data, "dask.dataframe", "DataFrame"
    )


def require_fixed_order(data: Any, index: pd.Index | None = None) -> None:
    """Refuse to pair other values with rows that a shuffle orders anew at each computation.

    The order is fixed after all if the rows are sorted by an `index` with no ties.
    """
    if index is not None and getattr(data, "known_divisions", False) and index.is_unique:
        return
    if any(_SHUFFLE.search(str(key)) for key in data.__dask_graph__()):
        raise ValueError(
            "This Dask collection comes from a shuffle, so its rows can change order and cannot "
            "be paired with values given apart from it. Call .persist() on the frame before "
            "taking columns from it, or name its columns in a formula."
        )


def _is_lazy(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def gathered(values: Any) -> Any:
    """A value for each row, in this process."""
    if not _is_lazy(values):
        return values
    computed = values.compute()
    require_fixed_order(values, getattr(computed, "index", None))
    return computed


def with_values(options: RowOptions) -> RowOptions:
    """The options, with any that are Dask collections computed."""
    lazy = {name: own for name, own in vars(options).items() if _is_lazy(own)}
    return (
        replace(options, **{name: gathered(own) for name, own in lazy.items()}) if lazy else options
    )


@dataclass(frozen=True, eq=False)
class DaskRows(Partitioned):
    """Chosen rows of a Dask collection."""

    source: Any
    parts: Sequence[Any]
    """One delayed frame or array per partition."""
    starts: Array
    """The position of each partition's first row, and then the number of all rows."""
    read: Callable[[int, Any, Array | None], Any]
    """From a partition's number, its data and its chosen rows to what `map` passes on."""
    shape: tuple[int, int]
    complete_sample: Callable[[], Sample]
    """Builds the sample again, this time looking for missing values in every predictor."""
    rows: Array | None = None

    def __getitem__(self, rows: Array) -> "DaskRows":
        """`rows` are increasing positions in the source."""
        return replace(self, rows=rows, shape=(len(rows), self.shape[1]))

    def map(self, function: Callable[..., Any], *per_row: Array | None) -> list[Any]:
        cuts = self.starts if self.rows is None else np.searchsorted(self.rows, self.starts)
        arguments, read = [], self.read
        for k in np.flatnonzero(np.diff(cuts)).tolist():
            own = slice(cuts[k], cuts[k + 1])
            whole = own.stop - own.start == self.starts[k + 1] - self.starts[k]
            rows = None if whole or self.rows is None else self.rows[own] - self.starts[k]
            arguments.append(
                (k, self.parts[k], rows, *(a if a is None else a[own] for a in per_row))
            )
        merged = function.merged if isinstance(function, Mergeable) else None
        return compute_each(lambda *own: function(read(*own[:3]), *own[3:]), arguments, merged)


def compute_each(
    function: Callable[..., Any],
    arguments: Sequence[Sequence[Any]],
    merged: Callable[[Sequence[Any]], Any] | None = None,
) -> list[Any]:
    """`function(*own)` for each of `arguments`, on the workers; in fewer results, if `merged`."""
    import dask

    task = dask.delayed(function, pure=False)
    tasks = [task(*own) for own in arguments]
    while merged and len(tasks) > _MERGED_AT_ONCE:
        merge = dask.delayed(merged, pure=False)
        tasks = [merge(tasks[own]) for own in spans(len(tasks), _MERGED_AT_ONCE)]
    with warnings.catch_warnings():
        # Each task carries its rows of the basis. Scattering them instead would not survive
        # the loss of a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(dask.compute(*tasks))


def row_blocks(array: Any) -> Any:
    """A Dask array whose chunks hold whole rows, and whose chunk sizes are known."""
    array = array[:, None] if array.ndim == 1 else array
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1})


def lazily(function: Callable[[Any], Any], data: Any, example: pd.Series | pd.DataFrame) -> Any:
    """`function` of each partition, as a lazy collection. `example` is an empty result."""
    if hasattr(data, "columns"):
        index = pd.Index([], dtype=data.index.dtype, name=data.index.name)
        return data.map_partitions(function, meta=example.set_axis(index), enforce_metadata=False)
    blocks, empty = row_blocks(data), example.to_numpy()
    shape = (
        {"drop_axis": 1} if example.ndim == 1 else {"chunks": (blocks.chunks[0], empty.shape[1:])}
    )
    return blocks.map_blocks(lambda block: function(block).to_numpy(), meta=empty, **shape)
