"""`get_prediction`, and the held-out errors from which its intervals are learned."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..data.dataset import features
from ..design import is_dask, new_predictors
from ..fitting.estimator import Estimator, refit_and_predict
from ..fitting.missing_predictors import gap_variances
from ..inference.errors.intervals import ErrorSizes
from ..numerics.blocks import centred_blocks
from ..numerics.checks import Unavailable, needs_memory
from ..numerics.linalg import weighted_mean
from ..numerics.record import Array, Matrix
from ..numerics.threads import run_tasks
from ..selection.validation import CrossValidation
from .distances import Distances, Measured
from .intervals import ClassPrediction, Prediction, Predictions
from .labels import as_response, as_table
from .new_rows import checked_scores
from .wald import WaldResults

_GAP_ROWS = 500
"""Enough for a mean."""


class UncertaintyResults(WaldResults):
    """Adds the uncertainty of each prediction."""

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
        self._require_held_out_errors(method)
        predictor, floors = self.predictor(method), self._fit.floor
        found = []
        for k, scale in enumerate(response.scales):
            sizes = self._derived.intervals[_key(method, k)]
            se = np.full(len(values), np.nan)
            df = np.nan
            unseen = gap_variances(predictor, x, k)
            if sizes.mean_variance is not None:
                se, df = np.sqrt(self._mean_variances(x, k) + unseen) * scale, self.df_resid
            # Held-out errors hold an average row's gaps, and a standard error holds the row's own.
            excess = (unseen - self._gap_variance(k)).clip(0) * np.isnan(se) * scale**2
            own = Prediction(
                *measured,
                pd.Series(values[:, k] * scale, index, name="mean"),
                pd.Series(se, index, name="mean_se"),
                df,
                sizes,
                None if floors is None else np.ravel(floors)[k],
                excess,
            )
            found.append(own)
        if len(found) == 1:
            return found[0]
        return Predictions(*measured, dict(zip(response.names, found, strict=True)))

    def _mean_variances(self, x: Matrix, k: int) -> Array:
        """(1, z′)·C·(1, z′)′ for each centred row z, where C is `_covariance` for response k."""
        covariance, variances = self._covariance(), np.empty(x.shape[0])
        covariance = covariance[k] if covariance.ndim > 2 else covariance
        mean = self._fit.reduction.mean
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

    def _require_held_out_errors(self, method: str) -> None:
        if failures := self._learn_held_out_errors([method]):
            raise Unavailable(
                f"Prediction intervals refit the model to folds, and a refit failed: {failures[0]}"
            )

    def _learn_held_out_errors(self, methods: Sequence[str]) -> list[Unavailable]:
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
                self._keep_held_out_errors(method, np.concatenate(pieces)[is_sound], rows[is_sound])
        return failures

    def _keep_held_out_errors(self, method: str, predicted: Array, rows: Array) -> None:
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
        with suppress(Unavailable):
            self._response.require_numbers("An interval")
            self._learn_held_out_errors(list(self._derived.rules))
            self._gap_variance()
            self._covariance()


def _key(method: str, position: int) -> str:
    """Of a rule and a response in `Derived.intervals`. It is part of saved files."""
    return f"{method} {position}" if position else method


def _fold_predictions(
    estimator: Estimator, methods: list[str], cv: CrossValidation, k: int
) -> list[Array | Unavailable]:
    return refit_and_predict(estimator, methods, cv.fold(k))
