"""PLS discriminant analysis: PLS on the classes' indicators, and then LDA on its scores."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import log_softmax

from ...data.dataset import Data, features
from ...numerics.blocks import dense
from ...numerics.linalg import (
    leading_signs,
    reciprocal,
    softmax,
    unit_columns,
    weighted_cross,
    weighted_mean,
)
from ...numerics.record import Array
from ...prediction.reductions import Reduction
from ...prediction.rules import InverseRule, Rule, least_squares_rule
from ...selection.folds import Plan
from ...selection.validation import CrossValidation, Fold
from ..estimator import Fit, Fitted
from .latent import components, from_rows
from .pls import FIRST_LIMIT, Latent, wider_grid

_SHARPNESSES = np.geomspace(1e-6, 2, 64)
"""Those that are tried: from the priors alone to twice LDA's own confidence."""
_RIDGE = 1e-6
"""Of each score's variance. It keeps LDA defined when the scores separate the classes exactly."""


class PLSDA(Latent):
    sharpness: float = 1.0
    """What LDA's log-likelihoods are multiplied by.

    The training scores were made to separate the classes, so LDA on them is overconfident. This
    factor is learned from held-out rows.
    """
    title = "PLS Discriminant Analysis"
    methods = ("inverse", "linear")

    def check(self, data: Data) -> None:
        super().check(data)
        self.check_ncomp(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        cv, grid = CrossValidation(data, plan), self.ncomp
        most = max(min(data.p, cv.folds.smallest_training - 1 - data.ncovariates), 1)
        grid = np.arange(1, min(FIRST_LIMIT, most) + 1) if grid is None else np.atleast_1d(grid)
        while True:
            sharpnesses, losses = self._held_out(cv, grid)
            tuning = cv.curve("ncomp", grid, losses)
            if self.ncomp is not None or (wider := wider_grid(tuning, most)) is None:
                break
            grid = wider
        estimator = replace(self, sharpness=float(sharpnesses[tuning.index]))
        reduction = self._reduction(data, int(tuning.chosen))
        shown = None if isinstance(self.ncomp, int) else tuning
        return Fitted(Fit(estimator, reduction, "inverse", data.steps, shown), data, plan)

    def rule(self, fitted: Fitted, method: str) -> Rule:
        if method == "linear":
            return least_squares_rule(fitted.scores, fitted.data)
        log_priors, offsets, slopes = _discriminants(fitted.inputs, fitted.data)
        seen = np.isfinite(log_priors)
        offsets, slopes = log_priors + self.sharpness * offsets, self.sharpness * slopes
        return InverseRule(offsets[seen], slopes[seen], np.eye(len(seen))[seen])

    def adjusted_rule(self, fitted: Fitted, method: str) -> Rule:
        return self.rule(fitted, method)

    def _reduction(self, data: Data, count: int) -> Reduction:
        m, problems = data.moments(), from_rows(data, None, self.standardize, count)
        rotations = problems.to_predictors(components(problems, count)[0][0].T).T
        directions = unit_columns((rotations * leading_signs(rotations)[:, None]).T)
        return Reduction(m.mean, directions, m.varies)

    def _held_out(self, cv: CrossValidation, grid: Array) -> tuple[Array, Array]:
        """For each count in `grid`, the best sharpness and each fold's Brier score with it."""
        pieces = cv.map(partial(self._log_likelihoods, grid, cv.scored))
        rows = (cv.data.source or cv.data).responses(cv.scored)
        targets, shares = rows.targets, rows.frequencies / rows.n
        priors = weighted_mean(cv.data.response.targets(cv.data.y), cv.data.weights)
        # As in Platt scaling, so that a fit with no held-out mistakes is still not certain.
        doubt = 1 / (rows.effective_n + 2)
        softened = ((1 - doubt) * targets + doubt * priors).T.copy() * shares
        log_priors, sharpnesses, errors = np.log(priors.clip(1e-300)), [], []
        for own in cv.gather(pieces):
            by_class = own.T.copy()  # Sums over a short last axis are slow.
            logits = (log_priors[:, None] + t * by_class for t in _SHARPNESSES)
            fits = [np.vdot(softened, log_softmax(each, 0)) for each in logits]
            sharpnesses.append(_SHARPNESSES[np.argmax(fits)])
            errors.append(softmax(log_priors + sharpnesses[-1] * own))
        if cv.data.covariates is not None:
            # `scored_losses` takes predictions less the covariates' part.
            errors = [own - targets + cv.responses.targets for own in errors]
        return np.array(sharpnesses), cv.scored_losses(errors)

    def _log_likelihoods(self, grid: Array, scored: Array, fold: Fold) -> Array:
        """Counts × held-out rows × classes."""
        data = fold.training
        reduction = self._reduction(data, int(grid[-1]))
        x = dense(features(data.steps, fold.x[np.isin(fold.test, scored)]))
        x, w = np.split(x, [len(reduction.mean)], axis=1)
        new, scores = np.hstack([w, reduction.scores(x)]), reduction.scores(data.x)
        known = scores if data.covariates is None else np.hstack([data.covariates, scores])
        outcomes = []
        for width in data.ncovariates + grid:
            _, offsets, slopes = _discriminants(known[:, :width], data)
            outcomes.append(offsets + new[:, :width] @ slopes.T)
        return np.array(outcomes)


def _discriminants(inputs: Array, data: Data) -> tuple[Array, Array, Array]:
    """LDA on centred inputs: each class's log prior, and its log-likelihood's offset and slopes."""
    members = data.response.targets(data.y)
    priors = weighted_mean(members, data.weights)
    scale = reciprocal(np.sqrt(weighted_mean(np.square(inputs), data.weights)))
    z = inputs * scale
    means = weighted_cross(members, z, data.weights) * reciprocal(priors)[:, None]
    left = z - members @ means
    within = weighted_cross(left, left, data.weights) + _RIDGE * np.eye(len(scale))
    slopes = np.linalg.solve(within, means.T).T
    with np.errstate(divide="ignore"):
        return np.log(priors), -(slopes * means).sum(axis=1) / 2, slopes * scale
