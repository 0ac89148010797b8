"""`fit_auto` after training on real data in which 5% of the rows were given gross errors.

The `design` sets were in view while the method was designed. The `held out` sets were first run
once it was fixed, though the score for wrong labels was then revised with them in view.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import KFold

import pfcmodels as pm
from pfcmodels.fitting.robust.detection import find_outliers, harmful

from .real_data import CLASSIFICATION, MORE_REGRESSION, REGRESSION, available

SHARE = 0.05
SETS = {group: REGRESSION[group] | CLASSIFICATION[group] for group in REGRESSION}
SETS["design"] |= MORE_REGRESSION
SPOILED = {"Tecator fat", "gasoline", "diabetes", "Boston", "Hitters", "US crime", "wine"}
SPOILED |= {"Tecator protein", "body weight", "car prices", "College", "mtcars", "iris"}
"""These are given errors. The cost on clean rows is measured on every set."""
PLANTED = ("Boston", "Hitters", "College", "body weight")
"""Their predictors are given a known response, to check tests and intervals."""
DRAWS, PREDICTED = 100, 10
"""For each set and noise; and how many of those also give prediction intervals."""
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t on 4 df": lambda rng, n: rng.standard_t(4, n) / np.sqrt(2),
    "exponential": lambda rng, n: rng.exponential(size=n) - 1,
    "normal, with gross errors": lambda rng, n: rng.normal(size=n),
}


def slipped_response(x, y, rows, rng):
    y[rows] *= 10


def shifted_response(x, y, rows, rng):
    y[rows] += rng.choice([-1, 1], len(rows)) * rng.uniform(4, 8, len(rows)) * y.std()


def wrong_class(x, y, rows, rng):
    labels = np.unique(y)
    y[rows] = [rng.choice(labels[labels != own]) for own in y[rows]]


def _columns(x, rows, rng):
    return rng.choice(np.flatnonzero([len(np.unique(own)) > 2 for own in x.T]), len(rows))


def slipped_cell(x, y, rows, rng):
    x[rows, _columns(x, rows, rng)] *= 10


def spike(x, y, rows, rng):
    columns = _columns(x, rows, rng)
    x[rows, columns] += rng.uniform(10, 20, len(rows)) * x.std(axis=0)[columns]


def zeroed_row(x, y, rows, rng):
    x[rows] = 0


IN_NUMBERS = {"y × 10": slipped_response, "y ± 4 to 8 SD": shifted_response}
IN_CLASSES = {"wrong class": wrong_class}
IN_X = {"a cell × 10": slipped_cell, "a spike of 10 to 20 SD": spike, "a zeroed row": zeroed_row}


def losses(x, y, x_new, y_new):
    """Squared error or Brier score by default and with robust=False; whether the two differ."""

    def loss(fit):
        if fit.classes is None:
            return np.square(fit.predict(x_new) - y_new).sum()
        is_own = y_new[:, None] == fit.classes.to_numpy()
        return np.square(fit.predict_proba(x_new).to_numpy() - is_own).sum()

    fit = pm.PFCModel(y, x).fit_auto(n_jobs=1)
    plain = pm.PFCModel(y, x, robust=False).fit_auto(n_jobs=1) if fit.robust else fit
    return loss(fit), loss(plain), fit.robust


def one_fold(x, y, kinds, k, train, test):
    found = [losses(x[train], y[train], x[test], y[test])]
    for number, spoil in enumerate(kinds.values()):
        rng, own_x, own_y = np.random.default_rng([k, number]), x[train], y[train]
        rows = rng.choice(len(train), round(SHARE * len(train)), replace=False)
        spoil(own_x, own_y, rows, rng)
        found.append(losses(own_x, own_y, x[test], y[test]))
    return found


def is_suspected(x, y):
    data = pm.PFCModel(y, x).data
    return harmful(find_outliers(data), data) is not None


def measured(group, name, x, y):
    """Three folds, whose test rows are untouched. Errors are over robust=False's on clean rows."""
    is_number = y.dtype.kind in "iuf"
    # The prefix keeps labels such as "1" from being read as numbers.
    y = y.astype(float) if is_number else np.char.add("class ", y.astype(str))
    kinds = (IN_NUMBERS if is_number else IN_CLASSES) | IN_X if name in SPOILED else {}
    splits = list(KFold(3, shuffle=True, random_state=0).split(x))
    if kinds or any(is_suspected(x[train], y[train]) for train, _ in splits):
        work = delayed(partial(one_fold, x, y, kinds))
        means = np.mean(Parallel(-1)(work(k, *split) for k, split in enumerate(splits)), axis=0)
    else:
        means = [[1.0, 1.0, 0.0]]  # The two calls run the same fit.
    table = pd.DataFrame(means, columns=["default", "plain", "chosen"])
    table[["default", "plain"]] /= table["plain"][0]
    return table.assign(errors=["none", *kinds], data=name, group=group)


