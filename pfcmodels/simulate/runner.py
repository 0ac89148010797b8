"""Every method of the paper's tables, and the Bayes fit, on every scenario."""

from collections.abc import Sequence
from functools import partial
from importlib.resources import files

import numpy as np
import pandas as pd

from ..comparison import METHODS
from ..data.bases import Linear
from ..data.dataset import Data
from ..data.responses import Numbers
from ..fitting.linear.pls import PLS
from ..numerics.blocks import spans
from ..numerics.checks import check_choice, check_count
from ..numerics.threads import one_blas_thread, run_tasks
from ..selection.folds import Plan
from .generator import SCENARIOS, Scenario, draw, lower_bound, prediction_error

_METHODS = {**METHODS, "pls1": PLS(ncomp=1)}
DEFAULT_METHODS = ("ols", "lasso", "ridge", "pls", "pls1", "pfc", "sparse_pfc", "bayes_pfc")


def published() -> pd.DataFrame:
    """The mean prediction errors and their standard errors in the paper's Tables 4.4 to 4.12.

    Returns
    -------
    DataFrame
        A row for each table, scenario and method.
    """
    with files(__package__).joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, dtype={"table": str})


def study(
    replications: int = 100,
    scenarios: Sequence[Scenario] = SCENARIOS,
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Repeat the paper's simulation study.

    Each replication's error is the exact expectation over new rows, so it cannot fall below the
    bound by the luck of a test set. OLS is left out where p ≥ n.

    Parameters
    ----------
    replications : int
    scenarios : sequence of Scenario
    methods : sequence of str
        Those of `compare`, and "pls1" for one-component PLS.
    seed : int
    n_jobs : int, optional
        joblib's workers. The numbers do not depend on it.

    Returns
    -------
    DataFrame
        By scenario and method: the mean error `pe`, its `se`, the paper's figures, the `bound`.

    References
    ----------
    Pai and Adragni. Prediction Performance of Single Index Principal Fitted Component Model.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> table = pm.simulate.study(2, pm.simulate.SCENARIOS[:1], ["pfc"])
    >>> bool(table.loc[0, "pe"] > table.loc[0, "bound"])
    True
    """
    for method in methods:
        check_choice("methods", method, _METHODS)
    runs = range(check_count("replications", replications, 2))
    tasks = [
        (Scenario(*scenario), runs[batch])
        for scenario in scenarios
        for batch in spans(len(runs), 10)
    ]
    batches = run_tasks(
        partial(_replicate, methods=tuple(methods), seed=seed), tasks, n_jobs, "study"
    )
    keys = [*Scenario._fields, "method"]
    errors = pd.DataFrame([row for batch in batches for row in batch], columns=[*keys, "pe"])
    table = errors.groupby(keys, sort=False)["pe"].agg(pe="mean", se="sem").reset_index()
    paper = published().rename(columns={"pe": "published_pe", "se": "published_se"})
    table = table.merge(paper.drop(columns="table"), on=keys, how="left")
    cells = (Scenario(*row) for row in table[keys[:-1]].itertuples(index=False))
    return table.assign(bound=[lower_bound(cell.gamma, cell.beta) for cell in cells])


def _replicate(task: tuple[Scenario, range], methods: tuple[str, ...], seed: int) -> list[tuple]:
    (scenario, runs), rows = task, []
    gamma, key = scenario.gamma, list(repr(tuple(map(str, scenario))).encode())
    with one_blas_thread():
        for run in runs:
            seeds = np.random.SeedSequence([seed, run, *key])
            y, x = draw(scenario.n, scenario.beta * gamma, sigma=1.0, sigma_y=1.0, seed=seeds)
            data = Data(x, y, x[:, :0], None, Numbers("y")).with_basis(Linear())
            for method in methods:
                if method != "ols" or scenario.p < scenario.n:
                    fitted = _METHODS[method].fit(data, Plan(n_jobs=1))
                    params = fitted.predictor("linear").coefficients()[:, 0]
                    rows.append((*scenario, method, prediction_error(params, gamma, scenario.beta)))
    return rows
