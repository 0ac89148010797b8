"""A curved link from the reduction to the response.

The link is a linear rule plus a Gaussian-process correction (Matérn 3/2 on a few knots, and a
linear term). The size of the correction is averaged over by marginal likelihood, so with no
evidence of curvature the link is the linear rule.
"""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..data.dataset import Data
from ..data.responses import Simplex, SoftRange
from ..numerics.blocks import spans
from ..numerics.linalg import softmax, weighted_cross, weighted_mean
from ..numerics.record import Array
from .rules import Rule

_LENGTH_SCALE = 4.0
"""In standard deviations of the scores: long, since a link bends once or twice at most."""
_PENALTIES = np.concatenate([[np.inf], np.geomspace(1e1, 1e-7, 17)])
"""From no correction at all to one that is barely penalised."""
_MAX_KNOTS = 80
"""So smooth a kernel gains nothing from more, in up to four directions."""


class SmoothRule(Rule):
    prior: Rule
    level: Array
    frame: Array
    """Takes scores to the coordinates in which distances are measured."""
    box: Array
    """The least and greatest coordinates seen. Outside them the correction stays as at the edge."""
    knots: Array
    coefficients: Array
    """Of the knots, and then of the coordinates."""
    bounds: SoftRange | Simplex | None
    """Numbers have none, and follow the prior without limit. A range is from an older file."""

    def __call__(self, scores: Array) -> Array:
        scores = scores.clip(-1e100, 1e100)
        values = self.prior(scores) + self.level
        for rows in spans(len(scores), 1024):
            points = (scores[rows] @ self.frame).clip(*self.box)
            values[rows] += np.hstack([_kernel(points, self.knots), points]) @ self.coefficients
        return values if self.bounds is None else self.bounds(values)


