"""Cross-validated fits beside cv.glmnet, each with its defaults, on random cells of a grid.

`python -m benchmarks.grid SEED CELLS [MEGABYTES [METHOD ...]]` tries other cells, for profiling.
"""

import sys
import time
from itertools import product

import numpy as np
import pandas as pd

import pfcmodels as pm

from .peers import in_r

ROWS = (100, 200, 500, 1000, 2000, 5000, 20_000)
RATIOS = (0.05, 0.2, 0.5, 0.95, 1.05, 2, 5, 15, 40)
"""p/n."""
FITS = (0.5, 0.8, 0.99)
"""R²."""
METHODS = {
    "LASSO": (lambda y, x: pm.LassoModel(y, x).fit(), (1,)),
    "ridge": (lambda y, x: pm.RidgeModel(y, x).fit(), (0,)),
    "shrunk PFC": (lambda y, x: pm.PFCModel(y, x, structure="shrunk").fit(), (0,)),
    "linear `fit_auto`": (lambda y, x: pm.PFCModel(y, x, features="linear").fit_auto(), (0, 1)),
}
"""Our call, and the values of glmnet's alpha whose times together it is set against."""


def cells(seed, count, megabytes=400):
    """(n, p, truth, R²), with n moved by up to 20% so that no shape can be tuned to."""
    rng = np.random.default_rng(seed)
    grid = list(product(ROWS, RATIOS, ("sparse", "dense"), FITS))
    drawn = []
    for k in rng.permutation(len(grid)):
        rows, ratio, *signal = grid[k]
        n = int(np.clip(rows * rng.uniform(0.8, 1.2), ROWS[0], ROWS[-1]))
        if 8 * n * n * ratio <= megabytes * 1e6:
            drawn.append((n, round(n * ratio), *signal))
    return sorted(drawn[:count])


def problem(n, p, truth, fit=0.8):
    """Five shared factors. A dense truth has up to 300 active predictors."""
    rng = np.random.default_rng([n, p])
    x = rng.normal(size=(n, 5)) @ rng.normal(scale=0.5, size=(5, p)) + rng.normal(size=(n, p))
    active = rng.permutation(p)[: 10 if truth == "sparse" else 300]
    signal = x[:, active] @ rng.normal(size=len(active))
    return signal / signal.std() + np.sqrt(1 / fit - 1) * rng.normal(size=n), x


def _seconds(work):
    """The least of as many calls as start within half a second."""
    times = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(cell, methods=tuple(METHODS)):
    y, x = problem(*cell)
    glmnet = {
        alpha: _seconds(in_r("glmnet", f"glmnet::cv.glmnet(x, y, alpha = {alpha})", x=x, y=y))
        for alpha in {alpha for name in methods for alpha in METHODS[name][1]}
    }
    row = {"n × p": "{:,} × {:,}".format(*cell), "truth": cell[2], "R²": cell[3]}
    row |= {f"glmnet {('ridge', 'LASSO')[alpha]} (s)": own for alpha, own in glmnet.items()}
    for name in methods:
        fit, alphas = METHODS[name]
        row[name] = sum(glmnet[alpha] for alpha in alphas) / _seconds(lambda: fit(y, x))
    return row


def tables():
    named = product([(1050, 1000), (1000, 1000), (1500, 2600), (2000, 4000)], FITS[1:])
    fixed = [(*shape, "dense", fit) for shape, fit in named] + [(4200, 3990, "dense", 0.8)]
    measure((300, 300, "dense", 0.8))  # Loads the compiled kernels.
    drawn = sorted([*fixed, *cells(2028, 24)])
    yield "grid", pd.DataFrame(map(measure, drawn))


if __name__ == "__main__":
    for cell in cells(*map(int, sys.argv[1:4])):
        print(measure(cell, sys.argv[4:] or tuple(METHODS)), flush=True)
