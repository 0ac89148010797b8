"""The Bayes fit on unequal loadings: its error above the bound, over that of the best rival."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pfcmodels as pm
from pfcmodels.simulate.generator import draw

from .study import BASELINES, summary

LOADINGS = {
    "Gaussian": lambda rng, p: rng.normal(size=p),
    "heavy-tailed (t, 2 df)": lambda rng, p: rng.standard_t(2, p),
    "ten, of equal size and mixed sign": lambda rng, p: (
        rng.choice([-1, 1], p) * (np.arange(p) < 10)
    ),
    "ten, Gaussian": lambda rng, p: rng.normal(size=p) * (np.arange(p) < 10),
}
REPLICATIONS = 60
PAPER = partial(pm.PFCModel, structure="isotropic")
FITS = {
    "pfc": lambda y, x: PAPER(y, x).fit(),
    "sparse_pfc": lambda y, x: PAPER(y, x).fit_regularized(n_jobs=1),
    "bayes_pfc": lambda y, x: PAPER(y, x).fit_regularized("bayes"),
    "lasso": lambda y, x: pm.LassoModel(y, x).fit(n_jobs=1),
    "ridge": lambda y, x: pm.RidgeModel(y, x).fit(n_jobs=1),
}


def cell(kind, p, strength):
    excess = pd.Series(0.0, [*BASELINES, "bayes_pfc"])
    for seed in range(REPLICATIONS):
        rng = np.random.default_rng([seed, p])
        slopes = LOADINGS[kind](rng, p)
        slopes = slopes * np.sqrt(strength / (slopes @ slopes))
        y, x = draw(100, slopes, 1, 1, rng)
        for name in excess.index:
            params = FITS[name](y, x).params
            excess[name] += pm.simulate.prediction_error(params, slopes) - pm.simulate.lower_bound(
                slopes
            )
    return kind, f"p = {p}, ‖Γβ‖² = {strength}", excess["bayes_pfc"] / excess[BASELINES].min()


def tables():
    cells = Parallel(-1)(delayed(cell)(*own) for own in product(LOADINGS, (100, 400), (1, 4, 16)))
    table = pd.DataFrame(cells, columns=["loadings", "design", "ratio"])
    yield "bayes cells", table.pivot_table("ratio", "loadings", "design", sort=False).reset_index()
    yield "bayes unequal", pd.DataFrame([summary(table["ratio"])])
