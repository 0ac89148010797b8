"""The outcome of `cross_validate`: held-out predictions, their measures, summary and plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ..design import Schema
from ..fitting.outliers import Outliers
from ..numerics.checks import check_choice
from ..numerics.record import Array
from ..plots.held_out import draw_predicted
from ..plots.responses import draw_responses
from ..selection.measures import pooled_rows
from ..selection.validation import CrossValidation
from .labels import as_response, not_classes, require_measured
from .summary import Report, cell, design_notes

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
    "rps": "Ranked probability score",
    "concordance": "Concordance",
    "concordance_se": "Its standard error",
}


class HeldOutResults:
    """Predictions of rows by fits that did not see them.

    The rows are in their own order. One that `cv` holds out several times appears that often, and
    still counts once in the measures. One that it never holds out does not appear.

    Attributes
    ----------
    predictions : Series or DataFrame
        As from `predict`.
    observed : Series or DataFrame
        The response in the same rows.
    folds : Series
        The fold that held each row out, from 0.
    metrics : Series or DataFrame
        Of all folds' predictions together, with any weights. For numbers: `rmse`, `rsquared`,
        `bias` (the mean of predicted less observed), `rpd` (the response's standard deviation,
        with divisor n − 1, over `rmse`) and `mae`. For classes: `accuracy`, `balanced_accuracy`,
        `auc` (beyond two classes, the mean of each against the rest) and `log_loss`; and if
        they are ordered, the ranked probability score `rps`. Several responses have a column each.
        For censored times: `concordance`, of pairs within a fold, and `concordance_se`.
    metrics_kept : Series or DataFrame
        The same without the `outliers` of a robust fit, whose errors can swamp all others.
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
        outliers: Outliers | None = None,
        left_out: Array | None = None,
    ) -> None:
        """Made by `cross_validate`, from each fold's predicted targets.

        The rows at the positions `left_out` are ignored.
        """
        data, (tested, weights) = cv.data, pooled_rows(cv)
        order, sizes = np.argsort(tested, kind="stable"), list(map(len, pieces))
        order = order if left_out is None else order[~np.isin(tested[order], left_out)]
        rows, once = tested[order], np.unique(tested[order])
        self._schema, self._title, self._nfolds = schema, title, len(pieces)
        self._y, self._values = data.y[rows], np.concatenate(pieces)[order]
        self._weights, self._rows = weights[order], (len(once), len(data.y))
        self._held, self._positions = data.responses(once), rows
        self.nobs = float(len(once) if data.counts is None else data.counts[once].sum())

        self._response, self._folds = data.response, np.arange(len(sizes)).repeat(sizes)[order]
        self.predictions = as_response(schema, self._values.copy(), index[rows])
        self.folds = pd.Series(self._folds, index[rows], name="fold", copy=True)
        self.observed = self._observed()
        self.metrics = self.metrics_kept = self._metrics()
        count = int(np.isin(once, outliers.rows).sum()) if outliers else 0
        # If only outliers were held out, no row would be left for `metrics_kept`.
        self._noutliers = count if count < len(once) else 0
        if outliers and self._noutliers:
            self.metrics_kept = type(self)(
                schema, title, index, cv, pieces, None, outliers.rows
            ).metrics

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """`observed` less `predictions`, for numeric responses."""
        require_measured(self._schema, "resid", "For classes, see confusion.")
        residuals = self.observed - self.predictions.to_numpy()
        return residuals if residuals.ndim > 1 else residuals.rename("resid")

    @property
    def probabilities(self) -> pd.DataFrame:
        """For a class response, the held-out probability of each class."""
        raise not_classes(self._schema, "probabilities")

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with any weights: observed classes in rows, and predicted ones in columns."""
        raise not_classes(self._schema, "confusion")

    def summary(self) -> Report:
        """The measures for a report, and for classes the confusion table.

        Returns
        -------
        Summary
        """
        report, schema, (held, total) = Report(), self._schema, self._rows
        facts = {"Response": schema.response, "Rows held out": f"{self.nobs:.10g}"}
        sizes = {"Dropped (missing)": schema.dropped, "Predictors": schema.width}
        each = self.metrics.items() if self.metrics.ndim == 1 else ()
        report.add_facts(
            f"Cross-Validation of {self._title}",
            {**facts, **sizes, "Outer folds": self._nfolds},
            {_MEASURES[name]: cell(value) for name, value in each},
        )
        report.lead = design_notes(schema)
        self._describe(report)
        if self._noutliers:
            pairs = self.metrics_kept.items() if self.metrics.ndim == 1 else ()
            kept = ", ".join(f"{_MEASURES[name]} {cell(own)}" for name, own in pairs)
            report.notes.append(
                f"The measures count the fit's outliers, {self._noutliers:,} of the rows. Without "
                f"them (`metrics_kept`){': ' * bool(kept)}{kept}."
            )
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
        """Predicted against observed; ROC and calibration curves; or survival by risk group.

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
            if self._schema.classes is None:
                raise not_classes(self._schema, f"kind={kind!r}")
        return self._draw(ax, kind)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _observed(self) -> pd.Series | pd.DataFrame:
        values, names = self._response.observed(self._y), self._response.names
        if values.ndim > 1:
            return pd.DataFrame(values, self.folds.index, list(names))
        return pd.Series(values, self.folds.index, name=names[0], copy=True)

    def _metrics(self) -> pd.Series | pd.DataFrame:
        pairs = zip(
            *(pd.DataFrame(own).to_numpy().T for own in (self.observed, self.predictions)),
            strict=True,
        )
        table = pd.DataFrame([self._of_numbers(*pair) for pair in pairs], self._response.names).T
        return table if table.shape[1] > 1 else table.iloc[:, 0]

    def _of_numbers(self, y: Array, predicted: Array) -> dict[str, float]:
        seen = ~np.isnan(y)
        y, errors, weights = y[seen], (predicted - y)[seen], self._weights[seen]
        shares, n = weights / weights.sum(), self.nobs * (weights.sum() / self._weights.sum())
        square, variance = shares @ errors**2, shares @ (y - shares @ y) ** 2
        # The rows that were held out may all have one response, and a fit may be exact.
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "rmse": np.sqrt(square),
                "rsquared": 1 - square / variance if (y != y[:1]).any() else np.nan,
                "bias": shares @ errors,
                "rpd": np.sqrt(variance * n / (n - 1) / square),
                "mae": shares @ np.abs(errors),
            }

    def _describe(self, report: Report) -> None:
        if self.metrics.ndim > 1:
            header = [_MEASURES[name] for name in self.metrics.index]
            report.add_rows("Each response", header, list(self.metrics.T.itertuples(name=None)))
        report.notes.append(
            "Bias is the mean of predicted less observed. RPD is the response's standard "
            "deviation over the RMSE."
        )

    def _draw(self, ax: Any, kind: str | None) -> "Figure":
        lines = "RMSE {rmse:.3g}\nR² {rsquared:.3f}\nbias {bias:.2g}\nRPD {rpd:.3g}"
        facts = [lines.format(**own) for _, own in pd.DataFrame(self.metrics).items()]
        rows = self.observed.to_numpy(), self.predictions.to_numpy()
        if len(facts) == 1:
            return draw_predicted(*rows, self._schema.response, facts[0], ax)
        return draw_responses(*rows, self._response.names, facts, ", held out", ax)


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
