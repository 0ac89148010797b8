"""The linear rule of any fit: `params`, their standard errors, and prediction intervals."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..data.dataset import features
from ..data.responses import Numbers
from ..design import is_dask, new_predictors
from ..fitting.estimator import Estimator, refit_and_predict
from ..fitting.gaps import gap_variances
from ..inference.errors.intervals import ErrorSizes
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.blocks import centred_blocks
from ..numerics.checks import Unavailable, needs_memory
from ..numerics.linalg import weighted_mean
from ..numerics.record import Array, Matrix
from ..numerics.threads import run_tasks
from ..selection.validation import CrossValidation
from .domain import Distances, DomainResults, Measured
from .intervals import ClassPrediction, Prediction, Predictions, check_alpha
from .labels import as_response, as_table
from .new_rows import checked_scores
from .summary import Summary

_SHOWN_COVARIATES = 10
_SHOWN_RESPONSES = 4
_GAP_ROWS = 500
"""Enough for a mean."""


class CoefficientResults(DomainResults):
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
        if len(self._response.names) > 1:
            remedy = "See bse and predictor_test, or fit one alone."
            raise self._response.refusal("A covariance of `params`", "one response", remedy)
        uncentred, names = self.predictor("linear").uncentred, self._schema.param_names
        return pd.DataFrame(uncentred(uncentred(self._covariance().copy()).T), names, names)

    def get_prediction(
        self, data: Any = None, method: str | None = None, *, adjust: Any = None, exog: Any = None
    ) -> Distances:
        """Predictions with intervals or class probabilities, and a flag on rows that are unusual.

        Intervals for new responses come from cross-validated errors of the whole fit, tuning
        included, so the first call refits it once for each fold. Their width follows the size of
        those errors along the prediction, and grows beyond the predictions that were seen.

        Parameters
        ----------
        data, method, adjust, exog
            As for `predict`.

        Returns
        -------
        Prediction, Predictions, ClassPrediction or SurvivalPrediction
            Call its `summary_frame()`, in which `outside` marks a row that is unlike the training
            rows, by its `t2` or its `q`.
        """
        if is_dask(data := exog if data is None else data):
            raise needs_memory("get_prediction")
        method, predictor = method or self.method, self.predictor(method)
        if data is None:
            self.model.data.require_in_memory("get_prediction")
            self.model.require_unchanged()
            x, index = self.model.sample.x, self.model.sample.index
        else:
            x, index = new_predictors(self._schema, data, adjust)
        values = predictor.from_scores(checked_scores(self._schema, predictor, x))
        measured = self._measured(None if data is None and self._domain() else x, index)
        return self._prediction(method, x, values, measured)

    def _prediction(self, method: str, x: Matrix, values: Array, measured: Measured) -> Distances:
        index, response = measured[0].index, self._response
        if (classes := self.classes) is not None:
            table = as_table(classes, values, index).iloc[:, : 0 if method == "linear" else None]
            return ClassPrediction(*measured, as_response(self._schema, values, index), table)
        self._require_errors(method)
        predictor, floors = self.predictor(method), self._fit.floor
        found = []
        for k, scale in enumerate(response.scales):
            sizes, se, df = (
                self._derived.intervals[_key(method, k)],
                np.full(len(values), np.nan),
                np.nan,
            )
            unseen = gap_variances(predictor, x, k)
            if sizes.mean_variance is not None:
                se, df = np.sqrt(self._mean_variances(x, k) + unseen) * scale, self.df_resid
            own = Prediction(
                *measured,
                pd.Series(values[:, k] * scale, index, name="mean"),
                pd.Series(se, index, name="mean_se"),
                df,
                sizes,
                None if floors is None else np.ravel(floors)[k],
                (unseen - self._gap_variance(k)).clip(0) * np.isnan(se) * scale**2,
            )
            found.append(own)
        if len(found) == 1:
            return found[0]
        return Predictions(*measured, dict(zip(response.names, found, strict=True)))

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
        return np.full(
            (len(estimates), estimates.size // len(estimates) if estimates.size else 0), np.nan
        )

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

    def _mean_variances(self, x: Matrix, k: int) -> Array:
        covariance, variances = self._covariance(), np.empty(x.shape[0])
        covariance, mean = (
            covariance[k] if covariance.ndim > 2 else covariance,
            self._fit.reduction.mean,
        )
        centre = np.pad(mean, (0, len(covariance) - 1 - len(mean)))
        for rows, block in centred_blocks(features(self._fit.steps, x), centre):
            through = block @ covariance[1:, 1:] + 2 * covariance[0, 1:]
            variances[rows] = covariance[0, 0] + (through * block).sum(axis=1)
        return variances

    def _gap_variance(self, k: int = 0) -> float:
        """What gaps add to the error of an average training row, and so to held-out errors."""
        if not self._schema.missing_cells:
            return 0.0
        if self._derived.gap_variance is None:
            data, targets = self.model.data, range(len(self._response.names))
            rows = data.spaced_rows(_GAP_ROWS)
            each = [gap_variances(self.predictor(), self.model.sample.x[rows], j) for j in targets]
            self._derived.gap_variance = weighted_mean(np.transpose(each), data.frequencies[rows])
        return float(self._derived.gap_variance[k])

    def _require_errors(self, method: str) -> None:
        if failures := self._learn_errors([method]):
            raise Unavailable(
                f"Prediction intervals refit the model to folds, and a refit failed: {failures[0]}"
            )

    def _learn_errors(self, methods: Sequence[str]) -> list[Unavailable]:
        """Learn the errors of new rows under these rules. Returns the refits that failed."""
        known, failures = self._derived.intervals | self._derived.hazards, list[Unavailable]()
        if not (methods := [method for method in methods if method not in known]):
            return failures
        if formula := self._fit.estimator.error_sizes(self._checked()):
            self._derived.intervals |= {_key("linear", k): own for k, own in enumerate(formula)}
            return failures
        data = self.model.data.require_in_memory("get_prediction")
        cv = CrossValidation(data, self._plan, is_outer=True)
        work = partial(_fold_predictions, self._request, methods, cv)
        folds = run_tasks(work, range(len(cv.folds)), None, "folds")
        rows = np.concatenate(cv.folds.tests)
        # The intervals are for new rows without gross errors.
        is_sound = ~np.isin(rows, self._fit.outliers.rows if self._fit.outliers else [])
        for method, pieces in zip(methods, zip(*folds, strict=True), strict=True):
            if failed := [own for own in pieces if isinstance(own, Unavailable)]:
                failures += failed
            else:
                self._keep_errors(method, np.concatenate(pieces)[is_sound], rows[is_sound])
        return failures

    def _keep_errors(self, method: str, predicted: Array, rows: Array) -> None:
        """From the held-out predictions of these rows."""
        data, fitted = self.model.data, self._fitted.data.source or self._fitted.data
        gaps = data.response.gaps(data.y[rows])
        for k, scale in enumerate(data.response.scales):
            mean_variance = None
            if method == "linear" and not self._errors().reason:
                variances = self._mean_variances(fitted.x, k) * scale**2
                mean_variance = float(weighted_mean(variances, fitted.weights))
            seen = slice(None) if gaps is None else ~gaps[:, k]
            own = predicted[seen, k] * scale, data.responses(rows[seen]).as_number(k)
            self._derived.intervals[_key(method, k)] = ErrorSizes.observed(*own, mean_variance)

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        self._errors()
        with suppress(Unavailable):
            self._response.require_numbers("An interval")
            self._learn_errors(list(self._derived.rules))
            self._gap_variance()
            self._covariance()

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
                half, t = (
                    stdtrit(errors.df, 1 - alpha / 2) * se,
                    coefficients / np.where(se, se, np.nan),
                )
                columns |= {
                    "std err": se,
                    "t": _fixed(t, 2),
                    "P>|t|": _fixed(2 * stdtr(errors.df, -np.abs(t)), 3),
                    f"[{alpha / 2:g}": coefficients - half,
                    f"{1 - alpha / 2:g}]": coefficients + half,
                }
            if with_importance:
                shown = summary.importance[summary.shown]
                columns["importance"] = np.pad(shown, (1, len(covariates)), constant_values=np.nan)
            body = list(zip(names[rows], *columns.values(), strict=True))
            of = "" if isinstance(response, Numbers) else f": {response.names[k]}"
            summary.add_rows(title + of + summary.suffix, list(columns), body)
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


def _key(method: str, position: int) -> str:
    return f"{method} {position}" if position else method


def _fixed(values: Array, places: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.{places}f}" for value in values]


def _fold_predictions(
    estimator: Estimator, methods: list[str], cv: CrossValidation, k: int
) -> list[Array | Unavailable]:
    return refit_and_predict(estimator, methods, cv.fold(k))
