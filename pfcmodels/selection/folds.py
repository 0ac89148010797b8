"""Which rows train each fold and which are held out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..data.dataset import Data, stable_order
from ..numerics.checks import Unavailable, require_memory
from ..numerics.record import Array, Record
from .remembered import remembered


class Folds(Record):
    """Boolean masks with a row per observation and a column per fold."""

    train: Array
    test: Array

    @classmethod
    def from_labels(cls, codes: Array) -> "Folds":
        """`codes` number the folds from 0."""
        count = int(codes.max()) + 1
        require_memory(
            count * len(codes) / 2, f"Cross-validation with {count:,} folds", "Use fewer."
        )
        test = (np.arange(count)[:, None] == codes).T
        return cls(~test, test)

    @classmethod
    def from_splits(cls, splits: Iterable[tuple[Array, Array]], n: int) -> "Folds":
        pairs = list(splits)
        train, test = np.zeros((2, len(pairs), n), bool)
        for k, (inside, outside) in enumerate(pairs):
            train[k, inside] = test[k, outside] = True
        return cls(train.T, test.T)

    @classmethod
    def stratified(cls, data: Data, count: int, seed: int | None) -> "Folds":
        """Deal each run of `count` neighbours in y to different folds at random, by whole units."""
        y, units, rng = data.y, data.units, np.random.default_rng(seed)
        if len(y) < 4:
            raise Unavailable(f"Cross-validation needs at least 4 rows, not {len(y)}.")
        if units is not None:
            # Taken about one of its own values, the mean of equal values is exact.
            own = y[np.unique(units, return_index=True)[1]]
            y = own + np.bincount(units, y - own[units]) / np.bincount(units)
        count = min(count, len(y))
        order = stable_order(y, rng.permutation(len(y)))
        if not data.response.is_discrete:
            runs = np.tile(np.arange(count, dtype=np.int32), (-(-len(y) // count), 1))
            dealt = rng.permuted(runs, axis=1).ravel()[: len(y)]
        else:
            # In turn, so that even a class of two rows is in every training set.
            dealt = np.arange(len(y)) % count
        codes = np.empty(len(y), np.int32)
        codes[order] = dealt
        return cls.from_labels(codes if units is None else codes[units])

    def __len__(self) -> int:
        return self.test.shape[1]

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return zip(map(np.flatnonzero, self.train.T), self.tests, strict=True)

    @cached_property
    def tests(self) -> list[Array]:
        return [np.flatnonzero(mask) for mask in self.test.T]

    @cached_property
    def smallest_training(self) -> int:
        return min(int(np.count_nonzero(mask)) for mask in self.train.T)

    @cached_property
    def is_partition(self) -> bool:
        """Whether each row is held out once and trains every other fold."""
        return bool(self.test.any(axis=1).all() and (self.test != self.train).all()) and (
            np.count_nonzero(self.test) == len(self.test)
        )

    def covering(self, data: Data) -> "Folds":
        """These folds, with a response that one of them would never have seen also trained on.

        Otherwise a class of one row is always missed, and tuning learns not to predict it.
        """
        y, train = data.y, self.train
        if not data.response.is_discrete:
            first, last = train.argmax(axis=0), -1 - train[::-1][:64].argmax(axis=0)
            if (y[first] != y[last]).all() and train[last, np.arange(len(self))].all():
                return self
        for k, test in enumerate(self.tests):
            if data.response.is_discrete:
                unseen = np.bincount(y, train[:, k])[y[test]] == 0
            else:
                seen = y[train[:, k]]
                unseen = (y[test] != seen[0]) & (np.ptp(seen) == 0)
            if unseen.any():
                train = train.copy(order="K")
                train[test[unseen], k] = True
        return self if train is self.train else Folds(train, self.test)


DEFAULT_FOLDS = 10

_MAX_SCORED = 10_000
"""Held-out rows beyond this many add cost and next to no information."""


class Plan(Record):
    """How to cross-validate, as the user asked."""

    cv: int | Folds = DEFAULT_FOLDS
    rule: str = "min"
    seed: int | None = 0
    n_jobs: int | None = None

    def within(self, rows: Array) -> "Plan":
        """For tuning inside one training set: the other folds, so that their rows stay together."""
        if not isinstance(self.cv, Folds):
            return self
        train, test = self.cv.train[rows], self.cv.test[rows]
        usable = train.any(axis=0) & test.any(axis=0)
        # Two folds are too few to tune on, and leaving out single rows again is too slow.
        if not 3 <= usable.sum() <= 50:
            return replace(self, cv=DEFAULT_FOLDS, seed=0)
        return replace(self, cv=Folds(train[:, usable], test[:, usable]))


def scored_rows(data: Data, folds: Folds) -> Array:
    """The held-out rows whose predictions are gathered, for links to be learned from."""
    return remembered(data, "scored", folds, lambda: _spaced_tests(data, folds))


def _spaced_tests(data: Data, folds: Folds) -> Array:
    tested = np.flatnonzero(folds.test.any(axis=1))
    if len(tested) <= _MAX_SCORED:
        return tested
    return tested[data.responses(tested).spaced_rows(_MAX_SCORED)]
