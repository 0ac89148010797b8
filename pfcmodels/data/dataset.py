"""The rows of one problem, as the estimators see them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..numerics.blocks import Partitioned, take_rows
from ..numerics.moments import Detail, Moments, moments
from ..numerics.record import Array, Matrix
from .bases import indicators

_FEW_COLUMNS = 250
"""For so few, X′X costs less than reading partitions again, and it saves the second read."""


@dataclass(frozen=True)
class Data:
    x: Matrix
    y: Array
    """Numbers, or class codes from 0."""
    f: Array
    """The whitened basis; no columns for a model that has none."""
    weights: Array | None
    nclasses: int
    """0 for a numeric response."""

    @property
    def n(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def in_memory(self) -> bool:
        return not isinstance(self.x, Partitioned)

    @property
    def size(self) -> int:
        return self.x.shape[0] * self.x.shape[1]

    @cached_property
    def frequencies(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @cached_property
    def targets(self) -> Array:
        """What a rule predicts: y as a column, or an indicator for each class."""
        return indicators(self.y, self.nclasses) if self.nclasses else self.y[:, None]

    @cached_property
    def _known_moments(self) -> dict[Detail, Moments]:
        return {}

    def moments(self, detail: Detail) -> Moments:
        """The moments with at least this detail. A pass over x is made only once for each."""
        known = self._known_moments
        if not known or max(known) < detail:
            if not self.in_memory and self.x.shape[1] <= _FEW_COLUMNS:
                detail = Detail.ROOT
            known[detail] = moments(self.x, self.f, self.weights, detail)
        return known[max(known)]

    def moments_at_hand(self) -> Moments:
        """Moments of any detail: enough for the means and for which columns vary."""
        return self.moments(Detail.TRACE)

    def take(self, rows: Array) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, x=take_rows(self.x, rows), y=self.y[rows], f=self.f[rows], weights=weights
        )

    def responses(self, rows: Array) -> "Data":
        """These rows without their predictors, which is all that a prediction rule needs."""
        weights = None if self.weights is None else self.weights[rows]
        return Data(None, self.y[rows], self.f[rows], weights, self.nclasses)

    def spaced_rows(self, most: int) -> Array:
        """All rows, or about `most` of them evenly spaced in y, with every class present."""
        if len(self.y) <= most:
            return np.arange(len(self.y))
        order = np.argsort(self.y, kind="stable")
        spaced = order[np.linspace(0, len(order) - 1, most).round().astype(int)]
        return np.union1d(
            spaced, np.unique(self.y, return_index=True)[1] if self.nclasses else spaced
        )

    def with_counts(self, counts: Array) -> "Data":
        """The data with each row repeated `counts` times."""
        rows = np.flatnonzero(counts)
        return replace(self, weights=counts * 1.0).take(rows)
