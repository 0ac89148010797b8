"""Rules learned from predictions of the basis.

Fits to different folds have different axes, but they predict the same f. Those predictions are
therefore the common ground on which candidates are compared and links are learned.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from ..data.dataset import Data
from ..numerics.linalg import centred, regress, thin_svd, whitener, whitening
from ..numerics.record import Array, Record
from .reductions import Reduction
from .rules import (
    LinearRule,
    MappedRule,
    Rule,
    calibrated_inverse_rule,
    least_squares_rule,
    normal_rule,
    regress_on_basis,
)
from .smooth import smooth_rule

LINK_ROWS = 20_000
"""A link has few parameters, and learns next to nothing from more rows."""


class HeldOut(Record):
    rows: Array
    predicted: Array
    """The centred f, as predicted for those rows by fits that did not see them."""


def on_basis(data: Data) -> LinearRule:
    """The regression of the response on the centred basis."""
    return least_squares_rule(centred(data.f, data.weights), data)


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
    if responses.covariates is not None and method != "linear":
        return adjusted_link(method, scores, responses)
    rule: Rule
    if (responses.response.plain_rule if method == "smooth" else method) == "inverse":
        rule = calibrated_inverse_rule(scores, responses.f @ to_basis.T, responses)
    elif prior is None:
        rule = least_squares_rule(scores, responses)
    else:
        rule = LinearRule(prior.intercept, to_basis @ prior.slopes)
    if method != "smooth":
        return rule, rule(scores)
    return smooth_rule(scores, frame * lengths, rule, responses)


def adjusted_link(method: str, scores: Array, responses: Data) -> tuple[Rule, Array]:
    """The inverse rule or the smooth link, on the scores and what the covariates predict of f.

    Its predictions come less the covariates' part, as the adjusted targets do.
    """
    raw, baseline = cast(Data, responses.source), cast(Array, responses.baseline)
    predicted = raw.f - responses.f if raw.f.shape[1] else baseline
    raw = raw if raw.f.shape[1] else replace(raw, f=raw.targets)
    inputs = np.hstack([scores, predicted])
    rule: Rule = least_squares_rule(inputs, raw)
    if "inverse" in (method, raw.response.plain_rule):
        rule = normal_rule(*regress_on_basis(inputs, raw), raw)
    values = rule(inputs)
    if method == "smooth":
        frame = regress(centred(inputs, raw.weights), raw.f, raw.weights)
        rule, values = smooth_rule(inputs, frame, rule, raw)
    slopes = regress(centred(cast(Array, responses.covariates), raw.weights), raw.f, raw.weights)
    return MappedRule(block_diag(np.eye(scores.shape[1]), slopes), rule), values - baseline


def least_squares_from_moments(fit: Reduction, data: Data) -> LinearRule | None:
    """The regression on the scores without a pass over x, if the basis spans the response."""
    m, rule = data.moments(), on_basis(data)
    left = np.linalg.norm(data.targets - rule(data.f - m.mean_f))
    if m.spread.ndim < 2 or left > 1e-12 * np.linalg.norm(data.targets - rule.intercept):
        return None
    through = m.spread @ fit.directions
    white = whitener(through.T @ through)
    return LinearRule(rule.intercept, white @ white.T @ (m.cross @ fit.directions).T @ rule.slopes)


def smooth_on(scores: Array, data: Data) -> Rule:
    """The smooth link for a reduction that has no basis to set the scale of its directions."""
    rows = data.spaced_rows(LINK_ROWS)
    scores, data = scores[rows], data.responses(rows)
    prior: Rule = least_squares_rule(scores, data)
    if data.response.plain_rule == "inverse":
        prior = normal_rule(*regress_on_basis(scores, replace(data, f=data.targets)), data)
    return smooth_rule(scores, whitening(scores, data.weights), prior, data)[0]
