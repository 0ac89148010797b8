"""The one cross-validation. Shortcuts through Gram matrices and moments sit behind it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..data.dataset import Data, features
from ..numerics.blocks import project
from ..numerics.checks import TooLargeError
from ..numerics.linalg import column_squares, regress, weighted_mean
from ..numerics.record import Array, Matrix
from ..numerics.threads import map_threads
from ..prediction.reductions import PFCFit
from ..prediction.rules import basis_predictor
from .compact import Training
from .curves import Tuning
from .fold_moments import partition_moments, uses_moments
from .folds import Folds, Plan, scored_rows
from .remembered import remembered
from .training_sets import trainings

T = TypeVar("T")


@dataclass(frozen=True)
class Fold:
    training: Data
    """With its feature steps learned from these rows alone."""
    plan: Plan
    """For any tuning inside them."""
    test: Array
    x: Matrix
    """The held-out predictors, before any step."""


@dataclass(frozen=True)
class CrossValidation:
    data: Data
    plan: Plan
    is_outer: bool = False
    """Whether it measures a whole fit's error, rather than tunes one."""

    @cached_property
    def folds(self) -> Folds:
        data, cv, seed = self.data, self.plan.cv, self.plan.seed

        def deal() -> Folds:
            folds = cv if isinstance(cv, Folds) else Folds.stratified(data, cv, seed)
            return folds if self.is_outer else folds.covering(data)

        return (
            deal() if seed is None else remembered(data, "folds", (cv, seed, self.is_outer), deal)
        )

    def of(self, data: Data) -> "CrossValidation":
        """The same folds, for the same rows with another basis or other features."""
        return CrossValidation(data, replace(self.plan, cv=self.folds))

    @cached_property
    def tested(self) -> Data:
        """The rows, each less what its covariates predict when it is held out."""
        data = self.data
        if data.covariates is None or data.source is None:
            return data
        raw, r = np.hstack([data.source.f, data.source.targets]), data.f.shape[1]
        parts, times = np.zeros(raw.shape), self.folds.test.sum(axis=1, keepdims=True)
        for train, test in self.folds:
            weights = data.frequencies[train]
            w = data.covariates - weighted_mean(data.covariates[train], weights)
            parts[test] += w[test] @ regress(w[train], raw[train], weights)
        parts /= np.maximum(times, 1)
        return replace(data, f=data.source.f - parts[:, :r], baseline=parts[:, r:])

    def fold(self, k: int) -> Fold:
        train, test = np.flatnonzero(self.folds.train[:, k]), self.folds.tests[k]
        raw = self.data.source or self.data
        training = raw.take(train).prepared(self.data.steps)
        return Fold(training, self.plan.within(train), test, raw.x[test])

    def map(self, function: Callable[[Fold], T]) -> list[T]:
        """`function` of each fold, in threads."""
        self.data.require_in_memory("Cross-validation by refitting")
        folds, size = range(len(self.folds)), self.data.size
        return map_threads(
            lambda k: function(self.fold(k)), folds, self.plan.n_jobs, size, len(folds)
        )

    def map_compact(
        self, function: Callable[[Training], T], f: Array, whole: bool, rows: bool = True
    ) -> list[T]:
        """`function` of each compact training set; with `whole`, of all rows first."""
        (n, p), n_jobs = self.data.x.shape, self.plan.n_jobs
        makers = trainings(self.data, f, self.folds, rows, n_jobs)[not whole :]
        # Many rows that are already squared add little but Python's own work, which needs the GIL.
        size = self.data.size if n < 2 * p or self.data.has_learned_steps else p * p + n
        return map_threads(lambda make: function(make()), makers, n_jobs, size, len(makers))

    def path_loss(self, training: Training, path: Array) -> Array:
        """A fold's mean loss for each of p × k (× targets) slopes. It needs no `rows`."""
        path = path.reshape(*path.shape[:2], -1)
        if training.test_moments is not None:
            return training.moment_losses(path)
        predicted = training.held_out(path.reshape(len(path), -1)).reshape(*path.shape[1:], -1)
        return self.loss(predicted.swapaxes(1, 2) + training.mean_f, training.test)

    def loss(self, predicted: Array, test: Array, whole: bool = False) -> Array:
        """Mean squared error (the Brier score, for classes) of … × rows × targets predictions.

        With `whole`, they include the covariates' part, as a predictor's do.
        """
        data = (self.data.source or self.data) if whole else self.tested
        errors, weights = predicted - data.targets[test], data.frequencies[test]
        squares = np.square(errors, out=errors).reshape(*errors.shape[:-2], -1)
        return squares @ np.repeat(weights, errors.shape[-1]) / weights.sum()

    @cached_property
    def sizes(self) -> Array:
        return np.array([self.data.frequencies[test].sum() for test in self.folds.tests])

    def curve(self, name: str, grid: Iterable[float], errors: Iterable[Array]) -> Tuning:
        """From each fold's mean loss along the grid, weighting folds by size as glmnet does."""
        shares, losses = self.sizes / self.sizes.sum(), np.array(list(errors))
        error = shares @ losses
        with np.errstate(invalid="ignore"):
            se = np.sqrt(shares @ (losses - error) ** 2 / (len(shares) - 1))
        return Tuning(name, np.array(grid), error, se, self.plan.rule)

    @cached_property
    def scored(self) -> Array:
        return scored_rows(self.data, self.folds)

    @cached_property
    def responses(self) -> Data:
        return self.tested.responses(self.scored)

    def gather(self, pieces: Iterable[Array]) -> Array:
        """Folds' predictions in the order of `scored`, averaged where a row is held out again."""
        positions, times = self._places
        total: Any = None
        for own, piece in zip(positions, pieces, strict=True):
            if total is None:
                total = np.zeros((*piece.shape[:-2], len(self.scored), piece.shape[-1]))
            total[..., own, :] = piece if times is None else total[..., own, :] + piece / times[own]
        return total

    @cached_property
    def _places(self) -> tuple[list[Array], Array | None]:
        """Each fold's positions in `scored`; and how often each is held out, unless just once."""
        tested = self.folds.test[self.scored]
        is_once = np.count_nonzero(tested) == len(tested)
        return list(map(np.flatnonzero, tested.T)), None if is_once else tested.sum(axis=1)[:, None]

    def scored_losses(self, predictions: Iterable[Array]) -> Array:
        """Folds × candidates mean losses, from each candidate's predictions for `scored`."""
        targets = self.responses.targets
        misses = (own - targets for own in predictions)
        losses = [own[:, 0] ** 2 if own.shape[1] == 1 else column_squares(own.T) for own in misses]
        shares = self.folds.test[self.scored].T * self.responses.frequencies
        return shares @ np.transpose(losses) / np.maximum(shares.sum(axis=1), 1e-300)[:, None]

    def predict_basis(self, fit: Callable[[Data], Sequence[PFCFit]]) -> list[Array]:
        """Held-out predictions of f by each of the fits that `fit` makes of a training set."""

        def predict(fold: Fold) -> list[Array]:
            training, is_scored = fold.training, np.isin(fold.test, self.scored)
            if training.steps:
                # f is centred on all rows, so the features must be too.
                m, weights = training.moments(), self.data.frequencies[fold.test]
                x = features(training.steps, fold.x)[:, : len(m.mean)]
                mean, x = (m.n * m.mean + weights @ x) / (m.n + weights.sum()), x[is_scored]
            else:
                mean, x = self.data.moments().mean, fold.x[is_scored]
            maps = [own.directions @ basis_predictor(own, training) for own in fit(training)]
            return [project(x, mean, coefficients) for coefficients in maps]

        return [self.gather(pieces) for pieces in zip(*self.map(predict), strict=True)]


def read_ahead(data: Data, f: Array, rows: bool) -> None:
    """Make the first pass over partitions by the default folds, so that it is the only one."""
    if uses_moments(data) and len(f) >= 4:
        # A fit that is given other folds, or none, may still have room.
        with suppress(TooLargeError):
            partition_moments(data, f, CrossValidation(data, Plan()).folds, rows)
