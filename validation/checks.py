"""Cases, and the comparisons that they make."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from .session import Live, Recorded

CLOSED_FORM, ITERATIVE = 1e-8, 1e-6


@dataclass(frozen=True)
class Check:
    quantity: str
    difference: float
    tolerance: float
    passed: bool
    verdict: str


def _relative(ours: Any, reference: Any) -> float:
    ours, reference = np.squeeze(np.asarray(ours, float)), np.squeeze(np.asarray(reference, float))
    if (
        ours.shape != reference.shape
        or not np.isfinite(ours).all()
        or not np.isfinite(reference).all()
    ):
        return np.inf
    return float(np.abs(ours - reference).max() / (np.abs(reference).max() or 1.0))


def agree(quantity: str, ours: Any, reference: Any, tolerance: float = CLOSED_FORM) -> Check:
    """The largest difference, relative to the size of the quantity, is within the tolerance."""
    difference = _relative(ours, reference)
    return Check(quantity, difference, tolerance, difference <= tolerance, "agree")


def same_span(quantity: str, ours: Any, reference: Any, tolerance: float = CLOSED_FORM) -> Check:
    bases = (np.linalg.qr(np.reshape(np.asarray(a), (len(a), -1)))[0] for a in (ours, reference))
    return agree(quantity, *(basis @ basis.T for basis in bases), tolerance)


def no_lower(quantity: str, ours: float, reference: float) -> Check:
    excess = float((ours - reference) / abs(reference))
    verdict = "ours higher" if excess > ITERATIVE else "agree"
    return Check(quantity, excess, 1e-10, excess >= -1e-10, verdict)


def r_is_wrong(quantity: str, theirs: Any, truth: Any) -> Check:
    """R's value is far from one that another check in the case has proved."""
    difference = _relative(theirs, truth)
    return Check(quantity, difference, 1e-4, difference > 1e-4, "R is wrong")


@dataclass(frozen=True)
class Case:
    package: str
    name: str
    function: Callable[..., Iterator[Check]]
    arguments: tuple = ()
    live_only: bool = False
    """For data that is R's own, which the recordings may not hold."""

    def run(self, peer: Live | Recorded) -> list[Check]:
        calls = count()

        def ask(function: str, **inputs: Any) -> Any:
            return peer.ask(f"{self.name} #{next(calls)}", function, inputs)

        return list(self.function(ask, *self.arguments))
