"""The `cv`, `rule`, `seed` and `n_jobs` of a fit method, as a plan."""

from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ..data.dataset import Data
from ..design import Sample
from ..numerics.checks import check_choice, check_count
from ..selection.folds import DEFAULT_FOLDS, Folds, Plan

if TYPE_CHECKING:
    from .base import Model

CVRule = Literal["min", "1se"]


def read_plan(model: "Model", cv: Any, rule: str, seed: int | None, n_jobs: int | None) -> Plan:
    check_choice("rule", rule, ("min", "1se"))
    sample = model.sample
    n, seed = len(sample.y), None if seed is None else check_count("seed", seed, 0)
    if cv is None:
        return Plan(DEFAULT_FOLDS, rule, seed, n_jobs)
    if isinstance(cv, Integral):
        if (count := check_count("cv", cv, 2)) > n and count != DEFAULT_FOLDS:
            raise ValueError(f"cv={cv} is more folds than the {n} rows. Use fewer.")
        return Plan(count, rule, seed, n_jobs)
    folds = _given_folds(sample, model.data, cv)
    if len(folds) < 2 or not all(map(len, folds.tests)) or folds.smallest_training < 2:
        raise ValueError("cv must give two or more folds, each with rows to fit and to test.")
    if (groups := sample.groups) is not None and any(
        np.isin(groups[test], groups[train]).any() for train, test in folds
    ):
        raise ValueError(
            "cv puts rows of one group on both sides of a fold, which flatters the fit. Use a fold "
            "count, GroupKFold, or labels that are the same within each group."
        )
    return Plan(folds, rule, seed, n_jobs)


def _given_folds(sample: Sample, data: Data, cv: Any) -> Folds:
    n, total = len(sample.y), len(sample.source_index)
    if isinstance(cv, str):
        alone = np.arange(n) if data.units is None else data.units
        cv = alone if cv == "loo" else sample.column(cv)
    if len(getattr(cv, "test_fold", ())) == total:
        cv = cv.split()  # A PredefinedSplit numbers the rows as they were given.
    if hasattr(cv, "split"):
        groups = () if sample.groups is None else (sample.groups,)
        try:
            strata = data.response.strata(data.y)
            return Folds.from_splits(cv.split(np.zeros((n, 1)), strata, *groups), n)
        except (ValueError, IndexError) as error:
            raise ValueError(
                f"cv={cv!r} cannot split these {n:,} rows: {error} Give the model `groups`, or "
                "pass a fold label for each row."
            ) from error
    if isinstance(cv, Iterator) or (isinstance(cv, list | tuple) and cv and not np.isscalar(cv[0])):
        given = Folds.from_splits(cv, total)
        train, test = (sample.align(masks, "cv") for masks in (given.train, given.test))
        return Folds(train[:, test.any(axis=0)], test[:, test.any(axis=0)])
    codes = pd.factorize(sample.align(cv, "cv").ravel())[0]
    if len(codes) != n or (codes < 0).any():
        raise ValueError("cv must hold one fold label for each row, with none missing.")
    return Folds.from_labels(codes)
