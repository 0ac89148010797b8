"""Sparse PFC: rows of Γ̂ whose norm is below a threshold are set to zero."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.blocks import TILE, over_parts, project, shift_sparse, spans
from ...numerics.checks import check_number
from ...numerics.linalg import centred, orthonormalise, reciprocal
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array, Matrix
from ...prediction.links import on_basis
from ...prediction.reductions import PFCFit
from ...prediction.rules import LinearRule, Rule, basis_predictor, implied_inverse_rule
from ...selection.fold_moments import fold_moments
from ...selection.validation import CrossValidation, Fold
from ..estimator import Fitted
from .independent import Sparse


class Thresholded(Sparse):
    threshold: float | None = None
    title, loadings, detail = "Sparse Principal Fitted Components", "threshold", Detail.TRACE

    def facts(self) -> dict[str, Any]:
        return {"Threshold": self.threshold}

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        full = self.plain.estimate(data, ndir)
        return self._restricted(data.moments(), full, self.threshold or 0.0)

    def _restricted(self, m: Moments, full: PFCFit, threshold: float) -> PFCFit:
        """Refit to moments whose slopes are the thresholded Γ̂β̂, which updates Δ̂ and llf."""
        kept = (loading_sizes(full) >= threshold * (1 - 1e-12)) & m.varies
        cross = m.gram_f @ full.beta.T @ (full.gamma.T * kept)
        fit = self.plain.from_moments(replace(m, cross=cross), min(full.ndir, int(kept.sum())))
        return replace(fit, nparams=None, inclusion=kept, converged=full.converged)

    def tune(self, cv: CrossValidation, ndirs: Sequence[int]) -> Fitted:
        """Cross-validate the threshold under the default rule, refitting Γ̂ in each fold."""
        data, (ndir,) = cv.data, ndirs
        whole = self.plain.estimate(data, ndir)
        sizes = loading_sizes(whole)[whole.varies]
        if self.threshold is not None:
            check_number("threshold", self.threshold, 0, sizes.max() * (1 + 1e-12))
            return self.at(ndir, data, cv.plan)
        # The linear rule's errors come from cumulative sums, so its grid can be finer.
        is_one = data.targets.shape[1] == 1
        by_sums = self.default_method(data) == "linear" and is_one and not data.has_learned_steps
        grid = _grid(sizes, ndir, 80 if by_sums else 25)
        errors: Iterable[Array]
        if data.has_learned_steps:
            errors = cv.map(partial(self._refitted_losses, cv, ndir, grid))
        else:
            folds = fold_moments(data, cv.folds, self.plain.detail)
            fits = [self.plain.from_moments(m, min(ndir, m.max_ndir)) for m in folds]
            pairs = zip(folds, fits, strict=True)
            sparse_fits = ([self._restricted(*own, t) for t in grid] for own in pairs)
            errors = (
                _linear_errors(cv, whole.mean, fits, grid)
                if by_sums
                else self._errors(cv, list(sparse_fits))
            )
        curve = cv.curve("threshold", grid, errors)
        return replace(self, threshold=curve.chosen).at(ndir, data, cv.plan, curve)

    def _errors(self, cv: CrossValidation, candidates: list[list[PFCFit]]) -> Array:
        """Under the default rule as the fitted model implies it, which reads no training x."""
        data, predictors = cv.data, []
        for fits, (train, _) in zip(candidates, cv.folds, strict=True):
            responses = data.responses(train[data.responses(train).spaced_rows(500)])
            rules = [_implied(self.default_method(data), fit, responses) for fit in fits]
            predictors.append((fits[0].mean, [fit.directions for fit in fits], rules))
        function = partial(_loss_sums, predictors=predictors)
        totals = sum(over_parts(data.x, function, data.targets, data.frequencies, cv.folds.test))
        return totals / cv.sizes[:, None]

    def _refitted_losses(self, cv: CrossValidation, ndir: int, grid: Array, fold: Fold) -> Array:
        """Under the linear rule, which alone needs no folds of its own."""
        fits = (replace(self, threshold=own).at(ndir, fold.training, fold.plan) for own in grid)
        return cv.loss(np.array([own.predictor("linear")(fold.x) for own in fits]), fold.test, True)


def loading_sizes(fit: PFCFit) -> Array:
    """Row norms of Γ̂ for predictors in units of their noise. For isotropic Δ that is Γ̂ itself."""
    scaled = fit.gamma * reciprocal(np.sqrt(fit.delta.diagonal))[:, None]
    return np.linalg.norm(orthonormalise(scaled)[0], axis=1)


def _grid(sizes: Array, ndir: int, length: int) -> Array:
    """Thresholds between neighbouring sizes, which keep from `ndir` predictors to all of them."""
    ranked = np.sort(sizes)[::-1]
    counts = np.unique(np.geomspace(ndir, len(ranked), length).round().astype(int))[:-1]
    return np.append(np.unique((ranked[counts - 1] + ranked[counts]) / 2)[::-1], 0.0)


def _linear_errors(cv: CrossValidation, centre: Array, fits: list[PFCFit], grid: Array) -> Array:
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

    data = cv.data
    y = centred(data.targets[:, 0], data.weights)
    masks = np.stack([cv.folds.train, cv.folds.test], axis=2)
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


def _implied(method: str, fit: PFCFit, responses: Data) -> Rule:
    if method == "linear":
        prior = on_basis(responses)
        return LinearRule(prior.intercept, basis_predictor(fit, responses) @ prior.slopes)
    return implied_inverse_rule(fit, responses)


def _loss_sums(
    x: Matrix,
    targets: Array,
    weights: Array,
    test: Array,
    predictors: list[tuple[Array, list[Array], list[Rule]]],
) -> Array:
    totals = []
    for mask, (centre, directions, rules) in zip(test.T, predictors, strict=True):
        rows = np.flatnonzero(mask)
        ends = np.cumsum([columns.shape[1] for columns in directions])
        scores = np.split(project(x[rows], centre, np.hstack(directions)), ends[:-1], axis=1)
        errors = (rule(z) - targets[rows] for rule, z in zip(rules, scores, strict=True))
        totals.append([weights[rows] @ np.square(error).sum(axis=1) for error in errors])
    return np.array(totals)
