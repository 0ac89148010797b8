"""Ridge and LASSO paths. One path function serves a fit and its cross-validation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import reciprocal
from ...numerics.record import Array
from ...numerics.spectrum import Spectrum
from ...numerics.threads import map_threads
from ...selection.folds import Plan, Tuning, mean_loss
from ...selection.training_sets import Training, trainings
from ..pfc.likelihood import Reduction

PathFunction = Callable[[Training, Array, Array], Array]
"""(training set, column scale, penalties) to coefficients, p × penalties, in the data's units."""

_GRID_SIZE = 100


class PathFit(Reduction):
    """A linear predictor chosen from a path."""

    on_scores: Array
    """The slopes of y on the scores."""
    path: Array
    """p × grid."""
    grid: Array
    chosen: int
    tuning: Tuning | None


def ridge_path(training: Training, scale: Array, penalties: Array) -> Array:
    spectrum = Spectrum(training.x * scale, training.f, penalties.min())
    shrunk = spectrum.coordinates / (spectrum.values[:, None] + penalties)
    return scale[:, None] * spectrum.lift(shrunk)


def lasso_path(training: Training, scale: Array, penalties: Array) -> Array:
    from ...numerics.homotopy import lasso_path as follow

    z = np.multiply(training.x.T, scale[:, None], order="C")
    path, finished = follow(z, np.ascontiguousarray(training.f[:, 0]), penalties)
    if not finished:
        raise ValueError(
            f"The LASSO path cannot be followed down to a penalty of {penalties[-1]:.3g} on "
            "predictors this collinear. Pass larger penalties."
        )
    path *= scale
    return path.T


def ridge_grid(whole: Training, scale: Array) -> Array:
    """From a penalty that leaves almost nothing, to a thousandth of the mean eigenvalue."""
    trace = whole.variances @ scale**2
    return np.geomspace(
        1e3 * trace, 1e-3 * trace / min(whole.n, np.count_nonzero(scale)), _GRID_SIZE
    )


def lasso_grid(whole: Training, scale: Array) -> Array:
    """glmnet's grid: from the least penalty that leaves no predictor."""
    top = np.abs(whole.f[:, 0] @ whole.x * scale).max() * (1 + 1e-12) or 1.0
    return top * np.geomspace(1, 1e-2 if whole.n < len(scale) else 1e-4, _GRID_SIZE)


def fit_penalised(
    data: Data,
    path: PathFunction,
    default_grid: Callable[[Training, Array], Array],
    standardize: bool,
    penalty: float | Array | None,
    plan: Plan | None,
) -> PathFit:
    """Fit at one penalty, or choose from given penalties or from a grid that grows as needed."""
    whole = next(trainings(data, data.targets, None))
    scale = whole.scale(standardize)
    grid = np.sort(penalty)[::-1] if isinstance(penalty, np.ndarray) else default_grid(whole, scale)
    tuning = None
    if plan is None:
        assert isinstance(penalty, float)
        grid = np.append(grid[grid > penalty], penalty)
    else:
        tuning = _cross_validate(data, path, standardize, grid.copy(), plan)
        for _ in range(4 if penalty is None else 0):
            if (wider := _extended(tuning)) is None:
                break
            tuning = _cross_validate(data, path, standardize, wider, plan)
        grid = tuning.grid
    coefficients = path(whole, scale, grid)
    chosen = len(grid) - 1 if tuning is None else tuning.index
    return linear_fit(data, coefficients, grid, chosen, tuning)


def linear_fit(data: Data, path: Array, grid: Array, chosen: int, tuning: Tuning | None) -> PathFit:
    m, slopes = data.moments_at_hand(), path[:, [chosen]]
    length = np.linalg.norm(slopes, axis=0)
    return PathFit(
        m.mean, slopes * reciprocal(length), m.varies, length, path, grid, chosen, tuning
    )


def _cross_validate(
    data: Data, path: PathFunction, standardize: bool, grid: Array, plan: Plan
) -> Tuning:
    def errors(training: Training) -> Array:
        predicted = training.held_out(path(training, training.scale(standardize), grid))
        return mean_loss(predicted[:, :, None] + training.mean_f, data, training.test)

    folds = trainings(data, data.targets, plan.folds)
    next(folds)
    return plan.tuning("penalty", grid, map_threads(errors, folds, plan.n_jobs, data.size), data)


def _extended(tuning: Tuning) -> Array | None:
    """The grid with two more decades at the end where the error is least, and still falling."""
    grid, error, best = tuning.grid, tuning.error, replace(tuning, rule="min").index
    ratio = grid[1] / grid[0]
    steps = ratio ** np.arange(1, np.ceil(np.log(0.01) / np.log(ratio)) + 1)
    if best == len(grid) - 1 and error[-2] > error[-1] * (1 + 1e-6):
        return np.concatenate([grid, grid[-1] * steps])
    if best == 0 and error[1] > error[0] * (1 + 1e-6):
        return np.concatenate([grid[0] / steps[::-1], grid])
    return None
