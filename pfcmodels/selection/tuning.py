"""Cross-validation of the dimension, the shrinkage and the number of factors."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..data.dataset import Data
from ..fitting.pfc.estimate import Settings, estimate
from ..fitting.pfc.factor import factor_fits
from ..fitting.pfc.shrunk import PENALTIES
from ..numerics.blocks import project
from ..numerics.linalg import descending_eigh, thin_svd
from ..numerics.record import Array
from ..numerics.threads import map_threads
from ..prediction.links import Solution, build_rule, link, on_basis
from .folds import Plan, Tuning, mean_loss
from .held_out import HeldOut, ShrunkPath, Validation

_FACTOR_COUNTS = (0, 1, 2, 3, 5, 8, 12, 18, 27)


def tune_dimension(data: Data, settings: Settings, most: int, method: str, plan: Plan) -> Tuning:
    """The error of the prediction rule at each dimension from 1 to `most`."""

    def errors(split: tuple[Array, Array]) -> Array:
        training, test = data.take(split[0]), data.x[split[1]]
        predictions = []
        for ndir in range(1, most + 1):
            own = replace(settings, ndir=ndir)
            fit = estimate(training, own)
            scores = partial(project, training.x, fit.mean, fit.directions)
            rule = build_rule(method, Solution(fit, own, method), training, scores, lambda: plan)
            predictions.append(rule(project(test, fit.mean, fit.directions)))
        return mean_loss(np.array(predictions), data, split[1])

    folds = map_threads(errors, plan.folds, plan.n_jobs, data.size)
    return plan.tuning("ndir", np.arange(1, most + 1), folds, data)


def leading_axes(path: ShrunkPath, r: int, ndir: int) -> Array:
    """A′ for each penalty, when the basis is the first r columns."""
    return descending_eigh(path.explained[:, :r, :r])[1][:, :, :ndir].swapaxes(1, 2)


def shrinkage_errors(validation: Validation, path: ShrunkPath, ndir: int, method: str) -> Array:
    """Folds × penalties."""
    prior, r = on_basis(validation.data), validation.data.f.shape[1]
    errors = [
        validation.fold_errors(link(method, predicted, axes, prior, validation.responses)[1])
        for predicted, axes in zip(path.predicted, leading_axes(path, r, ndir), strict=True)
    ]
    return np.transpose(errors)


def solve_shrunk(
    data: Data, ndirs: list[int], shrinkage: float | None, method: str, plan: Plan
) -> Solution:
    validation, p = Validation(data, plan), data.moments_at_hand().varies.sum()
    penalties = p * PENALTIES if shrinkage is None else np.array([shrinkage / (1 - shrinkage)])
    (path,) = validation.shrunk_paths({"residual": (0,)}, penalties)
    grid = path.shrinkages if shrinkage is None else np.array([shrinkage])
    errors = [shrinkage_errors(validation, path, ndir, method) for ndir in ndirs]
    ndir, tuning = _choose(data, plan, "shrinkage", grid, ndirs, errors)
    settings = Settings("shrunk", ndir, shrinkage=tuning.chosen)
    held_out = HeldOut(validation.rows, path.predicted[tuning.index])
    return Solution(estimate(data, settings), settings, method, tuning, held_out)


def factor_counts(data: Data, plan: Plan) -> list[int]:
    """Counts that leave every training set some residual variation."""
    rows = plan.folds.smallest_training - data.f.shape[1] - 1
    return [
        k
        for k in _FACTOR_COUNTS
        if k == 0 or k < min(data.moments_at_hand().varies.sum(), rows / 2 + 1)
    ]


def solve_factor(
    data: Data, ndirs: list[int], nfactors: int | None, method: str, plan: Plan
) -> Solution:
    validation = Validation(data, plan)
    counts = factor_counts(data, plan) if nfactors is None else [nfactors]
    predictions, errors = {}, []
    for ndir in ndirs:
        fits = partial(factor_fits, ndir=ndir, counts=counts)
        predictions[ndir] = validation.refits(fits)
        links = (
            link(
                method,
                predicted,
                thin_svd(predicted)[2][:ndir],
                None,
                validation.responses,
            )
            for predicted in predictions[ndir]
        )
        errors.append(np.transpose([validation.fold_errors(values) for _, values in links]))
    ndir, tuning = _choose(data, plan, "nfactors", np.array(counts), ndirs, errors)
    settings = Settings("factor", ndir, nfactors=int(tuning.chosen))
    held_out = HeldOut(validation.rows, predictions[ndir][tuning.index])
    return Solution(estimate(data, settings), settings, method, tuning, held_out)


def _choose(
    data: Data, plan: Plan, name: str, grid: Array, ndirs: list[int], errors: list[Array]
) -> tuple[int, Tuning]:
    """The dimension whose tuned error is least, and its curve."""
    curves = [plan.tuning(name, grid, own, data) for own in errors]
    best = np.transpose([own[:, curve.index] for own, curve in zip(errors, curves, strict=True)])
    choice = plan.tuning("ndir", np.array(ndirs), best, data).index
    return ndirs[choice], curves[choice]
