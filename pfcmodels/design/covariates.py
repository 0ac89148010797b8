"""`adjust=`: covariates, encoded like any terms and placed after the predictors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..numerics.blocks import dense
from ..numerics.checks import require_memory
from ..numerics.record import Array, Matrix
from .formula.expressions import Expression
from .formula.names import caller_namespace
from .formula.terms import Terms, expand_covariates
from .rows import row_order
from .table import Table, as_frame, as_series, is_instance


@dataclass(frozen=True)
class Covariates:
    """The terms of `adjust`, and their table if they were given apart from the data."""

    terms: Terms
    apart: Table | None = None

    @classmethod
    def read(cls, adjust: Any, table: Table) -> "Covariates | None":
        """From a formula's right side, a list of column names, or values with a row each."""
        if adjust is None:
            return None
        if isinstance(adjust, str):
            return cls(expand_covariates(adjust, table, caller_namespace()))
        if isinstance(adjust, list | tuple | pd.Index) and _are_names(adjust, table):
            names = dict.fromkeys(map(str, adjust))
            return cls(Terms([(name,) for name in names], table, {}, names)) if names else None
        frame = covariate_frame(adjust, table.labels)
        if not frame.shape[1]:
            return None
        apart = Table(frame, copy=True)
        return cls(Terms.every_column(apart, ()), apart)

    def check_apart_from(self, response: Expression, predictors: Terms | None) -> None:
        """Raise if a covariate is also the response or a predictor."""
        own = self.terms.identities()
        if frozenset(response.variables) in own and response.code in (
            "",
            f"Q({response.variables[0]!r})",
        ):
            raise ValueError(f"The response {response.name!r} is also a covariate. Remove it.")
        for key in own.keys() & (predictors.identities() if predictors else ()):
            raise ValueError(
                f"{own[key]!r} is both a predictor and a covariate. Remove it from the formula "
                "or from `adjust`."
            )

    def rows_of(self, table: Table) -> Table:
        """The table that holds the covariates of this table's rows."""
        if self.apart is None:
            return table
        return self.apart if table.rows is None else self.apart.take(table.rows)


def _are_names(items: Any, table: Table) -> bool:
    if len(items) == len(table.labels):
        return all(isinstance(item, str) and item in table.positions for item in items)
    return all(isinstance(item, str) or str(item) in table.positions for item in items)


def covariate_frame(adjust: Any, index: pd.Index | range) -> pd.DataFrame:
    """The values as a frame in the order of `index`. Unnamed columns become adjust1, adjust2…"""
    labels = adjust.index if isinstance(adjust, pd.Series | pd.DataFrame) else None
    if is_instance(adjust, "polars", "Series"):
        adjust = as_series(adjust).rename(adjust.name or None)
    if isinstance(adjust, pd.Series):
        adjust = adjust.to_frame("adjust1" if adjust.name is None else adjust.name)
    if (frame := as_frame(adjust)) is None:
        values = dense(adjust) if sparse.issparse(adjust) or np.ndim(adjust) else [adjust]
        frame = pd.DataFrame(values).rename(columns=lambda k: f"adjust{k + 1}")
    return frame.take(row_order(range(len(frame)) if labels is None else labels, index, "adjust"))


def with_covariates(x: Matrix, covariates: Array) -> Matrix:
    """The predictors and then the covariates. Sparse predictors stay sparse."""
    if sparse.issparse(x):
        return sparse.csr_array(sparse.hstack([x, sparse.csr_array(covariates)], format="csr"))
    what = f"A matrix of {len(x):,} rows for the predictors and the covariates"
    require_memory(x.size + covariates.size, what, "Use fewer rows, or a SciPy sparse matrix.")
    return np.hstack([x, covariates], dtype=float)
