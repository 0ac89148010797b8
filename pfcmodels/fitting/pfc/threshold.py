"""Sparse PFC: rows of Γ̂ whose norm is below a threshold are set to zero."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.blocks import TILE, over_parts, project, shift_sparse, spans
from ...numerics.linalg import reciprocal
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array, Matrix
from ...prediction.rules import InverseRule, implied_inverse_rule
from ...selection.folds import Plan, Tuning, training_moments
from .likelihood import PFCFit, diagonal, isotropic, orthonormalise

_ESTIMATORS: dict[str, Callable[[Moments, int], PFCFit]] = {
    "isotropic": isotropic,
    "diagonal": diagonal,
}


def loading_sizes(fit: PFCFit) -> Array:
    """Row norms of Γ̂ for predictors in units of their noise. For isotropic Δ that is Γ̂ itself."""
    scaled = fit.gamma * reciprocal(np.sqrt(fit.delta.diagonal))[:, None]
    return np.linalg.norm(orthonormalise(scaled)[0], axis=1)


def thresholded(m: Moments, ndir: int, structure: str, threshold: float) -> PFCFit:
    return _restricted(m, _ESTIMATORS[structure](m, ndir), structure, threshold)


def _restricted(m: Moments, full: PFCFit, structure: str, threshold: float) -> PFCFit:
    """Refit to moments whose slopes are the thresholded Γ̂β̂, which updates Δ̂ and llf to match."""
    kept = (loading_sizes(full) >= threshold * (1 - 1e-12)) & m.varies
    cross = m.gram_f @ full.beta.T @ (full.gamma.T * kept)
    fit = _ESTIMATORS[structure](replace(m, cross=cross), min(full.ndir, int(kept.sum())))
    return replace(fit, nparams=None, inclusion=kept, converged=full.converged)


def tune_threshold(data: Data, ndir: int, structure: str, method: str, plan: Plan) -> Tuning:
    """Cross-validate the threshold under the given prediction rule, refitting Γ̂ in each fold."""
    detail = Detail.TRACE if structure == "isotropic" else Detail.DIAGONAL
    estimator = _ESTIMATORS[structure]
    whole = estimator(data.moments(detail), ndir)
    grid = _grid(loading_sizes(whole)[whole.varies], ndir, 80 if method == "linear" else 25)
    folds = training_moments(data, plan.folds, detail)
    fits = [estimator(m, min(ndir, m.max_ndir)) for m in folds]
    if method == "linear":
        errors = _linear_errors(data, whole.mean, fits, grid, plan)
    else:
        candidates = [
            [_restricted(m, fit, structure, threshold) for threshold in grid]
            for m, fit in zip(folds, fits, strict=True)
        ]
        errors = _inverse_errors(data, candidates, plan)
    return plan.tuning("threshold", grid, errors, data)


def _grid(sizes: Array, ndir: int, length: int) -> Array:
    """Thresholds between neighbouring sizes, which keep from `ndir` predictors to all of them."""
    ranked = np.sort(sizes)[::-1]
    counts = np.unique(np.geomspace(ndir, len(ranked), length).round().astype(int))[:-1]
    return np.append(np.unique((ranked[counts - 1] + ranked[counts]) / 2)[::-1], 0.0)


def _linear_errors(data: Data, centre: Array, fits: list[PFCFit], grid: Array, plan: Plan) -> Array:
    """One pass gives every fold's scores at every threshold, as a cumulative sum."""
    shape, p = (len(fits), len(grid), max(fit.ndir for fit in fits)), len(centre)
    places, values = np.zeros((p, len(fits), shape[2]), int), np.zeros((p, len(fits), shape[2]))
    for k, fit in enumerate(fits):
        step = np.searchsorted(-grid, -loading_sizes(fit))
        places[:, k] = (k * len(grid) + step[:, None]) * shape[2] + np.arange(shape[2])
        noise = np.sqrt(fit.delta.between(fit.directions).diagonal())
        values[:, k, : fit.ndir] = fit.directions / noise
    starts = np.arange(p + 1) * places[0].size
    steps = sparse.csc_array((values.ravel(), places.ravel(), starts), (np.prod(shape), p))

    y = data.y - data.frequencies @ data.y / data.n
    masks = np.stack([plan.folds.train, plan.folds.test], axis=2)
    function = partial(_score_sums, centre=centre, steps=steps, shape=shape)
    sums = np.sum(over_parts(data.x, function, y, data.frequencies, masks), axis=0)
    train, test = (sums[..., k] / sums[:, :, :1, :1, k] for k in range(2))
    slopes = (np.linalg.pinv(train[..., :-1, :-1], 1e-13, hermitian=True) @ train[..., :-1, -1:])[
        ..., 0
    ]
    residual = np.concatenate([-slopes, np.ones((*shape[:2], 1))], axis=2)
    return np.einsum("kta,ktab,ktb->kt", residual, test, residual).clip(0)


