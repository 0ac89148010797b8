"""What the results of every model share: prediction, residuals and saving."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from statsmodels.base.model import Results as StatsmodelsResults

from .. import plots, storage
from ..design.dask import partitions
from ..design import new_predictors, reject_not_finite
from ..design import Schema
from ..numerics.blocks import project
from ..numerics.checks import check_choice
from ..numerics.record import Array, Matrix, Record
from ..prediction.rules import Rule
from ..selection.folds import Tuning
from .summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

T = TypeVar("T")


class DataRemovedError(ValueError, AttributeError):
    """The training rows are needed and are gone."""


class Call(Record):
    """The fit method that made the results, so that it can be repeated on other rows."""

    name: str
    options: dict[str, Any]


class Results(storage.Stateful, StatsmodelsResults):
    """A reduction (x − μ̂)·directions, and rules that predict the response from it."""

    _stored: tuple[str, ...] = ("model", "nobs", "_fit", "_call", "_tuning", "_memo")
    _methods: ClassVar[tuple[str, ...]] = ("linear",)
    _axis_name: ClassVar[str] = "dir"

    def __init__(
        self, model: Any, fit: Any, call: Call, tuning: Tuning | None, nobs: float | None = None
    ) -> None:
        self.model, self._fit, self._call, self._tuning = model, fit, call, tuning
        n = model._data.n if nobs is None else nobs
        self.nobs: float = int(n) if n == int(n) else n
        self._memo: dict[str, Any] = {}
        """What was computed from the rows on demand. It outlives them."""

    def __repr__(self) -> str:
        sizes = f"n = {self.nobs:,}, p = {self._schema.width:,}, d = {self.ndir}"
        return f"<{type(self).__name__}: {self._schema.response}, {sizes}>"

    @property
    def ndir(self) -> int:
        return self._fit.ndir

    @property
    def ndropped(self) -> int:
        """How many rows were dropped for missing values."""
        return self._schema.dropped

    @property
    def classes(self) -> pd.Index | None:
        return None if self._schema.classes is None else self._schema.class_index

    @property
    def constant(self) -> pd.Index:
        """The predictors that do not vary, and so take no part in the fit."""
        return self._schema.names[~self._fit.varies]

    @property
    def mu(self) -> pd.Series:
        return self._by_predictor(self._fit.mean, "mu")

    @property
    def directions(self) -> pd.DataFrame:
        """Unit-length columns, strongest first. The reduction is (x − μ̂)·directions."""
        return self._by_direction(self._fit.directions)

    @property
    def method(self) -> str:
        """The prediction rule that `predict` uses by default."""
        return self._methods[0]

    @property
    def cv_curve(self) -> pd.DataFrame | None:
        """The cross-validated error and its standard error along the tuned parameter, if any."""
        tuning = self._tuning
        if tuning is None:
            return None
        return pd.DataFrame(
            {"error": tuning.error, "se": tuning.se}, pd.Index(tuning.grid, name=tuning.name)
        )

    def transform(self, data: Any = None) -> pd.DataFrame:
        """The reduction of new rows, or of the training rows."""
        return self._apply("_as_scores", data)

    def predict(self, data: Any = None, method: str | None = None) -> pd.Series:
        """Predictions for new rows, or for the training rows; labels for a class response.

        Columns are matched by name. A row with a missing predictor gives NaN. `method` is
        "linear", "inverse" or "smooth", where the model has them; the default is `self.method`.
        """
        self._rule(method)
        return self._apply("_as_predictions", data, method=method)

    def predict_proba(self, data: Any = None, method: str | None = None) -> pd.DataFrame:
        """The probability of each class."""
        self._probability_rule(method)
        return self._apply("_as_probabilities", data, method=method)

    @property
    def fittedvalues(self) -> pd.Series:
        return self._as_predictions(self._scores, self.model.sample.index, None)

    @property
    def resid(self) -> pd.Series:
        self._require_numeric("resid")
        return (self.model.sample.y - self.fittedvalues).rename("resid")

    @property
    def rsquared(self) -> float:
        """Of the default prediction rule on the training rows; NaN for a class response."""
        return np.nan if self._schema.classes else self._training_score()

    def summary(self, alpha: float = 0.05, top: int | None = None) -> Summary:
        """Tables for a report, as text, HTML or LaTeX.

        Beyond 20 predictors the 10 most important are shown, unless `top` says how many.
        """
        summary = Summary(self, alpha, top)
        self._describe(summary)
        return summary.finished()

    def plot_summary(self, ax: "Axes | None" = None) -> "Figure":
        """The response against the first direction, or the classes in the first two."""
        return plots.summary(self, ax)

    def plot_loadings(self, ax: "Axes | None" = None, which: str = "directions") -> "Figure":
        """`directions`, or `gamma`: bars for a few predictors, a curve for many."""
        check_choice(
            "which", which, [name for name in ("directions", "gamma") if hasattr(self, name)]
        )
        return plots.loadings(getattr(self, which), which, ax)

    def plot_diagnostics(self, ax: "Axes | None" = None) -> "Figure":
        """Residuals against fitted values, with the most influential rows labelled."""
        return plots.diagnostics(self, ax)

    def plot_cv(self, ax: "Axes | None" = None) -> "Figure":
        """The cross-validated error along the tuned parameter."""
        if self._tuning is None:
            raise ValueError(
                "Nothing in this fit was cross-validated. Leave a tuning value out to tune it."
            )
        return plots.cv_curve(self._tuning, self.classes is not None, ax)

    def save(self, path: str | os.PathLike[str], remove_data: bool = False) -> None:
        """Write a file for `pfcmodels.load`. With `remove_data`, it holds no training rows."""
        storage.save(self._without_data() if remove_data else self, path)

    def remove_data(self) -> None:
        """Let go of the training rows. Estimates, predictions and the summary remain."""
        self.__dict__ = self._without_data().__dict__

    @property
    def _schema(self) -> Schema:
        return self.model.schema

    @cached_property
    def _axes(self) -> pd.Index:
        return pd.Index([f"{self._axis_name}{k + 1}" for k in range(self.ndir)], dtype=object)

    def _by_predictor(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._schema.names, name=name, copy=True)

    def _by_direction(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self._schema.names, self._axes, copy=True)

    def _remember(self, key: str, compute: Callable[[], T]) -> T:
        if key not in self._memo:
            with self.model._naming():
                self._memo[key] = compute()
        return self._memo[key]

    def _project(self, x: Matrix) -> Array:
        return project(x, self._fit.mean, self._fit.directions)

    @cached_property
    def _scores(self) -> Array:
        return self._project(self.model.sample.x)

    def _rule(self, method: str | None) -> Rule:
        name = self.method if method is None else method
        check_choice("method", name, self._methods)
        return self._remember(name, partial(self._build_rule, name))

    def _build_rule(self, method: str) -> Rule:
        raise NotImplementedError

    def _probability_rule(self, method: str | None) -> tuple[Rule, pd.Index]:
        if self.classes is None:
            raise ValueError(
                f"predict_proba needs a class response, and {self._schema.response!r} is numeric. "
                "Wrap it in C(), or give it the category dtype."
            )
        if (method or self.method) == "linear":
            raise ValueError('The linear rule gives no probabilities. Use method="inverse".')
        return self._rule(method), self.classes

    def _require_numeric(self, what: str) -> None:
        if self._schema.classes is not None:
            raise ValueError(f"{what} needs a numeric response. For classes, use predict_proba.")

    def _training_score(self) -> float:
        """R², or the share of rows classified correctly."""

        def compute() -> float:
            data = self.model._data
            values, weights = self._rule(None)(self._scores), data.frequencies
            if data.nclasses:
                return float(weights @ (values.argmax(axis=1) == data.y) / data.n)
            total = weights @ np.square(data.y - weights @ data.y / data.n)
            return float(1 - weights @ np.square(data.y - values[:, 0]) / total)

        return self._remember("score", compute)

    def _apply(self, labeller: str, data: Any, **options: Any) -> Any:
        if data is None:
            sample = self.model.sample
            if not isinstance(sample.x, partitions.DaskRows):
                return getattr(self, labeller)(self._scores.copy(), sample.index, **options)
            data = sample.x.source
        if partitions.is_dask(data):
            light = self._detached()
            example = getattr(self, labeller)(np.empty((0, self.ndir)), None, **options)
            return partitions.lazily(
                lambda part: light._apply(labeller, part, **options), data, example
            )
        x, index = new_predictors(self._schema, data)
        return getattr(self, labeller)(self._new_scores(x), index, **options)

    def _new_scores(self, x: Matrix) -> Array:
        scores = self._project(x)
        if not np.isfinite(scores).all():
            reject_not_finite(
                x[np.flatnonzero(~np.isfinite(scores).all(axis=1))], self._schema, allow_nan=True
            )
        return scores

    def _as_scores(self, scores: Array, index: pd.Index | None) -> pd.DataFrame:
        return pd.DataFrame(scores, index, self._axes, copy=False)

    def _as_predictions(
        self, scores: Array, index: pd.Index | None, method: str | None
    ) -> pd.Series:
        values, name = where_present(self._rule(method), scores), self._schema.response
        if self.classes is None:
            return pd.Series(values[:, 0], index, name=name, copy=False)
        labels = pd.Series(self.classes.take(values.argmax(axis=1)), index, name=name)
        absent = np.isnan(values[:, 0])
        return labels.astype(object).mask(absent) if absent.any() else labels

    def _as_probabilities(
        self, scores: Array, index: pd.Index | None, method: str | None
    ) -> pd.DataFrame:
        rule, labels = self._probability_rule(method)
        return pd.DataFrame(where_present(rule, scores), index, labels, copy=False)

    def _describe(self, summary: Summary) -> None:
        raise NotImplementedError

    def _learn_from_rows(self) -> None:
        """Compute all that should survive the training rows."""
        for method in self._methods:
            self._rule(method)
        self.summary()

    def _without_data(self) -> Any:
        if self.model._sample is not None:
            self._learn_from_rows()
        return self._detached()

    def _detached(self) -> Any:
        options = {name: value for name, value in self._call.options.items() if name != "cv"}
        changes = {
            "model": self.model._with(None),
            "_call": Call(self._call.name, options),
            "_memo": dict(self._memo),
        }
        return self._from_state({name: getattr(self, name) for name in self._stored} | changes)

    def _state(self) -> dict[str, Any]:
        """Rows on Dask workers are not saved, so what depends on them is computed first."""
        if self.model._sample is not None and not self.model._data.in_memory:
            return self._without_data()._state()
        return super()._state()


def where_present(rule: Rule, scores: Array) -> Array:
    """The rule's values, and NaN in rows whose scores are missing."""
    gaps = np.isnan(scores)
    if not gaps.any():
        return rule(scores)
    return np.where(gaps.any(axis=1, keepdims=True), np.nan, rule(np.where(gaps, 0.0, scores)))
