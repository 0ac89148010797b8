"""Errors for bad options, degenerate data and work that would not fit in memory."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, SupportsInt

import numpy as np


class Unavailable(ValueError):
    """These data or this fit cannot give what was asked. The message says why."""

    def named(self, names: Sequence[str]) -> str:
        """The message, with any predictor in it called by its name."""
        return str(self)


class ColumnError(Unavailable):
    """A fault of one predictor. The layer that knows its name replaces `{column}`."""

    def __init__(self, template: str, column: SupportsInt) -> None:
        super().__init__(template, column)
        self.template, self.column = template, int(column)

    def __str__(self) -> str:
        return self.template.replace("{column}", f"number {self.column + 1}")

    def named(self, names: Sequence[str]) -> str:
        return self.template.replace("{column}", repr(names[self.column]))


class NotFiniteError(ValueError):
    """The predictors hold NaN or inf."""


class TooLargeError(Unavailable, MemoryError):
    """The work was refused before it could exhaust the memory."""


def needs_memory(what: str) -> Unavailable:
    return Unavailable(
        f"{what} needs all rows in memory and does not run on Dask collections. "
        "Call .compute() on the data, or on a sample of it, and fit that."
    )


def suggestion(word: Any, known: Collection[str]) -> str:
    close = get_close_matches(str(word), known, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is not one of {listed}.{suggestion(value, choices)}")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name}={value!r} must be a whole number of at least {least}.")
    return int(value)


def check_number(name: str, value: Any, low: float, high: float = np.inf) -> float:
    if not (isinstance(value, Real) and np.isfinite(float(value)) and low <= float(value) <= high):
        bounds = f"of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name}={value!r} must be a finite number {bounds}.")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}={value!r} must be True or False.")
    return bool(value)


def require_variation(varies: object) -> None:
    if not varies:
        raise Unavailable(
            "The response or all the predictors are constant in a training fold. "
            "Use more rows, or other folds."
        )


def require_memory(floats: float, what: str, alternative: str) -> None:
    """Refuse work whose arrays would take more than half of the memory that may be used."""
    if floats < 1e7:
        return
    from .memory import headroom

    room, source = headroom()
    if 8 * floats > room / 2:
        raise TooLargeError(
            f"{what} needs about {8 * floats / 1e9:,.1f} GB, and the limit is half of {source}, "
            f"{room / 2e9:,.1f} GB. {alternative}"
        )
