"""Prediction rules: maps from the reduction to y, or to class probabilities."""

from dataclasses import replace

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import TILE, spans
from ..numerics.linalg import (
    centred,
    reciprocal,
    regress,
    softmax,
    weighted_cross,
    weighted_mean,
    whitener,
)
from ..numerics.record import Array, Record
from .reductions import PFCFit

_MAX_SUPPORT = 1024
"""The most points that inverse prediction averages over."""

_POOLED = 4
"""A mean and a spread say little about each of this many responses."""


class Rule(Record):
    def __call__(self, scores: Array) -> Array:
        """One row per row of scores: a single prediction, or one value per class."""
        raise NotImplementedError

    def summarised(self) -> "Rule":
        """Nearly the same rule, without any single row's response."""
        return self


class LinearRule(Rule):
    intercept: Array
    slopes: Array

    def __call__(self, scores: Array) -> Array:
        return self.intercept + scores @ self.slopes


class MappedRule(Rule):
    """A rule of some linear combinations of its inputs."""

    matrix: Array
    inner: Rule

    def __call__(self, scores: Array) -> Array:
        return self.inner(scores @ self.matrix)

    def summarised(self) -> Rule:
        return replace(self, inner=self.inner.summarised())


class ExtendedRule(Rule):
    """A rule that would level off, continued along a linear trend of the centred scores.

    Where the trend t = z·slopes is beyond its training range, s < 1 takes it back to the edge, and
    the prediction is inner(sz) + (1 − s)t.
    """

    inner: Rule
    slopes: Array
    ends: Array

    @classmethod
    def of(cls, inner: Rule, scores: Array, data: Data) -> "ExtendedRule":
        """With the least-squares trend of these training rows."""
        slopes = least_squares_rule(scores, data.source or data).slopes
        trend = scores @ slopes
        return cls(
            inner, slopes, np.array([trend.min(axis=0, initial=0), trend.max(axis=0, initial=0)])
        )

    def __call__(self, scores: Array) -> Array:
        scores = scores.clip(-1e100, 1e100)
        trend = scores @ self.slopes
        edge = trend.clip(*self.ends)
        shares = np.divide(edge, trend, out=np.ones(trend.shape), where=edge != trend)
        share = shares.min(axis=1, keepdims=True)
        return self.inner(share * scores) + (1 - share) * trend

    def summarised(self) -> Rule:
        return replace(self, inner=self.inner.summarised())


