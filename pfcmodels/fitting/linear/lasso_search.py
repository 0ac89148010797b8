"""The search for a large LASSO's penalty: all folds descend together until their error turns up."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ...numerics.blocks import TILE
from ...numerics.descent import Descent, Stalled, advance
from ...numerics.descent_steps import Columns, Tolerance
from ...numerics.record import Array, Matrix
from ...numerics.threads import map_threads, one_blas_thread, run_tasks
from ...selection.compact import Training
from ...selection.curves import Tuning
from ...selection.validation import CrossValidation
from .lasso_rows import Units, on_rows, shared_factors

_GLMNET = 1e-7**0.5
"""glmnet stops when no step changes the fit by more than this share of the spread of y."""

_TOLERANCE = Tolerance(_GLMNET, 0.1)
"""Each predictor's penalty is also right to 10%, which glmnet's is not at small penalties."""

_STRIDE = 4
"""Only every fourth penalty is solved for. The path is nearly a line between them."""

_FEW_ACTIVE = 100
"""With fewer, each predictor that enters bends the path more, so every second penalty is solved."""

_WORTH_THREADS = 3e-3
"""Seconds for all folds at one penalty, below which starting threads costs more."""


class DescentFold(NamedTuple):
    descent: Descent
    note: Callable[[Descent], Array]
    """What is needed of one solution to score it."""
    losses: Callable[[Array], Array]
    """Of a stack of notes."""


def _row_fold(cv: CrossValidation, units: Units, descent: Descent, test: Array) -> DescentFold:
    def losses(residuals: Array) -> Array:
        return cv.loss(
            cv.data.targets[test] - units.of_y * residuals[:, :, None].astype(float), test
        )

    return DescentFold(descent, lambda own: own.centred_residual()[test], losses)


def row_folds(cv: CrossValidation, units: Units, x: Matrix) -> list[DescentFold]:
    pairs = zip(on_rows(units, x, cv.folds.train), cv.folds.tests, strict=True)
    return [_row_fold(cv, units, *pair) for pair in pairs]


def compact_folds(cv: CrossValidation, units: Units) -> list[DescentFold]:
    """Each on its own compact rows: for tall data, partitions, and features learned in folds."""
    of_x = units.of_x

    def fold(own: Training) -> DescentFold:
        z = np.multiply(own.x.T, of_x[:, None], out=np.empty(own.x.T.shape, np.float32))
        weights, variances = np.ones(z.shape[1], np.float32), own.variances * of_x**2
        problem = units.problem(
            own.f[:, 0], weights, np.zeros(len(z)), variances, shared_factors(z)
        )
        # All folds are held at once, so each lets go of its training rows.
        held = replace(own, compact=lambda: (z[:0], z[:0]), covariances=None, is_accurate=None)
        return DescentFold(
            Descent(z, Columns.of(z), problem),
            lambda descent: descent.beta.copy(),
            lambda betas: cv.path_loss(held, units.slopes(betas)),
        )

    return cv.map_compact(fold, cv.data.targets, whole=False, rows=False)


def search(
    cv: CrossValidation,
    folds: list[DescentFold],
    grids: Sequence[Array],
    reached: Callable[[int], Any] = lambda count: None,
) -> Tuning | None:
    """The curve on as much of a grid as matters. None if descent stalls while it could fall.

    Each of `grids` extends the one before, and is taken up if the error is least at that one's end.
    `reached` is told each number of penalties that the curve comes to.
    """
    state = _Search(cv, folds, reached, grids[0], len(grids[0]))
    with one_blas_thread():
        # Where all the rows leave no predictor, a fold may have some.
        with suppress(Stalled):
            advance([fold.descent for fold in folds], grids[0][::2], _TOLERANCE)
        for state.grid in grids:
            starts = range(len(state.losses), len(state.grid), _STRIDE)
            run_tasks(state.step, starts, 1, "penalties")
            if state.is_over or not (state.curve and ends_lowest(state.curve)):
                break
    return state.curve


@dataclass
class _Search:
    cv: CrossValidation
    folds: list[DescentFold]
    reached: Callable[[int], Any]
    grid: Array
    usual: int
    """The length of the grid before it grows."""
    losses: list[Array] = field(default_factory=list)
    """Those of the folds, at each penalty so far."""
    curve: Tuning | None = None
    is_over: bool = False
    promised: int = 0
    """How far down the grid the scout has seen a reason to go."""
    seconds: float = 0.0
    """That the last penalty took."""

    def step(self, start: int) -> None:
        if self.is_over:
            return
        try:
            self.losses.extend(self._descend(start))
        except Stalled:
            self.is_over = True
            self.curve = self.curve if self.curve and self._is_spent(self.curve) else None
            return
        self.reached(done := len(self.losses))
        self.curve = curve = self.cv.curve("penalty", self.grid[:done], np.transpose(self.losses))
        is_spent, is_past = self._is_spent(curve), curve.error.argmin() < done - 2 * _STRIDE
        if is_spent and done >= self.usual:
            self.is_over = True
        elif done > self.promised and (_has_turned(curve) or (is_spent and is_past)):
            self.promised = self._scout(curve)
            self.is_over = not self.promised

    def _is_full(self) -> bool:
        """Whether four fifths of the predictors that can enter have done so."""
        own = self.folds[0].descent
        room = min(self.cv.folds.smallest_training, int(np.count_nonzero(own.problem.variances)))
        return bool(np.count_nonzero(own.beta) >= 0.8 * room)

    def _is_spent(self, curve: Tuning) -> bool:
        """Whether it is full, and two strides have not gained a twentieth of a standard error."""
        before = curve.error[: -2 * _STRIDE].min(initial=np.inf)
        return self._is_full() and curve.error[-1] > before - curve.se[-1] / 20

    def _descend(self, start: int) -> Array:
        """Penalties × folds losses, for one stride."""
        descents, stop = [own.descent for own in self.folds], min(start + _STRIDE, len(self.grid))
        notes = [[own.note(own.descent)[None]] for own in self.folds]
        step = 2 if np.count_nonzero(descents[0].beta) < _FEW_ACTIVE else _STRIDE
        for first in range(start, stop, step):
            last, began = min(first + step, stop) - 1, perf_counter()
            advance(descents, self.grid[last::step], _TOLERANCE, self._each)
            self.seconds = perf_counter() - began
            falls = self.grid[max(first - 1, 0)] - self.grid[first : last + 1, None]
            for fold, own in zip(self.folds, notes, strict=True):
                own.append(
                    own[-1][-1] + falls / falls[-1] * (fold.note(fold.descent) - own[-1][-1])
                )
        pairs = zip(self.folds, notes, strict=True)
        return np.transpose([fold.losses(np.vstack(own[1:])) for fold, own in pairs])

    def _each(self, function: Callable[[Descent], None], descents: Sequence[Descent]) -> Any:
        if len(descents) == 1 or self.seconds < _WORTH_THREADS:
            return map(function, descents)
        return map_threads(function, descents, self.cv.plan.n_jobs, TILE)

    def _scout(self, curve: Tuning) -> int:
        """Where the error may fall below its minimum so far, by one fold's account; or 0.

        It does so when the signal lies in a small difference between correlated predictors, which
        enter only after much noise. The fold takes long steps, at glmnet's tolerance alone.
        """
        fold = self.folds[0]._replace(descent=self.folds[0].descent.fork())
        best = curve.error.argmin()
        goal = self.losses[-1][0] - (curve.error[-1] - curve.error[best]) - curve.se[best]
        for g in range(len(self.losses) + _STRIDE - 1, len(self.grid), _STRIDE):
            try:
                advance([fold.descent], self.grid[g::_STRIDE], Tolerance(_GLMNET, np.inf))
            except Stalled:
                return g
            if fold.losses(fold.note(fold.descent)[None]).item() < goal:
                return g
        return 0


def ends_lowest(curve: Tuning) -> bool:
    """Up to a hundredth of a standard error, which the descent's own error could hide."""
    return curve.error[-1] <= curve.error.min() + np.nan_to_num(curve.se[-1]) / 100


def _has_turned(curve: Tuning) -> bool:
    """Whether the error has risen a standard error above its minimum."""
    best = curve.error.argmin()
    return curve.error[-1] > curve.error[best] + curve.se[best]
