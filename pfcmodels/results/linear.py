"""Results of OLS, ridge, LASSO and PLS."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from .. import plots
from ..fitting.linear.ols import inverse_root
from ..fitting.linear.penalised import PathFit
from ..fitting.pfc.likelihood import maximum
from ..inference.influence import StandardErrors
from ..inference.intervals import ErrorSizes
from ..numerics.moments import Detail
from ..numerics.record import Array
from ..prediction.rules import LinearRule
from .base import Call
from .coefficients import CoefficientResults
from .summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class LinearResults(CoefficientResults):
    _fit: PathFit

    def __init__(self, model: Any, fit: PathFit, call: Call) -> None:
        super().__init__(model, fit, call, fit.tuning)
        data = model._data
        level = np.array([data.frequencies @ data.y / data.n])
        self._memo["linear"] = LinearRule(level, fit.on_scores[:, None])

    def _coefficients(self) -> Array:
        slopes = self._fit.path[:, self._fit.chosen]
        return np.append(self._memo["linear"].intercept - self._fit.mean @ slopes, slopes)[:, None]

    def _spreads(self) -> Array:
        return self._remember(
            "spreads", lambda: np.sqrt(self.model._data.moments(Detail.DIAGONAL).variances)
        )

    def _summarise(self, summary: Summary, title: str, settings: dict[str, Any]) -> None:
        summary.add_header(title, settings, {})
        self._add_coefficients(
            summary, "Coefficients", np.abs(self._coefficients()[1:, 0]) * self._spreads()
        )


class OLSResults(LinearResults):
    """Its standard errors and intervals are the classical ones, as in statsmodels."""

    converged = True

    @property
    def nparams(self) -> int:
        """The coefficients. As in statsmodels, AIC and BIC do not count the error variance."""
        return int(self._fit.varies.sum()) + 1

    @property
    def df_resid(self) -> float:
        return self.nobs - self.nparams

    @property
    def ssr(self) -> float:
        return self._remember(
            "ssr", lambda: float(self.model._data.frequencies @ self.resid.to_numpy() ** 2)
        )

    @property
    def scale(self) -> float:
        return self.ssr / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def llf(self) -> float:
        """Of y given X; so it is not comparable with that of a PFC fit, which is of X given y."""
        return maximum(self.nobs, 1, np.log(self.ssr / self.nobs)) if self.ssr else np.inf

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.nparams

    @property
    def bic(self) -> float:
        return float(-2 * self.llf + np.log(self.nobs) * self.nparams)

    def _why_no_errors(self) -> str | None:
        return (
            None
            if self.df_resid > 0
            else "No standard errors: the fit leaves no residual degrees of freedom."
        )

    def _root(self) -> Array:
        return self._remember("root", lambda: inverse_root(self.model._data)) * np.sqrt(
            self.scale / self.nobs
        )

    def _standard_errors(self) -> StandardErrors:
        root = self._root()
        intercept = np.sqrt(self.scale / self.nobs + np.square(self._fit.mean @ root).sum())
        slopes = np.where(self._fit.varies, np.linalg.norm(root, axis=1), np.nan)
        return StandardErrors(np.append(intercept, slopes)[:, None], self.df_resid)

    def _covariance(self) -> Array:
        return block_diag(self.scale / self.nobs, self._root() @ self._root().T)

    def _error_sizes(self, method: str) -> ErrorSizes:
        return ErrorSizes(np.empty(0), np.empty(0), self.scale, self.df_resid, 0.0)

    def _describe(self, summary: Summary) -> None:
        self._summarise(
            summary,
            "OLS Regression",
            {"Log-likelihood": self.llf, "AIC": self.aic, "BIC": self.bic},
        )


class PathResults(LinearResults):
    _parameter: str

    @property
    def path(self) -> pd.DataFrame:
        """`params` at every value of the tuned parameter, one row each."""
        fit = self._fit
        intercepts = self._memo["linear"].intercept - fit.mean @ fit.path
        index = pd.Index(fit.grid, name=self._parameter)
        return pd.DataFrame(np.vstack([intercepts, fit.path]).T, index, self._schema.param_names)

    def plot_path(self, ax: "Axes | None" = None) -> "Figure":
        """Each slope, per standard deviation of its predictor, along the tuned parameter."""
        standardised = self.path.iloc[:, 1:] * self._spreads()
        return plots.path(
            standardised, self._fit.grid[self._fit.chosen], "slope per standard deviation", ax
        )

    def _why_no_errors(self) -> str:
        return "No standard errors: the coefficients are biased by design."

    def _chosen_by(self) -> str:
        return "given" if self._tuning is None else f"CV ({self._tuning.rule})"


class PenalisedResults(PathResults):
    _parameter = "penalty"

    @property
    def penalty(self) -> float:
        return float(self._fit.grid[self._fit.chosen])

    @property
    def selected(self) -> pd.Index:
        """The predictors whose slope is not zero."""
        return self._schema.names[self._coefficients()[1:, 0] != 0]

    def _describe(self, summary: Summary) -> None:
        settings = {
            "Penalty": self.penalty,
            "Chosen by": self._chosen_by(),
            "Standardized": self.model.standardize,
            "Non-zero slopes": len(self.selected),
        }
        self._summarise(summary, f"{self.model._name} Regression", settings)


class PLSResults(PathResults):
    """`transform` gives the scores, each scaled to a unit-length direction."""

    _parameter, _axis_name = "ncomp", "comp"

    @property
    def ncomp(self) -> int:
        return self.ndir

    def _describe(self, summary: Summary) -> None:
        settings = {
            "Components": self.ncomp,
            "Chosen by": self._chosen_by(),
            "Standardized": self.model.standardize,
        }
        self._summarise(summary, "Partial Least Squares", settings)
