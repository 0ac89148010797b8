"""Cross-validation folds, and the choice of a tuning value from their errors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import over_parts, take_rows
from ..numerics.checks import require_memory
from ..numerics.moments import Detail, Moments, merge, part_moments
from ..numerics.record import Array, Matrix, Record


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
    def stratified(cls, y: Array, count: int, seed: int | None) -> "Folds":
        """Deal each run of `count` neighbours in y to different folds, at random."""
        rng = np.random.default_rng(seed)
        shuffled = rng.permutation(len(y))
        order = np.argsort(y)
        if not np.diff(y[order]).all():
            # The fast sort orders ties differently from one machine to another.
            order = shuffled[np.argsort(y[shuffled], kind="stable")]
        if y.dtype.kind == "f":
            runs = np.tile(np.arange(count, dtype=np.int32), (-(-len(y) // count), 1))
            dealt = rng.permuted(runs, axis=1).ravel()[: len(y)]
        else:
            # In turn, so that even a class of two rows is in every training set.
            dealt = np.arange(len(y)) % count
        codes = np.empty(len(y), np.int32)
        codes[order] = dealt
        return cls.from_labels(codes)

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

    def within(self, rows: Array, y: Array) -> "Folds":
        """Folds for tuning inside one training set: the others, so that groups stay together."""
        train, test = self.train[rows], self.test[rows]
        usable = train.any(axis=0) & test.any(axis=0)
        if usable.sum() < 3 or usable.sum() > 50:
            return Folds.stratified(y[rows], min(10, len(rows)), 0)
        return Folds(train[:, usable], test[:, usable])

    def sizes(self, weights: Array | None) -> Array:
        return np.array(
            [len(test) if weights is None else weights[test].sum() for test in self.tests]
        )


class Tuning(Record):
    """Cross-validated errors along a grid that runs from the simplest fit to the richest."""

    name: str
    grid: Array
    error: Array
    se: Array
    rule: str

    @classmethod
    def from_errors(
        cls, name: str, grid: Array, errors: Array, sizes: Array, rule: str
    ) -> "Tuning":
        """From each fold's mean loss (folds × grid), weighting folds by size as glmnet does."""
        shares = sizes / sizes.sum()
        error = shares @ errors
        with np.errstate(invalid="ignore"):
            se = np.sqrt(shares @ (errors - error) ** 2 / (len(sizes) - 1))
        return cls(name, grid, error, se, rule)

    def position(self, rule: str) -> int:
        best = int(self.error.argmin())
        # Rounding must not decide between equal fits.
        margin = self.se[best] if rule == "1se" else 1e-12 * self.error[best]
        return int((self.error <= self.error[best] + margin).argmax())

    @property
    def index(self) -> int:
        return self.position(self.rule)

    @property
    def chosen(self) -> float:
        return self.grid[self.index].item()


@dataclass(frozen=True)
class Plan:
    """How to cross-validate."""

    folds: Folds
    rule: str = "min"
    n_jobs: int | None = None

    def tuning(self, name: str, grid: Array, errors: Iterable[Array], data: Data) -> Tuning:
        sizes = self.folds.sizes(data.weights)
        return Tuning.from_errors(name, grid, np.array(list(errors)), sizes, self.rule)


def mean_loss(predicted: Array, data: Data, rows: Array) -> Array:
    """Mean squared error (the Brier score, for classes) of … × rows × targets predictions."""
    errors, weights = predicted - data.targets[rows], data.frequencies[rows]
    squares = np.square(errors, out=errors).reshape(*errors.shape[:-2], -1)
    return squares @ np.repeat(weights, errors.shape[-1]) / weights.sum()


def training_moments(data: Data, folds: Folds, detail: Detail) -> list[Moments]:
    """Each fold's training moments; from one pass over x when the folds are a partition."""
    masks = folds.test if folds.is_partition else folds.train
    parts = over_parts(data.x, partial(_masked, detail=detail), data.f, data.weights, masks)
    merged = [merge([m for m in fold if m is not None]) for fold in zip(*parts, strict=True)]
    if not folds.is_partition:
        return merged
    return [merge(merged[:k] + merged[k + 1 :]) for k in range(len(folds))]


def _masked(
    x: Matrix, f: Array, weights: Array | None, masks: Array, detail: Detail
) -> list[Moments | None]:
    return [
        part_moments(
            take_rows(x, rows), f[rows], None if weights is None else weights[rows], detail
        )
        if len(rows)
        else None
        for rows in map(np.flatnonzero, masks.T)
    ]
