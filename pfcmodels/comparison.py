"""Does PFC predict better than OLS, ridge, LASSO and PLS on this data?"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from . import plots
from .models.base import DEFAULT_FOLDS, Model
from .models.linear import LassoModel, OLSModel, PLSModel, RidgeModel
from .models.pfc import CVRule, PFCModel
from .numerics.checks import check_choice
from .numerics.record import Array
from .numerics.threads import one_blas_thread, run_tasks
from .results.base import Call
from .results.summary import Report
from .selection.folds import Folds

METHODS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "pfc": (PFCModel, "fit", {}),
    "sparse_pfc": (PFCModel, "fit_regularized", {"method": "threshold"}),
    "bayes_pfc": (PFCModel, "fit_regularized", {"method": "bayes"}),
    "auto_pfc": (PFCModel, "fit_auto", {}),
    "ols": (OLSModel, "fit", {}),
    "ridge": (RidgeModel, "fit", {}),
    "lasso": (LassoModel, "fit", {}),
    "pls": (PLSModel, "fit", {}),
}
"""Each method's model, fit method and that method's options."""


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
        self,
        model: Model,
        nfolds: int,
        losses: pd.DataFrame,
        weights: Array,
        reasons: dict[str, str],
    ) -> None:
        self.losses, self._schema, self._nfolds, self._nobs = (
            losses,
            model.schema,
            nfolds,
            weights.sum(),
        )

        def mean_and_se(values: Array) -> tuple[Array, Array]:
            mean = weights @ values / self._nobs
            return mean, np.sqrt(weights @ (values - mean) ** 2 / self._nobs / (self._nobs - 1))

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
        return self.table.index[0]

    @property
    def _measure(self) -> str:
        return "share misclassified" if self._schema.classes else "mean squared error"

    def summary(self) -> Report:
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

    def plot(self, ax: Any = None) -> Any:
        """Each method's error, with the paired standard error of its difference from the best."""
        ran = self.table[self.table["reason"] == ""]
        label = f"held-out {self._measure} ± 1 paired SE"
        figure = plots.error_bars(list(ran.index), ran["error"], ran["difference_se"], 0, label, ax)
        if ran["ratio"].max() > 10:
            (ax or figure.axes[0]).set_xscale("log")
        return figure

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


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
    subset: Any = None,
    missing: str = "drop",
) -> Comparison:
    """Cross-validate every method on the same outer folds, with all tuning nested inside.

    `methods` picks from "pfc", "sparse_pfc", "bayes_pfc", "auto_pfc", "ols", "ridge", "lasso"
    and "pls". `n_jobs` runs the folds through joblib. The rest is as for `pfc` and its `fit`.
    """
    names = list(
        METHODS
        if methods is None
        else dict.fromkeys([methods] if isinstance(methods, str) else methods)
    )
    for name in names:
        check_choice("methods", name, METHODS)
    base = PFCModel.from_formula(formula, data, subset, weights=weights, missing=missing)
    rows, outer = base._rows_for("compare()"), base._call("fit", cv, rule, seed)
    folds = base._plan(outer).folds
    inner = (
        outer.options
        | {"n_jobs": 1}
        | ({} if isinstance(outer.options["cv"], Folds) else {"cv": DEFAULT_FOLDS})
    )
    outcomes = run_tasks(
        partial(_fold, base.sample, names, inner, folds), range(len(folds)), n_jobs, "folds"
    )

    tested, losses, reasons = np.concatenate(folds.tests), {}, {}
    for name, pieces in zip(names, zip(*outcomes, strict=True), strict=True):
        if failures := [piece for piece in pieces if isinstance(piece, str)]:
            reasons[name] = failures[0]
            continue
        values, y = np.concatenate(pieces), rows.y[tested]
        loss = values.argmax(axis=1) != y if rows.nclasses else (values[:, 0] - y) ** 2
        # A row that is held out repeatedly is still one observation.
        losses[name] = pd.Series(loss, dtype=float).groupby(tested).mean()
    if not losses:
        raise ValueError(f"No method applies. {' '.join(f'{k}: {v}' for k, v in reasons.items())}")
    once = np.unique(tested)
    table = pd.DataFrame(losses).set_axis(base.sample.index[once])
    return Comparison(base, len(folds), table, rows.frequencies[once], reasons)


def _fold(
    sample: Any, names: list[str], inner: dict[str, Any], folds: Folds, k: int
) -> list[Array | str]:
    """Each method's predictions for one fold, or the reason why it has none."""
    outcomes: list[Array | str] = []
    with one_blas_thread():
        for name in names:
            model, fit, options = METHODS[name]
            try:
                call = Call(fit, {} if model is OLSModel else inner | options)
                outcomes.append(model(sample, None)._fold_values(call, folds, k))
            except ValueError as error:
                outcomes.append(str(error))
    return outcomes
