"""Results that predict linearly: `params`, their standard errors, and prediction intervals."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..design.dask import partitions
from ..design import new_predictors
from ..inference.influence import StandardErrors
from ..inference.intervals import ErrorSizes
from ..numerics.blocks import centred_blocks
from ..numerics.checks import check_number
from ..numerics.record import Array, Matrix
from ..numerics.threads import run_tasks
from ..prediction.rules import LinearRule
from .base import Results, where_present
from .summary import Summary


@dataclass(frozen=True)
class Prediction:
    """Predictions with their uncertainty, as from statsmodels' `get_prediction`."""

    predicted_mean: pd.Series
    se_mean: pd.Series
    """NaN where the fit has no valid standard errors."""
    _df: float
    _errors: ErrorSizes

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """An interval for the mean prediction or, with `obs`, for a new response."""
        alpha, se = _check_alpha(alpha), self.se_mean.to_numpy()
        half = self._errors.half_width(alpha, se) if obs else stdtrit(self._df, 1 - alpha / 2) * se
        mean = self.predicted_mean.to_numpy()
        return pd.DataFrame({"lower": mean - half, "upper": mean + half}, self.predicted_mean.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        parts = [
            self.predicted_mean,
            self.se_mean,
            self.conf_int(False, alpha),
            self.conf_int(True, alpha),
        ]
        names = [
            "mean",
            "mean_se",
            "mean_ci_lower",
            "mean_ci_upper",
            "obs_ci_lower",
            "obs_ci_upper",
        ]
        return pd.DataFrame(np.column_stack(parts), self.predicted_mean.index, names)


class CoefficientResults(Results):
    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The intercept and slopes of the linear rule, in the data's units.

        For a class response there is a column for each class's indicator.
        """
        return self._by_parameter(self._coefficients())

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """Standard errors of `params`; NaN, with a warning that says why, where none is valid."""
        return self._by_parameter(self._errors_or_warn().params.copy())

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        errors = self._errors_or_warn()
        return self._by_parameter(_two_sided(self._coefficients(), errors))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper limits for `params`, in columns 0 and 1."""
        errors = self._errors_or_warn()
        half = stdtrit(errors.df, 1 - _check_alpha(alpha) / 2) * errors.params
        return pd.concat(
            {0: self.params - self._by_parameter(half), 1: self.params + self._by_parameter(half)},
            axis=1,
        )

    def cov_params(self) -> pd.DataFrame:
        self._require_numeric("cov_params")
        if reason := self._why_no_errors():
            raise ValueError(reason)
        covariance, names = self._covariance().copy(), self._schema.param_names
        covariance[0] -= self._fit.mean @ covariance[1:]
        covariance[:, 0] -= covariance[:, 1:] @ self._fit.mean
        return pd.DataFrame(covariance, names, names)

    def get_prediction(self, data: Any = None, method: str | None = None) -> Prediction:
        """Predictions with intervals. Call `summary_frame()` on the result.

        Intervals for new responses come from cross-validated errors of the whole fit, tuning
        included, so the first call refits it once for each fold.
        """
        self._require_numeric("get_prediction")
        if partitions.is_dask(data):
            raise partitions.needs_memory("get_prediction")
        method, rule = method or self.method, self._rule(method)
        errors = self._remember(f"{method} errors", lambda: self._error_sizes(method))
        x, index = (
            (self.model.sample.x, self.model.sample.index)
            if data is None
            else new_predictors(self._schema, data)
        )
        mean = pd.Series(where_present(rule, self._new_scores(x))[:, 0], index, name="mean")
        se, df = np.full(len(mean), np.nan), np.nan
        if errors.mean_variance is not None:
            se, df = np.sqrt(self._mean_variances(x)), self._standard_errors().df
        return Prediction(mean, pd.Series(se, index, name="mean_se"), df, errors)

    def _coefficients(self) -> Array:
        rule = self._rule("linear")
        assert isinstance(rule, LinearRule)
        coefficients = np.empty((len(self._fit.mean) + 1, len(rule.intercept)))
        np.dot(self._fit.directions, rule.slopes, out=coefficients[1:])
        coefficients[0] = rule.intercept - self._fit.mean @ coefficients[1:]
        return coefficients

    def _by_parameter(self, values: Array) -> pd.Series | pd.DataFrame:
        if self.classes is None:
            return pd.Series(values[:, 0], self._schema.param_names, copy=False)
        return pd.DataFrame(values, self._schema.param_names, self.classes)

    def _why_no_errors(self) -> str | None:
        raise NotImplementedError

    def _standard_errors(self) -> StandardErrors:
        raise NotImplementedError

    def _covariance(self) -> Array:
        """Of the prediction at μ̂ and the slopes."""
        raise NotImplementedError

    def _errors_or_warn(self) -> StandardErrors:
        if reason := self._why_no_errors():
            warnings.warn(reason, stacklevel=3)
            return StandardErrors(np.full(self._coefficients().shape, np.nan), np.nan)
        return self._standard_errors()

    def _mean_variances(self, x: Matrix) -> Array:
        covariance, variances = self._covariance(), np.empty(x.shape[0])
        for rows, block in centred_blocks(x, self._fit.mean):
            through = block @ covariance[1:, 1:] + 2 * covariance[0, 1:]
            variances[rows] = covariance[0, 0] + (through * block).sum(axis=1)
        return variances

    def _error_sizes(self, method: str) -> ErrorSizes:
        model, data = self.model, self.model._rows_for("get_prediction")
        folds = model._plan(self._call).folds
        try:
            values = run_tasks(
                lambda k: model._fold_values(self._call, folds, k, method),
                range(len(folds)),
                None,
                "folds",
            )
        except ValueError as error:
            raise ValueError(
                f"Prediction intervals refit the model to folds, and a refit failed: {error}"
            ) from error
        rows, mean_variance = np.concatenate(folds.tests), None
        if method == "linear" and not self._why_no_errors():
            mean_variance = float(data.frequencies @ self._mean_variances(data.x) / data.n)
        return ErrorSizes.observed(
            data.y[rows] - np.concatenate(values)[:, 0], data.frequencies[rows], mean_variance
        )

    def _add_coefficients(self, summary: Summary, title: str, importance: Array) -> None:
        shown, suffix = summary.largest(importance)
        rows, reason = np.append(0, shown + 1), self._why_no_errors()
        coefficients = self._coefficients()
        columns: dict[str, Any] = {"coef": coefficients[rows, 0]}
        if reason:
            summary.notes.append(reason)
        else:
            errors, alpha = self._standard_errors(), summary.alpha
            se, pvalues = errors.params[rows, 0], _two_sided(coefficients, errors)[rows, 0]
            half = stdtrit(errors.df, 1 - alpha / 2) * se
            with np.errstate(divide="ignore", invalid="ignore"):
                columns |= {
                    "std err": se,
                    "t": _fixed(columns["coef"] / se, 2),
                    "P>|t|": _fixed(pvalues, 3),
                }
            columns |= {
                f"[{alpha / 2:g}": columns["coef"] - half,
                f"{1 - alpha / 2:g}]": columns["coef"] + half,
            }
        body = list(zip(self._schema.param_names[rows], *columns.values(), strict=True))
        summary.add_rows(title + suffix, list(columns), body)


def _two_sided(coefficients: Array, errors: StandardErrors) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return 2 * stdtr(errors.df, -np.abs(coefficients / errors.params))


def _fixed(values: Array, places: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.{places}f}" for value in values]


def _check_alpha(alpha: float) -> float:
    return check_number("alpha", alpha, 1e-12, 1 - 1e-12)
