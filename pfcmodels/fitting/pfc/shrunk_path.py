"""Held-out predictions of a shrunk Δ at every α, from one spectrum a fold.

The reduction spans (Σ + κT)⁻¹C′A with κ = α/(1 − α), so one spectrum of the scaled predictors
serves every α, basis and dimension.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from ...data.dataset import Data
from ...numerics.blocks import spans
from ...numerics.least_squares import Solver, through
from ...numerics.linalg import column_squares, descending_eigh
from ...numerics.record import Array, Matrix
from ...selection.compact import Training
from ...selection.validation import CrossValidation
from .shrunk_targets import Scaled, path_solver, relevance_updates, scaling, with_response

_MOST_HELD = 4_000_000
"""Numbers. A path with more predictions, as for many classes, makes them when they are needed."""

Piece = Callable[[slice], Array]
"""From some positions on a path to the predictions of f there: penalties × rows × r."""


@dataclass(frozen=True)
class ShrunkPath:
    """For each penalty: held-out predictions of f, and C(Σ + κT)⁻¹C′ on all rows."""

    target: str
    sparsity: int
    penalties: Array
    predicted: Piece
    explained: Array
    block: int
    """How many penalties' predictions to hold at once."""
    precision: Array | None
    """1/T on all rows, if it took relevance updates and they were made."""
    rows: Data
    """The responses of the rows that were held out, with the widest basis."""
    widest: "tuple[ShrunkPath, Array] | None" = None
    """What it was narrowed from, and by."""

    def at(self, k: int) -> Array:
        return self.predicted(slice(k, k + 1))[0].copy()

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        return ((own, self.predicted(own)) for own in spans(len(self.penalties), self.block))

    def trimmed(self) -> "ShrunkPath":
        """Without the flat end, where noise would pick a needlessly singular Δ."""
        last = self.at(end := len(self.penalties) - 1)
        slack = 1e-5 * column_squares(last - self.rows.f)

        def is_flat(k: int) -> bool:
            return bool((column_squares(self.at(k) - last) <= slack).all())

        kept = slice(max(bisect_left(range(end), True, key=is_flat) + 1, 2))
        return replace(self, penalties=self.penalties[kept], explained=self.explained[kept])

    def narrowed(self, narrow: Array) -> "ShrunkPath":
        """For the basis f @ narrow."""
        return replace(
            self,
            predicted=lambda own: self.predicted(own) @ narrow,
            explained=narrow.T @ self.explained @ narrow,
            widest=(self, narrow),
        )

    @cached_property
    def misses(self) -> Array:
        """Penalties × r × r: the weighted sums of products of the held-out errors."""
        if self.widest:
            path, narrow = self.widest
            return narrow.T @ path.misses @ narrow
        roots = np.sqrt(self.rows.frequencies)[:, None]
        errors = ((own - self.rows.f) * roots for _, own in self.blocks())
        return np.vstack([own.swapaxes(1, 2) @ own for own in errors])

    @cached_property
    def axes(self) -> Array:
        """A′ for each penalty."""
        return descending_eigh(self.explained)[1].swapaxes(1, 2)


def shrunk_paths(
    cv: CrossValidation, steps: Mapping[str, Sequence[int]], penalties: Array
) -> list[ShrunkPath]:
    """A path for each target in `steps`, after each listed number of relevance updates."""
    r, is_scored = cv.data.f.shape[1], np.zeros(len(cv.data.y), bool)
    is_scored[cv.scored] = True
    labels = [(target, k) for target, counts in steps.items() for k in counts]
    block = max(_MOST_HELD // (len(cv.scored) * r), 1)
    is_held = block >= len(penalties)

    def solved(training: Training) -> Iterator[tuple[Scaled, Solver]]:
        for target, counts in steps.items():
            if len(labels) > 1 or counts[-1]:
                updates = islice(relevance_updates(training, r, target), counts[-1] + 1)
                yield from (own for k, own in enumerate(updates) if k in counts)
            else:
                scaled = scaling(training, r, target, 0)
                yield scaled, path_solver(training, r, scaled, penalties)

    def predict(training: Training) -> list[Any]:
        if not training.is_fold:
            found = solved(training)
            return [(own.explained(penalties, slice(r)), at.precision) for at, own in found]
        rows, pieces = training.test_x, list[Piece]()
        if len(cv.scored) < len(is_scored):
            rows = rows[is_scored[training.test]]
        for scaled, ridge in solved(training):
            own = rows if len(scaled.kept) == rows.shape[1] else rows[:, scaled.kept]
            pieces.append(_piece(*ridge.factors(own * scaled.scale, penalties, slice(r)), is_held))
        return pieces

    # One basis column is its own axis, which saves a decomposition of all the rows.
    folds = cv.map_compact(predict, with_response(cv.data), whole=r > 1)
    whole = folds.pop(0) if r > 1 else [(np.ones((len(penalties), 1, 1)), None)] * len(labels)

    def gathered(k: int, own: slice) -> Array:
        return cv.gather(fold[k](own) for fold in folds)

    def path(k: int) -> ShrunkPath:
        predicted = gathered(k, slice(None)).__getitem__ if is_held else partial(gathered, k)
        explained, precision = whole[k]
        known = precision if labels[k][1] else None
        return ShrunkPath(*labels[k], penalties, predicted, explained, block, known, cv.responses)

    return [path(k).trimmed() for k in range(len(labels))]


def _piece(rows: Matrix, slopes: Array, is_held: bool) -> Piece:
    """A fold's predictions, kept as two factors if those are the smaller."""
    if is_held or len(slopes) >= len(rows):
        return through(rows, slopes).swapaxes(0, 1).__getitem__
    return lambda own: through(rows, slopes[:, own]).swapaxes(0, 1)
