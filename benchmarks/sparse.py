"""The LASSO with its cross-validation on sparse predictors, beside cv.glmnet on a dgCMatrix."""

import numpy as np
import pandas as pd
from scipy import sparse

import pfcmodels as pm

from .grid import _seconds
from .peers import in_r

CASES = (
    ("uniform", 1000, 5000, 0.01),
    ("uniform", 5000, 1000, 0.05),
    ("uniform", 5000, 20_000, 0.002),
    ("uniform", 20_000, 40, 0.1),
    ("uniform", 100_000, 300, 0.02),
    ("words", 2000, 10_000, 0.005),
    ("words", 10_000, 5000, 0.005),
    ("levels", 12_000, 3000, 1 / 3000),
)
"""Kind, n, p, and the share of cells that are drawn."""


def problem(kind, n, p, density):
    """An R² of 0.8. Words are counts with Zipf's frequencies; levels are those of one factor."""
    rng, count = np.random.default_rng([n, p]), round(n * p * density)
    shares = 1 / np.arange(10, p + 10) if kind == "words" else np.ones(p)
    rows = np.arange(n) if kind == "levels" else rng.integers(n, size=count)
    values = rng.normal(size=count) if kind == "uniform" else np.ones(count)
    columns = rng.choice(p, count, p=shares / shares.sum())
    x = sparse.csr_array((values, (rows, columns)), (n, p))
    active = np.arange(p) if kind == "levels" else rng.permutation(min(p, 1000))[:100]
    signal = x[:, active] @ rng.normal(size=len(active))
    return signal / signal.std() + 0.5 * rng.normal(size=n), x


def glmnet_seconds(y, x):
    cells = x.tocoo()
    # The matrix is built by the first call, which is not timed.
    call = in_r(
        "glmnet",
        """scope <- parent.env(environment())
        if (is.null(scope$m)) scope$m <- Matrix::sparseMatrix(i, j, x = v, dims = shape)
        else glmnet::cv.glmnet(m, y)""",
        i=cells.row + 1.0,
        j=cells.col + 1.0,
        v=cells.data,
        shape=np.array(x.shape, float),
        y=y,
    )
    call()
    return _seconds(call)


def measure(case):
    y, x = problem(*case)
    ours, theirs = _seconds(lambda: pm.LassoModel(y, x).fit()), glmnet_seconds(y, x)
    row = {"predictors": case[0], "n × p": "{:,} × {:,}".format(*x.shape), "stored": x.nnz}
    return row | {"LASSO (s)": ours, "cv.glmnet (s)": theirs, "times faster": theirs / ours}


def tables():
    pm.LassoModel(*problem(*CASES[0])).fit()  # Loads the compiled kernels.
    yield "sparse", pd.DataFrame(map(measure, CASES))
