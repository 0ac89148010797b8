"""What results say of the rows that a robust fit left out."""

import numpy as np
import pandas as pd

from ..fitting.outliers import Outliers
from .summary import Summary, listed


def outlier_table(outliers: Outliers | None, labels: pd.Index | None) -> pd.DataFrame:
    own = outliers or Outliers(np.empty(0, int), np.empty(0, bool), np.empty(0))
    columns = {"where": np.where(own.in_predictors, "predictors", "response"), "score": own.scores}
    index = pd.Index(own.rows, name="position") if labels is None else labels[own.rows]
    return pd.DataFrame(columns, index).sort_values("score", ascending=False, kind="stable")


def describe_outliers(
    summary: Summary, table: pd.DataFrame, is_chosen: bool, has_labels: bool
) -> None:
    if table.empty:
        summary.lead += ("Robust fit: no row has a gross error.",)
        return
    opening = "fit_auto chose a robust fit (robust=False forbids it)" if is_chosen else "Robust fit"
    count = "1 row has" if len(table) == 1 else f"{len(table):,} rows have"
    found = "; ".join(
        f"in the {where}, {'at position ' * (not has_labels)}{listed(list(rows.index))}"
        for where, rows in table.groupby("where")
    )
    summary.lead += (f"{opening}. {count} gross errors, and no weight: {found}.",)
    summary.notes.append(
        "Every figure, test and interval is for rows like those kept. Check the rest, which are "
        "in `outliers`: a true but extreme row looks like an error."
    )
