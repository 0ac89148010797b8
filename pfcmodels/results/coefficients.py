"""The linear rule of any fit: `params`, their standard errors, and their summary table."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..data.responses import Numbers
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.checks import Unavailable
from ..numerics.record import Array
from .domain import DomainResults
from .intervals import check_alpha
from .labels import require_single
from .summary import Summary

_SHOWN_COVARIATES = 10
_SHOWN_RESPONSES = 4
"""More would bury the predictors in the summary. `params` has all."""


class CoefficientResults(DomainResults):
    """Adds statsmodels' names for the linear rule."""

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The intercept and slopes of the linear rule, in the data's units.

        There is a column for each of several responses, or for each class's indicator. For
        censored times they are those of the risk score.
        """
        return self._by_parameter(self.predictor("linear").coefficients())

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """Standard errors of `params`; NaN, with a warning that says why, where none is valid."""
        return self._by_parameter(self._errors_of("params", self.params))

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of t and F tests; NaN where there are no standard errors."""
        return self._errors().df

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        """Two-sided, from Student's t."""
        return 2 * stdtr(self.df_resid, -self.tvalues.abs())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`.

        Parameters
        ----------
        alpha : float
            They cover 1 − alpha.

        Returns
        -------
        DataFrame
            The lower and upper limits, in columns 0 and 1.
        """
        half = stdtrit(self.df_resid, 1 - check_alpha(alpha) / 2) * self.bse
        return pd.concat({0: self.params - half, 1: self.params + half}, axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, for a numeric response.

        Returns
        -------
        DataFrame
        """
        self._response.require_numbers("cov_params")
        remedy = "See bse and predictor_test, or fit one alone."
        require_single(self._schema, "A covariance of `params`", remedy)
        uncentred, names = self.predictor("linear").uncentred, self._schema.param_names
        return pd.DataFrame(uncentred(uncentred(self._covariance().copy()).T), names, names)

    def _by_parameter(self, values: Array) -> pd.Series | pd.DataFrame:
        names, response = self._schema.param_names, self._response
        if self.classes is not None:
            return pd.DataFrame(values, names, self.classes)
        if len(response.names) > 1:
            return pd.DataFrame(values * response.scales, names, list(response.names))
        return pd.Series(values[:, 0], names, copy=False)

    def _errors(self) -> StandardErrors:
        if self._derived.errors is None:
            self._derived.errors = self._checked().standard_errors()
        return self._derived.errors

    def _errors_of(self, name: str, estimates: pd.Series | pd.DataFrame) -> Array:
        """One kind of standard errors; or NaN, with a warning that says why."""
        if (errors := getattr(self._errors(), name)) is not None:
            return errors.copy()
        reason = self._errors().reason or "this fit has none for that estimate"
        warnings.warn(f"No standard errors: {reason}.", stacklevel=3)
        return np.full(pd.DataFrame(estimates).shape, np.nan)

    def _note_errors(self, summary: Summary, of: str = "") -> None:
        if reason := self._errors().reason:
            summary.notes.append(f"No standard errors{of}: {reason}.")

    def _covariance(self) -> Array:
        """Of the prediction at μ̂ and the slopes."""
        if reason := self._errors().reason:
            raise Unavailable(f"No standard errors: {reason}.")
        if self._derived.covariance is None:
            self._derived.covariance = self._fit.estimator.covariance(self._checked())
        return self._derived.covariance

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        self._errors()

    def _add_coefficients(
        self, summary: Summary, title: str, with_importance: bool = False
    ) -> None:
        names, errors, alpha = self._schema.param_names, self._errors(), summary.alpha
        covariates = np.arange(1 + self._schema.width, len(names))[:_SHOWN_COVARIATES]
        rows, response = np.concatenate([[0], summary.shown + 1, covariates]), self._response
        every = self.predictor("linear").coefficients()[rows] * response.scales
        for k, coefficients in enumerate(every.T[:_SHOWN_RESPONSES]):
            columns: dict[str, Any] = {"coef": coefficients}
            if errors.params is not None:
                se = errors.params[rows, k] * response.scales[k]
                half = stdtrit(errors.df, 1 - alpha / 2) * se
                t = coefficients / np.where(se, se, np.nan)
                columns |= {
                    "std err": se,
                    "t": _fixed(t, 2),
                    "P>|t|": _fixed(2 * stdtr(errors.df, -np.abs(t)), 3),
                    f"[{alpha / 2:g}": coefficients - half,
                    f"{1 - alpha / 2:g}]": coefficients + half,
                }
            if with_importance and every.shape[1] == 1:
                shown = summary.importance[summary.shown]
                columns["importance"] = np.pad(shown, (1, len(covariates)), constant_values=np.nan)
            body = list(zip(names[rows], *columns.values(), strict=True))
            of = "" if isinstance(response, Numbers) else f": {response.names[k]}"
            summary.add_rows(title + of + summary.suffix, list(columns), body)
        if with_importance and every.shape[1] > 1:
            summary.add_by_predictor("Importance, for all responses together", {})
        if with_importance:
            self._note_errors(summary)
        if every.shape[1] > _SHOWN_RESPONSES:
            summary.notes.append(
                f"{_SHOWN_RESPONSES} of the {every.shape[1]} responses are shown. See params."
            )
        if len(covariates) < (count := len(self._schema.covariate_names)):
            summary.notes.append(f"{len(covariates)} of the {count} covariates are shown.")
        if errors.params is not None and "groups" in self._schema.row_options:
            summary.notes.append(
                f"Standard errors are clustered (CR3), with t on {errors.df:.0f} df."
            )


def _fixed(values: Array, places: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.{places}f}" for value in values]
