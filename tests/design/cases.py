"""Frames and shortcuts for the tests of formulas."""

import numpy as np
import pandas as pd

from pfcmodels.design import RowOptions, new_predictors, read_formula


def mixed_frame(n=60, seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=n) for name in ("y", "x", "z")}
    columns |= {"b1": rng.random(n) < 0.5, "b2": rng.random(n) < 0.5}
    return pd.DataFrame(columns).assign(g=rng.choice(list("uvw"), n), k=rng.integers(1, 9, n))


def read(formula, data, **options):
    """The sample, with `names` as the caller's variables."""
    names = {"np": np, "pd": pd, **options.pop("names", {})}
    arguments = (read_formula, formula, data, RowOptions("drop", **options))
    return eval("_own[0](*_own[1:])", {**names, "_own": arguments})


def encode(sample, data, adjust=None):
    return new_predictors(sample.schema, data, adjust)[0]
