"""The functions that a formula can call with no import: patsy's, R's, and those of frozen code."""

from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from .arithmetic import ARITHMETIC
from .transforms import STATELESS, ns, poly, scale


def log(x: Any, base: float | None = None) -> Any:
    return np.log(x * 1.0) if base is None else np.log(x * 1.0) / np.log(base)


def sd(x: Any) -> Any:
    return np.std(x, ddof=1)


def var(x: Any) -> Any:
    return np.var(x, ddof=1)


def c(*values: Any) -> list[Any]:
    return list(values)


def _lookup(keys: pd.Series, entries: dict[Any, Any]) -> pd.Series:
    """keys.map(entries), where the entries are those of the fitted keys alone."""
    if (unseen := keys.notna() & ~keys.isin(list(entries))).any():
        raise ValueError(
            f"the level {keys[unseen].tolist()[0]!r} is not among those of the fit, and only their "
            "entries of the lookup are kept. Add the mapped values to the data as a column."
        )
    return keys.map(entries)


def _codes(values: pd.Series, categories: list[Any]) -> pd.Series:
    """values.cat.codes, for the categories of the fit."""
    codes = pd.Index(categories, dtype=object).get_indexer(values.astype(object))
    if (unseen := values.notna() & (codes < 0)).any():
        raise ValueError(f"{values[unseen].tolist()[0]!r} is not a category of the fit. Recode it.")
    return pd.Series(codes)


UFUNCS: dict[str, Any] = {
    name: getattr(np, name)
    for name in "log log10 log2 log1p exp expm1 sqrt sin cos tan tanh floor sign".split()  # noqa: SIM905
}
R_FUNCTIONS: dict[str, Any] = {
    **UFUNCS,
    **{own.__name__: own for own in (log, sd, var, c, np.mean, np.median)},
    **{"poly": poly, "ns": ns, "scale": scale},
    **{"ceiling": np.ceil, "ifelse": np.where, "pmin": np.minimum, "pmax": np.maximum},
    **{"isna": pd.isna, "logical_not": np.logical_not},
}
PATSY = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
INTERNAL = {**STATELESS, **ARITHMETIC, "_lookup": _lookup, "_codes": _codes}
"""What frozen code calls. These names are part of saved files."""
FUNCTIONS = {**PATSY, **R_FUNCTIONS, **INTERNAL}
