"""Several, censored and ordered responses on real data, beside their usual tools."""

import json
import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import KFold, StratifiedKFold

import pfcmodels as pm

from .nonlinear import geometric_mean
from .peers import in_r
from .real_data import available
from .responses_data import CENSORED, ORDERED, SEVERAL
from .responses_peers import concordance, coxnet, ordered_model, ridge_cox
from .study_designs import LEVEL, study
from .tables import seconds


def loaded(groups):
    for group, name, x, y in available(groups):
        labels = {"data": name, "group": group, "n × p": "{:,} × {:,}".format(*x.shape)}
        yield labels, x, y.astype(int if y.ndim == 1 else float)


def held_out(method, measure, x, y, strata=None):
    """The mean over five folds of measure(y, predicted), and the time for one fold."""
    folds = (KFold if strata is None else StratifiedKFold)(5, shuffle=True, random_state=2027)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        found = [
            measure(y[b], np.asarray(method(x[a], y[a], x[b]))) for a, b in folds.split(x, strata)
        ]
    return np.mean(found, axis=0), (time.process_time() - start) / 5


def peers(name, methods, *problem):
    """Kept in the folder that PFCMODELS_CACHE names, if any, since the Cox fits are slow."""
    folder = os.environ.get("PFCMODELS_CACHE")
    path = folder and Path(folder, f"responses {name}.json")
    if path and path.exists():
        return json.loads(path.read_text())
    found = {label: held_out(method, *problem)[0] for label, method in methods.items()}
    if path:
        path.write_text(json.dumps(found))
    return found


def _default(x, y, new):
    return pm.PFCModel(y, x).fit(n_jobs=1).predict(new)


def _automatic(x, y, new):
    return pm.PFCModel(y, x).fit_auto(n_jobs=1).predict(new)


def several_row(labels, x, y):
    methods = {
        "PLS2": lambda x, y, new: pm.PLSModel(y, x).fit(n_jobs=1).predict(new),
        "fit": _default,
        "auto": _automatic,
        "separate": lambda x, y, new: np.transpose([_automatic(x, own, new) for own in y.T]),
    }

    def measure(observed, predicted):
        return np.mean(np.square(observed - predicted) / y.var(axis=0))

    error, took = (
        dict(zip(methods, own, strict=True))
        for own in zip(*(held_out(own, measure, x, y) for own in methods.values()), strict=True)
    )
    return labels | {
        "responses": y.shape[1],
        "`fit()` / PLS2": error["fit"] / error["PLS2"],
        "`fit_auto()` / PLS2": error["auto"] / error["PLS2"],
        "`fit_auto()` / separate calls": error["auto"] / error["separate"],
        "time / theirs": took["auto"] / took["separate"],
    }


def censored_row(labels, x, y):
    def ours(method):
        return lambda x, y, new: method(x, pm.Surv(*y.T), new)

    problem = concordance, x, y, y[:, 1]
    # glmnet refuses a time of 0, and a shift changes no fit.
    code = 'glmnet::cv.glmnet(x, survival::Surv(t + 1, d), family = "cox")'
    glmnet = in_r("glmnet", code, x=x, t=y[:, 0], d=y[:, 1])
    model = partial(pm.PFCModel, pm.Surv(*y.T), x)
    start = time.perf_counter()
    glmnet()
    theirs = time.perf_counter() - start
    start = time.perf_counter()
    model().fit_auto()
    automatic = time.perf_counter() - start
    return labels | {
        "`fit()`": held_out(ours(_default), *problem)[0],
        "`fit_auto()`": held_out(ours(_automatic), *problem)[0],
        **peers(labels["data"], {"ridge Cox": ridge_cox, "Coxnet": coxnet}, *problem),
        "`fit()`, times faster": theirs / seconds(lambda: model().fit(), 0.2),
        "`fit_auto()`, times faster": theirs / automatic,
    }


def ordered_row(labels, x, y):
    def ours(fit):
        def method(x, y, new):
            return fit(pm.PFCModel(pd.Categorical(y, ordered=True), x), n_jobs=1).predict_proba(new)

        return method

    def ranked_score(observed, chances):
        return np.square(
            chances.cumsum(axis=1)[:, :-1] - (observed[:, None] <= np.arange(y.max()))
        ).mean()

    problem = ranked_score, x, y, y
    links = {own: partial(ordered_model, own) for own in ("logit", "probit")}
    best = min(peers(labels["data"], links, *problem).values())
    return labels | {
        "levels": y.max() + 1,
        "OrderedModel": best,
        "`fit()` / it": held_out(ours(pm.PFCModel.fit), *problem)[0] / best,
        "`fit_auto()` / it": held_out(ours(pm.PFCModel.fit_auto), *problem)[0] / best,
    }


def _rejects(kind, design, p, seed):
    """A true dimension of 1, or for a basis of one column, of 0."""
    rng = np.random.default_rng([seed, p])
    z, x, options = study(rng, design, p, 200)
    basis, ndir = None, int(kind != "ordered")
    x = x + ndir * np.outer(z, np.arange(x.shape[1]) < 3)
    # Rows of one group share all of their responses.
    noise = rng.normal(size=(len(z), 3))[options.get("groups", slice(None))]
    if kind.startswith("several"):
        y = np.column_stack([z, z + noise[:, 0], noise[:, 1] ** 2])
        y[:, 1:][(noise[:, [2]] * [1, -1] > 0.7) & ("gaps" in kind)] = np.nan
    elif kind.startswith("ordered"):
        y = pd.Categorical(np.searchsorted([-0.8, 0, 0.6], z), ordered=True)
        basis = pm.basis.poly(2) if ndir else None
    else:
        y, basis = (
            pm.Surv(np.exp(np.minimum(z, noise[:, 0] + 0.5)), z < noise[:, 0] + 0.5),
            pm.basis.slices(2),
        )
    fit = pm.PFCModel(y, x, basis, **options, missing="model" if "gaps" in kind else "raise").fit()
    return fit.dimension_test(max_ndir=ndir)["pvalue"][ndir] < LEVEL


def levels(replications=600):
    rows = []
    for kind in ("several", "several, with gaps", "censored", "ordered", "ordered, quadratic"):
        row = {"response": kind}
        for design, p in (
            ("normal", 10),
            ("normal", 300),
            ("t(5)", 10),
            ("variance", 10),
            ("200 groups", 10),
            ("ad_data", 20),
            ("meats", 100),
        ):
            outcomes = Parallel(-1)(
                delayed(_rejects)(kind, design, p, k) for k in range(replications)
            )
            row[f"{design}, p = {p}"] = 100 * np.mean(outcomes)
        rows.append(row)
    return pd.DataFrame(rows)


def with_means(rows):
    """A last row of geometric means for the ratios, and of plain means for the rest."""
    table = pd.DataFrame(rows)
    means = {
        name: geometric_mean(own) if "/" in name or "faster" in name else own.mean()
        for name, own in table.select_dtypes(float).items()
    }
    return pd.DataFrame([*rows, dict.fromkeys(table, "") | {"data": "mean"} | means])


def tables():
    yield "several responses", with_means([several_row(*own) for own in loaded(SEVERAL)])
    yield "censored times", with_means([censored_row(*own) for own in loaded(CENSORED)])
    yield "ordered classes", with_means([ordered_row(*own) for own in loaded(ORDERED)])
    yield "response levels", levels()
