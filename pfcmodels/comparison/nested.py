"""Nested cross-validation of several methods on the same outer folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ..data.censored import Censored
from ..design import RowOptions, read_formula
from ..docstrings import documented
from ..models.pfc import PFCModel
from ..models.plans import CVRule
from ..numerics.checks import Unavailable
from ..numerics.threads import run_tasks
from ..results.held_out import require_two_classes
from ..selection.folds import DEFAULT_FOLDS, Folds
from ..selection.measures import Predictions, pooled_rows
from ..selection.validation import CrossValidation
from .methods import Method, read_methods
from .table import Comparison


@documented
def compare(
    formula: str,
    data: Any,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    preprocess: Any = None,
    cv: Any = 10,
    rule: CVRule = "min",
    seed: int | None = 0,
    n_jobs: int | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> Comparison:
    """Cross-validate several methods on the same outer folds, with all tuning nested inside.

    Parameters
    ----------
    {formula}
    methods : sequence or mapping, optional
        Names and scikit-learn estimators or pipelines, or a mapping from labels to those. The
        names are "pfc" (the paper's isotropic model), "sparse_pfc", "bayes_pfc", "auto_pfc" and
        "pls" (PLS-DA, for classes); for numbers "ols", "ridge" and "lasso"; and for classes
        "lda", whose covariance is shrunk if it is singular or has under two rows per predictor.
        The default is all that suit the response. For censored times, "ridge", "lasso" and "pls"
        predict the same normal score as PFC does.

        An estimator is cloned for each fold, with `seed` for any `random_state` that is None.
        It gets a data frame of the coded predictors and then the covariates, with "_" for any
        bracket, quote, colon or comma in their names, and any weights as `sample_weight`. Its own
        tuning does not see `groups`. Censored times reach it as scikit-survival's records.
    {preprocess}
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
    model = PFCModel(
        read_formula(
            formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
        ),
        None,
        structure="isotropic",
        preprocess=preprocess,
    )
    chosen = read_methods(methods, model)
    rows = model.data.require_in_memory("compare()")
    plan, places = model.plan(cv, rule, seed, 1), np.arange(len(rows.y))
    if isinstance(plan.cv, int):
        places, rows = rows.untallied()
    outer = CrossValidation(rows, plan, is_outer=True)
    folds = outer.folds
    require_two_classes(outer, model.endog[places])
    outcomes = run_tasks(
        partial(_fold, outer, list(chosen.values())), range(len(folds)), n_jobs, "folds"
    )

    (tested, shares), losses, reasons, measures = pooled_rows(outer), {}, {}, {}
    y, response = rows.y[tested], rows.response
    numbers = np.arange(len(folds)).repeat(list(map(len, folds.tests)))
    for name, pieces in zip(chosen, zip(*outcomes, strict=True), strict=True):
        if failures := [own for own in pieces if isinstance(own, Unavailable)]:
            reasons[name] = failures[0].named(model.schema.names)
            continue
        own = Predictions.joined(cast(Sequence[Predictions], pieces))
        errors = response.errors(own.values, y, shares, numbers)
        losses[name] = pd.Series(errors).groupby(tested).mean()
        if response.is_discrete:
            measures[name] = own.measures(response, y, shares)
        elif isinstance(response, Censored):
            measures[name] = {"concordance": 1 - float(np.average(errors, weights=shares))}
    if not losses:
        raise ValueError(f"No method applies. {' '.join(f'{k}: {v}' for k, v in reasons.items())}")
    once = np.unique(tested)
    table = pd.DataFrame(losses).set_axis(model.sample.index[places[once]])
    further, steps = pd.DataFrame(measures).T, model.preprocess or ()
    return Comparison(
        model.schema, len(folds), table, rows.responses(once), reasons, further, steps
    )


def _fold(outer: CrossValidation, methods: list[Method], k: int) -> list[Predictions | Unavailable]:
    """Each method's predictions for one fold, or the reason why it has none."""
    fold = outer.fold(k)
    if not isinstance(outer.plan.cv, Folds):
        fold = replace(fold, plan=replace(fold.plan, cv=DEFAULT_FOLDS))
    return [method(fold) for method in methods]
