"""The call with no options: its accuracy on real data, its choices, and its intervals."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

import pfcmodels as pm

from .prediction import CLASSIFIERS, errors
from .real_data import CLASSIFICATION, MORE_REGRESSION, REGRESSION


def regression_losses(x, y, train, test):
    fits = [model(y[train], x[train]).fit(n_jobs=1) for model in (pm.PFCModel, pm.RidgeModel)]
    return np.transpose([(fit.predict(x[test]) - y[test]) ** 2 for fit in fits])


def classification_losses(x, y, train, test):
    fit = pm.PFCModel(pd.Categorical(y[train]), x[train]).fit(n_jobs=1)
    with warnings.catch_warnings(action="ignore"):
        rival = CLASSIFIERS["logistic"].fit(x[train], y[train])
    return np.transpose([np.asarray(own.predict(x[test])) != y[test] for own in (fit, rival)])


def isotropic_share(scenario, runs=400):
    draws = (
        pm.simulate.generate(scenario.n, scenario.gamma, scenario.beta, seed=[11, k]).to_numpy()
        for k in range(runs)
    )
    fits = (pm.PFCModel(own[:, 0], own[:, 1:]).fit(n_jobs=1) for own in draws)
    return 100 * np.mean([fit.structure == "isotropic" for fit in fits])


def coverage(n, p, correlation, spread, signal=1, runs=600):
    """Of the true regression's slopes and of Γβ, in the runs that give intervals."""
    scales, loadings = np.geomspace(1, spread, p), (np.arange(p) < (p + 1) // 2) / np.sqrt(p / 2)
    lags = np.abs(np.subtract.outer(range(p), range(p)))
    delta, slopes = correlation**lags * np.outer(scales, scales), signal * loadings * scales
    truth = np.linalg.solve(delta + np.outer(slopes, slopes), slopes)
    chosen, covered, inverse = Counter(), [], []
    for run in range(runs):
        rng = np.random.default_rng([12, run])
        y = rng.normal(size=n)
        x = np.outer(y, slopes) + rng.normal(size=(n, p)) @ np.linalg.cholesky(delta).T
        fit = pm.PFCModel(y, x).fit(n_jobs=1)
        chosen[fit.structure] += 1
        inverse.append(np.abs(fit.gamma_beta["y"] - slopes) <= 1.96 * fit.gamma_beta_se["y"])
        if not np.isnan(fit.df_resid):
            limits = fit.conf_int().to_numpy()[1:]
            covered.append((limits[:, 0] <= truth) & (truth <= limits[:, 1]))
    shares = ", ".join(f"{name} {100 * k / runs:.0f}" for name, k in chosen.most_common())
    slopes_covered = 100 * np.mean(covered) if len(covered) >= 30 else np.nan
    design = [f"{n} × {p}", correlation, spread, signal]
    return [*design, shares, slopes_covered, 100 * np.mean(inverse)]


def coverage_table():
    """A weak correlation under a strong signal is the hardest case, since the tests can miss it."""
    errors = ((0, 1), (0, 10), (0, 1.25), (0.1, 1), (0.2, 1), (0.3, 10), (0.7, 10))
    designs = [
        (n, p, *own)
        for n, p in ((50, 4), (200, 10), (100, 20))
        for own in (*((*each, 1) for each in errors), (0, 1, 3), (0.1, 1, 3), (0.2, 1, 3))
    ]
    designs += [(100, 2, 0.2, 1, 1), (100, 2, 0.2, 1, 3), (100, 400, 0.7, 10, 1, 100)]
    rows = Parallel(-1)(delayed(coverage)(*design) for design in designs)
    columns = ["n × p", "ρ", "ratio of scales", "‖Γβ‖", "Δ chosen (%)", "`params`", "`gamma_beta`"]
    return pd.DataFrame(rows, columns=columns)


def tables():
    sets = REGRESSION | {"further": MORE_REGRESSION}
    table = errors(sets, regression_losses, RepeatedKFold, ["fit", "ridge"]).dropna()
    ratios = (table["fit"] / table["ridge"]).set_axis(table["data"])
    print(ratios.round(3).to_string())
    names = ["fit", "logistic"]
    classes = errors(CLASSIFICATION, classification_losses, RepeatedStratifiedKFold, names).dropna()
    print(classes.to_string())
    shares = Parallel(-1)(map(delayed(isotropic_share), pm.simulate.SCENARIOS))
    rows = {
        f"MSE over ridge's, geometric mean of {len(ratios)} sets": np.exp(np.log(ratios).mean()),
        f"the same, best set ({ratios.idxmin()})": ratios.min(),
        f"the same, worst set ({ratios.idxmax()})": ratios.max(),
        f"percent misclassified, mean of {len(classes)} sets": 100 * classes["fit"].mean(),
        "the same, penalised logistic regression": 100 * classes["logistic"].mean(),
        "percent isotropic in the paper's 27 scenarios, mean": np.mean(shares),
        "the same, lowest scenario": min(shares),
    }
    yield "default fit", pd.DataFrame(rows.items(), columns=["measure", "value"])
    yield "default coverage", coverage_table()
