"""The one policy for rows with a missing value."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from ..numerics.record import Array
from .formula.syntax import quoted
from .table import Table

_MODEL = (
    'With missing="model", PFC can keep rows that lack predictors, and any model those that lack '
    "some of several responses."
)


class Searchable(Protocol):
    """Many columns that may have gaps."""

    def incomplete(self, table: Table, in_use: Array) -> Array | bool:
        """Which rows lack a value. False leaves the search to the first pass of the fit."""

    def gaps(self, table: Table) -> pd.Series:
        """How many values each variable lacks."""


def usable_rows(
    counted: Array,
    absent: Mapping[str, Array],
    parts: Sequence[tuple[Searchable, Table]],
    missing: str | None,
) -> tuple[Array | None, int]:
    """The positions of the rows to use (None for all), and how many were dropped as missing.

    Rows that are not `counted` have no weight, and leave without being reported. `absent` marks
    the gaps in the response and the other single columns. `parts` are the predictors and the
    covariates, each with its table.
    """
    if not counted.any():
        raise ValueError("There are no rows to fit. Check the data, `subset` and the weights.")
    keep = counted.copy()
    for rows in absent.values():
        keep &= ~rows
    for columns, table in parts:
        if (incomplete := columns.incomplete(table, keep)) is not False:
            keep &= np.logical_not(incomplete)
    kept = int(np.count_nonzero(keep))
    dropped = int(np.count_nonzero(counted)) - kept
    loses_most = missing is None and kept < dropped
    if dropped and (missing == "raise" or kept < 3 or loses_most):
        single = pd.Series({name: rows.sum() for name, rows in absent.items()})
        counts = pd.concat([single, *(columns.gaps(table) for columns, table in parts)])
        worst = str(counts.idxmax())
        if counts.max() == len(keep):
            raise empty_error(worst, worst not in absent)
        if missing == "raise":
            raise missing_error(worst)
        remedies = ["Fill the gaps, or leave out such columns."]
        if missing != "model":
            remedies.append(_MODEL)
        if kept >= 3:
            remedies.append('To fit the complete rows alone, pass missing="drop".')
        raise ValueError(
            f"Only {kept:,} of the {kept + dropped:,} rows are complete. {worst!r} lacks the most "
            f"values, {counts.max():,}. {' '.join(remedies)}"
        )
    return None if kept == len(keep) else np.flatnonzero(keep), dropped


def missing_error(name: str) -> ValueError:
    return ValueError(
        f'{name!r} has missing values (NaN). Fill them, or pass missing="drop". {_MODEL}'
    )


def empty_error(name: str, is_optional: bool = True) -> ValueError:
    remedy = f", or leave it out as with '- {quoted(name)}'" * is_optional
    return ValueError(f"Column {name!r} is empty: every value is missing. Fill it{remedy}.")
