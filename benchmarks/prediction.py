"""Nested cross-validation of the linear `fit_auto()` and its linear rivals on real data."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pfcmodels as pm

from .real_data import CLASSIFICATION, REGRESSION, loaded

RIVALS = {"ridge": pm.RidgeModel, "LASSO": pm.LassoModel, "PLS": pm.PLSModel}
CLASSIFIERS = {
    "shrinkage LDA": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "logistic": make_pipeline(
        StandardScaler(), LogisticRegressionCV(cv=5, scoring="neg_log_loss", max_iter=1000)
    ),
}


def regression_losses(x, y, train, test):
    fits = [pm.PFCModel(y[train], x[train], features="linear").fit_auto(n_jobs=1)]
    fits += [model(y[train], x[train]).fit(n_jobs=1) for model in RIVALS.values()]
    return np.transpose([(fit.predict(x[test]) - y[test]) ** 2 for fit in fits])


def classification_losses(x, y, train, test):
    model = pm.PFCModel(pd.Categorical(y[train]), x[train], features="linear")
    predicted = [model.fit_auto(n_jobs=1).predict(x[test])]
    with warnings.catch_warnings(action="ignore"):
        predicted += [
            model.fit(x[train], y[train]).predict(x[test]) for model in CLASSIFIERS.values()
        ]
    return np.transpose([np.asarray(labels) != y[test] for labels in predicted])


def errors(groups, losses, splitter, names):
    """Ten outer folds, drawn three times for sets of under 300 rows."""
    rows = []
    for group, sets in groups.items():
        for name, load in sets.items():
            if not (found := loaded(name, load)):
                rows.append([name, group, "missing"] + [np.nan] * len(names))
                continue
            x, y = found
            splits = splitter(
                n_splits=10, n_repeats=3 if len(y) < 300 else 1, random_state=2027
            ).split(x, y)
            folds = Parallel(-1)(delayed(losses)(x, y, *split) for split in splits)
            rows.append(
                [name, group, "{:,} × {:,}".format(*x.shape), *np.vstack(folds).mean(axis=0)]
            )
    return pd.DataFrame(rows, columns=["data", "group", "n × p", *names])


def by_group(table):
    return [*table.dropna().groupby("group"), ("all", table.dropna())]


def tables():
    table = errors(REGRESSION, regression_losses, RepeatedKFold, ["fit_auto", *RIVALS])
    table["ratio to best"] = table["fit_auto"] / table[list(RIVALS)].min(axis=1)
    yield "real data", table
    ratios = [(group, own["ratio to best"]) for group, own in by_group(table)]
    rows = [
        [group, len(own), np.exp(np.log(own).mean()), own.median(), own.max()]
        for group, own in ratios
    ]
    columns = ["group", "sets", "geometric mean", "median", "worst"]
    yield "real data summary", pd.DataFrame(rows, columns=columns)

    names = ["fit_auto", *CLASSIFIERS]
    table = errors(CLASSIFICATION, classification_losses, RepeatedStratifiedKFold, names)
    table[names] *= 100
    means = [["**mean**", group, "", *own[names].mean()] for group, own in by_group(table)]
    yield "classes", pd.concat([table, pd.DataFrame(means, columns=table.columns)])
