"""Does PFC predict better than OLS, ridge, LASSO and PLS on this data?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .data.dataset import Data
from .design import RowOptions, Schema, read_formula
from .docstrings import documented
from .fitting.estimator import Estimator, refit_and_predict
from .fitting.linear.ols import OLS
from .fitting.linear.penalised import Lasso, Ridge
from .fitting.linear.pls import PLS
from .fitting.nonlinear.estimator import automatic
from .fitting.pfc.automatic import Automatic
from .fitting.pfc.bayes import Bayes
from .fitting.pfc.isotropic import Isotropic
from .fitting.pfc.threshold import Thresholded
from .inference.errors.sandwich import standard_error_of_mean
from .models.pfc import PFCModel
from .models.plans import CVRule, read_plan
from .numerics.checks import Unavailable, check_choice
from .numerics.linalg import weighted_mean
from .numerics.record import Array
from .numerics.threads import one_blas_thread, run_tasks
from .plots.canvas import plot
from .plots.tuning import draw_error_bars
from .results.summary import Report, design_notes
from .selection.folds import DEFAULT_FOLDS, Folds
from .selection.validation import CrossValidation

METHODS: dict[str, Estimator] = {
    "pfc": Isotropic(),
    "sparse_pfc": Thresholded(plain=Isotropic()),
    "bayes_pfc": Bayes(plain=Isotropic()),
    "auto_pfc": automatic(Automatic(), None, preprocesses=True),
    "ols": OLS(),
    "ridge": Ridge(),
    "lasso": Lasso(),
    "pls": PLS(),
}


class Comparison:
    """Held-out errors of several methods on the same folds.

    Attributes
    ----------
    table : DataFrame
        One row per method, best first: `error` (mean squared error, or the share misclassified)
        with its `se`; `difference` from the best with its paired `difference_se`; and, for a
        method that cannot apply, the `reason`.
    losses : DataFrame
        Each held-out row's loss under each method.
    """

    def __init__(
        self, schema: Schema, nfolds: int, losses: pd.DataFrame, rows: Data, reasons: dict[str, str]
    ) -> None:
        self.losses, self._schema, self._nfolds = losses, schema, nfolds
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
        table = pd.DataFrame(columns, losses.columns).sort_values("error", kind="stable")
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
        report.add_rows(f"Held-out {self._measure}", header, list(ran.itertuples()))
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


@documented
def compare(
    formula: str,
    data: Any,
    methods: Sequence[str] | None = None,
    *,
    cv: Any = 10,
    rule: CVRule = "min",
    seed: int | None = 0,
    n_jobs: int | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str = "drop",
) -> Comparison:
    """Cross-validate several methods on the same outer folds, with all tuning nested inside.

    Parameters
    ----------
    {formula}
    methods : sequence of str, optional
        From "pfc" (the paper's isotropic model), "sparse_pfc", "bayes_pfc", "auto_pfc", "ols",
        "ridge", "lasso" and "pls". The default is all.
    {cv}
    n_jobs : int, optional
        joblib's workers, for the outer folds.
    {formula rows}

    Returns
    -------
    Comparison

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, chapter 7.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.compare("fat ~ . - water - protein", pm.datasets.tecator(), ["pfc", "ridge"]).best
    'ridge'
    """
    names = list(
        dict.fromkeys(
            [methods] if isinstance(methods, str) else METHODS if methods is None else methods
        )
    )
    for name in names:
        check_choice("methods", name, METHODS)
    model = PFCModel(
        read_formula(
            formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
        ),
        None,
        structure="isotropic",
    )
    rows = model.data.require_in_memory("compare()")
    outer = CrossValidation(rows, read_plan(model, cv, rule, seed, 1), is_outer=True)
    folds = outer.folds
    for train, test in folds if model.schema.classes else ():
        if not np.ptp(rows.y[train]):
            rare = model.endog[test[rows.y[test] != rows.y[train[0]]][0]]
            raise ValueError(
                f"All rows of the class {rare!r} fall in one fold, which leaves one class to train "
                "on. Cross-validation needs that class in at least two rows, or groups."
            )
    outcomes = run_tasks(partial(_fold, outer, names), range(len(folds)), n_jobs, "folds")

    tested, losses, reasons = np.concatenate(folds.tests), {}, {}
    for name, pieces in zip(names, zip(*outcomes, strict=True), strict=True):
        if failures := [own for own in pieces if isinstance(own, Unavailable)]:
            reasons[name] = failures[0].named(model.schema.names)
            continue
        errors = rows.response.errors(np.concatenate(pieces), rows.y[tested])
        # A row that is held out repeatedly is still one observation.
        losses[name] = pd.Series(errors).groupby(tested).mean()
    if not losses:
        raise ValueError(f"No method applies. {' '.join(f'{k}: {v}' for k, v in reasons.items())}")
    once = np.unique(tested)
    table = pd.DataFrame(losses).set_axis(model.sample.index[once])
    return Comparison(model.schema, len(folds), table, rows.responses(once), reasons)


def _fold(outer: CrossValidation, names: list[str], k: int) -> list[Array | Unavailable]:
    """Each method's predictions for one fold, or the reason why it has none."""
    fold = outer.fold(k)
    if not isinstance(outer.plan.cv, Folds):
        fold = replace(fold, plan=replace(fold.plan, cv=DEFAULT_FOLDS))
    with one_blas_thread():
        return [refit_and_predict(METHODS[name], [None], fold)[0] for name in names]
