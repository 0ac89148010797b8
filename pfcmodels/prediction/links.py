"""A PFC fit with what its prediction rules need, and the building of those rules."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.dataset import Data
from ..fitting.pfc.estimate import TUNED_STRUCTURES, Settings, estimate
from ..fitting.pfc.likelihood import PFCFit
from ..numerics.linalg import thin_svd, weighted_cross, weighted_mean, whitener
from ..numerics.record import Array, Record
from ..selection.folds import Plan, Tuning
from ..selection.held_out import HeldOut, Validation
from .rules import (
    LinearRule,
    Rule,
    basis_predictor,
    calibrated_inverse_rule,
    implied_inverse_rule,
    least_squares_rule,
    normal_rule,
    regress_on_basis,
)
from .smooth import smooth_rule


class Solution(Record):
    fit: PFCFit
    settings: Settings
    method: str
    """The default prediction rule."""
    tuning: Tuning | None = None
    held_out: HeldOut | None = None


def on_basis(data: Data) -> LinearRule:
    """The regression of the response on the centred basis."""
    return least_squares_rule(data.f - weighted_mean(data.f, data.weights), data)


def link(
    method: str, predicted: Array, to_basis: Array, prior: LinearRule | None, responses: Data
) -> tuple[Rule, Array]:
    """A rule learned from held-out predictions of f, and its predictions for those rows.

    Scores z predict f as z @ to_basis. `prior` predicts the response from f; without it the
    linear rule is the regression on the held-out scores.
    """
    frame, lengths, axes = thin_svd(to_basis)
    kept = lengths > 1e-14 * lengths.max(initial=0)
    scores = predicted @ (axes[kept].T / lengths[kept]) @ frame[:, kept].T
    rule: Rule
    if method == "inverse" or (method == "smooth" and responses.nclasses):
        rule = calibrated_inverse_rule(scores, responses.f @ to_basis.T, responses)
    elif prior is None:
        rule = least_squares_rule(scores, responses)
    else:
        rule = LinearRule(prior.intercept, to_basis @ prior.slopes)
    if method != "smooth":
        return rule, rule(scores)
    return smooth_rule(scores, frame * lengths, rule, responses)


def build_rule(
    method: str,
    solution: Solution,
    data: Data,
    scores: Callable[[], Array],
    plan: Callable[[], Plan],
) -> Rule:
    """Maximum likelihood fits learn from their own scores; regularised ones from held-out scores.

    Refitting a slope to the training scores of a regularised fit would undo the regularisation.
    """
    fit, settings = solution.fit, solution.settings
    is_tuned = settings.structure in TUNED_STRUCTURES
    if not fit.ndir:
        return least_squares_rule(scores(), data)
    if method == "linear" and not is_tuned and settings.loadings != "bayes":
        from_moments = None if data.in_memory else _least_squares_from_moments(fit, data)
        return from_moments or least_squares_rule(scores(), data)
    if not data.f.shape[1]:
        if method == "inverse":
            return normal_rule(scores(), fit.score_noise, data)
        return smooth_on(scores(), data)
    if method == "inverse" and solution.held_out is None:
        return implied_inverse_rule(fit, data)

    f = data.f - weighted_mean(data.f, data.weights)
    gram_f = weighted_cross(f, f, data.weights)
    to_basis = basis_predictor(fit, gram_f)
    prior = on_basis(data) if trusts_its_scale(settings) else None
    if method == "linear" and prior is not None:
        return LinearRule(prior.intercept, to_basis @ prior.slopes)
    held_out = solution.held_out
    if held_out is None and settings.loadings != "plain" and data.in_memory:
        validation = Validation(data, plan())
        (predicted,) = validation.refits(lambda training: [estimate(training, settings)])
        held_out = HeldOut(validation.rows, predicted)
    if held_out is None:
        rows = data.spaced_rows(20_000)
        held_out = HeldOut(rows, scores()[rows] @ to_basis)
    return link(method, held_out.predicted, to_basis, prior, data.responses(held_out.rows))[0]


def _least_squares_from_moments(fit: PFCFit, data: Data) -> LinearRule | None:
    """The regression on the scores without a pass over x, if the basis spans the response."""
    m = data.moments_at_hand()
    if m.spread.ndim < 2:
        return None
    rule = on_basis(data)
    left = data.targets - rule(data.f - m.mean_f)
    if np.linalg.norm(left) > 1e-12 * np.linalg.norm(data.targets - rule.intercept):
        return None
    through = m.spread @ fit.directions
    white = whitener(through.T @ through)
    return LinearRule(rule.intercept, white @ white.T @ (m.cross @ fit.directions).T @ rule.slopes)


def trusts_its_scale(settings: Settings) -> bool:
    """Whether the fit's own prediction of f is already shrunk by the right amount."""
    return settings.structure == "shrunk" or settings.loadings == "bayes"


def smooth_on(scores: Array, data: Data) -> Rule:
    """The smooth link for a reduction that has no basis to set the scale of its directions."""
    rows = data.spaced_rows(20_000)
    scores, data = scores[rows], data.responses(rows)
    centred = scores - weighted_mean(scores, data.weights)
    frame = whitener(weighted_cross(centred, centred, data.weights))
    prior: Rule = least_squares_rule(scores, data)
    if data.nclasses:
        prior = normal_rule(*regress_on_basis(scores, replace(data, f=data.targets)), data)
    return smooth_rule(scores, frame, prior, data)[0]
