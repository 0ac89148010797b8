"""The coordinates in which a kernel sees the predictors: columns, or principal components."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...numerics.blocks import varying
from ...numerics.linalg import reciprocal, thin_svd, weighted_mean
from ...numerics.quantiles import mid_ranks
from ...numerics.record import Array, Record

WAVES = np.arange(1.0, 9.0)
"""A curve in one predictor is a sum of cos(πkt) over these k, for t from 0 to 1."""
_AMPLITUDES = 1.5 * WAVES**-1.5
"""Their prior sizes fall as in a curve that has a slope everywhere but may bend sharply."""
_QUANTILES = 24
"""Ranks are interpolated between so many, which is fine enough for a few smooth waves."""
SUMMARIES = _QUANTILES + 2
"""How many numbers describe a column: its quantiles, mean and scale."""
_TELLING = 5
"""Among correlated predictors, it is usual for one row to be the greatest in fewer than this."""
_REACH = 1.0
"""Standard deviations beyond the training range at which the inputs stop changing."""
_INWARD = 1 / 3
"""The outer share of a column's range that sets the slope beyond it. Less holds too few rows."""
_SECANT = 0.2
"""Half the interval, in standard deviations, over which slopes are taken: ranks have kinks."""


class Inputs(NamedTuple):
    """What the three parts of the kernel see, with a row for each row."""

    straight: Array
    curves: Array
    """Rows × predictors with more than two values × waves."""
    joint: Array


