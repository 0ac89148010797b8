"""The ways to solve a ridge regression without a spectrum, and the choice among all of them."""

import numpy as np

from .checks import Unavailable
from .lanczos import Lanczos
from .lapack import inverse_root
from .least_squares import LeastSquares, Solver
from .record import Array
from .spectrum import Grade, Spectrum

MEDIUM = 700
"""From this order, a fold of one fit is tried in single precision."""
LARGE = 2000
"""From this order for each column of f, dense rows try Lanczos's method first."""
_LARGE_SPARSE = 500
LARGEST_GRAM = 6000
"""Sparse rows are never squared to a higher order. Each decomposition would take ten seconds."""
_MOST_STEPS = 5000
"""Enough for a condition number of 200,000."""
_TIGHT, _LOOSE = 1e-9, 1e-4
"""Lanczos's relative residuals. The second is for a dense fold, whose steps are costly.

It binds at the least penalty, and those near the best one are solved far more closely.
"""
_SINGLE_FLOOR = 2e-6
"""Times G's root mean square eigenvalue: ten times what single precision moves them by."""
_FACTORED = 40
"""Up to this order, a spectrum costs no more than one penalty's factor."""


class Iterative(Solver):
    """Lanczos's method for each column of f. It stops long before G has been reduced."""

    def __init__(
        self, problem: LeastSquares, penalties: Array, most_steps: int, tolerance: float = _TIGHT
    ) -> None:
        self._rows, self._right = problem.z if problem.is_wide else None, problem.right
        self._product = problem.times_gram()
        self._runs = [
            Lanczos(self._product, b, penalties, most_steps, tolerance) for b in self._right.T
        ]
        self.floor = max(run.least for run in self._runs)
        if problem.is_single:
            trusted = _SINGLE_FLOOR * np.linalg.norm(problem.gram) / np.sqrt(problem.order)
            if not all(run.matrix.exceeds(trusted - self.floor) for run in self._runs):
                self.floor = np.inf

    def _solved(self, penalties: Array, columns: slice) -> Array:
        penalties = np.maximum(penalties, self.floor)
        return np.stack([run.solve(penalties) for run in self._runs[columns]], axis=2)

    def explained(self, penalties: Array, columns: slice) -> Array:
        right = self._right[:, columns].T
        right = right if self._rows is None else np.array(list(map(self._product, right)))
        return right @ self._solved(penalties, columns).swapaxes(0, 1)


class Factored(Solver):
    """For one penalty: (G + κI)⁻¹ = W′W, with W the inverse of its Cholesky factor."""

    def __init__(self, problem: LeastSquares, inverse: Array) -> None:
        self._rows = problem.z if problem.is_wide else None
        self._right, self._inverse = problem.right, inverse

    def _solved(self, penalties: Array, columns: slice) -> Array:
        return (self._inverse.T @ (self._inverse @ self._right[:, columns]))[:, None]

    def sums(self, penalty: float) -> tuple[float, float]:
        w = self._inverse
        return -np.log(penalty * w.diagonal() ** 2).sum(), len(w) - penalty * np.vdot(w.T, w.T)


def one_penalty(problem: LeastSquares, penalty: float) -> Solver:
    """An exact solver, which has `sums` unless the rows are sparse and too many to square."""
    if problem.is_sparse and problem.order > LARGEST_GRAM:
        return solver(problem, np.array([penalty]))
    if problem.order > _FACTORED and (w := inverse_root(problem.gram, penalty)) is not None:
        # G + κI has no eigenvalue below κ or 1/‖W‖², and none far above ‖G‖.
        least = max(penalty, 1 / np.vdot(w.T, w.T))
        if least > Grade.EXACT.value * np.linalg.norm(problem.gram):
            return Factored(problem, w)
    return Spectrum(problem, penalty)


def _unfloored_single(problem: LeastSquares, least: float) -> Spectrum | None:
    """A spectrum of wide rows in single precision, if that resolves the least penalty."""
    if problem.is_sparse or not problem.is_wide or problem.order <= MEDIUM:
        return None
    # A penalty below this is unlikely to clear the floor, and trying would waste a decomposition.
    if least < Grade.ROUGH.value / 3 * np.linalg.norm(problem.single.gram):
        return None
    found = Spectrum(problem, least, Grade.ROUGH)
    return None if found.floor else found


def solver(
    problem: LeastSquares, penalties: Array, grade: Grade = Grade.EXACT, is_fold: bool = False
) -> Solver:
    """The fastest way to solve for these penalties."""
    order, least, is_sparse = problem.order, penalties.min(), problem.is_sparse
    if not (is_sparse and order > LARGEST_GRAM):
        if order > problem.count * (_LARGE_SPARSE if is_sparse else LARGE):
            own = problem.single if is_fold and not is_sparse else problem
            # Each limit is about as many steps as would pay for a decomposition.
            most = order if is_sparse else order // 4
            found = Iterative(own, penalties, most, _LOOSE if own.is_single else _TIGHT)
            if found.floor == least:
                return found
        elif is_fold and grade is Grade.EXACT and (rough := _unfloored_single(problem, least)):
            return rough
        return Spectrum(problem, least, grade)
    found = Iterative(problem, penalties, _MOST_STEPS)
    if found.floor == least or (grade is not Grade.EXACT and found.floor < np.inf):
        return found
    raise Unavailable(
        f"A penalty of {least:.3g} is too small to solve for with this many sparse, "
        "collinear predictors. Give a larger penalty or shrinkage."
    )
