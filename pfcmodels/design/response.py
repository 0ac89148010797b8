"""How the response is read: as numbers, classes, several numbers or censored times."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data import responses
from ..data.censored import Censored
from ..data.several import Several
from ..numerics.linalg import observed_moments
from ..numerics.record import Array
from .formula.coding import fitted_values, observed_levels
from .formula.encoder import missing_rows
from .formula.expressions import Expression
from .formula.names import resolve
from .formula.statistics import Weighting
from .formula.syntax import Formula
from .survival import Surv, counted_events, read_events, read_times, time_and_event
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
"""The variables under which a table holds a response that was given apart from it start so."""


class Coded(NamedTuple):
    y: Array
    kind: responses.Response
    outcomes: Array | None = None


@dataclass(frozen=True)
class ResponseSource:
    """How the response is computed from a table."""

    name: str
    parts: tuple[Expression, ...]
    """One; or several responses; or a time and any status."""
    is_censored: bool = False
    as_classes: bool = False

    @classmethod
    def written(
        cls, formula: Formula, table: Table, namespace: Mapping[str, Any]
    ) -> "ResponseSource":
        """The left side of a formula."""
        parts, codings = [], []
        given = time_and_event(formula) if formula.is_censored else formula.parts
        for label, name in given:
            part, coding = Expression.column(name), None
            if name in formula.code:
                part, coding = resolve(name, formula.code[name], table, namespace)
            table.require(part.variables)
            parts.append(replace(part, name=label) if label else part)
            codings.append(coding is not None)
        name = parts[0].name if len(parts) == 1 and not formula.is_censored else formula.response
        return cls(name, tuple(parts), formula.is_censored, any(codings))

    @classmethod
    def given(cls, endog: Any, table: Table) -> "ResponseSource":
        """The response for `endog`, whose columns are added to the table."""
        endog, parts = Surv.structured(endog) or endog, []
        columns = _columns(endog.frame if (is_censored := isinstance(endog, Surv)) else endog)
        for k, y in enumerate(columns):
            if len(y) != len(table):
                raise ValueError(
                    f"endog has {len(y):,} rows and exog has {len(table):,}. They must match."
                )
            table.outside[f"{_ENDOG}{k}"], name = y, getattr(y, "name", None)
            unnamed = f"y{k + 1}" if columns[1:] else "y"
            name = unnamed if name is None else str(name)
            parts.append(Expression(name, "", (f"{_ENDOG}{k}",), {}, {}))
        name = ", ".join(own.name for own in parts)
        return cls(f"Surv({name})" if is_censored else name, tuple(parts), is_censored)

    @property
    def variables(self) -> list[str]:
        return [name for part in self.parts for name in part.variables]

    def absent(self, table: Table, missing: str | None) -> dict[str, Array]:
        """The rows that each part makes unusable. Some of several responses are enough."""
        gaps = {part.name: missing_rows([part], table) for part in self.parts}
        if len(gaps) == 1 or self.is_censored or missing in ("drop", "raise"):
            return gaps
        return {self.name: np.logical_and.reduce(list(gaps.values()))}

    def read(self, table: Table, weighting: Weighting) -> Coded:
        """From rows that are not `absent`."""
        if self.is_censored:
            return self._censored(table, weighting)
        if len(self.parts) == 1:
            values = fitted_values(self.parts[0], table, weighting)[1]
            if values.size == len(values):
                own = values if values.ndim == 1 else np.ravel(values)
                return _coded(own, self.name, self.as_classes)
            columns = [(f"{self.name}[{k}]", own) for k, own in enumerate(np.asarray(values).T)]
        else:
            columns = [(part.name, _with_gaps(part, table, weighting)) for part in self.parts]
        return self._several(columns, weighting.weights)

    def _several(self, columns: list[tuple[str, Any]], weights: Array | None) -> Coded:
        names, numbers = pd.Index([name for name, _ in columns]), []
        if names.has_duplicates:
            raise ValueError(f"Two responses are named {names[names.duplicated()][0]!r}. Drop one.")
        for name, values in columns:
            if self.as_classes or values.dtype.kind not in "iufb" or values.ndim > 1:
                raise ValueError(
                    f"Several responses must each be one column of numbers, and "
                    f"{self.name if self.as_classes else name!r} is not. Fit classes on their own."
                )
            numbers.append(own := np.array(values, float))
            if not (rows := ~np.isnan(own)).any():
                raise ValueError(f"The response {name!r} is empty. Leave it out.")
            _coded(own[rows], name, False)  # To refuse one that is constant or infinite.
        spreads = observed_moments(table := np.column_stack(numbers), weights)[1]
        y, outcomes = responses.tabulate(table)
        return Coded(y, Several(self.name, tuple(names), spreads), outcomes)

    def _censored(self, table: Table, weighting: Weighting) -> Coded:
        time, *status = self.parts
        times = read_times(fitted_values(time, table, weighting)[1], time.name)
        events = np.ones(len(times))
        if status:
            # As in R, the coding is read from all rows, also those that are not in use.
            values = _with_gaps(status[0], table.whole(), None)
            events = table.in_use(read_events(values, status[0].name))
        count = counted_events(times, events, weighting.counts, self.parts[-1].name)
        y, outcomes = responses.tabulate(np.column_stack([events, times]))
        return Coded(y, Censored(self.name, count), outcomes)


def _with_gaps(part: Expression, table: Table, weighting: Weighting | None) -> Any:
    """Its values, computed from the rows that have its inputs, with NaN in the others."""
    rows = np.flatnonzero(~missing_rows([part], table))
    if not len(rows):
        return np.full(len(table), np.nan)
    own = Weighting() if weighting is None else weighting.take(rows)
    values = fitted_values(part, table.take(rows), own)[1]
    if values.ndim > 1 or len(rows) == len(table):
        return values
    values = values.astype(float) if values.dtype.kind == "b" else values
    return pd.Series(values).set_axis(rows).reindex(range(len(table)))


def _columns(endog: Any) -> list[pd.Series | Array]:
    """Plain Series, or arrays of numbers."""
    endog = as_series(endog) if is_instance(endog, "polars", "Series") else endog
    if (frame := as_frame(endog)) is not None:
        return [plain(column) for _, column in frame.items()]
    if isinstance(endog, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return [plain(pd.Series(endog))]
    if np.ma.isMaskedArray(endog):
        endog = endog.tolist()
    values = np.asarray(endog)
    if values.dtype.kind == "U":
        values = np.asarray(endog, object)
    if values.ndim == 0 or not values.size or (values.ndim > 2 and values.size != len(values)):
        raise ValueError(
            f"endog must be a column for each response, but has shape {values.shape}. Is it exog?"
        )
    columns = values.reshape(len(values), -1).T
    return [own if values.dtype.kind in "iuf" else plain(pd.Series(own)) for own in columns]


def _coded(values: Any, name: str, as_classes: bool) -> Coded:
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
    if classes is None:
        return Coded(y, responses.Numbers(name))
    # Two classes have only one order, and the same fit either way.
    if getattr(values.dtype, "ordered", False) and len(classes) > 2:
        return Coded(y, responses.Ordered(name, classes, tuple(values.dtype.categories.tolist())))
    return Coded(y, responses.Classes(name, classes))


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
