"""What every estimator is, and what it leaves behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from ..data.adjust import Adjust
from ..data.bases import Basis
from ..data.dataset import Data, FeatureMap
from ..inference.errors.intervals import ErrorSizes
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.blocks import varying
from ..numerics.checks import Unavailable, require_variation
from ..numerics.linalg import weighted_cross, weighted_mean
from ..numerics.moments import Detail, is_fused
from ..numerics.record import Array, Record
from ..prediction.links import LINK_ROWS, HeldOut, adjusted_link
from ..prediction.predictor import Predictor
from ..prediction.reductions import Reduction
from ..prediction.rules import ExtendedRule, LinearRule, Rule
from ..selection.curves import Tuning
from ..selection.folds import Plan
from ..selection.validation import Fold
from .outliers import Outliers


class Estimator(Record):
    """A small frozen object that fits, tunes itself and makes its prediction rules.

    It offers no inference unless it opts in, by overriding the method for it.
    """

    title: ClassVar[str]
    methods: ClassVar[tuple[str, ...]] = ("linear",)
    """Its prediction rules, the default first."""
    no_errors: ClassVar[str] = "there is no formula for this model. See bootstrap()"

    def check(self, data: Data) -> None:
        """Refuse what it cannot fit, and make the first pass over x, which the fit reuses."""
        data.require_in_memory(self.title).moments()

    def fit(self, data: Data, plan: Plan) -> "Fitted":
        """Fit these rows, with any tuning."""
        raise NotImplementedError

    def rule(self, fitted: "Fitted", method: str) -> Rule:
        raise NotImplementedError

    def adjusted_rule(self, fitted: "Fitted", method: str) -> Rule:
        """A rule other than the linear one, which also takes the covariates."""
        rows = fitted.data.spaced_rows(LINK_ROWS)
        return adjusted_link(method, fitted.scores[rows], fitted.data.responses(rows))[0]

    def adjustment(self, count: int) -> FeatureMap:
        """The step that takes out the last `count` columns, which are covariates."""
        return Adjust(count)

    def facts(self) -> dict[str, Any]:
        """Its settings, for the top of a summary."""
        return {}

    def importance(self, fitted: "Fitted") -> Array:
        return fitted.fit.reduction.importance(fitted.spreads, fitted.score_spreads**2)

    def standard_errors(self, fitted: "Fitted") -> StandardErrors:
        raise Unavailable(self.no_errors)

    def covariance(self, fitted: "Fitted") -> Array:
        """Of the prediction at x̄ and the slopes, where there are standard errors.

        Several responses have one each, along a first axis.
        """
        raise Unavailable(self.no_errors)

    def error_sizes(self, fitted: "Fitted") -> Sequence[ErrorSizes]:
        """Each response's errors in new rows, if a formula gives them, and not cross-validation."""
        return ()


class Selection(Record):
    """The candidates of an automatic choice, with one entry each."""

    bases: tuple[Basis, ...]
    estimators: tuple[Estimator, ...]
    methods: tuple[str, ...]
    error: Array
    se: Array
    votes: Array
    chosen: int


class Fit(Record):
    """What an estimator found. It holds no predictors."""

    estimator: Estimator
    """With every tuning value fixed."""
    reduction: Reduction
    method: str
    """The default prediction rule."""
    steps: tuple[FeatureMap, ...] = ()
    tuning: Tuning | None = None
    held_out: HeldOut | None = None
    selection: Selection | None = None
    beta: Array | None = None
    """For a regression on a basis: β in the coordinates of the user's."""
    basis_names: tuple[str, ...] = ()
    reason: str = ""
    """Why this estimator was chosen, if it was."""
    floor: float | Array | None = None
    """No prediction, and no limit of one, is lower."""
    outliers: Outliers | None = None
    """For a robust fit, the rows that it leaves out."""
    filled: Array | None = None
    """What stands for the missing ones among several responses, row by row."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit beside its rows, from which its rules and its inference are computed."""

    fit: Fit
    data: Data
    plan: Plan

    @cached_property
    def scores(self) -> Array:
        fit, x = self.fit.reduction, self.data.x
        m = next(iter(self.data.known_moments.values()), None)
        # The compiled pass over a vast x may have left the scores, and has loaded their kernel.
        # A root of X′X comes from another pass, which has not.
        if m is None or m.spread.ndim == 2 or not is_fused(x, len(m.cross)):
            return fit.scores(x)
        if fit.ndir != 1 or fit.mean is not m.mean or fit.slopes is not fit.directions:
            return fit.scores(x)
        return m.scores(x, fit.directions[:, 0])[:, None]

    @property
    def spreads(self) -> Array:
        return np.sqrt(self.data.moments(Detail.DIAGONAL).variances)

    @property
    def score_spreads(self) -> Array:
        return np.sqrt(weighted_mean(np.square(self.scores), self.data.weights))

    @property
    def inputs(self) -> Array:
        """What a rule takes: the scores, and then any covariates."""
        covariates = self.data.covariates
        return self.scores if covariates is None else np.hstack([self.scores, covariates])

    def rule(self, method: str) -> Rule:
        rule = self._own_rule(method)
        is_capped = method == "inverse" and not self.data.response.is_discrete
        return ExtendedRule.of(rule, self.inputs, self.data) if is_capped else rule

    def _own_rule(self, method: str) -> Rule:
        data, estimator = self.data, self.fit.estimator
        if data.covariates is None:
            return estimator.rule(self, method)
        if method != "linear":
            return estimator.adjusted_rule(self, method)
        own = cast(LinearRule, estimator.rule(self, method))
        on_covariates = weighted_cross(data.covariates, data.response.targets(data.y), data.weights)
        return LinearRule(own.intercept, np.vstack([own.slopes, on_covariates]))

    def predictor(self, method: str | None = None) -> Predictor:
        fit = self.fit
        return Predictor(fit.steps, fit.reduction, self.rule(method or fit.method), fit.floor)

    def standard_errors(self) -> StandardErrors:
        """With None for each that this fit does not have, and the reason."""
        try:
            if self.data.has_gaps:
                raise Unavailable("they would not allow for missing cells. See bootstrap()")
            if self.fit.filled is not None:
                raise Unavailable("some responses are missing. Fit one alone for its own")
            if self.fit.selection is not None:
                raise Unavailable("the fit was selected on these rows. See bootstrap()")
            return self.fit.estimator.standard_errors(self)
        except Unavailable as reason:
            return StandardErrors(None, np.nan, reason=str(reason))


def refit(estimator: Estimator, fold: Fold) -> Fitted:
    rows = fold.training
    require_variation(np.ptp(rows.y) and varying(rows.x).any())
    estimator.check(rows := rows.with_basis(rows.basis))
    return estimator.fit(rows, fold.plan)


def refit_and_predict(
    estimator: Estimator, methods: Sequence[str | None], fold: Fold
) -> list[Array | Unavailable]:
    """One fold under each rule, from the whole fit made again: basis, features and tuning."""
    fitted, outcomes = None, list[Array | Unavailable]()
    for method in methods:
        try:
            fitted = fitted or refit(estimator, fold)
            outcomes.append(fitted.predictor(method)(fold.x))
        except Unavailable as error:
            outcomes.append(error)
    return outcomes
