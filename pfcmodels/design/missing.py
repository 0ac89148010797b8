"""The one policy for rows with a missing value."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from ..numerics.record import Array
from .formula.syntax import quoted
from .table import Table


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
    missing: str,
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
    if dropped and (missing != "drop" or kept < 3):
        single = pd.Series({name: rows.sum() for name, rows in absent.items()})
        counts = pd.concat([single, *(columns.gaps(table) for columns, table in parts)])
        worst = str(counts.idxmax())
        if counts.max() == len(keep):
            remedy = "" if worst in absent else f", or leave it out as with '- {quoted(worst)}'"
            raise ValueError(f"Column {worst!r} is empty: every value is missing. Fill it{remedy}.")
        if missing != "drop":
            raise missing_error(worst)
        raise ValueError(
            f"Only {kept} of the {len(keep):,} rows are complete. {worst!r} lacks the most "
            f"values, {counts.max():,}. Fill the gaps, or leave out such columns."
        )
    return None if kept == len(keep) else np.flatnonzero(keep), dropped


def missing_error(name: str) -> ValueError:
    return ValueError(f'{name!r} has missing values (NaN). Fill them, or pass missing="drop".')