class Coordinates(Record):
    scatter: ClassVar[float]
    """The prior standard deviation of one coordinate's log weight about those of the others."""

    @property
    def sizes(self) -> Array:
        """Each coordinate's share of the variance, as a logarithm; 0 if they are all alike."""
        raise NotImplementedError

    def __call__(self, x: Array) -> Inputs:
        raise NotImplementedError

    def pull_back(self, x: Array, gradients: Inputs) -> Array:
        """A function's gradients in x, from those in the inputs."""
        raise NotImplementedError

    def anchors(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """The rows beyond the range; for each, two points a and b within it, and a factor t.

        The row is to be taken as lying at a + t(a − b). There are none if the inputs have no range.
        """
        return np.empty(0, int), x[:0], x[:0], np.empty(0)


class Columns(Coordinates):
    """Each predictor's standard score, and a blend of that and its rank."""

    kept: Array
    mean: Array
    scale: Array
    quantiles: Array
    """Columns × points: standard scores, from the least to the greatest."""
    ranks: Array
    """Of those points, from 0 to 1."""
    is_curved: Array
    joint: str
    """What the joint part sees: "scores", "ranks", or "nothing" for an additive fit."""
    scatter = 1.5

    @classmethod
    def learn(cls, x: Array, weights: Array, joint: str) -> Self:
        kept = np.flatnonzero(varying(x))
        mean = weighted_mean(x[:, kept], weights)
        scale = reciprocal(np.sqrt(weighted_mean(np.square(x[:, kept] - mean), weights)))
        tables = np.array([_rank_table(z, weights) for z in ((x[:, kept] - mean) * scale).T])
        quantiles, ranks = tables.reshape(-1, 2, _QUANTILES).swapaxes(0, 1)
        is_curved = np.count_nonzero(np.diff(ranks), axis=1) > 1
        return cls(kept, mean, scale, quantiles, ranks, is_curved, joint)

    @property
    def sizes(self) -> Array:
        return np.zeros(len(self.kept))

    def __call__(self, x: Array) -> Inputs:
        return self._inputs(self._scores(x, _REACH))

    def pull_back(self, x: Array, gradients: Inputs) -> Array:
        z, low, high = self._scores(x, 0.0), self.quantiles[:, 0], self.quantiles[:, -1]
        below, above = np.maximum(z - _SECANT, low), np.minimum(z + _SECANT, high)
        # Each input depends on one column, so one difference gives the slopes of them all.
        ends = zip(gradients, self._inputs(above), self._inputs(below), strict=True)
        rise, curves, joint = (own * (upper - lower) for own, upper, lower in ends)
        rise[:, self.is_curved] += curves.sum(axis=2)
        rise[:, : joint.shape[1]] += joint
        slopes = np.zeros(x.shape)
        slopes[:, self.kept] = rise / (above - below) * self.scale
        return slopes

    def anchors(self, x: Array) -> tuple[Array, Array, Array, Array]:
        low, high = self.mean + self.quantiles[:, [0, -1]].T / self.scale
        excess = x[:, self.kept] - x[:, self.kept].clip(low, high)
        factors = np.abs(excess / (_INWARD * (high - low))).max(axis=1, initial=0)
        rows = np.flatnonzero(factors > 1e-9)  # The ends themselves are known up to rounding.
        edge, inner = x[rows].astype(float), x[rows].astype(float)
        edge[:, self.kept] = edge[:, self.kept].clip(low, high)
        inner[:, self.kept] = edge[:, self.kept] - excess[rows] / factors[rows, None]
        # A slope from a third of the range says little about a value that is many ranges away, so
        # from about one range on the prediction follows only the logarithm of the distance.
        return rows, edge, inner, np.arcsinh(_INWARD * factors[rows]) / _INWARD

    def reveals(self, x: Array) -> bool:
        """Whether one quantile is the same row's in most columns, as the top of spectra is."""
        # A column's few values are shared by many rows, and so point to none.
        is_fine = np.diff(self.ranks).all(axis=1)
        z, p = self._scores(x, _REACH)[:, is_fine], len(self.kept)
        enough = max(2, min(p, _TELLING), p // 2 + 1)
        matches = (np.abs(z - own) < 1e-9 for own in self.quantiles[is_fine].T)
        return any(own.sum(axis=1).max() >= enough for own in matches)

    def _scores(self, x: Array, reach: float) -> Array:
        z = (x[:, self.kept] - self.mean) * self.scale
        return z.clip(self.quantiles[:, 0] - reach, self.quantiles[:, -1] + reach)

    def _inputs(self, z: Array) -> Inputs:
        ranks = np.empty(z.shape)
        for j, table in enumerate(zip(self.quantiles, self.ranks, strict=True)):
            ranks[:, j] = np.interp(z[:, j], *table)
        blend = _blend(z, ranks)
        low, high = (_blend(self.quantiles[:, k], self.ranks[:, k]) for k in (0, -1))
        # Cosines are flat at 0 and 1, so the data are kept away from both.
        t = (0.1 + 0.8 * (blend - low) / (high - low))[:, self.is_curved].clip(0, 1)
        joint = {"scores": z, "ranks": blend, "nothing": z[:, :0]}[self.joint]
        return Inputs(z, _cosines(np.pi * t) * _AMPLITUDES, joint)


class Principal(Coordinates):
    """The leading principal components, with unit variance, for many correlated predictors."""

    mean: Array
    axes: Array
    shares: Array
    scatter = 0.5

    @classmethod
    def learn(cls, x: Array, weights: Array, most: int, standardize: bool) -> Self:
        mean = weighted_mean(x, weights)
        rows = (x - mean) * np.sqrt(weights / weights.sum())[:, None] * varying(x)
        scale = reciprocal(np.linalg.norm(rows, axis=0)) if standardize else 1.0
        _, lengths, axes = thin_svd(rows * scale)
        # A component a millionth the size of the first is the rounding of the measurements.
        lengths = lengths[lengths > 1e-6 * lengths[0]][:most]
        shares = np.square(lengths / np.linalg.norm(lengths))
        return cls(mean, (axes[: len(lengths)] * scale).T / lengths, shares)

    @property
    def sizes(self) -> Array:
        return np.log(self.shares)

    def __call__(self, x: Array) -> Inputs:
        z = (x - self.mean) @ self.axes
        return Inputs(z, np.empty((len(z), 0, len(WAVES))), z)

    def pull_back(self, x: Array, gradients: Inputs) -> Array:
        return (gradients.straight + gradients.joint) @ self.axes.T


def _rank_table(z: Array, weights: Array) -> tuple[Array, Array]:
    """Some of the values and their mid-ranks: all of few values, or else evenly spaced ones."""
    values, ranks = mid_ranks(z, weights)
    if len(values) <= _QUANTILES:
        points = np.arange(_QUANTILES).clip(max=len(values) - 1)
        return values[points], ranks[points]
    levels = np.linspace(ranks[0], ranks[-1], _QUANTILES)
    return np.interp(levels, ranks, values), levels


def _blend(z: Array, ranks: Array) -> Array:
    """Half the standardised rank, and half the score with its tails beyond 3 drawn in."""
    return (np.sqrt(12) * (ranks - 0.5) + 3 * np.arcsinh(z / 3)) / 2


def _cosines(angles: Array) -> Array:
    """cos ka for each wave k, by cos (k + 1)a = 2 cos a·cos ka − cos (k − 1)a, which is faster."""
    waves = [np.ones(angles.shape), np.cos(angles)]
    for _ in WAVES[1:]:
        waves.append(2 * waves[1] * waves[-1] - waves[-2])
    return np.stack(waves[1:], axis=2)
