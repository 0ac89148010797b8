"""The linear rule of any fit: `params`, their standard errors, and prediction intervals."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..design import is_dask, new_predictors
from ..fitting.estimator import Estimator, refit_and_predict
from ..inference.intervals import ErrorSizes
from ..inference.standard_errors import StandardErrors
from ..numerics.blocks import centred_blocks
from ..numerics.checks import Unavailable, needs_memory
from ..numerics.linalg import weighted_mean
from ..numerics.record import Array, Matrix
from ..numerics.threads import run_tasks
from ..selection.validation import CrossValidation
from .base import Results, checked_scores
from .intervals import Prediction, check_alpha
from .summary import Summary


class CoefficientResults(Results):
    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The intercept and slopes of the linear rule, in the data's units.

        For a class response there is a column for each class's indicator.
        """
        return self._by_parameter(self.predictor("linear").coefficients())

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """Standard errors of `params`; NaN, with a warning that says why, where none is valid."""
        return self._by_parameter(self._errors_or_warn().params.copy())

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        """Two-sided, from Student's t."""
        errors = self._errors_or_warn()
        return 2 * stdtr(errors.df, -(self.params / self._by_parameter(errors.params)).abs())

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
        errors = self._errors_or_warn()
        half = self._by_parameter(stdtrit(errors.df, 1 - check_alpha(alpha) / 2) * errors.params)
        return pd.concat({0: self.params - half, 1: self.params + half}, axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, for a numeric response.

        Returns
        -------
        DataFrame
        """
        self._response.require_numbers("cov_params")
        covariance, names = self._covariance().copy(), self._schema.param_names
        covariance[0] -= self._fit.reduction.mean @ covariance[1:]
        covariance[:, 0] -= covariance[:, 1:] @ self._fit.reduction.mean
        return pd.DataFrame(covariance, names, names)

    def get_prediction(
        self, data: Any = None, method: str | None = None, *, exog: Any = None
    ) -> Prediction:
        """Predictions with intervals, for a numeric response.

        Intervals for new responses come from cross-validated errors of the whole fit, tuning
        included, so the first call refits it once for each fold.

        Parameters
        ----------
        data, method, exog
            As for `predict`.

        Returns
        -------
        Prediction
            Call its `summary_frame()`.
        """
        self._response.require_numbers("get_prediction")
        if is_dask(data := exog if data is None else data):
            raise needs_memory("get_prediction")
        method, predictor = method or self.method, self.predictor(method)
        if failures := self._learn_intervals([method]):
            raise Unavailable(
                f"Prediction intervals refit the model to folds, and a refit failed: {failures[0]}"
            )
        if data is None:
            self.model.require_unchanged()
            x, index = self.model.sample.x, self.model.sample.index
        else:
            x, index = new_predictors(self._schema, data)
        mean = predictor.from_scores(checked_scores(self._schema, predictor, x))[:, 0]
        sizes, se, df = self._derived.intervals[method], np.full(len(mean), np.nan), np.nan
        if sizes.mean_variance is not None:
            se, df = np.sqrt(self._mean_variances(x)), self._errors_or_warn().df
        return Prediction(
            pd.Series(mean, index, name="mean"), pd.Series(se, index, name="mean_se"), df, sizes
        )

    def _by_parameter(self, values: Array) -> pd.Series | pd.DataFrame:
        if self.classes is None:
            return pd.Series(values[:, 0], self._schema.param_names, copy=False)
        return pd.DataFrame(values, self._schema.param_names, self.classes)

    def _errors(self) -> StandardErrors | str:
        """The standard errors, or why there are none."""
        if self._derived.errors is None:
            fitted = self._checked()
            try:
                self._derived.errors = fitted.standard_errors()
            except Unavailable as reason:
                self._derived.errors = f"No standard errors: {reason}."
        return self._derived.errors

    def _errors_or_warn(self) -> StandardErrors:
        if isinstance(errors := self._errors(), str):
            warnings.warn(errors, stacklevel=3)
            return StandardErrors(self.predictor("linear").coefficients() * np.nan, np.nan)
        return errors

    def _covariance(self) -> Array:
        """Of the prediction at μ̂ and the slopes."""
        if isinstance(errors := self._errors(), str):
            raise Unavailable(errors)
        if self._derived.covariance is None:
            self._derived.covariance = self._fit.estimator.covariance(self._checked())
        return self._derived.covariance

    def _mean_variances(self, x: Matrix) -> Array:
        covariance, variances = self._covariance(), np.empty(x.shape[0])
        for rows, block in centred_blocks(x, self._fit.reduction.mean):
            through = block @ covariance[1:, 1:] + 2 * covariance[0, 1:]
            variances[rows] = covariance[0, 0] + (through * block).sum(axis=1)
        return variances

    def _learn_intervals(self, methods: Sequence[str]) -> list[Unavailable]:
        """Learn the errors of new rows under these rules. Returns the refits that failed."""
        known, failures = self._derived.intervals, list[Unavailable]()
        if not (methods := [method for method in methods if method not in known]):
            return failures
        if formula := self._fit.estimator.error_sizes(self._checked()):
            known["linear"] = formula
            return failures
        data = self.model.data.require_in_memory("get_prediction")
        cv = CrossValidation(data, self._plan, is_outer=True)
        work = partial(_fold_predictions, self._request, methods, cv)
        folds = run_tasks(work, range(len(cv.folds)), None, "folds")
        rows = np.concatenate(cv.folds.tests)
        for method, pieces in zip(methods, zip(*folds, strict=True), strict=True):
            if failed := [own for own in pieces if isinstance(own, Unavailable)]:
                failures += failed
                continue
            mean_variance = None
            if method == "linear" and not isinstance(self._errors(), str):
                mean_variance = float(weighted_mean(self._mean_variances(data.x), data.weights))
            errors = data.y[rows] - np.concatenate(pieces)[:, 0]
            known[method] = ErrorSizes.observed(errors, data.frequencies[rows], mean_variance)
        return failures

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        self._errors()
        with suppress(Unavailable):
            self._response.require_numbers("An interval")
            self._learn_intervals(list(self._derived.rules))
            self._covariance()

    def _add_coefficients(self, summary: Summary, title: str) -> None:
        rows, alpha = np.append(0, summary.shown + 1), summary.alpha
        coefficients = self.predictor("linear").coefficients()[rows, 0]
        columns: dict[str, Any] = {"coef": coefficients}
        if isinstance(errors := self._errors(), str):
            summary.notes.append(errors)
        else:
            se = errors.params[rows, 0]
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
        body = list(zip(self._schema.param_names[rows], *columns.values(), strict=True))
        summary.add_rows(title + summary.suffix, list(columns), body)


def _fixed(values: Array, places: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.{places}f}" for value in values]


def _fold_predictions(
    estimator: Estimator, methods: list[str], cv: CrossValidation, k: int
) -> list[Array | Unavailable]:
    return refit_and_predict(estimator, methods, cv.fold(k))
