"""What the PFC estimators share: their prediction rules, and the inference they may opt in to."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from ...data.dataset import Data
from ...data.responses import Ordered
from ...inference.errors.influence import Metric
from ...inference.errors.standard_errors import (
    StandardErrors,
    centred_covariance,
    slope_errors,
    standard_errors,
)
from ...inference.hypotheses.references import Test
from ...inference.ladder import Ladder, Reference
from ...numerics.checks import Unavailable, require_variation
from ...numerics.covariance import Covariance
from ...numerics.linalg import thin_svd
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...prediction.levels import level_rule
from ...prediction.links import LINK_ROWS, HeldOut, least_squares_from_moments, link, on_basis
from ...prediction.reductions import PFCFit
from ...prediction.rules import (
    LinearRule,
    Rule,
    basis_predictor,
    implied_inverse_rule,
    least_squares_rule,
)
from ...selection.folds import Plan
from ...selection.validation import CrossValidation
from ..estimator import Fitted
from ..reducer import BY_LIKELIHOOD, BasisReducer


class PFCEstimator(BasisReducer):
    title = "Principal Fitted Components"
    methods = ("linear", "inverse", "smooth")
    name: ClassVar[str]
    loadings: ClassVar[str] = "plain"
    detail: ClassVar[Detail] = Detail.DIAGONAL
    """How much of X′X it needs."""
    trusts_its_scale: ClassVar[bool] = False
    """Whether its own prediction of f is already shrunk by the right amount."""

    @property
    def structure(self) -> str:
        return self.name

    def row(self) -> dict[str, Any]:
        """Its line in a table of candidates."""
        shrunk = {"target": "", "shrinkage": np.nan, "sparsity": 0}
        own = {"ndir": self.ndir, "structure": self.structure, "loadings": self.loadings}
        return {**own, **shrunk, "features": "linear"}

    def check(self, data: Data) -> None:
        data.moments(self.detail)

    def estimate(self, data: Data, ndir: int) -> PFCFit:
        m = data.moments(self.detail)
        require_variation(m.max_ndir)
        fit = self.solve(data, m, min(ndir, m.max_ndir))
        if fit.nparams is None or data.covariates is None:
            return fit
        return replace(fit, nparams=fit.nparams + data.p * data.ncovariates)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        raise NotImplementedError

    def default_method(self, data: Data) -> str:
        return "linear" if data.is_linear else "inverse"

    def rule(self, fitted: Fitted, method: str) -> Rule:
        fit = cast(PFCFit, fitted.fit.reduction)
        if not fit.ndir:
            return least_squares_rule(fitted.scores, fitted.data)
        if method == "linear":
            return self.linear_rule(fitted, fit)
        if method == "inverse" and fitted.fit.held_out is None and not _leans_on_order(fitted.data):
            return implied_inverse_rule(fit, fitted.data)
        return self.linked_rule(fitted, fit, method)

    def adjusted_rule(self, fitted: Fitted, method: str) -> Rule:
        fit = cast(PFCFit, fitted.fit.reduction)
        if not fit.beta.size:
            return super().adjusted_rule(fitted, method)
        return self.linked_rule(fitted, fit, method)

    def linear_rule(self, fitted: Fitted, fit: PFCFit) -> Rule:
        data = fitted.data
        # Refitting a slope to the training scores would undo the shrinkage.
        if prior := self.prior(data):
            return LinearRule(prior.intercept, basis_predictor(fit, data) @ prior.slopes)
        from_moments = None if data.in_memory else least_squares_from_moments(fit, data)
        return from_moments or least_squares_rule(fitted.scores, data)

    def linked_rule(self, fitted: Fitted, fit: PFCFit, method: str) -> Rule:
        data, to_basis = fitted.data, basis_predictor(fit, fitted.data)
        held_out = fitted.fit.held_out or self.held_out(fitted)
        if held_out is None:
            rows = data.spaced_rows(LINK_ROWS)
            held_out = HeldOut(rows, fitted.scores[rows] @ to_basis)
        else:
            data = CrossValidation(data, fitted.plan).tested
        responses = data.responses(held_out.rows)
        if method == "inverse" and _leans_on_order(data):
            scores = held_out.predicted @ np.linalg.pinv(to_basis)
            if responses.covariates is not None:
                scores = np.hstack([scores, responses.covariates])
            return level_rule(scores, responses.source or responses)
        return link(method, held_out.predicted, to_basis, self.prior(fitted.data), responses)[0]

    def prior(self, data: Data) -> LinearRule | None:
        return on_basis(data) if self.trusts_its_scale else None

    def held_out(self, fitted: Fitted) -> HeldOut | None:
        """What links are learned from. A maximum likelihood fit needs only its own scores."""
        return None

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, reference: Reference | None
    ) -> Test:
        raise Unavailable(
            "predictor_test needs a plain fit() with an isotropic, diagonal or unstructured "
            "structure. Use screen() or bootstrap() for other fits."
        )

    def misfit(self, data: Data) -> float:
        """The p-value of a quick test of its Δ, if the data could reject it."""
        return 1.0


class ClosedForm(PFCEstimator):
    """A maximum likelihood fit whose influence function is known."""

    metric: ClassVar[type[Metric]]

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        pvalue = None if reference is None else partial(self.dimension_pvalue, data, reference)
        return Ladder(partial(self.estimate, data), self.most(data), data.n, pvalue)

    def dimension_pvalue(
        self, data: Data, reference: Reference, fit: PFCFit, statistic: float
    ) -> float:
        raise NotImplementedError

    def standard_errors(self, fitted: Fitted) -> StandardErrors:
        try:
            errors = standard_errors(fitted.data, cast(PFCFit, fitted.fit.reduction), self.metric)
        except Unavailable as reason:
            errors = StandardErrors(None, np.nan, reason=str(reason))
        return _with_slope_errors(errors, fitted)

    def covariance(self, fitted: Fitted) -> Array:
        return centred_covariance(fitted.data, cast(PFCFit, fitted.fit.reduction), self.metric)


class Candidate(NamedTuple):
    """An estimator with its tuning fixed, and its held-out predictions of f."""

    estimator: PFCEstimator
    predicted: Array
    axes: Array
    """The d combinations of f that it predicts, as rows."""
    precision: Array | None = None
    """For a shrunk Δ: the 1/T of all the rows, if the search has found it."""

    def predictions(self, method: str, prior: LinearRule, responses: Data) -> Array:
        """Its held-out predictions of the response under this rule."""
        own = prior if self.estimator.trusts_its_scale else None
        if own and method == "linear" and len(self.axes) == self.axes.shape[1]:
            return own(self.predicted)
        return link(method, self.predicted, self.axes, own, responses)[1]


class Regularised(PFCEstimator):
    """A fit that does not maximise the likelihood. Its links are learned on held-out scores."""

    no_errors = "the fit was regularised on these rows. See bootstrap()"

    def held_out(self, fitted: Fitted) -> HeldOut | None:
        if not fitted.data.in_memory:
            return None
        cv, ndir = CrossValidation(fitted.data, fitted.plan), fitted.fit.reduction.ndir
        return HeldOut(cv.scored, refitted(cv, [self], ndir)[0].predicted)


class Tuned(Regularised):
    """A Δ with one tuning value, which is chosen together with the dimension."""

    parameter: ClassVar[str]

    def fit(self, data: Data, plan: Plan) -> Fitted:
        if self.ndir in (0, *BY_LIKELIHOOD):
            raise Unavailable(
                f'structure="{self.name}" does not maximise a likelihood, so '
                f'ndir={self.ndir!r} does not apply. Use ndir="cv" or a positive number.'
            )
        return super().fit(data, plan)

    def candidates(self, cv: CrossValidation, ndirs: Sequence[int]) -> list[list[Candidate]]:
        """For each dimension, one for each tuning value, from the simplest to the richest."""
        raise NotImplementedError

    def standard_errors(self, fitted: Fitted) -> StandardErrors:
        """Those that Δ has no part in: of Γβ at d = r, and so of Γ and β when both are 1."""
        data, errors = fitted.data, StandardErrors(None, np.nan, reason=self.no_errors)
        if data.f.shape[1] == 1:
            with suppress(Unavailable):
                fit = cast(PFCFit, fitted.fit.reduction)
                noise = Covariance.independent(fit.delta.variances)
                own = standard_errors(data, replace(fit, delta=noise), Metric)
                errors = replace(errors, gamma=own.gamma, beta=own.beta)
        return _with_slope_errors(errors, fitted)

    def tune(self, cv: CrossValidation, ndirs: Sequence[int]) -> Fitted:
        method, prior = self.default_method(cv.data), on_basis(cv.data)
        table = self.candidates(cv, ndirs)
        grid = [getattr(own.estimator, self.parameter) for own in table[0]]
        errors = [
            cv.scored_losses(own.predictions(method, prior, cv.responses) for own in row)
            for row in table
        ]
        curves = [cv.curve(self.parameter, grid, own) for own in errors]
        least = [own[:, curve.index] for own, curve in zip(errors, curves, strict=True)]
        k = cv.curve("ndir", ndirs, np.transpose(least)).index
        best = table[k][curves[k].index]
        held_out = HeldOut(cv.scored, best.predicted)
        return best.estimator.at(ndirs[k], cv.data, cv.plan, curves[k], held_out)


def _leans_on_order(data: Data) -> bool:
    """Whether the basis of ordered classes has fewer columns than their indicators."""
    return isinstance(data.response, Ordered) and data.f.shape[1] + 1 < len(data.response.labels)


def _with_slope_errors(errors: StandardErrors, fitted: Fitted) -> StandardErrors:
    data = fitted.data
    r = data.f.shape[1]
    if fitted.fit.reduction.ndir < min(r, data.p) or not data.in_memory or 2 * r > data.n:
        return errors
    return replace(errors, gamma_beta=slope_errors(data))


def refitted(cv: CrossValidation, estimators: Sequence[PFCEstimator], ndir: int) -> list[Candidate]:
    predictions = cv.predict_basis(lambda rows: [own.estimate(rows, ndir) for own in estimators])
    return as_candidates(estimators, predictions, ndir)


def as_candidates(
    estimators: Iterable[PFCEstimator], predictions: Iterable[Array], ndir: int
) -> list[Candidate]:
    pairs = zip(estimators, predictions, strict=True)
    return [Candidate(own, predicted, thin_svd(predicted)[2][:ndir]) for own, predicted in pairs]
