"""Each fold's moments, from one pass over the predictors."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import gather, over_parts, take_rows
from ..numerics.checks import require_memory
from ..numerics.merging import Mergeable
from ..numerics.moments import Detail, Moments, merge, moments, part_moments
from ..numerics.record import Array, Matrix
from .folds import Folds, scored_rows
from .remembered import last, remembered

_MOST_COPIED = 16_000_000
"""Numbers: a partition of the usual size. A larger array is copied one fold at a time."""


class _Sums(NamedTuple):
    sets: list[Moments | None]
    rows: list[Array]


@dataclass(frozen=True)
class _BySet(Mergeable):
    """The moments of `count` sets of rows, and the rows that are wanted."""

    count: int
    detail: Detail

    def __call__(
        self, x: Matrix, f: Array, weights: Array | None, members: Array, wanted: Array | None
    ) -> _Sums:
        """`members` has a mask for each set; or, for sets that share no row, each row's set."""

        def of(rows: Array, block: Matrix) -> Moments | None:
            own = None if weights is None else weights[rows]
            return part_moments(block, f[rows], own, self.detail) if len(rows) else None

        masks = (members == k for k in range(self.count)) if members.ndim == 1 else members.T
        sets = list(map(np.flatnonzero, masks))
        blocks: Iterable[Matrix] = (take_rows(x, rows) for rows in sets)
        if members.ndim == 1 and isinstance(x, np.ndarray) and x.size <= _MOST_COPIED:
            # From columns, taking any one set reads as much memory as taking all.
            blocks = np.split(
                take_rows(x, np.concatenate(sets)), np.cumsum(list(map(len, sets[:-1])))
            )
        rows = [] if wanted is None else [gather(x, np.flatnonzero(wanted))]
        return _Sums(list(map(of, sets, blocks)), rows)

    def merged(self, results: Sequence[_Sums]) -> _Sums:
        by_set = zip(*(own.sets for own in results), strict=True)
        found = ([m for m in parts if m is not None] for parts in by_set)
        rows = [block for own in results for block in own.rows]
        return _Sums([merge(parts) if parts else None for parts in found], rows)


@dataclass(frozen=True)
class FoldMoments:
    whole: Moments
    tests: list[Moments]
    trains: list[Moments] | None
    """None if each training set is all the other folds."""
    rows: Array
    """The rows that were asked for."""

    @classmethod
    def of(
        cls, data: Data, f: Array, folds: Folds, detail: Detail, rows: Array | None = None
    ) -> "FoldMoments":
        n, count = len(f), len(folds)
        wanted = None
        if rows is not None:
            wanted = np.zeros(n, bool)
            wanted[rows] = True
        if folds.is_partition:
            members = np.empty(n, np.min_scalar_type(count))
            for k, test in enumerate(folds.tests):
                members[test] = k
        else:
            members = np.hstack([folds.test, folds.train, np.ones((n, 1), bool)])
        task = _BySet(count if folds.is_partition else members.shape[1], detail)
        sums = task.merged(over_parts(data.x, task, f, data.weights, members, wanted))
        sets = [m for m in sums.sets if m is not None]
        gathered = np.vstack([np.empty((0, data.x.shape[1])), *sums.rows])
        if folds.is_partition:
            return cls(merge(sets), sets, None, gathered)
        return cls(sets[-1], sets[:count], sets[count:-1], gathered)

    def train(self, k: int) -> Moments:
        return self.trains[k] if self.trains else merge(self.tests[:k] + self.tests[k + 1 :])


def fold_moments(data: Data, folds: Folds, detail: Detail) -> list[Moments]:
    """Those of each training set."""
    return list(map(FoldMoments.of(data, data.f, folds, detail).train, range(len(folds))))


def uses_moments(data: Data) -> bool:
    """Wider partitions are no larger than two of their p × p matrices, and are gathered."""
    return not data.in_memory and len(data.y) >= 2 * data.x.shape[1]


def partition_moments(data: Data, f: Array, folds: Folds, rows: bool) -> FoldMoments:
    """One pass over the partitions, which also gives `data` its moments if f starts with its."""
    p, r = data.x.shape[1], data.f.shape[1]
    require_memory(
        (2.0 * len(folds) + 4) * p * p,
        f"Cross-validation from {len(folds):,} folds' {p:,} × {p:,} moments",
        'Use fewer folds or predictors, or PFC with structure="diagonal".',
    )

    def read() -> tuple[int, FoldMoments]:
        wanted = scored_rows(data, folds) if rows else None
        found = FoldMoments.of(data, f, folds, Detail.ROOT, wanted)
        if np.array_equal(f[:, :r], data.f):
            m = found.whole
            own = replace(m, mean_f=m.mean_f[:r], cross=m.cross[:r], gram_f=m.gram_f[:r, :r])
            data.known_moments.setdefault(Detail.ROOT, own)
        return digest, found

    digest = _digest(f)
    return remembered(data, "moments", (digest, folds, rows), read)[1]


def whole_moments(data: Data, f: Array) -> Moments:
    """Those of all the partitions, from the last pass by folds if that was for this f."""
    if (known := last(data, "moments")) and known[0] == _digest(f):
        return known[1].whole
    return moments(data.x, f, data.weights, Detail.ROOT)


def _digest(f: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(f).data)
