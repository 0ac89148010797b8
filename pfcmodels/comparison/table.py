"""The outcome of a comparison: its table, summary and plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.dataset import Data, FeatureMap
from ..design import Schema
from ..inference.errors.sandwich import standard_error_of_mean
from ..numerics.linalg import weighted_mean
from ..numerics.record import Array
from ..plots.canvas import plot
from ..plots.tuning import draw_error_bars
from ..results.summary import Report, design_notes, listed

_FURTHER = {"auc": "AUC", "log_loss": "log loss", "rps": "RPS", "concordance": "concordance"}


class Comparison:
    """Held-out errors of several methods on the same folds.

    Attributes
    ----------
    table : DataFrame
        One row per method, best first: `error` (mean squared error, or the share misclassified)
        with its `se`; `difference` from the best with its paired `difference_se`; and, for a
        method that cannot apply, the `reason`. For classes also `auc` (beyond two classes, the
        mean of each against the rest) and `log_loss`, of all folds' predictions together. They are
        NaN for a rival that gives no scores, or no probabilities. Ordered classes add the ranked
        probability score `rps`. For several responses `error` is the mean of their squared errors,
        each over its variance. For censored times it is 1 − `concordance`.
    losses : DataFrame
        Each held-out row's loss under each method. For censored times, its part in 1 − C.
    """

    _steps: Sequence[FeatureMap] = ()
    """The default serves older pickles, which also lack the measures for classes."""

    def __init__(
        self,
        schema: Schema,
        nfolds: int,
        losses: pd.DataFrame,
        rows: Data,
        reasons: dict[str, str],
        measures: pd.DataFrame,
        steps: Sequence[FeatureMap],
    ) -> None:
        self.losses, self._schema, self._nfolds = losses, schema, nfolds
        self._steps = steps
        self._nobs = float(len(losses) if rows.counts is None else rows.counts.sum())

        def mean_and_se(values: Array) -> tuple[Array, Array]:
            mean = weighted_mean(values, rows.weights)
            return mean, standard_error_of_mean(values - mean, rows)

        values = losses.to_numpy()
        error, se = mean_and_se(values)
        difference, paired = mean_and_se(values - values[:, [error.argmin()]])
        columns = {
            "error": error,
            "se": se,
            "ratio": error / (error.min() or np.nan),
            "difference": difference,
            "difference_se": paired,
        }
        table = pd.DataFrame(columns, losses.columns).join(measures)
        table = table.sort_values("error", kind="stable")
        table = table.reindex([*table.index, *reasons]).rename_axis("method")
        self.table = table.assign(reason=[reasons.get(name, "") for name in table.index])

    @property
    def best(self) -> str:
        """The method with the least error."""
        return self.table.index[0]

    @property
    def _measure(self) -> str:
        return self._schema.kind.error_name

    def summary(self) -> Report:
        """The table for a report.

        Returns
        -------
        Summary
        """
        report, ran = Report(), self.table[self.table["reason"] == ""].drop(columns="reason")
        report.add_facts(
            "Nested Cross-Validation",
            {"Response": self._schema.response, "Outer folds": self._nfolds, "Best": self.best},
            {
                "Rows held out": f"{self._nobs:.10g}",
                "Dropped (missing)": self._schema.dropped,
                "Predictors": self._schema.width,
            },
        )
        report.lead = design_notes(self._schema)
        header = ["error", "std err", "ratio to best", "minus best", "paired std err"]
        if further := {name: label for name, label in _FURTHER.items() if name in ran}:
            ran = ran[["error", "se", *further, "difference", "difference_se"]]
            header = [*header[:2], *further.values(), *header[3:]]
        if "auc" in ran:
            if len(self._schema.class_index) > 2:
                report.notes.append("AUC is the mean over the classes of each against the rest.")
            if len(blank := ran.index[ran["log_loss"].isna()]):
                report.notes.append(f"No probabilities, and so no log loss: {listed(blank)}.")
        report.add_rows(f"Held-out {self._measure}", header, list(ran.itertuples()))
        if self._steps:
            report.notes.append(f"Every method's predictors went through {listed(self._steps)}.")
        report.notes += [
            f"{name} does not apply: {why}" for name, why in self.table["reason"].items() if why
        ]
        report.notes.append(
            "All tuning is repeated inside each fold. A difference of less than two paired "
            "standard errors is weak evidence."
        )
        return report

    @plot
    def plot(self, ax: Any = None) -> Any:
        """Each method's error, with the paired standard error of its difference from the best."""
        ran = self.table[self.table["reason"] == ""]
        label = f"held-out {self._measure} ± 1 paired SE"
        figure = draw_error_bars(list(ran.index), ran["error"], ran["difference_se"], 0, label, ax)
        if ran["ratio"].max() > 10:
            (ax or figure.axes[0]).set_xscale("log")
        return figure

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
