"""`fit_auto()` against the best tool for each data set, by nested five-fold cross-validation.

It needs CatBoost. If PFCMODELS_CACHE names a folder, the peers' results are kept there and reused.
Times are CPU seconds for a fit and its predictions.
"""

import json
import os
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

import pfcmodels as pm
from pfcmodels.simulate.generator import SCENARIOS, draw

from .nonlinear_data import KINDS, distinct_rows
from .nonlinear_peers import PEERS, catboost
from .real_data import available

NUMERIC = ("tables", "spectra", "omics")
NEW_ROWS = 2000


def automatic(x, y, new, features=None):
    response = pd.Categorical(y) if y.dtype.kind == "U" else y
    return pm.PFCModel(response, x, features=features).fit_auto(n_jobs=1).predict(new)


def cross_validated(method, x, y):
    """The mean squared error, or the percent misclassified; and the time for one fold."""
    is_class = y.dtype.kind == "U"
    folds = (StratifiedKFold if is_class else KFold)(5, shuffle=True, random_state=2027)
    predicted, start = np.empty_like(y), time.process_time()
    for train, test in folds.split(x, y):
        predicted[test] = method(x[train], y[train], x[test])
    error = 100 * np.mean(predicted != y) if is_class else np.mean((predicted - y) ** 2)
    return float(error), (time.process_time() - start) / 5


def peer_results(kind, name, x, y):
    folder = os.environ.get("PFCMODELS_CACHE")
    path = folder and Path(folder, f"{name}.json")
    if path and path.exists():
        return json.loads(path.read_text())
    with warnings.catch_warnings(action="ignore"):
        results = {own: cross_validated(method, x, y) for own, method in PEERS[kind].items()}
    if path:
        path.write_text(json.dumps(results))
    return results


def measured(kind):
    """For each set: its labels, and each method's error and time."""
    for group, name, *given in available(KINDS[kind]):
        x, y = distinct_rows(*given)
        y = y.astype(str if kind == "classes" else float)
        ours = cross_validated(automatic, x, y)
        labels = {"data": name, "group": group, "n × p": "{:,} × {:,}".format(*x.shape)}
        yield labels, ours, peer_results(kind, name, x, y)


def regression_table():
    rows = []
    for kind in NUMERIC:
        for labels, (error, seconds), peers in measured(kind):
            best = min(peers, key=lambda own: peers[own][0])
            scores = {"fit_auto": error, "best peer": best, "ratio": error / peers[best][0]}
            times = {"seconds": seconds, "CatBoost's": peers.get("CatBoost", [np.nan] * 2)[1]}
            rows.append({"kind": kind, **labels, **scores, **times})
    return pd.DataFrame(rows)


def by_group(table):
    return [*table.groupby("group"), ("all", table)]


def summary(table):
    parts = [(kind, table[table["kind"] == kind]) for kind in NUMERIC]
    rows = [
        [kind, group, len(own), geometric_mean(own["ratio"]), *own["ratio"].agg(["median", "max"])]
        for kind, part in [*parts, ("all", table)]
        for group, own in by_group(part)
    ]
    names = ["kind", "group", "sets", "geometric mean", "median", "worst"]
    return pd.DataFrame(rows, columns=names)


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def class_table():
    table = pd.DataFrame(
        {**labels, "fit_auto": ours[0], **{name: own[0] for name, own in peers.items()}}
        for labels, ours, peers in measured("classes")
    )
    means = [["**mean**", group, "", *own.iloc[:, 3:].mean()] for group, own in by_group(table)]
    return pd.concat([table, pd.DataFrame(means, columns=table.columns)])


def linear_truth(n, p, active, noise, seed):
    """A linear model on predictors that share a factor."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    mean = x[:, :active] @ rng.normal(size=active)
    return mean / mean.std() + noise * rng.normal(size=n), x


def cost_of_choice():
    """Where a linear fit is right: the error on new rows, over that with features="linear"."""
    paper = [(s.n, partial(draw, s.n + NEW_ROWS, s.beta * s.gamma, 1, 1)) for s in SCENARIOS]
    shapes = [(40, 5, 5), (100, 10, 3), (100, 30, 30), (300, 10, 10), (60, 100, 5), (200, 50, 5)]
    linear = [
        (n, partial(linear_truth, n + NEW_ROWS, p, active, noise))
        for n, p, active in shapes
        for noise in (0.3, 1.0)
    ]

    def errors(n, y, x):
        predictions = (automatic(x[:n], y[:n], x[n:], own) for own in (None, "linear"))
        return [np.mean((own - y[n:]) ** 2) for own in predictions]

    rows = []
    for name, cells in (("the paper's scenarios", paper), ("linear models", linear)):
        ratios = [
            np.divide(*np.sum([errors(n, *make([2027, k, run])) for run in range(5)], axis=0))
            for k, (n, make) in enumerate(cells)
        ]
        rows.append([name, len(cells), np.mean(ratios), max(ratios)])
    return pd.DataFrame(rows, columns=["data", "cells of 5 runs", "mean ratio", "worst"])


def large():
    """Friedman's first function, among 50 predictors. The noise has variance 1."""
    rng, n = np.random.default_rng(0), 100_000
    x = rng.uniform(size=(n + 10_000, 50))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    y += rng.normal(size=len(y))

    def timed(method):
        start = time.process_time()
        error = np.mean((method(x[:n], y[:n], x[n:]) - y[n:]) ** 2)
        return error, time.process_time() - start

    rival = timed(lambda x, y, new: catboost().fit(x, y).predict(new))
    tracemalloc.start()
    ours, peak = timed(automatic), tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    rows = [["fit_auto", *ours, peak], ["CatBoost", *rival, np.nan]]
    return pd.DataFrame(rows, columns=["100,000 × 50", "error", "seconds", "peak MB allocated"])


def tables():
    table = regression_table()
    yield "best peer", table
    yield "best peer summary", summary(table)
    times = table.loc[table["kind"] == "tables", ["seconds", "CatBoost's"]].mean()
    yield "best peer times", times.to_frame().T
    yield "best peer classes", class_table()
    yield "cost of choice", cost_of_choice()
    yield "large nonlinear", large()
