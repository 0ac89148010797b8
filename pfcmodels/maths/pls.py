"""Partial least squares for one response, with all folds advancing together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .data import Data
from .folds import Folds, Plan, mean_loss
from .linalg import reciprocal, unit_columns
from .penalised import PathFit, linear_fit
from .record import Array
from .rows import varying
from .training import centred_matrix, trainings

_FIRST_LIMIT = 15
"""Components tried at first. The limit doubles while the error is least at the end."""


@dataclass(frozen=True)
class _Problems:
    """The whole data and then each training set, along the first axis of every array."""

    cross: Array
    scale: Array
    mean_y: Array
    times_covariance: Callable[[Array], tuple[Array, Array]]
    """r to Σr and r′Σr."""
    held_out: Callable[[int, Array], Array]


def fit_pls(data: Data, standardize: bool, counts: Array | None, plan: Plan | None) -> PathFit:
    """Fit with `counts[-1]` components, or choose among `counts` (None: as many as help)."""
    folds = plan.folds if plan else None
    n, p = data.x.shape
    problems = (_tall if n >= 2 * p else _wide)(data, folds, standardize)
    most = max(min(p, (int(folds.train.sum(axis=0).min()) if folds else n) - 1), 1)
    grid = np.arange(1, min(_FIRST_LIMIT, most) + 1) if counts is None else counts
    while True:
        rotations, loadings = _components(problems, int(grid[-1]))
        paths = np.cumsum(rotations * loadings[:, :, None], axis=1)[:, grid - 1]
        if plan is None:
            tuning = None
            break
        errors = (
            mean_loss(
                problems.held_out(k, paths[k].T).T[..., None] + problems.mean_y[k], data, test
            )
            for k, test in enumerate(plan.folds.tests, 1)
        )
        tuning = plan.tuning("ncomp", grid, errors, data)
        if counts is not None or tuning.position("min") < len(grid) - 2 or grid[-1] == most:
            break
        grid = np.arange(1, min(2 * len(grid), most) + 1)
    chosen = len(grid) - 1 if tuning is None else tuning.index
    fit = linear_fit(data, paths[0].T, grid, chosen, tuning)
    used = rotations[0, : grid[chosen]].T
    on_scores = loadings[0, : grid[chosen]] * np.linalg.norm(used, axis=0)
    return replace(fit, directions=unit_columns(used), on_scores=on_scores)


def _components(problems: _Problems, count: int) -> tuple[Array, Array]:
    """Rotations (sets × count × p), which give uncorrelated scores, and y's slopes on those."""
    scale = problems.scale
    remaining = problems.cross * scale
    sets, p = remaining.shape
    weights, rotations, loadings = np.zeros((3, sets, count, p))
    slopes = np.zeros((sets, count))
    exhausted = 1e-28 * _dots(remaining, remaining)
    for a in range(count):
        # In exact arithmetic this changes nothing; without it late components lose all accuracy.
        remaining -= _combine(weights[:, :a], weights[:, :a], remaining)
        square = _dots(remaining, remaining)
        inverse = reciprocal(np.sqrt(square) * (square > exhausted))
        weights[:, a] = remaining * inverse[:, None]
        rotation = weights[:, a] - _combine(rotations[:, :a], loadings[:, :a], weights[:, a])
        product, variance = problems.times_covariance(rotation * scale)
        product *= scale
        precision = reciprocal(variance)
        rotations[:, a], loadings[:, a] = rotation, product * precision[:, None]
        slopes[:, a] = square * inverse * precision
        remaining -= product * slopes[:, a, None]
    return rotations * scale[:, None], slopes


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _combine(rows: Array, probes: Array, vectors: Array) -> Array:
    """Σₐ rowsₐ·(probesₐ′·vector), for each set."""
    return (vectors[:, None] @ probes.swapaxes(1, 2) @ rows)[:, 0]


def _tall(data: Data, folds: Folds | None, standardize: bool) -> _Problems:
    sets = list(trainings(data, data.targets, folds))
    roots = np.array([training.x.T for training in sets])

    def times_covariance(vectors: Array) -> tuple[Array, Array]:
        scores = (vectors[:, None] @ roots)[:, 0]
        return (roots @ scores[:, :, None])[:, :, 0], _dots(scores, scores)

    return _Problems(
        cross=(roots @ np.array([training.f for training in sets]))[:, :, 0],
        scale=np.array([training.scale(standardize) for training in sets]),
        mean_y=np.array([training.mean_f[0] for training in sets]),
        times_covariance=times_covariance,
        held_out=lambda k, coefficients: sets[k].held_out(coefficients),
    )


def _wide(data: Data, folds: Folds | None, standardize: bool) -> _Problems:
    """Every set reads the same matrix, with weight 0 on the rows that it leaves out."""
    x = centred_matrix(data)
    members = np.vstack([np.ones(len(x), bool), *([folds.train.T] if folds else [])])
    shares = members * data.frequencies
    shares /= shares.sum(axis=1, keepdims=True)
    mean_y = shares @ data.y
    scale = np.ones((len(shares), x.shape[1]))
    if standardize:
        for k, rows in enumerate(members):
            block = x[rows] - shares[k] @ x
            scale[k] = reciprocal(np.sqrt(shares[k, rows] @ block**2) * varying(block))

    def times_covariance(vectors: Array) -> tuple[Array, Array]:
        scores = vectors @ x.T
        scores -= _dots(scores, shares)[:, None]
        weighted = scores * shares
        return weighted @ x, _dots(weighted, scores)

    means = shares @ x
    return _Problems(
        cross=(shares * (data.y - mean_y[:, None])) @ x,
        scale=scale,
        mean_y=mean_y,
        times_covariance=times_covariance,
        held_out=lambda k, slopes: (x[folds.tests[k - 1] if folds else []] - means[k]) @ slopes,
    )
