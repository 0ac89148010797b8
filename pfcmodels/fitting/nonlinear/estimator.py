"""Nonlinear PFC, and the choice between it and a linear fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...data.bases import Basis
from ...data.dataset import Data
from ...numerics.checks import Unavailable
from ...numerics.linalg import centred, reciprocal, regress, weighted_cross
from ...numerics.record import Array
from ...numerics.threads import one_blas_thread
from ...prediction.links import HeldOut, link, on_basis
from ...prediction.reductions import PFCFit, Reduction
from ...prediction.rules import LinearRule, Rule, basis_predictor
from ...selection.folds import Plan
from ...selection.validation import CrossValidation
from ..estimator import Fit, Fitted, Selection
from ..pfc.automatic import Automatic
from ..pfc.base import PFCEstimator
from .recipes import Member, Recipe, onto_basis, recipes, targets
from .reduction import NonlinearFit, Part, nonlinear_fit
from .ridge import Rows
from .shares import best_shares, is_clear_gain

_DESCRIBED_ROWS = 1000
"""Gradients are averaged over at most this many rows."""
_FEWEST_ROWS = 20
"""Fewer could not show that a gain is clear, so that the search stays linear."""


class Nonlinear(PFCEstimator):
    """Shrunk PFC on learned features, averaged over a few kernels by their held-out errors."""

    features: str = "kernel"
    searches: bool = False
    """Whether a skewed response is also tried under a transform."""
    preprocesses: bool = False
    """Whether the usual steps are tried on spectra."""
    linear: Automatic | None = None
    """A linear search, whose fit joins the average and is returned unless that clearly gains."""
    name, trusts_its_scale = "shrunk", True
    no_errors = "the features were learned from these rows. See bootstrap()"

    def row(self) -> dict[str, Any]:
        return super().row() | {"features": "average"}

    def facts(self) -> dict[str, Any]:
        return {"Features": self.features}

    def check(self, data: Data) -> None:
        super().check(data.require_in_memory("fit_auto()" if self.searches else "Nonlinear PFC"))
        if data.covariates is not None and self.linear is None:
            raise Unavailable(
                f"features={self.features!r} cannot be combined with adjust. Give the covariates "
                'as predictors, or use features="linear".'
            )

    def most(self, data: Data) -> int:
        """A single predictor has many features."""
        return data.f.shape[1]

    def fit(self, data: Data, plan: Plan) -> Fitted:
        if isinstance(self.ndir, str) or self.ndir == 0:
            raise Unavailable(
                f"features={self.features!r} cannot take ndir={self.ndir!r}. Leave ndir out, or "
                "give a positive number."
            )
        if self.linear is None:
            return self._averaged(CrossValidation(data, plan), None)[0]
        if not (self.linear.keeps_basis or data.basis is data.response.default_basis):
            # A refit to a fold brings the basis that the first search chose.
            data = data.with_basis(data.response.default_basis)
        cv, linear = CrossValidation(data, plan), self.linear.fit(data, plan)
        # Residuals from covariates depend on each other, which a kernel would take for signal.
        is_adjusted = data.covariates is not None
        if is_adjusted or len(data.y) < _FEWEST_ROWS or (self.ndir or 0) > self.most(data):
            return linear
        fitted, predicted = self._averaged(cv, linear)
        if is_clear_gain(_held_out_response(linear, cv), predicted, cv.responses):
            return fitted
        # The linear fit stands, and its table shows what else was tried.
        own, every = cast(Selection, linear.fit.selection), cast(Selection, fitted.fit.selection)
        votes = np.pad(own.votes, (0, len(every.votes) - len(own.votes)))
        selection = replace(every, votes=votes, chosen=own.chosen)
        return replace(linear, fit=replace(linear.fit, selection=selection))

    def estimate(self, data: Data, ndir: int) -> PFCFit:
        linear = self.linear.fit(data, Plan()) if self.linear else None
        fitted, _ = replace(self, ndir=ndir)._averaged(CrossValidation(data, Plan()), linear)
        return cast(PFCFit, fitted.fit.reduction)

    def rule(self, fitted: Fitted, method: str) -> Rule:
        data, axes = fitted.data, cast(NonlinearFit, fitted.fit.reduction).axes
        held_out = cast(HeldOut, fitted.fit.held_out)
        responses = data.responses(held_out.rows)
        return link(method, held_out.predicted, axes.T, on_basis(data), responses)[0]

    def _averaged(self, cv: CrossValidation, linear: Fitted | None) -> tuple[Fitted, Array]:
        """The average of the kernel fits and any linear one, and its held-out predictions."""
        data, ndir = cv.data, cast(int, self.ndir or self.most(cv.data))
        tried = recipes(data, self.features, self.searches, self.preprocesses, bool(linear))
        method, countings = "linear" if data.is_linear else "smooth", _countings(cv)
        with one_blas_thread():
            members = _members(tried, countings, linear)
            scaled, shares = _weighed(members, len(tried), cv)
            predicted = np.tensordot(shares, [own.predicted for own in scaled], 1)
            parts = [own.part for own, share in zip(scaled, shares, strict=True) if share]
            sample = countings[0].order[:_DESCRIBED_ROWS]
            reduction = nonlinear_fit(parts, shares[shares > 0], data, sample, ndir)
            outcomes = [
                link(method, own, reduction.axes.T, on_basis(data), cv.responses)[1]
                for own in (*(member.predicted for member in members[: len(tried)]), predicted)
            ]
        estimator = replace(self, ndir=ndir)
        fit = Fit(
            estimator=estimator,
            reduction=reduction,
            method=method,
            steps=data.steps,
            held_out=HeldOut(cv.scored, predicted),
            selection=_selection(tried, estimator, outcomes, shares, method, cv, linear),
            floor=data.response.floor(data.y),
        )
        return Fitted(self.finish(fit, data), data, cv.plan), outcomes[-1]


def automatic(linear: Automatic, features: str | None, preprocesses: bool) -> Automatic | Nonlinear:
    """What `fit_auto` runs. A structure that was given belongs to a linear fit, and keeps it so."""
    if features == "linear" or (features is None and linear.given is not None):
        return linear
    rival = None if features else linear
    return Nonlinear(linear.ndir, features or "kernel", True, preprocesses, rival)


def _countings(cv: CrossValidation) -> list[Rows]:
    """Each set of dependent rows as one observation; and each row as one, if that differs much.

    The first suits replicates, and the second large groups of unlike rows. Folds hold out whole
    groups, so that their errors can tell which it is.
    """
    data, weights = cv.data, cv.data.frequencies
    countings = [Rows(cv, data.units, data.effective_n)]
    if data.groups is not None and data.groups.max() < 0.9 * len(weights):
        countings.append(Rows(cv, None, float(data.n**2 / (weights @ weights))))
    return countings


def _members(
    tried: Sequence[Recipe], countings: Sequence[Rows], linear: Fitted | None
) -> list[Member]:
    """Each recipe's fit under its better counting, then any linear fit."""
    cv = countings[0].cv

    def loss(member: Member) -> float:
        return cv.responses.frequencies @ np.square(_errors(member, cv, targets(cv.data))).sum(
            axis=1
        )

    members = [min(map(recipe.member, countings), key=loss) for recipe in tried]
    return [*members, _as_member(linear, cv)] if linear else members


