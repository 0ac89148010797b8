"""Partial least squares for one response, with all folds advancing together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.dataset import Data
from ...numerics.blocks import varying
from ...numerics.checks import Unavailable
from ...numerics.linalg import (
    centred,
    orthonormalise,
    reciprocal,
    safe_cholesky,
    solve_upper,
    unit_columns,
    weighted_cross,
)
from ...numerics.record import Array
from ...selection.curves import Tuning
from ...selection.folds import Folds
from ...selection.training_sets import centred_matrix, trainings
from ...selection.validation import CrossValidation
from ..estimator import Estimator, Fitted
from .base import PathFit, Regression

FIRST_LIMIT = 15
"""Components tried at first."""


def wider_grid(tuning: Tuning, most: int) -> Array | None:
    """Twice the components if the error is least in the last third, since it can fall again."""
    count = len(tuning.grid)
    if 3 * tuning.position("min") < 2 * count or count == most:
        return None
    return np.arange(1, min(2 * count, most) + 1)


@dataclass(frozen=True)
class _Problems:
    """The whole data and then each training set, along the first axis of every array."""

    cross: Array
    scale: Array
    mean_y: Array
    times_covariance: Callable[[Array], tuple[Array, Array]]
    """r to Σr and r′Σr."""
    held_out: Callable[[int, Array], Array]
    to_predictors: Callable[[Array], Array] = np.asarray


class Latent(Estimator):
    """What PLS for a number and for classes share."""

    ncomp: int | Array | None = None
    """One count, several to choose from, or None for as many as help."""
    standardize: bool = False
    no_errors = Regression.no_errors

    def facts(self) -> dict[str, Any]:
        return {"Standardized": self.standardize}

    def check(self, data: Data) -> None:
        super().check(data)
        most = min(data.p, len(data.y) - 1)
        if self.ncomp is not None and not 1 <= np.max(self.ncomp, initial=0) <= most:
            raise Unavailable(f"ncomp={self.ncomp} must lie from 1 to min(p, n − 1) = {most}.")

    def importance(self, fitted: Fitted) -> Array:
        """VIP: √(p·Σₐ sₐwⱼₐ²), with sₐ the share of y that component a explains.

        The weights w are the rotations after Gram–Schmidt, for the columns as they were fitted.
        """
        fit, data = fitted.fit.reduction, fitted.data
        scale = fitted.spreads[:, None] if self.standardize else 1.0
        explained = _variance_along(fitted, centred(data.targets, data.weights))
        weights = orthonormalise(fit.directions * scale)[0]
        return np.sqrt(data.p * np.square(weights) @ explained / (explained.sum() or 1.0))

    def explained(self, fitted: Fitted) -> Array:
        """Components × 2: the share of the variance of x, and of the targets, along each."""
        data, x = fitted.data, centred_matrix(fitted.data)
        x = x * reciprocal(fitted.spreads) if self.standardize else x
        shares = [
            _variance_along(fitted, own) / (data.frequencies @ np.square(own).sum(axis=1) / data.n)
            for own in (x, centred(data.targets, data.weights))
        ]
        return np.transpose(shares)


def _variance_along(fitted: Fitted, values: Array) -> Array:
    """The total variance of centred columns that each of the uncorrelated scores explains."""
    cross = weighted_cross(fitted.scores, values, fitted.data.weights)
    return np.square(cross).sum(axis=1) * reciprocal(fitted.score_spreads**2)


class PLS(Latent, Regression):
    title = "Partial Least Squares"

    def solve(self, cv: CrossValidation) -> tuple[PathFit, Tuning | None]:
        data, (n, p), tuning = cv.data, cv.data.x.shape, None
        folds = None if isinstance(self.ncomp, int) else cv.folds
        problems = (_tall if n >= 2 * p or data.steps else _wide)(data, folds, self.standardize)
        most = max(min(p, (folds.smallest_training if folds else n) - 1 - data.ncovariates), 1)
        grid = self.ncomp
        if not isinstance(grid, np.ndarray):
            grid = np.arange(1, (grid or min(FIRST_LIMIT, most)) + 1)
        while True:
            rotations, loadings = _components(problems, int(grid[-1]))
            included = np.arange(grid[-1])[:, None] < grid
            paths = (rotations.swapaxes(1, 2) * loadings[:, None]) @ included.astype(float)
            if folds is None:
                break
            errors = (
                cv.loss(problems.held_out(k, paths[k])[..., None] + problems.mean_y[k], test)
                for k, test in enumerate(folds.tests, 1)
            )
            tuning = cv.curve("ncomp", grid, errors)
            if self.ncomp is not None or (wider := wider_grid(tuning, most)) is None:
                break
            grid = wider
        chosen = tuning.index if tuning else len(grid) - 1
        fit = PathFit.of(data, problems.to_predictors(paths[0]), grid, chosen)
        used = problems.to_predictors(rotations[0, : grid[chosen]].T)
        on_scores = loadings[0, : grid[chosen]] * np.linalg.norm(used, axis=0)
        return replace(fit, directions=unit_columns(used), on_scores=on_scores), tuning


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
    products = [own.products for own in sets if own.products]
    # Roots keep the digits that covariance matrices lose on nearly collinear predictors.
    by_roots = len(products) < len(sets)
    padded = (np.pad(own.x.T, ((0, 0), (0, len(sets[0].x) - len(own.x)))) for own in sets)
    matrices = np.array(list(padded) if by_roots else [gram for gram, _ in products])
    cross = [own.x.T @ own.f for own in sets] if by_roots else [pair[1] for pair in products]

    def times_covariance(vectors: Array) -> tuple[Array, Array]:
        once = (vectors[:, None] @ matrices)[:, 0]
        if by_roots:
            return (matrices @ once[:, :, None])[:, :, 0], _dots(once, once)
        return once, _dots(once, vectors)

    return _Problems(
        cross=np.array(cross)[:, :, 0],
        scale=np.array([own.scale(standardize) for own in sets]),
        mean_y=np.array([own.mean_f[0] for own in sets]),
        times_covariance=times_covariance,
        held_out=lambda k, coefficients: sets[k].held_out(coefficients),
    )


def _wide(data: Data, folds: Folds | None, standardize: bool) -> _Problems:
    """Every set reads the same matrix, with weight 0 on the rows that it leaves out."""
    x = rows = centred_matrix(data)
    root = None
    if not standardize and x.shape[1] > 2 * len(x):
        # Unscaled PLS sees only inner products of rows, which an n × n root has too. The
        # constant makes the matrix positive definite, and centring removes it again.
        gram = x @ x.T
        root = safe_cholesky(gram + gram.diagonal().mean())
        x = rows if root is None else root.T
    members = np.vstack([np.ones(len(x), bool), *([folds.train.T] if folds else [])])
    shares = members * data.frequencies
    shares /= shares.sum(axis=1, keepdims=True)
    mean_y = shares @ data.y
    scale = np.ones((len(shares), x.shape[1]))
    if standardize:
        for k, own in enumerate(members):
            block = x[own] - shares[k] @ x
            scale[k] = reciprocal(
                np.sqrt(shares[k, own] @ block**2) * varying(x[own], np.abs(data.moments().mean))
            )

    def times_covariance(vectors: Array) -> tuple[Array, Array]:
        scores = vectors @ x.T
        scores -= _dots(scores, shares)[:, None]
        weighted = scores * shares
        return weighted @ x, _dots(weighted, scores)

    means, tests = shares @ x, folds.tests if folds else []
    return _Problems(
        cross=(shares * (data.y - mean_y[:, None])) @ x,
        scale=scale,
        mean_y=mean_y,
        times_covariance=times_covariance,
        held_out=lambda k, slopes: slopes.T @ (x[tests[k - 1]] - means[k]).T,
        to_predictors=lambda own: own if root is None else rows.T @ solve_upper(root, own),
    )
