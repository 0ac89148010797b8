"""The outcome of `cross_validate`: held-out predictions, their measures, summary and plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from ..design import Schema
from ..numerics.checks import check_choice
from ..numerics.record import Array
from ..plots.held_out import draw_classes, draw_predicted
from ..selection.measures import Predictions, auc, pooled_rows
from ..selection.validation import CrossValidation
from .summary import Report, cell, design_notes, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MEASURES = {
    "rmse": "RMSE",
    "rsquared": "R-squared",
    "bias": "Bias",
    "rpd": "RPD",
    "mae": "Mean absolute error",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
}


class HeldOutResults:
    """Predictions of rows by fits that did not see them.

    The rows are in their own order. One that `cv` holds out several times appears that often, and
    still counts once in the measures. One that it never holds out does not appear.

    Attributes
    ----------
    predictions : Series
        Numbers, or class labels.
    observed : Series
        The response in the same rows.
    folds : Series
        The fold that held each row out, from 0.
    metrics : Series
        Of all folds' predictions together, with any weights. For numbers: `rmse`, `rsquared`,
        `bias` (the mean of predicted less observed), `rpd` (the response's standard deviation,
        with divisor n − 1, over `rmse`) and `mae`. For classes: `accuracy`, `balanced_accuracy`,
        `auc` (beyond two classes, the mean of each against the rest) and `log_loss`.
    nobs : float
        The rows held out, each counted by its frequency.
    """

    def __init__(
        self,
        schema: Schema,
        title: str,
        index: pd.Index,
        cv: CrossValidation,
        pieces: Sequence[Array],
    ) -> None:
        """Made by `cross_validate`, from each fold's predicted targets."""
        data, (tested, weights) = cv.data, pooled_rows(cv)
        order, sizes = np.argsort(tested, kind="stable"), list(map(len, pieces))
        rows, once = tested[order], np.unique(tested)
        self._schema, self._title, self._nfolds = schema, title, len(pieces)
        self._y, self._values = data.y[rows], np.concatenate(pieces)[order]
        self._weights, self._rows = weights[order], (len(once), len(data.y))
        self.nobs = float(len(once) if data.counts is None else data.counts[once].sum())

        def labelled(coded: Array) -> pd.Series:
            values = coded if schema.classes is None else schema.class_index.take(coded)
            return pd.Series(values, index[rows], name=schema.response, copy=True)

        self.predictions = labelled(schema.kind.decode(self._values))
        self.observed = labelled(self._y)
        self.folds = pd.Series(np.arange(len(sizes)).repeat(sizes)[order], index[rows], name="fold")
        metrics = self._of_numbers() if schema.classes is None else self._of_classes()
        self.metrics = pd.Series(metrics, name=schema.response, dtype=float)

    @property
    def resid(self) -> pd.Series:
        """`observed` less `predictions`, for a numeric response."""
        self._schema.kind.require_numbers("resid", "For classes, see confusion.")
        return pd.Series(self._y - self._values[:, 0], self.observed.index, name="resid")

    @property
    def probabilities(self) -> pd.DataFrame:
        """For a class response, the held-out probability of each class."""
        return pd.DataFrame(
            self._values, self.observed.index, self._classes("probabilities"), copy=True
        )

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with any weights: observed classes in rows, and predicted ones in columns."""
        classes = self._classes("confusion")
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (self._y, self._schema.kind.decode(self._values)), self._weights)
        table = pd.DataFrame(counts, classes.rename("observed"), classes.rename("predicted"))
        return table if (self._weights % 1).any() else table.astype(int)

    def summary(self) -> Report:
        """The measures for a report, and for classes the confusion table.

        Returns
        -------
        Summary
        """
        report, schema, (held, total) = Report(), self._schema, self._rows
        facts = {"Response": schema.response, "Rows held out": f"{self.nobs:.10g}"}
        sizes = {"Dropped (missing)": schema.dropped, "Predictors": schema.width}
        report.add_facts(
            f"Cross-Validation of {self._title}",
            {**facts, **sizes, "Outer folds": self._nfolds},
            {_MEASURES[name]: cell(value) for name, value in self.metrics.items()},
        )
        report.lead = design_notes(schema)
        if schema.classes is None:
            report.notes.append(
                "Bias is the mean of predicted less observed. RPD is the response's standard "
                "deviation over the RMSE."
            )
        else:
            self._add_classes(report)
        if held < total:
            report.notes.append(f"{total - held:,} of the {total:,} rows were never held out.")
        if held < len(self._y):
            report.notes.append("A row that was held out several times still counts once.")
        report.notes.append("The whole fit, with any tuning, is repeated inside each fold.")
        return report

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        kind: Literal["roc", "calibration"] | None = None,
    ) -> "Figure":
        """Predicted against observed; or for classes, ROC and calibration curves.

        Parameters
        ----------
        ax : matplotlib Axes or a sequence of them, optional
            Where to draw. The default is a new figure.
        kind : {"roc", "calibration"}, optional
            For classes, one of the two. The default is both, or ROC if `ax` is a single Axes.

        Returns
        -------
        matplotlib Figure
        """
        if kind is not None:
            check_choice("kind", kind, ("roc", "calibration"))
            self._classes(f"kind={kind!r}")
        if self._schema.classes is None:
            lines = "RMSE {rmse:.3g}\nR² {rsquared:.3f}\nbias {bias:.2g}\nRPD {rpd:.3g}"
            facts = lines.format(**self.metrics)
            return draw_predicted(self._y, self._values[:, 0], self._schema.response, facts, ax)
        kinds = ["roc", "calibration"] if kind is None else [kind]
        return draw_classes(self._values, self._y, self._weights, self._schema.kind, kinds, ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _classes(self, what: str) -> pd.Index:
        if self._schema.classes is None:
            raise ValueError(
                f"{what} needs a class response, and {self._schema.response!r} is numeric. Wrap it "
                "in C(), or give it the category dtype."
            )
        return self._schema.class_index

    def _of_numbers(self) -> dict[str, float]:
        y, errors, shares = (
            self._y,
            self._values[:, 0] - self._y,
            self._weights / self._weights.sum(),
        )
        square, variance = shares @ errors**2, shares @ (y - shares @ y) ** 2
        # The rows that were held out may all have one response, and a fit may be exact.
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "rmse": np.sqrt(square),
                "rsquared": 1 - square / variance if np.ptp(y) else np.nan,
                "bias": shares @ errors,
                "rpd": np.sqrt(variance * self.nobs / (self.nobs - 1) / square),
                "mae": shares @ np.abs(errors),
            }

    def _of_classes(self) -> dict[str, float]:
        own, counts = Predictions(self._values, self._values, self._values), self.confusion
        return {
            "accuracy": np.trace(counts) / self._weights.sum(),
            "balanced_accuracy": self._sensitivities().mean(),
            "auc": own.auc(self._y, self._weights),
            "log_loss": own.log_loss(self._y, self._weights),
        }

    def _sensitivities(self) -> pd.Series:
        """NaN for a class that was never held out."""
        counts = self.confusion
        return np.diag(counts) / counts.sum(axis=1)

    def _add_classes(self, report: Report) -> None:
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


def require_two_classes(cv: CrossValidation, labels: Array) -> None:
    """Refuse folds of which one trains on a single class. `labels` holds each row's."""
    y = cv.data.y
    for train, _ in cv.folds if cv.data.response.is_discrete else ():
        if not np.ptp(y[train]):
            rare = labels[y != y[train[0]]][:1].tolist()[0]
            raise ValueError(
                f"All rows of the class {rare!r} fall in one fold, which leaves one class to train "
                "on. Cross-validation needs that class in at least two rows, or groups."
            )