class InverseRule(Rule):
    """The mean of `values`, weighted by exp(offset + slope′z + z′·curvature·z) at scores z."""

    offsets: Array
    slopes: Array
    values: Array
    curvatures: Array | None = None
    counts: Array | None = None
    """The rows behind each value, if those are responses."""

    def __call__(self, scores: Array) -> Array:
        predicted = np.empty((len(scores), self.values.shape[1]))
        for rows in spans(len(scores), TILE // len(self.offsets)):
            z = scores[rows].clip(-1e100, 1e100)
            logits = np.dot(z, self.slopes.T) + self.offsets
            if self.curvatures is not None:
                logits += ((z @ self.curvatures) * z).sum(axis=2).T
            predicted[rows] = softmax(logits) @ self.values
        return predicted

    def summarised(self) -> Rule:
        """Each run of neighbouring responses becomes two points: its mean ± its spread."""
        if self.counts is None or self.values.shape[1] > 1 or self.counts.min() >= _POOLED:
            return self
        table = np.column_stack([self.values, self.offsets - np.log(self.counts), self.slopes])
        points, totals = [], []
        for run in np.array_split(np.argsort(table[:, 0]), max(len(table) // _POOLED, 1)):
            own, weights = table[run], self.counts[run]
            moves = centred(own, weights)
            along = weighted_cross(moves[:, 0], moves, weights)
            spread = along * reciprocal(np.sqrt(along[:1]))
            points += [weighted_mean(own, weights) + side * spread for side in (-1, 1)]
            totals += [weights.sum() / 2] * 2
        table = np.array(points)
        return InverseRule(table[:, 1] + np.log(totals), table[:, 2:], table[:, :1])


def least_squares_rule(scores: Array, data: Data) -> LinearRule:
    """The regression of the response on the scores."""
    centre, level = weighted_mean(scores, data.weights), weighted_mean(data.targets, data.weights)
    slopes = regress(scores - centre, data.targets - level, data.weights)
    return LinearRule(level - centre @ slopes, slopes)


def basis_predictor(fit: PFCFit, data: Data) -> Array:
    """K such that scores @ K predicts the centred f under the fitted model.

    With scores = Sf + noise and Φ = Cov(f), K = (SΦS′ + Cov(noise))⁻¹SΦ.
    """
    signal, f = fit.signal, centred(data.f, data.weights)
    through = signal @ weighted_cross(f, f, data.weights)
    white = whitener(through @ signal.T + fit.score_noise)
    return white @ (white.T @ through)


def implied_inverse_rule(fit: PFCFit, data: Data) -> InverseRule:
    """Weight each training response by the fitted density of the reduction at it."""
    centres = centred(data.f, data.weights) @ fit.signal.T
    return normal_rule(centres, fit.score_noise, data)


def regress_on_basis(scores: Array, data: Data) -> tuple[Array, Array]:
    """The fitted scores, and the covariance of what they leave."""
    level, f = weighted_mean(scores, data.weights), centred(data.f, data.weights)
    fitted = level + f @ regress(f, scores - level, data.weights)
    return fitted, weighted_cross(scores - fitted, scores - fitted, data.weights)


def calibrated_inverse_rule(scores: Array, expected: Array, data: Data) -> InverseRule:
    """The inverse rule for held-out scores, whose means are in proportion to `expected`.

    Only a scale and a variance are learned for each direction. Free means and covariances would
    overfit when classes are small.
    """
    level = weighted_mean(scores, data.weights)
    expected = centred(expected, data.weights)
    strength = weighted_mean(expected**2, data.weights)
    scale = weighted_mean(expected * (scores - level), data.weights).clip(0) * reciprocal(strength)
    noise = weighted_mean(np.square(scores - level - scale * expected), data.weights)
    # Scores that separate the responses exactly would otherwise have no spread to whiten.
    return normal_rule(level + scale * expected, np.diag(noise + 1e-9 * scale**2 * strength), data)


def normal_rule(centres: Array, covariance: Array, data: Data) -> InverseRule:
    """The inverse rule when the scores at row i are N(centres[i], covariance)."""
    white = whitener(covariance)
    points, counts, values = support(centres @ white, data)
    offsets = np.log(counts) - np.square(points).sum(axis=1) / 2
    return InverseRule(offsets, points @ white.T, values, None, counts)


def support(points: Array, data: Data) -> tuple[Array, Array, Array]:
    """Merge rows into few points, each with its total weight and mean target.

    Equal responses merge exactly. If too many points remain, those in one cell of a fine grid
    merge too. Coordinates are in standard deviations of the noise.
    """
    targets, counts = data.targets, data.frequencies
    if len(np.unique(data.y)) < len(data.y):
        mixed = data.y + 1j * (points @ np.sqrt(np.arange(2, points.shape[1] + 2))).round(9)
        points, counts, targets = _pool(mixed, points, counts, targets)
    width = 0.02  # Merging within so small a cell changes a weight by parts in 10,000.
    while len(points) > max(_MAX_SUPPORT, targets.shape[1]):
        # Irrational multipliers give each cell of the grid a number of its own.
        cells = np.round(points / width) @ np.pi ** (np.arange(points.shape[1]) / 97)
        if len(np.unique(cells)) <= _MAX_SUPPORT:
            return _pool(cells, points, counts, targets)
        width *= 2
    return points, counts, targets


def _pool(keys: Array, points: Array, counts: Array, targets: Array) -> tuple[Array, Array, Array]:
    codes = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(codes, counts)
    columns = np.hstack([points, targets]).T
    means = np.column_stack([np.bincount(codes, column * counts) / totals for column in columns])
    return means[:, : points.shape[1]], totals, means[:, points.shape[1] :]