def _score_sums(
    x: Matrix,
    y: Array,
    weights: Array,
    masks: Array,
    centre: Array,
    steps: Matrix,
    shape: tuple[int, int, int],
) -> Array:
    """Sums of products of (1, scores, y): folds × thresholds × a × b × (training, held out)."""
    folds, length, d = shape
    sums = np.zeros((folds, length, d + 2, d + 2, 2))
    width = folds * length * d * d + (0 if sparse.issparse(x) else x.shape[1])
    for rows in spans(len(y), max(4 * TILE // width, 16)):
        if sparse.issparse(x):
            block, shift = shift_sparse(x[rows], centre)
            steps_taken = (steps @ block.T).toarray() - (steps @ (centre - shift))[:, None]
        else:
            steps_taken = steps @ np.subtract(x[rows].T, centre[:, None], order="C")
        z = steps_taken.reshape(*shape, -1)
        for t in range(1, length):
            z[:, t] += z[:, t - 1]
        side = (masks[rows] * weights[rows, None, None]).swapaxes(0, 1)
        with_y = side * y[rows, None]
        products = (z[:, :, :, None] * z[:, :, None]).reshape(folds, length * d * d, -1)
        sums[:, :, 1:-1, 1:-1] += (products @ side).reshape(folds, length, d, d, 2)
        for place, factor in ((0, side), (-1, with_y)):
            sums[:, :, place, 1:-1] += (z.reshape(folds, length * d, -1) @ factor).reshape(
                *shape, 2
            )
            sums[:, :, place, -1] += (y[rows] @ factor)[:, None]
        sums[:, :, 0, 0] += side.sum(axis=1)[:, None]
    sums[:, :, 1:-1, 0], sums[:, :, 1:-1, -1] = sums[:, :, 0, 1:-1], sums[:, :, -1, 1:-1]
    sums[:, :, -1, 0] = sums[:, :, 0, -1]
    return sums


def _inverse_errors(data: Data, candidates: list[list[PFCFit]], plan: Plan) -> Array:
    predictors = []
    for fits, (train, _) in zip(candidates, plan.folds, strict=True):
        responses = data.responses(train[data.responses(train).spaced_rows(500)])
        rules = [implied_inverse_rule(fit, responses) for fit in fits]
        predictors.append((fits[0].mean, [fit.directions for fit in fits], rules))
    function = partial(_loss_sums, predictors=predictors)
    totals = sum(over_parts(data.x, function, data.targets, data.frequencies, plan.folds.test))
    return totals / plan.folds.sizes(data.weights)[:, None]


def _loss_sums(
    x: Matrix,
    targets: Array,
    weights: Array,
    test: Array,
    predictors: list[tuple[Array, list[Array], list[InverseRule]]],
) -> Array:
    totals = []
    for mask, (centre, directions, rules) in zip(test.T, predictors, strict=True):
        rows = np.flatnonzero(mask)
        ends = np.cumsum([columns.shape[1] for columns in directions])
        scores = np.split(project(x[rows], centre, np.hstack(directions)), ends[:-1], axis=1)
        errors = (rule(z) - targets[rows] for rule, z in zip(rules, scores, strict=True))
        totals.append([weights[rows] @ np.square(error).sum(axis=1) for error in errors])
    return np.array(totals)