def smooth_rule(scores: Array, frame: Array, prior: Rule, data: Data) -> tuple[Rule, Array]:
    """The link, and its leave-one-out predictions for these rows.

    For classes, `prior` gives probabilities and the correction is to those. Nothing may be
    refitted to leave-one-out predictions: each holds a faint trace of its own row's response.
    """
    n, shares = data.effective_n, data.frequencies / data.n
    centre = shares @ scores
    remoteness = np.square((scores - centre) @ frame).sum(axis=1)
    if not remoteness.any():
        return prior, prior(scores)
    frame = frame / np.sqrt(shares @ remoteness)
    points, d = scores @ frame, frame.shape[1]
    knots = _spread_out(points, centre @ frame, int(min(n // 2, 10 * d + 2 * d * d, _MAX_KNOTS)))
    values, vectors = np.linalg.eigh(_kernel(knots, knots))
    to_features = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    features = np.hstack([_kernel(points, knots) @ to_features, points])
    residuals = data.targets - prior(scores)
    precision = np.ones(len(scores))
    for _ in range(2):
        origin, level = (shares * precision) @ features, (shares * precision) @ residuals
        slopes, errors = _averaged_ridge(features - origin, residuals - level, precision, data)
        precision = _precision(np.square(errors).sum(axis=1), remoteness, shares)
        if np.ptp(precision) == 0:
            break

    rule = SmoothRule(
        prior=prior,
        level=level - origin @ slopes,
        frame=frame,
        box=np.array([points.min(axis=0), points.max(axis=0)]),
        knots=knots,
        coefficients=np.vstack([to_features @ slopes[:-d], slopes[-d:]]),
        bounds=data.response.bounds,
    )
    left_out = data.targets - errors
    return rule, left_out if rule.bounds is None else rule.bounds(left_out)


def _precision(squares: Array, remoteness: Array, shares: Array) -> Array:
    """Relative weights, with mean 1, for errors whose variance may grow away from the centre.

    With equal weights the link would bend to pass through a few remote, noisy rows.
    """
    centred = remoteness / (shares @ remoteness) - 1
    scale = (shares @ squares) * (shares @ centred**2)
    # At most half of the variance is taken to grow, which bounds the weight of a central row.
    growth = np.clip(shares @ (squares * centred) / scale, 0, 0.5) if scale > 0 else 0.0
    precision = 1 / (1 + growth * centred)
    return precision / (shares @ precision)


def _averaged_ridge(
    features: Array, residuals: Array, precision: Array, data: Data
) -> tuple[Array, Array]:
    """Ridge coefficients and leave-one-out errors, averaged over penalties by their evidence."""
    n = data.effective_n
    outputs = max(residuals.shape[1] - 1, 1)
    weights = data.frequencies * precision
    values, vectors = np.linalg.eigh(weighted_cross(features, features, weights))
    values, rotated = values.clip(0), features @ vectors
    along = weighted_cross(rotated, residuals, weights)
    inverse = 1 / (values + _PENALTIES[:, None])
    total = weighted_mean(np.square(residuals).sum(axis=1), weights) + np.finfo(float).tiny
    left = np.maximum(1 - inverse @ np.square(along).sum(axis=1) / total, 1e-16)
    deviance = (n - 1) * np.log(left) + np.log1p(values / _PENALTIES[:, None]).sum(axis=1)
    evidence = softmax(-outputs * deviance / 2)
    design, shares = np.hstack([np.ones((len(rotated), 1)), rotated]), weights / weights.sum()
    likely = np.flatnonzero(evidence > 1e-9)
    diagonals = np.hstack([np.ones((len(likely), 1)), inverse[likely]])
    if data.groups is None:
        # Σₖ evidenceₖ·(residual − fitₖ)/(1 − leverageₖ), with the sum taken first.
        leverages = np.square(design) @ diagonals.T * shares[:, None]
        summed = (evidence[likely] / np.maximum(1 - leverages, 1e-9)) @ diagonals
        errors = summed[:, :1] * residuals - (summed[:, 1:] * rotated) @ along
    else:
        errors = np.zeros(residuals.shape)
        for k, diagonal in zip(likely, diagonals, strict=True):
            own = residuals - rotated @ (along * inverse[k, :, None])
            errors += evidence[k] * _left_out(own, design, diagonal, shares, data.groups)
    return vectors @ (along * (evidence @ inverse)[:, None]), errors


def _left_out(
    residuals: Array, design: Array, inverse: Array, shares: Array, groups: Array
) -> Array:
    """The errors when a row's whole group is left out: (I − H)⁻¹r.

    H = Z·diag(inverse)·Z′·diag(shares) is a group's block of the hat matrix. Its inverse is taken
    as I + H/(1 − ρ), with ρ = r′H²r/r′Hr, which is exact for one row and for replicates.
    """
    summed, errors = sparse.csr_array((shares, (groups, np.arange(len(groups))))), residuals.copy()
    for own in errors.T:
        pull = ((summed @ (design * own[:, None]))[groups] * design) @ inverse
        # A class that is predicted perfectly leaves sums so small that they have no reciprocal.
        along = summed @ (own * pull)
        rho = np.divide(summed @ pull**2, along, out=np.zeros(len(along)), where=along != 0)
        own += pull / np.maximum(1 - rho, 1e-9)[groups]
    return errors


def _kernel(a: Array, b: Array) -> Array:
    distance = np.minimum(cdist(a, b) * (np.sqrt(3) / _LENGTH_SCALE), 600.0)
    return (1 + distance) * np.exp(-distance)


def _spread_out(points: Array, centre: Array, count: int) -> Array:
    """Start near the centre, then keep taking the point farthest from those already taken."""
    columns, chosen = np.ascontiguousarray(points.T), list[np.intp]()
    # Among few points, all distances at once cost less than a call for each.
    table = cdist(points, points, "sqeuclidean") if len(points) < 200 else None
    k, nearest = np.square(points - centre).sum(axis=1).argmin(), np.full(len(points), np.inf)
    while not chosen or (len(chosen) < count and nearest[k] >= 1e-12):
        chosen.append(k)
        own = np.square(columns - columns[:, k, None]).sum(axis=0) if table is None else table[k]
        k = np.minimum(nearest, own, out=nearest).argmax()
    return points[chosen]
