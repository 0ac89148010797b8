"""Results of OLS, ridge, LASSO and PLS."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd

from ..fitting.linear.base import PathFit
from ..fitting.linear.pls import Latent
from ..numerics.covariance import maximum
from ..plots.canvas import plot
from ..plots.scores import draw_explained
from ..plots.tuning import draw_path
from ..prediction.rules import LinearRule
from .labels import require_single
from .summary import Summary, listed
from .validated import ValidatedResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_SHOWN_CLASSES = 6
"""More columns would not fit the summary's width."""


class LinearResults(ValidatedResults):
    """Results of a regression of the response on the predictors."""

    def _add_slopes(self, summary: Summary) -> None:
        if self.classes is None:
            self._add_coefficients(summary, "Coefficients", with_importance=True)
        else:
            slopes = self.predictor("linear").coefficients()[1:].T[:_SHOWN_CLASSES]
            # Brackets keep a class apart from the column of importances, whatever its name.
            columns = {f"[{label}]": own for label, own in zip(self.classes, slopes, strict=False)}
            summary.add_by_predictor("Slopes of each class's indicator", columns)
            if len(self.classes) > len(slopes):
                summary.notes.append(f"{len(slopes)} of the {len(self.classes)} classes are shown.")
            summary.notes.append(
                "Classes are predicted by LDA on the components, with probabilities calibrated on "
                "held-out rows."
            )
        if steps := self.model.preprocess:
            summary.notes.append(f"The slopes are those of the predictors after {listed(steps)}.")


class OLSResults(LinearResults, tag="results.ols"):
    """A fitted `OLSModel`, with the classical standard errors and intervals of statsmodels."""

    converged = True

    @property
    def nparams(self) -> int:
        """The coefficients. As in statsmodels, AIC and BIC do not count the error variance."""
        rule = cast(LinearRule, self.predictor().rule)
        return int(self._fit.reduction.varies.sum()) + 1 + len(rule.slopes) - self.ndir

    @property
    def df_resid(self) -> float:
        """Of the t and F tests: n less `nparams`, and fewer with weights or groups."""
        is_plain = self._schema.has_plain_rows and self._fit.filled is None
        return self.nobs - self.nparams if is_plain else super().df_resid

    @property
    def ssr(self) -> float:
        """The sum of squared residuals."""
        self._response.require_one_number("ssr, and so llf,", "See resid, or fit one alone.")
        self._score()
        return cast(float, self._derived.training_error) * self.nobs

    @property
    def scale(self) -> float:
        """The unbiased estimate of the error variance."""
        return self.ssr / (self.nobs - self.nparams) if self.nobs > self.nparams else np.nan

    @property
    def llf(self) -> float:
        """Of y given X; so it is not comparable with that of a PFC fit, which is of X given y."""
        return maximum(self.nobs, 1, np.log(self.ssr / self.nobs)) if self.ssr else np.inf

    @property
    def aic(self) -> float:
        """−2·llf + 2·nparams."""
        return -2 * self.llf + 2 * self.nparams

    @property
    def bic(self) -> float:
        """−2·llf + log(nobs)·nparams."""
        return float(-2 * self.llf + np.log(self.nobs) * self.nparams)

    def _describe(self, summary: Summary) -> None:
        is_one = len(self._response.names) == 1
        facts = {"Log-likelihood": self.llf, "AIC": self.aic, "BIC": self.bic} if is_one else {}
        self._add_header(summary, facts, {})
        self._add_slopes(summary)


class PathResults(LinearResults):
    """Results of a fit that has slopes at each value of a tuned parameter."""

    _parameter: ClassVar[str]

    @property
    def _reduction(self) -> PathFit:
        return cast(PathFit, self._fit.reduction)

    @property
    def path(self) -> pd.DataFrame:
        """`params` at every value of the tuned parameter, one row each."""
        self._response.require_numbers("path", "For classes, see params and cv_curve.")
        require_single(self._schema, "path", "See params and cv_curve.")
        fit, predictor = self._reduction, self.predictor()
        rule, across = cast(LinearRule, predictor.rule), np.ones(len(fit.grid))
        values = np.vstack([rule.intercept * across, fit.path, rule.slopes[self.ndir :] * across])
        index = pd.Index(fit.grid, name=self._parameter)
        return pd.DataFrame(predictor.uncentred(values).T, index, self._schema.param_names)

    @plot
    def plot_path(self, ax: "Axes | None" = None) -> "Figure":
        """Each slope, per standard deviation of its predictor, along the tuned parameter."""
        fit, standardised = self._reduction, self.path[self._schema.names] * self._spreads()[0]
        return draw_path(standardised, fit.grid[fit.chosen], "slope per standard deviation", ax)

    @property
    def _is_regularised(self) -> bool:
        return True

    def _summarise(self, summary: Summary, first: dict[str, Any], last: dict[str, Any]) -> None:
        how = {"Chosen by": f"CV ({self._fit.tuning.rule})" if self._fit.tuning else "given"}
        self._add_header(summary, first | how | self._fit.estimator.facts() | last, {})
        self._add_slopes(summary)


class PenalisedResults(PathResults, tag="results.penalised"):
    """A fitted `RidgeModel` or `LassoModel`."""

    _parameter = "penalty"

    @property
    def penalty(self) -> float:
        """The penalty that was given or chosen."""
        return float(self._reduction.grid[self._reduction.chosen])

    @property
    def selected(self) -> pd.Index:
        """The predictors whose slope is not zero."""
        return self._schema.names[self._reduction.directions[:, 0] != 0]

    def _describe(self, summary: Summary) -> None:
        self._summarise(summary, {"Penalty": self.penalty}, {"Non-zero slopes": len(self.selected)})


class PLSResults(PathResults, tag="results.pls"):
    """A fitted `PLSModel`. `transform` gives the scores, each along a unit-length direction."""

    _parameter, _axis_name = "ncomp", "comp"

    @property
    def ncomp(self) -> int:
        """The number of components that was given or chosen."""
        return self.ndir

    @property
    def explained_variance(self) -> pd.DataFrame:
        """Each component's share of the training variance of the `predictors` and the `response`.

        The predictors are as they were fitted: prepared, and standardized if that was asked for.
        With covariates, the shares are of what those leave.
        """
        if self._derived.explained is None:
            self._derived.explained = cast(Latent, self._fit.estimator).explained(self._checked())
        columns = ["predictors", "response"]
        return pd.DataFrame(self._derived.explained, self._axes, columns, copy=True)

    @plot
    def plot_explained_variance(self, ax: "Axes | None" = None) -> "Figure":
        """`explained_variance` for each component, and its running total."""
        return draw_explained(self.explained_variance, self._schema.response, ax)

    def _importance_scale(self) -> tuple[str, float | None]:
        return "VIP", 1.0

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        _ = self.explained_variance

    def _describe(self, summary: Summary) -> None:
        self._summarise(summary, {"Components": self.ncomp}, {})
