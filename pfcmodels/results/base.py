"""What the results of every model share: labels, prediction, residuals and the summary."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.base.model import Results as StatsmodelsResults

from ..data.completion import without_completion
from ..data.dataset import Data
from ..data.responses import Numbers, Response
from ..data.several import Several
from ..design import DaskRows, Schema, is_dask, lazily
from ..fitting.derived import Derived
from ..fitting.estimator import Estimator, Fit, Fitted
from ..fitting.missing_responses import filled
from ..fitting.nonlinear.reduction import NonlinearFit
from ..io.archive import Saveable
from ..numerics.checks import check_choice
from ..numerics.linalg import observed_moments, reciprocal, weighted_mean
from ..numerics.record import Array
from ..prediction.predictor import Predictor
from ..prediction.reductions import PFCFit
from ..prediction.watch import Watch
from ..selection.folds import Plan
from .labels import as_response, as_table, not_classes, require_measured
from .new_rows import labelled
from .summary import Summary, design_notes, listed, response_notes

if TYPE_CHECKING:
    from ..models.base import Model


class Results(Saveable, StatsmodelsResults):
    """A reduction (x − μ̂)·directions, and rules that predict the response from it.

    Attributes
    ----------
    model : Model
        The model that was fitted.
    nobs : float
        The number of rows, each counted by its frequency.
    """

    _axis_name: ClassVar[str] = "dir"

    def __init__(
        self,
        model: "Model",
        request: Estimator,
        outcome: Fitted | Fit,
        derived: Derived | None = None,
        nobs: float = 0,
        plan: Plan | None = None,
    ) -> None:
        """Made by a model's fit methods, from a fit beside its rows or from a fit alone."""
        if isinstance(outcome, Fitted):
            self._fitted, nobs, plan = outcome, outcome.data.n, plan or outcome.plan
            if isinstance(outcome.fit.reduction, PFCFit) and outcome.data.in_memory:
                _ = outcome.scores  # Now, so that no rule depends on the caller's array later.
            outcome = outcome.fit
        self.model, self._request, self._fit, self._plan = model, request, outcome, plan or Plan()
        self.nobs: float = int(nobs) if nobs == int(nobs) else nobs
        self._derived = derived or Derived()

    def __repr__(self) -> str:
        sizes = f"n = {self.nobs:,}, p = {self._schema.width:,}, d = {self.ndir}"
        return f"<{type(self).__name__}: {self._schema.response}, {sizes}>"

    @property
    def ndir(self) -> int:
        """The dimension of the reduction."""
        return self._fit.reduction.ndir

    @property
    def ndropped(self) -> int:
        """How many rows were dropped for missing values."""
        return self._schema.dropped

    @property
    def classes(self) -> pd.Index | None:
        """The labels of a class response."""
        return None if self._response.columns is None else self._schema.class_index

    @property
    def constant(self) -> pd.Index:
        """The predictors that do not vary, and so take no part in the fit."""
        return self._schema.names[~self._fit.reduction.varies]

    @property
    def mu(self) -> pd.Series:
        """The predictors' means."""
        return self._by_predictor(self._fit.reduction.mean, "mu")

    @property
    def directions(self) -> pd.DataFrame:
        """Unit-length columns, strongest first. The reduction is (x − μ̂)·directions."""
        return self._by_direction(self._fit.reduction.directions)

    @property
    def standardized_directions(self) -> pd.DataFrame:
        """`directions` for predictors and scores of variance 1, which is free of units."""
        spreads, of_scores = self._spreads()
        if isinstance(fit := self._fit.reduction, NonlinearFit):
            return self._by_direction(fit.standardized(spreads) * reciprocal(of_scores))
        return self.directions * (spreads[:, None] * reciprocal(of_scores))

    @property
    def importance(self) -> pd.Series:
        """Each predictor's weight in the reduction, free of units; VIP for PLS.

        It is the standard deviation of the predictor's part in the reduction over that of the
        reduction. Several directions are combined by their strengths.
        """
        if self._derived.importance is None:
            self._derived.importance = self._fit.estimator.importance(self._checked())
        return self._by_predictor(self._derived.importance, "importance")

    @property
    def method(self) -> str:
        """The prediction rule that `predict` uses by default."""
        return self._fit.method

    @property
    def methods(self) -> tuple[str, ...]:
        """The prediction rules that this fit has."""
        return self._fit.estimator.methods

    @property
    def cv_curve(self) -> pd.DataFrame | None:
        """The cross-validated error and its standard error along the tuned parameter, if any."""
        if (tuning := self._fit.tuning) is None:
            return None
        index = pd.Index(tuning.grid, name=tuning.name)
        return pd.DataFrame({"error": tuning.error, "se": tuning.se}, index)

    def predictor(self, method: str | None = None) -> Predictor:
        """The fit as a function of a matrix of coded predictors, with no labels and no checks.

        Parameters
        ----------
        method : str, optional
            As for `predict`.

        Returns
        -------
        Predictor
            Call it for the predicted response or class probabilities, or its `scores` for the
            reduction. Several responses come in units of their standard deviations.
        """
        fit, rules = self._fit, self._derived.rules
        check_choice("method", method := fit.method if method is None else method, self.methods)
        if method not in rules:
            # Only the smooth link may read the predictors again.
            fitted = self._checked() if method == "smooth" else self._fitted
            with self.model.naming():
                rules[method] = fitted.rule(method)
        return Predictor(fit.steps, fit.reduction, rules[method], fit.floor)

    def transform(self, data: Any = None, *, adjust: Any = None) -> pd.DataFrame:
        """The reduction: of what the covariates leave of the predictors, if there are any.

        Parameters
        ----------
        data, adjust
            As for `predict`.

        Returns
        -------
        DataFrame
            A column for each direction.
        """
        predictor = Predictor(self._fit.steps, self._fit.reduction)
        return self._apply(predictor, partial(as_table, self._axes), data, adjust)

    def predict(
        self, data: Any = None, method: str | None = None, *, adjust: Any = None, exog: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Predict the response.

        Parameters
        ----------
        data : data frame, dict or array, optional
            New rows, whose columns are matched by name. The default is the training rows.
        method : {"linear", "inverse", "smooth"}, optional
            One of `methods`. The default is `self.method`.
        adjust : array-like, optional
            The new rows' covariates, if `data` does not hold them by name.
        exog : optional
            statsmodels' name for `data`.

        Returns
        -------
        Series or DataFrame
            Numbers or class labels, with NaN in a row that lacks a predictor. Several responses
            have a column each. Censored times have a risk score, which is higher for sooner events.

        Warns
        -----
        OutsideWarning
            Once, with a count, if rows are far outside the training data. This is a quick check:
            `get_prediction` has the full one.
        """
        label = partial(as_response, self._schema)
        return self._apply(self.predictor(method), label, exog if data is None else data, adjust)

    def predict_proba(
        self, data: Any = None, method: str | None = None, *, adjust: Any = None
    ) -> pd.DataFrame:
        """The probability of each class.

        Parameters
        ----------
        data, method, adjust
            As for `predict`. The linear rule gives no probabilities.

        Returns
        -------
        DataFrame
            A column for each class.
        """
        if self.classes is None:
            raise not_classes(self._schema, "predict_proba")
        if (method or self.method) == "linear":
            raise ValueError('The linear rule gives no probabilities. Use method="inverse".')
        return self._apply(self.predictor(method), partial(as_table, self.classes), data, adjust)

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The predictions for the training rows."""
        values = self.predictor().from_scores(self._inputs())
        return as_response(self._schema, values, self.model.sample.index)

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response less `fittedvalues`."""
        require_measured(self._schema, "resid", "For classes, use predict_proba.")
        residuals = self.model.endog - self.fittedvalues
        return residuals if residuals.ndim > 1 else residuals.rename("resid")

    @property
    def rsquared(self) -> float | pd.Series:
        """Of the default rule on the training rows, for each response; NaN for classes or times."""
        if isinstance(response := self._response, Several):
            if self._derived.scores is None:
                data = self._fitted.data
                errors = response.decode(self._values()) - data.response.observed(data.y)
                bias, spread = observed_moments(errors, data.weights)
                whole = observed_moments(data.response.observed(data.y), data.weights)[1]
                self._derived.scores = 1 - (bias**2 + spread**2) / whole**2
            return pd.Series(self._derived.scores, response.names, name="rsquared", copy=True)
        return self._score() if isinstance(response, Numbers) else np.nan

    def summary(self, alpha: float = 0.05, top: int | None = None) -> Summary:
        """Tables for a report.

        Parameters
        ----------
        alpha : float
            The intervals cover 1 − alpha.
        top : int, optional
            How many predictors to show. By default all of up to 20, or else the 10 with the
            greatest `importance`.

        Returns
        -------
        Summary
            statsmodels' class, with `as_text`, `as_html`, `as_latex` and `as_csv`.
        """
        summary = Summary(self._schema.names, self.importance.to_numpy(), alpha, top)
        self._describe(summary)
        if len(self.constant):
            summary.notes.append(f"Constant, so left out of the fit: {listed(self.constant)}.")
        summary.extra_txt = "\n".join(summary.notes) or None
        return summary

    @property
    def _schema(self) -> Schema:
        return self.model.schema

    @property
    def _response(self) -> Response:
        return self.model.schema.kind

    @cached_property
    def _fitted(self) -> Fitted:
        outliers, cells = self._fit.outliers, self._fit.filled
        data = self._as_seen if cells is None else filled(self._as_seen, cells)
        return Fitted(self._fit, data, outliers.narrowed(self._plan) if outliers else self._plan)

    @cached_property
    def _as_seen(self) -> Data:
        """The fit's rows before any missing response was filled from the predictors."""
        data = self.model.data
        data = self._fit.outliers.removed_from(data) if self._fit.outliers else data
        later = without_completion(self._fit.steps)[len(without_completion(data.steps)) :]
        return data.prepared(later, False)

    def _tested(self, what: str) -> Data:
        """The rows for a test."""
        data = self._checked().data.require_complete(what)
        return data if self._fit.filled is None else self._as_seen

    @property
    def _fitted_index(self) -> pd.Index:
        """The labels of the rows in `_fitted`, which lacks a robust fit's outliers."""
        index, outliers = self.model.sample.index, self._fit.outliers
        return index.delete(outliers.rows) if outliers else index

    def _inputs(self) -> Array:
        """What a rule takes, for every training row, outliers too."""
        if not self._fit.outliers:
            return self._fitted.inputs
        self.model.require_unchanged(thorough=False)
        return Predictor(self._fit.steps, self._fit.reduction).scores(self.model.sample.x)

    def _checked(self) -> Fitted:
        """The fit beside its rows, for work that reads the predictors again."""
        self.model.require_unchanged()
        return self._fitted

    @cached_property
    def _axes(self) -> pd.Index:
        return pd.Index([f"{self._axis_name}{k + 1}" for k in range(self.ndir)], dtype=object)

    def _by_predictor(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._schema.names, name=name, copy=True)

    def _by_direction(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self._schema.names, self._axes, copy=True)

    def _values(self) -> Array:
        return self.predictor().from_scores(self._fitted.inputs)

    def _spreads(self) -> tuple[Array, Array]:
        """The standard deviations of the predictors and of the scores; NaN if not known."""
        derived = self._derived
        if derived.score_spreads is None and self.model.has_rows:
            derived.spreads = self._checked().spreads
            derived.score_spreads = self._fitted.score_spreads
        unknown = np.full(1, np.nan)
        return (
            unknown if derived.spreads is None else derived.spreads,
            unknown if derived.score_spreads is None else derived.score_spreads,
        )

    def _score(self) -> float:
        """R², or the share of rows classified correctly."""
        derived = self._derived
        if derived.score is None:
            data = self._fitted.data
            errors = data.response.errors(self._values(), data.y, data.weights)
            derived.training_error = float(weighted_mean(errors, data.weights))
            derived.score = data.response.score(derived.training_error, data.y, data.weights)
        return derived.score

    def _apply(
        self, predictor: Predictor, label: Callable[[Array, Any], Any], data: Any, adjust: Any
    ) -> Any:
        if data is None:
            sample = self.model.sample
            if not isinstance(sample.x, DaskRows):
                return label(predictor.from_scores(self._inputs()), sample.index)
            data = sample.x.source
        function = partial(labelled, self._schema, predictor, label, adjust)
        if is_dask(data):
            return lazily(
                function,
                data,
                label(predictor(np.empty((0, len(self._schema.param_names) - 1))), None),
            )
        return function(data, None if predictor.rule is None else self._watch())

    def _watch(self) -> Watch | None:
        """The check for far rows. `predict` does without, rather than fail or read a cluster."""
        if self._derived.watch is None and self.model.has_rows and self.model.data.in_memory:
            try:
                self.model.require_unchanged(thorough=False)
            except ValueError:
                return None
            self._learn_watch()
        return self._derived.watch

    def _learn_watch(self) -> None:
        fitted = self._fitted
        self._derived.watch = Watch.learn(fitted.data, self._fit.reduction.varies, fitted.inputs)

    def _describe(self, summary: Summary) -> None:
        raise NotImplementedError

    def _add_header(self, summary: Summary, left: dict[str, Any], right: dict[str, Any]) -> None:
        schema, response, fit = self._schema, self._response, self._fit
        sizes = {"Dropped (missing)": schema.dropped, "Predictors": schema.width}
        if schema.missing_cells is not None:
            sizes["Missing cells"] = schema.missing_cells
        right = {"Observations": self.nobs, **sizes, **right}
        if self.model.has_rows or self._derived.score is not None:
            right[f"{response.score_name} (training)"] = round(self._score(), 4)
        if fit.tuning is not None:
            right[f"CV {response.loss_name}"] = fit.tuning.error[fit.tuning.index]
        left = {name: value for name, value in left.items() if value is not None}
        summary.add_facts(fit.estimator.title, {"Response": schema.response, **left}, right)
        summary.lead += design_notes(schema)
        summary.notes += response_notes(response, has_fills=fit.filled is not None)