def summarised(label, rows):
    means = np.exp(np.log(rows[["default", "plain"]]).groupby(rows["group"]).mean())
    both = np.exp(np.log(rows[["default", "plain"]]).mean())
    worst = rows.iloc[rows["default"].argmax()]
    return {
        "errors": label,
        "sets": rows["data"].nunique(),
        "`fit_auto`": both["default"],
        **means["default"],
        "worst set": f"{worst['default']:.2f} ({worst['data']})",
        "`robust=False`": both["plain"],
        "robust chosen (%)": 100 * rows["chosen"].mean(),
    }


def planted(x, kind, rng):
    """260 real rows, and a linear response whose gross errors are all in the first 200."""
    x, slopes = x[rng.permutation(len(x))[:260]], 0.4 * (np.arange(x.shape[1]) % 3 == 0)
    y = x @ slopes + NOISES[kind](rng, len(x))
    if kind == "normal, with gross errors":
        shifted_response(x, y, np.arange(round(SHARE * 200)), rng)
    return x, y, slopes


def inference(x, kind, seed):
    """Percentages, for each of a robust and a plain fit to the same 200 rows."""
    x, y, slopes = planted(x, kind, np.random.default_rng([seed, *x.shape]))
    for robust in (True, False):
        fit = pm.PFCModel(y[:200], x[:200], structure="unstructured", robust=robust).fit()
        lower, upper = fit.conf_int().to_numpy()[1:].T
        covers = (lower < slopes) & (slopes < upper)
        row = {"noise": kind, "robust": robust, "rows removed": len(fit.outliers) / 2}
        row["zero slopes rejected"] = 100 - 100 * covers[slopes == 0].mean()
        row["other slopes covered"] = 100 * covers[slopes != 0].mean()
        if seed < PREDICTED:
            limits = fit.get_prediction(x[200:]).conf_int(obs=True)
            row["new rows covered"] = 100 * np.mean(
                limits["lower"].lt(y[200:]) & limits["upper"].gt(y[200:])
            )
        yield row


def inference_table():
    loaders, rows = SETS["design"] | SETS["held out"], []
    for name in PLANTED:
        x = loaders[name]()[0]
        x = (x - x.mean(axis=0)) / x.std(axis=0)
        rows += [own for case in product(NOISES, range(DRAWS)) for own in inference(x, *case)]
    return pd.DataFrame(rows).groupby(["noise", "robust"], sort=False, as_index=False).mean()


def tables():
    found = [measured(*own) for own in available(SETS)]
    table = pd.concat(found, ignore_index=True)
    shown = table[table["data"].isin(SPOILED) | (table["chosen"] > 0)]
    print(shown.pivot(index="data", columns="errors", values="default").round(2).to_string())
    is_clean = table["errors"] == "none"
    rows = [summarised(*own) for own in table[~is_clean].groupby("errors", sort=False)]
    rows.append(summarised("**all kinds**", table[~is_clean]))
    rows.append(summarised("**none**", table[is_clean]))
    yield "gross errors", pd.DataFrame(rows)
    yield "inference after removal", inference_table()
