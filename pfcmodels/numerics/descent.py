"""LASSO problems on their way down a grid of penalties, by the steps in `descent_steps`."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Self

import numpy as np

from .descent_steps import Columns, Problem, Tolerance, extrapolate, one_round, review
from .record import Array, Matrix

_PATIENCE = 1000
"""Passes over the active columns at one penalty. Where more are needed, the homotopy is faster."""


class Stalled(Exception):
    """The columns are too collinear for descent to reach its tolerance."""


class Descent:
    """The state of one problem on its way down a grid of penalties. z has a row per predictor."""

    def __init__(self, z: Matrix, columns: Columns, problem: Problem) -> None:
        self.z, self.columns, self.problem, self.residual = z, columns, problem, problem.y.copy()
        self.beta, self.earlier = np.zeros((2, len(problem.costs)))
        self.watched = np.zeros(len(self.beta), bool)
        self.penalty = self.chord = np.inf
        self.has_means = bool(problem.means.any())

    def fork(self) -> Self:
        twin = copy(self)
        for name in ("beta", "earlier", "residual", "watched"):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def move_to(self, beta: Array) -> Self:
        self.beta, self.residual = beta, self.problem.y - beta @ self.z
        return self

    def centred_residual(self) -> Array:
        """r − r̄. Columns without means may be compact rows, of which r̄ is no intercept."""
        return self.residual - (self.problem.weights @ self.residual if self.has_means else 0)

    def settle(self, penalty: float, tolerance: Tolerance) -> None:
        x, own, beta, residual = self.columns, self.problem, self.beta, self.residual
        if penalty < self.penalty:
            chord = self.penalty - penalty
            ratio = min(chord / self.chord, 1.0) if self.chord < np.inf else 0.0
            extrapolate(x, own.y, beta, self.earlier, residual, ratio)
            self.penalty, self.chord = penalty, chord
        # Rounding error takes about ten times as many passes to reach as a search's tolerance.
        passes, limit = 0, _PATIENCE if tolerance.of_spread else 10 * _PATIENCE
        while count := one_round(x, own, beta, residual, self.watched, penalty, tolerance, passes):
            if (passes := passes + count) > limit:
                raise Stalled


def pulls(descents: Sequence[Descent]) -> Sequence[Array] | Array:
    """g of every column, in each problem. Problems that share z read it once."""
    weighted = [own.problem.weights * own.centred_residual() for own in descents]
    if descents[0].z is descents[-1].z:
        return np.ascontiguousarray(np.array(weighted) @ descents[0].z.T)
    return [own.z @ r for own, r in zip(descents, weighted, strict=True)]


def advance(
    descents: Sequence[Descent],
    penalties: Array,
    tolerance: Tolerance,
    each: Callable[..., Iterable[None]] = map,
) -> None:
    """Solve each problem at the first of `penalties`, and choose what to watch at the next."""
    penalty, following = penalties[0], penalties[:2][-1]
    # A pull seldom moves faster than the penalty, so none below this should enter next.
    floor = 2 * following - penalty
    while descents:
        list(each(lambda own: own.settle(penalty, tolerance), descents))
        descents = [
            own
            for own, pull in zip(descents, pulls(descents), strict=True)
            if review(own.problem, own.beta, pull, own.watched, penalty, floor, tolerance)
        ]
