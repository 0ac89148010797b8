"""Right-censored times as users write them, and their checks."""

from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Array
from .formula.syntax import Formula
from .table import as_series, is_instance, is_time, plain

_FEWEST_EVENTS = 5
"""Fewer could leave a training set of a nested fold with none."""


class Surv:
    """Right-censored times, as the `endog` of a model. In a formula, write Surv(time, event).

    Parameters
    ----------
    time : array-like
        The time of the event, or the last at which it had not yet happened. None is negative.
    event : array-like, optional
        True or 1 for an event, and False or 0 for censoring; or, as in R, 2 and 1. By default
        every time is an event's.

    Examples
    --------
    >>> import numpy as np, pfcmodels as pm
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(200, 5))
    >>> time = rng.exponential(np.exp(-x[:, 0]))
    >>> fit = pm.PFCModel(pm.Surv(time.clip(max=2), time < 2), x).fit()
    >>> fit.predict_survival(x[:3], times=[0.5, 1]).shape
    (3, 2)
    """

    def __init__(self, time: Any, event: Any = None) -> None:
        given = {"time": time} if event is None else {"time": time, "event": event}
        if any(np.ndim(own) != 1 or len(own) != len(time) for own in given.values()):
            raise ValueError("Surv needs one time and one status for each row. Check their shapes.")
        indexes = [own.index for own in given.values() if isinstance(own, pd.Series)]
        if indexes and not indexes[0].equals(indexes[-1]):
            raise ValueError("time and event have different indexes. Align them, or pass arrays.")
        columns = []
        for label, own in given.items():
            column = as_series(own) if is_instance(own, "polars", "Series") else pd.Series(own)
            columns.append(column.reset_index(drop=True).rename(column.name or label))
        self.frame = pd.concat(columns, axis=1)
        self.index = indexes[0] if indexes else None

    @classmethod
    def structured(cls, endog: Any) -> "Surv | None":
        """From records of a time and a boolean event, as in scikit-survival, if `endog` is such."""
        fields = [
            endog[name] for name in getattr(getattr(endog, "dtype", None), "names", None) or ()
        ]
        if len(fields) != 2:
            return None
        time, event = sorted(fields, key=lambda own: own.dtype.kind == "b")
        if event.dtype.kind == "b":
            return cls(time, event)
        if any(np.isin(own, (0, 1)).all() for own in fields):
            raise ValueError(
                "These records could be a time and a status, or two responses. Pass "
                "pm.Surv(time, event) for the first, or a data frame for the second."
            )
        return None

    def numbers(self) -> tuple[Array, Array]:
        """The times, and 1 for each event and 0 for each censored row."""
        time, *status = (plain(column) for _, column in self.frame.items())
        events = read_events(status[0], str(status[0].name)) if status else np.ones(len(self))
        return read_times(time, str(time.name)), events

    @property
    def shape(self) -> tuple[int]:
        """One entry for each row, so that scikit-learn can split it."""
        return (len(self),)

    def __getitem__(self, rows: Any) -> "Surv":
        """The rows at these positions."""
        rows = np.arange(len(self))[rows].reshape(-1)
        taken = Surv(*(column for _, column in self.frame.iloc[rows].items()))
        taken.index = None if self.index is None else self.index[rows]
        return taken

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return f"<Surv: {len(self):,} rows>"


def time_and_event(formula: Formula) -> list[tuple[str, str]]:
    """The arguments of Surv(…), in order."""
    keywords = [label for label, _ in formula.parts if label]
    free = iter(own for own in ("time", "event") if own not in keywords)
    found = {label or next(free, ""): name for label, name in formula.parts}
    if len(found) < len(formula.parts) or not {"time"} <= found.keys() <= {"time", "event"}:
        raise ValueError(
            f"{formula.response!r} is not supported. Write Surv(time, event), for right-censored "
            "times. Delayed entry and intervals need another package."
        )
    return [("", found[key]) for key in ("time", "event") if key in found]


def read_times(values: Any, name: str) -> Array:
    if values.dtype.kind not in "iuf" or values.ndim > 1:
        is_dates = values.ndim == 1 and is_time(pd.Series(values))
        remedy = "as in (end - start).dt.days" if is_dates else "with pd.to_numeric"
        raise ValueError(f"The time {name!r} must hold numbers. Convert it, {remedy}.")
    times = np.array(values, float)
    if (bad := (times < 0) | np.isinf(times)).any():
        raise ValueError(
            f"The time {name!r} holds {times[bad][0]:g}, but cannot be negative or infinite. "
            "Correct or drop those rows."
        )
    return times


def read_events(values: Any, name: str) -> Array:
    """1 for an event and 0 for censoring. As in R, a greatest value of 2 means 1 and 2."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = plain(values.astype(object))
    if values.ndim == 1 and values.dtype.kind in "iufb":
        codes = np.array(values, float)
        codes -= np.nanmax(codes) == 2
        if np.isin(codes[~np.isnan(codes)], (0, 1)).all():
            return codes
    seen = pd.Series(np.ravel(values)).dropna().unique().tolist()
    seen = [int(own) if isinstance(own, float) and own.is_integer() else own for own in seen]
    remedy = f"Say which value is the event, as in Surv(time, {name} == {max(seen, key=str)!r})."
    raise ValueError(
        f"The status {name!r} must be binary: 0 and 1, 1 and 2, or False and True. It holds "
        f"{', '.join(map(repr, seen[:5]))}"
        + (", … The time comes first: Surv(time, event)." if len(seen) > 5 else f". {remedy}")
    )


def counted_events(times: Array, events: Array, counts: Array | None, name: str) -> float:
    """Their number, or an error if they cannot be fitted."""
    if (count := events.sum() if counts is None else events @ counts) < _FEWEST_EVENTS:
        raise ValueError(
            f"{name!r} marks {count:g} events in the {len(times):,} rows in use, and a fit needs "
            f"at least {_FEWEST_EVENTS}. Check its coding: an event is 1, True, or 2 beside 1."
        )
    if (
        not (times[events == 0] >= (first := times[events > 0].min())).any()
        and times.max() == first
    ):
        raise ValueError(
            f"No row outlives another in {name!r}: every event is at the last time, {first:g}. "
            "Check the times."
        )
    return float(count)
