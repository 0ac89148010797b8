"""Partial least squares, for one numeric target or several."""

from typing import Any

import numpy as np

from ...data.dataset import Data
from ...numerics.checks import Unavailable, require_memory
from ...numerics.linalg import centred, orthonormalise, reciprocal, unit_columns, weighted_cross
from ...numerics.moments import Detail, moments
from ...numerics.record import Array
from ...numerics.threads import cores_for_folds
from ...selection.curves import Tuning
from ...selection.folds import Plan
from ...selection.validation import CrossValidation, read_ahead
from ..estimator import Estimator, Fitted
from .base import PathFit, Regression
from .latent import components, from_covariances, from_rows

FIRST_LIMIT = 15
"""Components tried at first."""


def wider_grid(tuning: Tuning, most: int) -> Array | None:
    """Twice the components if the error is least in the last third, since it can fall again."""
    tried = len(tuning.grid)
    if 3 * tuning.position("min") < 2 * tried or tried == most:
        return None
    return np.arange(1, min(2 * tried, most) + 1)


class Latent(Estimator):
    """What PLS for a number and for classes share."""

    ncomp: int | Array | None = None
    """One count, several to choose from, or None for as many as help."""
    standardize: bool = False
    no_errors = Regression.no_errors

    def facts(self) -> dict[str, Any]:
        return {"Standardized": self.standardize}

    def check_ncomp(self, data: Data) -> None:
        most = min(data.p, data.x.shape[0] - 1)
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
        data, targets = fitted.data, centred(fitted.data.targets, fitted.data.weights)
        m = moments(data.x, fitted.scores, data.weights, Detail.DIAGONAL)
        scale = reciprocal(m.variances) if self.standardize else np.ones(len(m.mean))
        of_x = np.square(m.cross / m.n) @ scale * reciprocal(fitted.score_spreads**2)
        total = data.frequencies @ np.square(targets).sum(axis=1) / data.n
        return np.c_[of_x / (m.variances @ scale), _variance_along(fitted, targets) / total]


def _variance_along(fitted: Fitted, values: Array) -> Array:
    """The total variance of centred columns that each of the uncorrelated scores explains."""
    cross = weighted_cross(fitted.scores, values, fitted.data.weights)
    return np.square(cross).sum(axis=1) * reciprocal(fitted.score_spreads**2)


class PLS(Latent, Regression):
    """Several targets share their components, and are tuned by the sum of their squared errors."""

    title = "Partial Least Squares"

    def check(self, data: Data) -> None:
        self.check_response(data)
        if not isinstance(self.ncomp, int):
            read_ahead(data, data.targets, rows=False)
        with cores_for_folds(data.size):
            self.check_ncomp(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        with cores_for_folds(data.size):
            return super().fit(data, plan)

    def solve(self, cv: CrossValidation) -> tuple[PathFit, Tuning | None]:
        data, (n, p), tuning = cv.data, cv.data.x.shape, None
        tuner = None if isinstance(self.ncomp, int) else cv
        most = max(min(p, (cv.folds.smallest_training if tuner else n) - 1 - data.ncovariates), 1)
        grid = self.ncomp
        if not isinstance(grid, np.ndarray):
            grid = np.arange(1, (grid or min(FIRST_LIMIT, most)) + 1)
        if n >= 2 * p or data.has_learned_steps:
            problems = from_covariances(data, tuner, self.standardize)
        else:
            problems = from_rows(data, tuner, self.standardize, int(grid[-1]))
        while True:
            what = f"PLS with up to {grid[-1]:,} components in {len(problems.cross):,} sets of rows"
            # Four arrays of sets × components × p, and two more for each target.
            size = int(grid[-1]) * (4.0 * problems.scale.size + 2 * problems.cross.size)
            require_memory(size, what, "Use fewer folds or components.")
            rotations, slopes = components(problems, int(grid[-1]))
            if tuner is None:
                break
            paths = _paths(rotations[1:], slopes[1:], grid)
            tuning = cv.curve("ncomp", grid, problems.losses(paths))
            if self.ncomp is not None or (wider := wider_grid(tuning, most)) is None:
                break
            grid = wider
        chosen = tuning.index if tuning else len(grid) - 1
        rotations, ncomp = problems.to_predictors(rotations[0].T), grid[chosen]
        path = _paths(rotations.T[None], slopes[:1], grid)[0].transpose(2, 0, 1)
        used = rotations[:, :ncomp]
        on_scores = slopes[0, :ncomp] * np.linalg.norm(used, axis=0)[:, None]
        if path.shape[2] == 1:
            path, on_scores = path[..., 0], on_scores[:, 0]
        m = data.moments()
        return PathFit(m.mean, unit_columns(used), m.varies, on_scores, path, grid, chosen), tuning


def _paths(rotations: Array, slopes: Array, grid: Array) -> Array:
    """Sets × grid × targets × p: Σ slopesₐ·rₐ′ over as many components as each in `grid`."""
    sets, count, q = slopes.shape
    included = (np.arange(count) < grid[:, None])[:, None] * slopes.swapaxes(1, 2)[:, None]
    return (included.reshape(sets, -1, count) @ rotations).reshape(sets, len(grid), q, -1)
