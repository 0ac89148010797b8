"""The response, as numbers or as classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Array
from .formula.coding import fitted_values, observed_levels
from .formula.expressions import Expression
from .formula.statistics import Weighting
from .table import (
    Table,
    as_frame,
    as_series,
    is_instance,
    is_time,
    names_rows,
    plain,
    reject_numeric_text,
)

_ENDOG = "endog="
"""The variable under which a table holds a response that was given apart from it."""


@dataclass(frozen=True)
class Response:
    """How the response is computed from a table."""

    expression: Expression
    as_classes: bool = False

    @classmethod
    def given(cls, y: pd.Series | Array, table: Table) -> "Response":
        """The response for values from `as_response`, which are added to the table."""
        if len(y) != len(table):
            raise ValueError(
                f"endog has {len(y):,} rows and exog has {len(table):,}. They must match."
            )
        table.outside[_ENDOG], name = y, getattr(y, "name", None)
        return cls(Expression("y" if name is None else str(name), "", (_ENDOG,), {}, {}))

    def read(self, table: Table, weighting: Weighting) -> tuple[Array, tuple[Any, ...] | None]:
        """Numbers, or class codes and their labels, from rows with no input missing."""
        name, values = self.expression.name, fitted_values(self.expression, table, weighting)[1]
        if values.ndim == 2 and values.shape[1] > 1:
            raise ValueError(f"The response {name!r} has several columns. Use one.")
        return _coded(values if values.ndim == 1 else np.ravel(values), name, self.as_classes)


def as_response(endog: Any) -> pd.Series | Array:
    """A plain Series, or an array of numbers."""
    endog = as_series(endog) if is_instance(endog, "polars", "Series") else endog
    frame = as_frame(endog)
    if frame is not None and frame.shape[1] == 1:
        endog = frame.iloc[:, 0]
    if isinstance(endog, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return plain(pd.Series(endog))
    if np.ma.isMaskedArray(endog):
        endog = endog.tolist()
    values = np.asarray(endog)
    if values.dtype.kind == "U":
        values = np.asarray(endog, object)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"endog must be one column, but has shape {values.shape}. Is it exog?")
    return values.ravel() if values.dtype.kind in "iuf" else plain(pd.Series(values.ravel()))


def _coded(values: Any, name: str, as_classes: bool) -> tuple[Array, tuple[Any, ...] | None]:
    if values.dtype.kind in "iuf" and not as_classes:
        y, classes = np.array(values, float), None
        low, high = y.min(), y.max()
        if np.isinf(low) or np.isinf(high):
            raise ValueError(f"The response {name!r} holds inf. Correct or drop those rows.")
    else:
        labels = pd.Series(values)
        if not as_classes and labels.dtype.kind != "b":
            _reject_unlikely_classes(labels, name)
        classes = observed_levels(labels)
        y = pd.factorize(labels, sort=True)[0]
        low, high = 0, len(classes) - 1
    if low == high:
        value = f"the one class {classes[0]!r}" if classes else float(low)
        raise ValueError(
            f"The response {name!r} is constant: it is {value} in all {len(y):,} rows in use. "
            "Use rows in which it varies."
        )
    return y, classes


def _reject_unlikely_classes(labels: pd.Series, name: str) -> None:
    if is_time(labels) or labels.dtype.kind == "c":
        raise ValueError(
            f"The response {name!r} holds {labels.iloc[0]}. Convert it to real numbers."
        )
    reject_numeric_text(labels, name, "give it the category dtype or wrap it in C()")
    if names_rows(labels.nunique(), len(labels)) and not isinstance(
        labels.dtype, pd.CategoricalDtype
    ):
        raise ValueError(
            f"The response {name!r} is text with a different value in nearly every row, such as "
            f"{labels.iloc[0]!r}. Convert it to numbers, or group it into classes."
        )
