"""The one policy for rows with a missing value."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from ..numerics.record import Array
from .formula.syntax import quoted


def usable_rows(
    counted: Array,
    absent: Mapping[str, Array],
    incomplete: Callable[[Array], Array | bool],
    gaps: Callable[[], pd.Series],
    missing: str,
) -> tuple[Array | None, int]:
    """The positions of the rows to use (None for all), and how many were dropped as missing.

    Rows that are not `counted` have no weight, and leave without being reported. `absent` marks
    the gaps in the response and the other single columns. The predictors cost more to search:
    `incomplete` marks their gaps, given the rows still in use, and `gaps` counts them by column.
    """
    if not counted.any():
        raise ValueError("There are no rows to fit. Check the data, `subset` and the weights.")
    keep = counted & ~np.logical_or.reduce(list(absent.values()))
    keep &= np.logical_not(incomplete(keep))
    kept = int(np.count_nonzero(keep))
    dropped = int(np.count_nonzero(counted)) - kept
    if dropped and (missing != "drop" or kept < 3):
        counts = pd.concat([pd.Series({name: rows.sum() for name, rows in absent.items()}), gaps()])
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
