"""The Bayes fit on unequal loadings: its error above the bound, over that of the best rival."""

from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pfcmodels as pm
from pfcmodels.comparison import METHODS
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


def cell(kind, p, strength):
    excess = pd.Series(0.0, [*BASELINES, "bayes_pfc"])
    for seed in range(REPLICATIONS):
        rng = np.random.default_rng([seed, p])
        slopes = LOADINGS[kind](rng, p)
        slopes = slopes * np.sqrt(strength / (slopes @ slopes))
        y, x = draw(100, slopes, 1, 1, rng)
        for name in excess.index:
            model, fit, options = METHODS[name]
            params = getattr(model(y, x), fit)(n_jobs=1, **options).params
            excess[name] += pm.simulate.prediction_error(params, slopes) - pm.simulate.lower_bound(
                slopes
            )
    return kind, f"p = {p}, ‖Γβ‖² = {strength}", excess["bayes_pfc"] / excess[BASELINES].min()


def tables():
    cells = Parallel(-1)(delayed(cell)(*own) for own in product(LOADINGS, (100, 400), (1, 4, 16)))
    table = pd.DataFrame(cells, columns=["loadings", "design", "ratio"])
    yield "bayes cells", table.pivot_table("ratio", "loadings", "design", sort=False).reset_index()
    yield "bayes unequal", pd.DataFrame([summary(table["ratio"])])
