"""Dask collections as rows that stay on the workers."""

import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.blocks import Partitioned
from ..numerics.record import Array
from .arrays import as_matrix
from .encoder import Encoder
from .sample import Sample
from .table import Table, is_instance


def is_dask(data: Any) -> bool:
    return is_instance(data, "dask.array", "Array") or is_instance(
        data, "dask.dataframe", "DataFrame"
    )


def needs_memory(what: str) -> ValueError:
    return ValueError(
        f"{what} needs all rows in memory and does not run on Dask collections. "
        "Call .compute() on the data, or on a sample of it, and fit that."
    )


@dataclass(frozen=True)
class PartReader:
    """Turns one partition into the predictors of its rows in use."""

    rows: Array | None
    count: int
    encoder: Encoder | None = None
    witnesses: tuple[Any, ...] = ()
    fingerprint: int = 0

    def read(self, part: Any) -> Any:
        if self.encoder is None:
            return as_matrix(part) if self.rows is None else as_matrix(part)[self.rows]
        if fingerprint(part, self.witnesses) != self.fingerprint:
            raise ValueError(
                "The Dask frame gave other rows, or another order, when it was computed again. "
                "Call .persist() on it, or write it to Parquet and read that."
            )
        table = Table(part)
        return self.encoder.matrix(table if self.rows is None else table.take(self.rows))


@dataclass(frozen=True, eq=False)
class DaskRows(Partitioned):
    source: Any
    parts: Sequence[Any]
    """One delayed frame or array per partition."""
    readers: Sequence[PartReader]
    shape: tuple[int, int]
    complete_sample: Callable[[], Sample]
    """Builds the sample again, this time looking for missing values in every predictor."""

    def map(self, function: Callable[..., Any], *per_row: Array | None) -> list[Any]:
        ends = np.cumsum([reader.count for reader in self.readers])
        arguments = [
            (
                part,
                partial(reader.read),
                *(a if a is None else a[end - reader.count : end] for a in per_row),
            )
            for part, reader, end in zip(self.parts, self.readers, ends, strict=True)
            if reader.count
        ]
        return compute_each(lambda part, read, *rest: function(read(part), *rest), arguments)


def compute_each(function: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Any]:
    import dask

    task = dask.delayed(function, pure=False)
    with warnings.catch_warnings():
        # Each task carries its rows of the basis. Scattering them instead would not survive
        # the loss of a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(dask.compute(*(task(*own) for own in arguments)))


def fingerprint(part: pd.DataFrame, columns: Sequence[Any]) -> int:
    """Changes with the order of the rows, so that x is never paired with another row's y."""
    hashes = pd.util.hash_pandas_object(part[list(columns)] if columns else part.index, index=False)
    return zlib.crc32(hashes.to_numpy().tobytes())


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
