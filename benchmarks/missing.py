"""missing="model" against the same fit after scikit-learn's imputers, with 10% of cells missing.

The `design` sets were in view while the method was made, and the `held out` sets were not.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import pfcmodels as pm

from .nonlinear_data import SPECTRA
from .real_data import REGRESSION

SETS = {
    "design": ["Tecator fat", "gasoline", "yarn", "diabetes", "Boston", "Hitters", "US crime"],
    "held out": ["corn", "tablets", "concrete", "College", "body weight", "car prices", "mtcars"],
}
SPECTRAL = SPECTRA["design"] | SPECTRA["held out"]
LOADERS = REGRESSION["design"] | REGRESSION["held out"] | SPECTRAL
SHARE, FOLDS = 0.1, 4
PATTERNS = (15, 16, 17)
"""Seeds of the gaps. On a small set, one pattern can move a ratio by a third."""
CHANNELS = 100
"""Wider spectra are thinned to about so many, or IterativeImputer would take many minutes."""


def modelled(x, y, new):
    return pm.PFCModel(y, x, missing="model").fit(n_jobs=1).predict(new)


def plain(x, y, new):
    return pm.PFCModel(y, x).fit(n_jobs=1).predict(new)


def after(imputer):
    """Columns are standardised for the imputer, without which neighbours are poor in tables."""

    def predict(x, y, new):
        scaler = StandardScaler().fit(x)
        with warnings.catch_warnings(action="ignore"):
            filled = imputer.fit_transform(scaler.transform(x))
            new = imputer.transform(scaler.transform(new))
        return plain(scaler.inverse_transform(filled), y, scaler.inverse_transform(new))

    return predict


def measured(method, x, y):
    """The held-out mean squared error, and the CPU seconds of one fit with its predictions."""
    predicted, start = np.empty(len(y)), time.process_time()
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(x):
        predicted[test] = method(x[train], y[train], x[test])
    return np.mean((predicted - y) ** 2), (time.process_time() - start) / FOLDS


def ratios(x, y, seed):
    """For one pattern of gaps: the error over each rival's, and the time over the iterative's."""
    gappy = np.where(np.random.default_rng(seed).random(x.shape) < SHARE, np.nan, x)
    error, seconds = measured(modelled, gappy, y)
    neighbours = measured(after(KNNImputer()), gappy, y)[0]
    iterative, its_seconds = measured(after(IterativeImputer(random_state=0)), gappy, y)
    errors = [error / own for own in (measured(plain, x, y)[0], neighbours, iterative)]
    return [*errors, seconds / its_seconds]


def row(group, name):
    x, y = LOADERS[name]()
    x, y = x[:, :: max(round(x.shape[1] / CHANNELS), 1)], y.astype(float)
    means = np.exp(np.log([ratios(x, y, seed) for seed in PATTERNS]).mean(axis=0))
    kind = "spectra" if name in SPECTRAL else "table"
    return [name, kind, group, "{} × {}".format(*x.shape), *means]


def tables():
    with threadpool_limits(1):
        rows = [row(group, name) for group, names in SETS.items() for name in names]
    columns = ["MSE / complete", "MSE / KNN", "MSE / iterative", "time / iterative"]
    table = pd.DataFrame(rows, columns=["data", "kind", "set", "n × p", *columns])
    parts = [((kind, "all"), own) for kind, own in table.groupby("kind")]
    parts += [(("all", group), own) for group, own in table.groupby("set")]
    for labels, own in [*parts, (("all", "all"), table.copy())]:
        table.loc[len(table)] = [
            "geometric mean",
            *labels,
            "",
            *np.exp(np.log(own[columns]).mean()),
        ]
    yield "missing cells", table
