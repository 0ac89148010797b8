"""A curved link from the reduction to the response.

The link is a linear rule plus a Gaussian-process correction (Matérn 3/2 on a few knots, and a
linear term). The size of the correction is averaged over by marginal likelihood, so with no
evidence of curvature the link is the linear rule.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from .data import Data
from .linalg import softmax, weighted_cross, weighted_mean
from .record import Array
from .rows import spans
from .rules import InverseRule, LinearRule, Rule, refitted_inverse_rule

_LENGTH_SCALE = 4.0
"""In standard deviations of the scores."""
_PENALTIES = np.concatenate([[np.inf], np.geomspace(1e1, 1e-7, 17)])
_MAX_KNOTS = 80


class SmoothRule(Rule):
    linear: LinearRule
    frame: Array
    """Takes scores to the coordinates in which distances are measured."""
    knots: Array
    knot_weights: Array
    low: Array
    high: Array
    margin: float
    """Predictions are exact up to this far outside [low, high], and never twice as far."""
    classifier: InverseRule | None

    def __call__(self, scores: Array) -> Array:
        scores = scores.clip(-1e100, 1e100)
        values = self.linear(scores)
        for rows in spans(len(scores), 1024):
            values[rows] += _kernel(scores[rows] @ self.frame, self.knots) @ self.knot_weights
        return self._finish(values)

    def _finish(self, values: Array) -> Array:
        if self.classifier is not None:
            return self.classifier(values[:, 1:])
        inside = values.clip(self.low - self.margin, self.high + self.margin)
        return inside + self.margin * np.tanh((values - inside) / self.margin)


def smooth_rule(scores: Array, frame: Array, prior: LinearRule, data: Data) -> tuple[Rule, Array]:
    """The link, and its leave-one-out predictions for these rows."""
    n, shares = data.n, data.frequencies / data.n
    centre = shares @ scores
    spread = np.sqrt(shares @ np.square((scores - centre) @ frame).sum(axis=1))
    if not spread > 0:
        return prior, prior(scores)
    frame = frame / spread
    points, d = scores @ frame, frame.shape[1]
    knots = _spread_out(points, centre @ frame, int(min(n // 2, 10 * d + 2 * d * d, _MAX_KNOTS)))
    values, vectors = np.linalg.eigh(_kernel(knots, knots))
    to_features = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    features = np.hstack([_kernel(points, knots) @ to_features, points])
    residuals = data.targets - prior(scores)
    origin, level = shares @ features, shares @ residuals
    coefficients, errors = _averaged_ridge(features - origin, residuals - level, data)

    curved, straight = coefficients[:-d], coefficients[-d:]
    linear = LinearRule(
        prior.intercept + level - origin @ coefficients, prior.slopes + frame @ straight
    )
    low, high = data.targets.min(axis=0), data.targets.max(axis=0)
    # The closer the fit, the further it is trusted beyond the responses that were seen.
    variance = shares @ np.square(data.targets - shares @ data.targets).sum(axis=1)
    closeness = np.log10(
        variance / np.clip(shares @ np.square(errors).sum(axis=1), 1e-16 * variance, variance)
    )
    margin = float((high - low).max() * (0.1 + 0.1 * closeness))
    rule = SmoothRule(linear, frame, knots, to_features @ curved, low, high, margin, None)
    held_out = data.targets - errors
    if data.nclasses:
        # Smoothed indicators are not probabilities; discriminant analysis on them gives some.
        rule = replace(rule, classifier=refitted_inverse_rule(held_out[:, 1:], by_class(data)))
    return rule, rule._finish(held_out)


def by_class(data: Data) -> Data:
    return replace(data, f=data.targets[:, 1:])


def _averaged_ridge(features: Array, residuals: Array, data: Data) -> tuple[Array, Array]:
    """Ridge coefficients and leave-one-out errors, averaged over penalties by their evidence."""
    n, outputs = data.n, max(data.nclasses - 1, 1)
    values, vectors = np.linalg.eigh(weighted_cross(features, features, data.weights))
    values, rotated = values.clip(0), features @ vectors
    along = weighted_cross(rotated, residuals, data.weights)
    inverse = 1 / (values + _PENALTIES[:, None])
    total = weighted_mean(np.square(residuals).sum(axis=1), data.weights) + np.finfo(float).tiny
    left = np.maximum(1 - inverse @ np.square(along).sum(axis=1) / total, 1e-16)
    deviance = (n - 1) * np.log(left) + np.log1p(values / _PENALTIES[:, None]).sum(axis=1)
    evidence = softmax(-outputs * deviance / 2)
    errors = np.zeros(residuals.shape)
    leverages = (1 + inverse @ np.square(rotated.T)) * np.minimum(data.frequencies, 1) / n
    for k in np.flatnonzero(evidence > 1e-12):
        fitted = rotated @ (along * inverse[k, :, None])
        errors += (residuals - fitted) * (evidence[k] / np.maximum(1 - leverages[k], 1e-9))[:, None]
    return vectors @ (along * (evidence @ inverse)[:, None]), errors


def _kernel(a: Array, b: Array) -> Array:
    distance = np.minimum(cdist(a, b) * (np.sqrt(3) / _LENGTH_SCALE), 600.0)
    return (1 + distance) * np.exp(-distance)


def _spread_out(points: Array, centre: Array, count: int) -> Array:
    """Start near the centre, then keep taking the point farthest from those already taken."""
    columns = np.ascontiguousarray(points.T)
    chosen = [np.square(points - centre).sum(axis=1).argmin()]
    nearest = np.full(len(points), np.inf)
    for _ in range(count - 1):
        nearest = np.minimum(nearest, np.square(columns - columns[:, chosen[-1], None]).sum(axis=0))
        if nearest.max() < 1e-12:
            break
        chosen.append(nearest.argmax())
    return points[chosen]
