"""The paper's study, beside its published tables."""

import time

import numpy as np
import pandas as pd

import pfcmodels as pm

BASELINES = ["pfc", "sparse_pfc", "lasso", "ridge"]


def tables():
    start = time.perf_counter()
    table = pm.simulate.study(n_jobs=-1)
    elapsed = time.perf_counter() - start
    keys = ["case", "beta", "n", "p"]
    paper = (
        table["published_pe"]
        .map("{:g}".format)
        .radd(" [")
        .add("]")
        .where(table["published_pe"].notna(), "")
    )
    cells = table.assign(cell=table["pe"].map("{:.3g}".format) + paper)
    wide = cells.pivot_table("cell", [*keys, "bound"], "method", "first", sort=False)
    yield "study", wide[table["method"].unique()].fillna("").reset_index()

    # Published figures have two decimals, and three where they are below 0.005.
    rounding = np.where(table["published_pe"] < 0.005, 0.0005, 0.005)
    excess = (table["pe"] - table["published_pe"] - rounding) / np.hypot(
        table["se"], table["published_se"]
    )
    errors = table.pivot_table("pe", [*keys, "bound"], "method")
    above = errors.sub(errors.index.get_level_values("bound"), axis=0)
    ratios = above["bayes_pfc"] / above[BASELINES].min(axis=1)
    worst = table.loc[excess.idxmax()]
    where = f"{worst.case}, n = {worst.n}, p = {worst.p}, β = {worst.beta}"
    facts = {
        "published cells": int(excess.notna().sum()),
        "cells worse than published by over 2 standard errors, beyond rounding": int(
            (excess > 2).sum()
        ),
        "cells worse by over 3 standard errors": int((excess > 3).sum()),
        f"largest excess in standard errors ({worst.method}, {where})": excess.max(),
        "cells below the lower bound": int((table["pe"] < table["bound"]).sum()),
        "seconds for the whole study": elapsed,
    }
    yield (
        "study checks",
        pd.DataFrame({"check": list(facts), "value": pd.Series(facts.values(), dtype=object)}),
    )
    yield "bayes equal", pd.DataFrame([summary(ratios)])


def summary(ratios):
    mean = float(np.exp(np.log(ratios).mean()))
    return {"cells": len(ratios), "geometric mean": mean, "worst cell": ratios.max()}
