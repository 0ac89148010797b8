"""Plots of any fit's rows and predictors."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from ..data.censored import Censored
from ..data.responses import Tabulated
from ..fitting.held_out_scores import held_out_scores
from ..fitting.nonlinear.reduction import NonlinearFit
from ..fitting.robust.estimator import Robust
from ..numerics.checks import Unavailable, check_choice, check_count, check_flag
from ..numerics.record import Array
from ..plots.canvas import MOST_POINTS, plain_text, plot
from ..plots.effects import draw_effects, effect_of
from ..plots.predictors import Kind, Layout, choose_layout, draw_by_predictor
from ..plots.reduction import draw_diagnostics
from ..plots.responses import draw_responses, draw_risk_groups
from ..plots.scores import Scores, draw_scores, draw_summary
from ..plots.tuning import draw_cv_curve
from ..selection.validation import CrossValidation
from .summary import listed
from .survival import SurvivalResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_DIRECTIONS = 3
"""More curves, or bars to a predictor, cannot be told apart."""


class PlottedResults(SurvivalResults):
    """Adds the plots that every model has."""

    @plot
    def plot_summary(
        self, ax: "Axes | Sequence[Axes] | None" = None, *, held_out: bool | None = None
    ) -> "Figure":
        """The response against each of the first two directions, or the classes in their plane.

        Given one Axes, a numeric response is drawn against the first direction alone. Each of
        several responses is drawn beside its prediction. Censored times get Kaplan–Meier curves
        for the thirds of the risk, which is held out unless `held_out=False`.
        """
        if isinstance(self._response, Tabulated):
            return self._draw_outcomes(held_out, ax)
        rows, scores = self._shown_scores(held_out)
        if self.classes is not None:
            first = None if ax is None else np.ravel(np.array(ax, object))[0]
            return draw_scores(scores, [0, 1][: self.ndir], first)
        covariates, inputs = self._fitted.data.covariates, scores.values
        label = f"{self.method} prediction" if self._is_linear else "prediction"
        if covariates is not None:
            inputs, label = np.hstack([inputs, covariates[rows]]), f"{label} with covariates"
        elif self.ndir > 1:
            label += f" from {self.ndir} directions"
        predicted = self.predictor().from_scores(inputs)[:, 0]
        return draw_summary(scores, predicted, label, inputs.shape[1] == 1, ax)

    @plot
    def plot_scores(
        self,
        ax: "Axes | None" = None,
        directions: tuple[int, int] = (1, 2),
        *,
        held_out: bool | None = None,
    ) -> "Figure":
        """The rows in the plane of two directions, coloured by the response."""
        if self.ndir < 2:
            raise ValueError(
                f"plot_scores needs two directions, and this fit has {self.ndir}. Use plot_summary."
            )
        shown = [check_count("directions", own) - 1 for own in np.ravel(directions).tolist()]
        if len(shown) != 2 or shown[0] == shown[1] or max(shown) >= self.ndir:
            raise ValueError(
                f"directions={directions!r} must be two different numbers from 1 to {self.ndir}."
            )
        return draw_scores(self._shown_scores(held_out)[1], shown, ax)

    @plot
    def plot_loadings(
        self,
        ax: "Axes | None" = None,
        which: str | None = None,
        *,
        kind: Kind | None = None,
        top: int | None = None,
    ) -> "Figure":
        """Each predictor's part in the first three directions."""
        is_linear = self._is_linear
        weight = "weight in the reduction" if is_linear else "main direction of the gradients"
        labels = {
            "directions": weight if is_linear else f"{weight}, in the predictors' units",
            "standardized_directions": f"{weight}, standardized",
            "gamma": "loading (Γ)",
        }
        layout = self._layout(kind, top)
        if which is None:
            is_ranked = not layout.is_curve and layout.top < self._schema.width
            is_known = not np.isnan(np.concatenate(self._spreads())).any()
            which = "standardized_directions" if is_ranked and is_known else "directions"
        check_choice("which", which, [own for own in labels if hasattr(type(self), own)])
        values = getattr(self, which).iloc[:, :_SHOWN_DIRECTIONS]
        return draw_by_predictor(values, self.importance.to_numpy(), layout, labels[which], ax)

    @plot
    def plot_coefficients(
        self,
        ax: "Axes | None" = None,
        *,
        standardized: bool | None = None,
        kind: Kind | None = None,
        top: int | None = None,
    ) -> "Figure":
        """The regression vector: the predictors' slopes in `params`."""
        layout, slopes = self._layout(kind, top), pd.DataFrame(self.params)
        slopes, of = slopes.iloc[1 : 1 + self._schema.width], self._schema.response
        if isinstance(self._response, Censored):
            of = "the risk"
        elif isinstance(self._response, Tabulated):
            slopes, of = slopes / self._response.scales, "each standardized response"
        if self.classes is not None:
            of = "each class's indicator"
            if len(self.classes) == 2:  # The first mirrors the second.
                slopes, of = slopes.iloc[:, 1:], f"{self._schema.response} = {self.classes[1]}"
        label = f"{'slope' if self._is_linear else 'average slope'} of {plain_text(of)}"
        spreads = self._spreads()[0]
        if standardized is None:
            standardized = not layout.is_curve and not np.isnan(spreads).any()
        if check_flag("standardized", standardized):
            if np.isnan(spreads).any():
                raise Unavailable(
                    "These results do not hold the predictors' spreads. Use standardized=False."
                )
            slopes, label = slopes * spreads[:, None], f"{label} per standard deviation"
        if steps := self.model.preprocess:
            label += f", after {listed(steps)}"
        return draw_by_predictor(slopes, self.importance.to_numpy(), layout, label, ax)

    @plot
    def plot_importance(
        self, ax: "Axes | None" = None, *, kind: Kind | None = None, top: int | None = None
    ) -> "Figure":
        """Each predictor's `importance`. For PLS that is VIP, with a line at 1."""
        layout, values = self._layout(kind, top), self.importance
        if not layout.is_curve:
            values = values.sort_values(ascending=False, kind="stable")
        label, usual = self._importance_scale()
        return draw_by_predictor(values.to_frame(), values.to_numpy(), layout, label, ax, usual)

    def plot_effects(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        columns: str | Sequence[str] | None = None,
        *,
        top: int = 6,
        method: str | None = None,
    ) -> "Figure":
        """Each leading predictor's effect on the prediction, or on the classes' probabilities.

        The curves are accumulated local effects, centred at zero. A row is moved only between the
        nearest two of 21 quantiles, which are marked on the axis, so that correlated predictors
        stay near values that occur together. A 0/1 column shows its two values, and a factor's
        level is compared with the reference level.

        Each column moves alone, even one that a formula derived from another. Among nearly
        collinear columns, such as a spectrum's, effects are large and offset each other.

        Parameters
        ----------
        ax : matplotlib Axes or a sequence of them, optional
            Where to draw, with one predictor in each. The default is a new figure.
        columns : str or list of str, optional
            Predictors, or factors for all their columns. The default is those with the greatest
            `importance`, in that order.
        top : int
            The most predictors to show, if `columns` is not given.
        method : str, optional
            As for `predict`.

        Returns
        -------
        matplotlib Figure
        """
        fitted, schema, predictor = self._checked(), self._schema, self.predictor(method)
        places = self._effect_columns(columns, check_count("top", top))
        if ax is not None:
            if (room := np.size(cast(Any, ax))) < (1 if columns is None else len(places)):
                raise ValueError(
                    f"{len(places)} predictors need as many Axes, and ax has {room}. Pass more, "
                    "or leave ax out."
                )
            places = places[:room]
        terms = np.array(schema.encoder.terms() if schema.encoder else schema.names, object)
        effects = [
            effect_of(fitted, predictor, own, np.flatnonzero(terms == terms[own])) for own in places
        ]
        return draw_effects(effects, list(schema.names[places]), fitted, method or self.method, ax)

    @plot
    def plot_diagnostics(self, ax: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """Residuals against fitted values, with the most influential rows labelled."""
        return draw_diagnostics(self._fitted, self._values(), self._fitted_index, ax)

    @plot
    def plot_cv(self, ax: "Axes | None" = None) -> "Figure":
        """The cross-validated error along the tuned parameter."""
        if self._fit.tuning is None:
            raise ValueError(
                "Nothing in this fit was cross-validated. Leave a tuning value out to tune it."
            )
        return draw_cv_curve(self._fit.tuning, self._response.loss_name, ax)

    def _effect_columns(self, columns: str | Sequence[str] | None, top: int) -> list[int]:
        varies = self._fit.reduction.varies
        if columns is None:
            sizes = np.where(varies, self.importance, 0) if self.ndir else np.zeros(1)
            if not (sizes > 0).any():
                raise ValueError(
                    "No predictor takes part in this fit, so there are no effects to plot. Fit "
                    "with at least one direction, or with a weaker penalty."
                )
            return [own for own in np.argsort(-sizes, kind="stable")[:top] if sizes[own] > 0]
        names = (
            list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
        )
        found = (own for name in names for own in self._schema.positions(str(name)))
        if not (places := [own for own in dict.fromkeys(found) if varies[own]]):
            raise ValueError(
                f"columns={columns!r} names no predictor that varies. Name one, or leave it out."
            )
        return places

    def _draw_outcomes(self, held_out: bool | None, ax: Any) -> "Figure":
        data, response = self._fitted.data, self._response
        is_censored = isinstance(response, Censored)
        rows, scores, is_held_out = self._placed(held_out, is_censored or self._is_regularised)
        if data.covariates is not None:
            scores = np.hstack([scores, data.covariates[rows]])
        predicted = response.decode(self.predictor().from_scores(scores))
        observed = data.response.observed(data.y[rows])
        note = ", held out" if is_held_out else ", training rows"
        if is_censored:
            return draw_risk_groups(predicted, observed, data.frequencies[rows], f"risk{note}", ax)
        return draw_responses(
            observed, predicted, response.names, [""] * observed.shape[1], note, ax
        )

    def _importance_scale(self) -> tuple[str, float | None]:
        """What `importance` is called, and any value above which it is customarily large."""
        return "importance", None

    @property
    def _is_linear(self) -> bool:
        return not isinstance(self._fit.reduction, NonlinearFit)

    @property
    def _is_regularised(self) -> bool:
        return False

    def _require_directions(self) -> None:
        if not self.ndir:
            raise ValueError("A fit with ndir=0 has no reduction to plot. Fit with ndir=1.")

    def _layout(self, kind: Kind | None, top: int | None) -> Layout:
        """From estimates alone, so that the picture is the same after `remove_data`."""
        self._require_directions()
        fit, spreads = self._fit.reduction, self._spreads()[0]
        profiles = (fit.mean, np.broadcast_to(spreads, fit.mean.shape), fit.directions[:, 0])
        return choose_layout(self._schema.names, [own[fit.varies] for own in profiles], kind, top)

    @cached_property
    def _held_out_scores(self) -> tuple[Array, Array]:
        fitted, data = self._checked(), self.model.data.require_in_memory("held_out=True")
        # Only the rows that a robust fit kept are drawn, so no fold searches again.
        request = self._request.inner if isinstance(self._request, Robust) else self._request
        plan = self._plan
        if outliers := self._fit.outliers:
            data, plan = outliers.removed_from(data), outliers.narrowed(plan)
        # `within` keeps the fit's own folds, unless they are too many to refit for a picture.
        cv = CrossValidation(data, plan.within(np.arange(len(data.y))))
        with self.model.naming():
            return held_out_scores(request, fitted, cv)

    def _placed(self, held_out: bool | None, by_default: bool) -> tuple[Array, Array, bool]:
        """The positions of some rows, their scores, and whether those are held out."""
        self._require_directions()
        if by_default if held_out is None else check_flag("held_out", held_out):
            try:
                return *self._held_out_scores, True
            except Unavailable:
                if held_out:
                    raise
        return np.arange(len(self._fitted.data.y)), self._fitted.scores, False

    def _shown_scores(self, held_out: bool | None) -> tuple[Array, Scores]:
        """The positions of the rows to draw, and their scores."""
        rows, values, is_held_out = self._placed(held_out, self._is_regularised)
        data = self._fitted.data.as_number()
        if len(rows) > MOST_POINTS:
            kept = data.responses(rows).spaced_rows(MOST_POINTS)
            rows, values = rows[kept], values[kept]
        name = "reduction" if self._is_linear else "nonlinear reduction"
        note = ", held out" if is_held_out else ", training rows" * self._is_regularised
        labels = [f"{name} ({axis}){note}" for axis in self._axes]
        return rows, Scores(values, data.y[rows], data.response, labels)
