"""The outcome of `cross_validate` for classes, and for censored times."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data.censored import Censored
from ..data.responses import Response
from ..inference.errors.sandwich import standard_error_of_mean
from ..plots.held_out import draw_classes
from ..plots.responses import draw_risk_groups
from ..selection.measures import Predictions, auc
from .held_out import HeldOutResults
from .labels import as_labels
from .summary import Report, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class HeldOutClasses(HeldOutResults):
    """`HeldOutResults` for a class response, which have `probabilities` and `confusion`."""

    @property
    def probabilities(self) -> pd.DataFrame:
        """For a class response, the held-out probability of each class."""
        return pd.DataFrame(self._values, self.observed.index, self._schema.class_index, copy=True)

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with any weights: observed classes in rows, and predicted ones in columns."""
        classes = self._schema.class_index
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (self._y, self._schema.kind.decode(self._values)), self._weights)
        table = pd.DataFrame(counts, classes.rename("observed"), classes.rename("predicted"))
        return table if (self._weights % 1).any() else table.astype(int)

    def _observed(self) -> pd.Series:
        return as_labels(self._schema, self._y, self.folds.index)

    def _draw(self, ax: Any, kind: str | None) -> "Figure":
        kinds = ["roc", "calibration"] if kind is None else [kind]
        return draw_classes(self._values, self._y, self._weights, self._response, kinds, ax)

    def _metrics(self) -> pd.Series:
        own, counts = Predictions(self._values, self._values, self._values), self.confusion
        metrics = {
            "accuracy": np.trace(counts) / self._weights.sum(),
            "balanced_accuracy": self._sensitivities().mean(),
            **own.measures(self._response, self._y, self._weights),
        }
        return pd.Series(metrics, name=self._schema.response, dtype=float)

    def _sensitivities(self) -> pd.Series:
        """NaN for a class that was never held out."""
        counts = self.confusion
        return np.diag(counts) / counts.sum(axis=1)

    def _describe(self, report: Report) -> None:
        counts, classes = self.confusion, self._schema.class_index
        title = "Confusion table: observed in rows, predicted in columns"
        report.add_rows(title, list(classes), list(counts.itertuples(name=None)))
        table = counts.to_numpy()
        others, wrong = table.sum() - table.sum(axis=1), table.sum(axis=0) - table.diagonal()
        specificities = 1 - wrong / np.where(others, others, np.nan)
        areas = [auc(own, self._y == k, self._weights) for k, own in enumerate(self._values.T)]
        rows = zip(classes, self._sensitivities(), specificities, areas, strict=True)
        report.add_rows(
            "Each class against the rest", ["sensitivity", "specificity", "AUC"], list(rows)
        )
        if len(classes) > 2:
            report.notes.append("The overall AUC is the mean of the classes' own.")
        spread = pd.Series(self.folds.to_numpy()).groupby(self._y).nunique()
        if len(alone := classes.take(spread.index[spread == 1])) and self._rows[0] == self._rows[1]:
            report.notes.append(
                f"All rows of {listed(alone)} fall in one fold, whose fit never saw that class. "
                "They are always missed, and inflate the log loss."
            )


class HeldOutTimes(HeldOutResults):
    """`HeldOutResults` for censored times, whose `predictions` are risk scores."""

    def _observed(self) -> pd.DataFrame:
        return pd.DataFrame(self._response.observed(self._y), self.folds.index, ["time", "event"])

    def _metrics(self) -> pd.Series:
        errors = self._response.errors(self._values, self._y, self._weights, self._folds)
        error = np.average(errors, weights=self._weights)
        # A row that is held out several times gets the mean of its values.
        rows, codes = self._held, np.unique(self._positions, return_inverse=True)[1]
        each = np.bincount(codes, errors - error) / np.bincount(codes)
        se = standard_error_of_mean(each[:, None], rows)[0]
        return pd.Series({"concordance": 1 - error, "concordance_se": se}, name=self._response.name)

    def _describe(self, report: Report) -> None:
        report.notes.append(
            "Concordance is the chance that, of two rows in a fold, the one with the higher risk "
            f"has the earlier event. The rows hold {self.observed['event'].sum():,.0f} events."
        )

    def _draw(self, ax: Any, kind: str | None) -> "Figure":
        title = f"held-out risk (C = {self.metrics['concordance']:.3f})"
        risk, outcomes = self._values[:, 0], self.observed.to_numpy()
        return draw_risk_groups(risk, outcomes, self._weights, title, ax)


def held_out_kind(response: Response) -> type[HeldOutResults]:
    if response.is_discrete:
        return HeldOutClasses
    return HeldOutTimes if isinstance(response, Censored) else HeldOutResults
