"""How often intervals cover in studies with groups, weights, covariates and non-normal errors."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pfcmodels as pm

from .calibration import rate
from .real_data import REGRESSION
from .study_designs import DESIGNS, REAL, planted, study

P = 4


def covers(limits, truth):
    limits = np.asarray(limits)
    return np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1]))


def inverse_model(rng, design, structure):
    """Coverage of the slopes of the linear rule and of Γβ, for X drawn given y."""
    y, errors, options = study(rng, design, P)
    res = pm.PFCModel(y, planted(y, errors, 1.0), structure=structure, **options).fit()
    slopes = planted(np.ones(1), np.zeros((1, P)), 1.0)[0]
    variance = 0.75**2 if design == "batches" else 1.0
    half = res.gamma_beta_se["y"] * (res.conf_int()[1] - res.params).div(res.bse).iloc[0]
    return [
        covers(res.conf_int()[1 : P + 1], slopes * variance / (1 + variance)),
        np.mean(np.abs(res.gamma_beta["y"] - slopes) <= half),
    ]


def resampled(rng, design):
    y, errors, options = study(rng, design, P)
    res = pm.PFCModel(y, planted(y, errors, 1.0), structure="diagonal", **options).fit()
    return covers(res.bootstrap(199).conf_int(), planted(np.ones(1), np.zeros((1, P)), 1.0)[0])


def forward(rng, design, effect):
    """y is drawn given X, with errors of the design's kind. The last two slopes are `effect`."""
    noise, x, options = study(rng, design, P)
    if design == "t(5)":
        noise = rng.standard_t(5, len(x))
    if design == "variance":
        x = rng.normal(size=x.shape)
        noise = rng.normal(size=len(x)) * np.exp((x[:, 0] + x[:, -1]) / 3)
    slopes = np.append(np.full(x.shape[1] - 2, 0.5), [effect, effect])
    return x @ slopes + noise, x, options, slopes


def default_fit(rng, design, effect=0.0):
    """Coverage of the slopes, and whether t and F tests of zero slopes reject."""
    y, x, options, slopes = forward(rng, design, effect)
    structure = "unstructured" if design == "meats" else "auto"
    res, p = pm.PFCModel(y, x, structure=structure, **options).fit(), x.shape[1]
    if np.isnan(res.df_resid):
        return [np.nan] * 3
    return [
        covers(res.conf_int()[1 : p + 1], slopes),
        res.t_test(f"x{p} = 0").pvalue <= 0.05,
        res.f_test(f"x{p - 1} = 0, x{p} = 0").pvalue <= 0.05,
    ]


def prediction(rng, design):
    y, x, options, _ = forward(rng, design, 0.0)
    res = pm.PFCModel(y, x, **options).fit(n_jobs=1)
    y, x, options, _ = forward(rng, design, 0.0)
    return covers(res.get_prediction(x, adjust=options.get("adjust")).conf_int(obs=True), y)


def design_row(design):
    def mean(runs, **options):
        draws = (default_fit(np.random.default_rng([8, k]), design, **options) for k in range(runs))
        return 100 * np.nanmean(list(draws), axis=0)

    covered, t, f = mean(1000)
    row = [design, covered, t, f, mean(200, effect=0.3)[2], rate(prediction, 100, design)]
    if design in REAL:
        return row + [np.nan] * 3
    return [*row, *rate(inverse_model, 500, design, "isotropic"), rate(resampled, 60, design)]


def replicates(load, seed):
    """Reported and test errors with triplicates or weights, over those from single rows."""
    x, y = load()
    distinct = np.unique(np.c_[x, y], axis=0, return_index=True)[1]
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(distinct), [min(60, 2 * len(distinct) // 3)])
    thrice = np.repeat(train, 3)
    scans = x[thrice] * (1 + 1e-7 * rng.normal(size=x[thrice].shape))
    models = [
        pm.PFCModel(y[train], x[train]),
        pm.PFCModel(y[thrice], scans, groups=thrice),
        pm.PFCModel(y[train], x[train], weights=np.full(len(train), 3)),
        pm.PFCModel(y[train], x[train], weights=rng.lognormal(0, 0.5, len(train))),
    ]
    fits = [own.fit_auto(n_jobs=1) for own in models]
    errors = [
        [own.selection["error"][0], np.mean((own.predict(x[test]) - y[test]) ** 2)] for own in fits
    ]
    return np.log(np.divide(errors[1:], errors[0])) / 2


def tables():
    rows = Parallel(-1)(map(delayed(design_row), [*DESIGNS, *REAL]))
    columns = ["design", "`params`", "t test", "F test", "F power", "new responses"]
    columns += ["isotropic `params`", "`gamma_beta`", "bootstrap Γ"]
    yield "design intervals", pd.DataFrame(rows, columns=columns)
    sets = REGRESSION["design"] | REGRESSION["held out"]
    names = ["Tecator fat", "Tecator protein", "diabetes", "Boston", "body weight", "tissue gene"]
    logs = Parallel(-1)(delayed(replicates)(sets[own], seed) for own in names for seed in range(3))
    table = pd.DataFrame(np.exp(np.mean(logs, axis=0)), columns=["reported RMSECV", "test RMSE"])
    table.insert(0, "rows", ["in triplicate, with `groups`", "`weights=3`", "unequal `weights`"])
    yield "replicates", table