def _errors(member: Member, cv: CrossValidation, columns: Array) -> Array:
    """Its held-out errors in these combinations of the basis."""
    f = centred(cv.data.f, cv.data.weights)
    return (member.predicted - f[cv.scored]) @ regress(f, columns, cv.data.weights)


def _weighed(
    members: list[Member], kernels: int, cv: CrossValidation
) -> tuple[list[Member], Array]:
    """The members and their shares, which are the means of each response's own if there are many.

    The members are then rescaled, so that every response gets its own average.
    """
    data = cv.data
    # The linear fit must earn its share: it was itself chosen by these errors.
    preferred = (np.arange(len(members)) < kernels) / kernels
    is_several = data.is_linear and 1 < data.f.shape[1] == data.targets.shape[1]
    errors = np.array(
        [_errors(own, cv, data.targets if is_several else targets(data)) for own in members]
    )
    if not is_several:
        return members, best_shares(errors, cv.responses, preferred)
    columns, slopes = np.split(errors, errors.shape[2], axis=2), on_basis(data).slopes
    table = np.transpose([best_shares(own, cv.responses, preferred) for own in columns])
    shares = table.mean(axis=1)
    maps = (slopes * row @ np.linalg.inv(slopes) for row in table * reciprocal(shares)[:, None])
    return list(map(Member.times, members, maps)), shares


def _as_member(linear: Fitted, cv: CrossValidation) -> Member:
    """The linear fit's prediction of the basis: through its link, if the basis is y itself."""
    fit = cast(PFCFit, linear.fit.reduction)
    scorer = Reduction(fit.mean, fit.directions, fit.varies)
    if cv.data.is_linear:
        to_basis = onto_basis(cv.data.targets, cv.data)
        part = Part((), scorer, linear.predictor().rule, to_basis)
        return Member(part, to_basis(_held_out_response(linear, cv)))
    slopes = basis_predictor(fit, linear.data)
    scores = cast(HeldOut, linear.fit.held_out).predicted @ np.linalg.pinv(slopes)
    # The search may have chosen a wider basis.
    slopes = slopes @ weighted_cross(linear.data.f, cv.data.f, cv.data.weights)
    predicted = scores @ slopes
    return Member(Part((), scorer, None, LinearRule(np.zeros(slopes.shape[1]), slopes)), predicted)


def _held_out_response(linear: Fitted, cv: CrossValidation) -> Array:
    fit, data = linear.fit, linear.data
    to_basis = basis_predictor(cast(PFCFit, fit.reduction), data)
    predicted = cast(HeldOut, fit.held_out).predicted
    prior = cast(PFCEstimator, fit.estimator).prior(data)
    return link(fit.method, predicted, to_basis, prior, data.responses(cv.scored))[1]


def _selection(
    tried: Sequence[Recipe],
    average: Nonlinear,
    outcomes: Sequence[Array],
    shares: Array,
    method: str,
    cv: CrossValidation,
    linear: Fitted | None,
) -> Selection:
    """Any linear candidates, each kernel fit, and last their average. Votes are shares in it."""
    count = len(tried) + 1
    curve = cv.curve("candidate", range(count), cv.scored_losses(outcomes))
    before = linear and linear.fit.selection
    before = before or Selection((), (), (), np.empty(0), np.empty(0), np.empty(0), 0)
    is_chosen = np.arange(len(before.votes)) == before.chosen
    return Selection(
        bases=before.bases + (cast(Basis, cv.data.basis),) * count,
        estimators=(
            *before.estimators,
            *(replace(own, ndir=cast(int, average.ndir)) for own in tried),
            average,
        ),
        methods=before.methods + (method,) * count,
        error=np.append(before.error, curve.error),
        se=np.append(before.se, curve.se),
        votes=np.hstack([is_chosen * shares[-1], shares[: count - 1], 0.0]),
        chosen=len(before.votes) + count - 1,
    )
