"""Predictions of the basis for rows that did not help to make them.

Fits to different folds have different axes, but they predict the same f. Those predictions are
therefore the common ground on which candidates are compared and links are learned.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from ..data.dataset import Data
from ..fitting.pfc.likelihood import PFCFit
from ..fitting.pfc.shrunk import scalings, with_response
from ..numerics.blocks import project
from ..numerics.linalg import weighted_cross, weighted_mean
from ..numerics.record import Array, Record
from ..numerics.threads import map_threads
from ..prediction.rules import basis_predictor
from .folds import Plan
from .training_sets import Training, trainings

_MAX_ROWS = 10_000
"""Held-out rows beyond this many add cost and next to no information."""


class HeldOut(Record):
    rows: Array
    predicted: Array
    """The centred f, as predicted for those rows."""


@dataclass(frozen=True)
class ShrunkPath:
    """For each penalty: held-out predictions of f, and C(Σ + κT)⁻¹C′ on all rows."""

    target: str
    sparsity: int
    penalties: Array
    predicted: Array
    explained: Array

    @property
    def shrinkages(self) -> Array:
        return self.penalties / (1 + self.penalties)

    def trimmed(self, f: Array) -> "ShrunkPath":
        """Without the flat end, where noise would pick a needlessly singular Δ."""
        gaps = np.square(self.predicted - self.predicted[-1]).sum(axis=1)
        flat = (gaps <= 1e-5 * np.square(self.predicted[-1] - f).sum(axis=0)).all(axis=1)
        kept = slice(max(flat.argmax() + 1, 2))
        arrays = (self.penalties[kept], self.predicted[kept], self.explained[kept])
        return ShrunkPath(self.target, self.sparsity, *arrays)


@dataclass(frozen=True)
class Validation:
    data: Data
    plan: Plan

    @cached_property
    def rows(self) -> Array:
        tested = np.flatnonzero(self.plan.folds.test.any(axis=1))
        return tested[self.data.responses(tested).spaced_rows(_MAX_ROWS)]

    @cached_property
    def responses(self) -> Data:
        return self.data.responses(self.rows)

    def fold_errors(self, predicted: Array) -> Array:
        """Each fold's mean loss, from predictions for `rows`."""
        losses = np.square(predicted - self.responses.targets).sum(axis=1)
        shares = self.plan.folds.test[self.rows].T * self.responses.frequencies
        return shares @ losses / np.maximum(shares.sum(axis=1), 1e-300)

    def refits(
        self, fit: Callable[[Data], Sequence[PFCFit]], data: Data | None = None
    ) -> list[Array]:
        """Held-out predictions of f for each of the fits that `fit` makes of a training set."""
        whole = data or self.data
        centre = weighted_mean(whole.f, whole.weights)
        mean = self.data.moments_at_hand().mean

        def predict(split: tuple[Array, Array]) -> list[Array]:
            training, rows = whole.take(split[0]), whole.x[self._scored(split[1])]
            f = training.f - centre
            gram_f = weighted_cross(f - weighted_mean(f, training.weights), f, training.weights)
            maps = [own.directions @ basis_predictor(own, gram_f) for own in fit(training)]
            return [project(rows, mean, coefficients) for coefficients in maps]

        folds = map_threads(predict, self.plan.folds, self.plan.n_jobs, whole.size)
        return [self._gathered(pieces) for pieces in zip(*folds, strict=True)]

    def shrunk_paths(
        self, steps: Mapping[str, Sequence[int]], penalties: Array
    ) -> list[ShrunkPath]:
        """A path for each target in `steps`, after each listed number of relevance updates."""
        r = self.data.f.shape[1]
        labels = [(target, k) for target, counts in steps.items() for k in counts]

        def predict(training: Training) -> list[Array]:
            rows = training.test_x[np.isin(training.test, self.rows)]
            return [
                scaled.predicted(rows, penalties)[..., :r]
                if len(training.test)
                else scaled.explained(penalties)[:, :r, :r]
                for target, counts in steps.items()
                for k, scaled in enumerate(islice(scalings(training, r, target), counts[-1] + 1))
                if k in counts
            ]

        sets = trainings(self.data, with_response(self.data), self.plan.folds)
        whole, *folds = map_threads(predict, sets, self.plan.n_jobs, self.data.size)
        return [
            ShrunkPath(
                *label, penalties, self._gathered(fold[k] for fold in folds), whole[k]
            ).trimmed(self.responses.f)
            for k, label in enumerate(labels)
        ]

    def _scored(self, test: Array) -> Array:
        return test[np.isin(test, self.rows)]

    def _gathered(self, pieces: Iterable[Array]) -> Array:
        """Folds' predictions in the order of `rows`, averaged where a row is held out again."""
        tested = self.plan.folds.test[self.rows]
        total = None
        for mask, piece in zip(tested.T, pieces, strict=True):
            if total is None:
                total = np.zeros((*piece.shape[:-2], len(self.rows), piece.shape[-1]))
            total[..., mask, :] += piece
        return total / tested.sum(axis=1)[:, None]
