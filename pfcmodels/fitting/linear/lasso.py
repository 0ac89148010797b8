"""Least squares with the penalty λ‖b‖₁, and the choice of a solver for it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.blocks import Partitioned
from ...numerics.record import Array, Matrix
from ...numerics.threads import cores_for_folds, in_background, one_blas_thread
from ...selection.compact import Training
from ...selection.curves import Tuning
from ...selection.training_sets import whole_training
from ...selection.validation import CrossValidation
from .base import PathFit
from .penalised import GRID_SIZE, MOST_EXTENSIONS, Penalised, further_steps

if TYPE_CHECKING:
    from ...numerics.homotopy import Homotopy

_FEW = 120
"""With at most so many rows, or predictors, exact paths in every fold are as quick as a search."""

_FEW_IF_SQUARE = 70
"""There the grid runs down to a fit through every training row, on a path with many more kinks."""

_TINY = 300_000
"""Up to so many cells, nothing is gained from zeros, or from folds that share their rows."""

_MOSTLY_ZERO = 0.1
"""With no larger a share of other values, a dense matrix is quicker to fit as a sparse one."""

_HELD = 5e8
"""The most numbers in the compact rows of all folds together: 2 GB in single precision."""


class Lasso(Penalised):
    title = "LASSO Regression"

    def check_response(self, data: Data) -> None:
        super().check_response(data)
        if len(data.response.names) > 1:
            remedy = "Fit each alone, or use ridge(), pls() or pfc()."
            raise data.response.refusal("The LASSO", "one response", remedy)

    def path(self, training: Training, scale: Array, penalties: Array) -> Array:
        return (_homotopy(training, scale, penalties).path() * scale).T

    def grid(self, whole: Training, scale: Array) -> Array:
        return _grid(np.abs(whole.f[:, 0] @ whole.x * scale).max(), whole.n < len(scale))

    def solve(self, cv: CrossValidation) -> tuple[PathFit, Tuning | None]:
        data, (n, p) = cv.data, cv.data.x.shape
        few = _FEW_IF_SQUARE if p <= n < 1.25 * p else _FEW
        if min(n, p) <= few and (n > p or n * p <= _TINY):
            if sparse.issparse(data.x) and n * p > _TINY:
                cv = cv.of(replace(data, x=_OnePart(data.x)))
        elif (x := _as_sparse(data)) is not None:
            with one_blas_thread():
                return self._solve_sparse(cv, x)
        elif self.penalty is None:
            with cores_for_folds(data.size):
                if found := self._search_dense(cv):
                    return found
        # Exact paths in every fold: for small data, given penalties, and a search that stalled.
        return super().solve(cv)

    def _search_dense(self, cv: CrossValidation) -> tuple[PathFit, Tuning] | None:
        from .lasso_rows import Units
        from .lasso_search import compact_folds, row_folds, search

        data, (n, p) = cv.data, cv.data.x.shape
        can_share = data.in_memory and not data.has_learned_steps
        can_hold = len(cv.folds) * min(n, p) * p <= _HELD
        if not (can_share or can_hold):
            return None
        # Compact rows cost a Gram matrix, and save all but p/n of each pass.
        is_compact = can_hold and (n >= 3 * p or not can_share)
        units = Units(data, self.standardize)
        folds = compact_folds(cv, units) if is_compact else row_folds(cv, units, data.x)
        whole = whole_training(data, data.targets)
        scale = whole.scale(self.standardize)
        grids = _deepened(self.grid(whole, scale))
        exact = _homotopy(whole, scale, grids[-1])
        # The exact path can use only one core, so it follows the search as that goes down.
        with in_background(cv.plan.n_jobs) as begin:
            tuning = search(cv, folds, grids, lambda count: begin(exact.follow, count))
        if not tuning:
            return None
        del folds
        path = (exact.path(len(tuning.grid)) * scale).T
        return PathFit.of(data, path, tuning.grid, tuning.index), tuning

    def _solve_sparse(self, cv: CrossValidation, x: Matrix) -> tuple[PathFit, Tuning | None]:
        from .lasso_rows import Units, on_rows
        from .lasso_search import ends_lowest, row_folds, search
        from .lasso_sparse import exact_betas, exact_curve, first_penalty

        data, penalty, tuning = cv.data, self.penalty, None
        units = Units(data, self.standardize)
        (whole,) = on_rows(units, x, np.ones((x.shape[0], 1), bool))
        grid = _grid(first_penalty(whole), data.effective_n < x.shape[1])
        if isinstance(penalty, float):
            grid = np.append(grid[grid > penalty], penalty)
        elif penalty is not None:
            tuning = exact_curve(cv, units, x, np.sort(penalty)[::-1].copy())
        elif not (tuning := search(cv, row_folds(cv, units, x), _deepened(grid))):
            for deeper in _deepened(grid):
                if not ends_lowest(tuning := exact_curve(cv, units, x, deeper)):
                    break
        grid, chosen = (tuning.grid, tuning.index) if tuning else (grid, len(grid) - 1)
        return PathFit.of(data, units.slopes(exact_betas(whole, grid)), grid, chosen), tuning


class _OnePart(Partitioned):
    """Tall sparse rows, to be fitted as partitions are: from moments that are summed in blocks."""

    def __init__(self, x: Matrix) -> None:
        self.x, self.shape = x, x.shape

    def map(self, function: Callable[..., Any], *per_row: Array | None) -> list[Any]:
        return [function(self.x, *per_row)]


def _homotopy(training: Training, scale: Array, penalties: Array) -> "Homotopy":
    from ...numerics.homotopy import Homotopy

    z = np.multiply(training.x.T, scale[:, None], order="C")
    return Homotopy(z, training.f[:, 0], penalties)


def _grid(top: float, is_wide: bool) -> Array:
    """glmnet's grid: from the least penalty that leaves no predictor."""
    return (top * (1 + 1e-12) or 1.0) * np.geomspace(1, 1e-2 if is_wide else 1e-4, GRID_SIZE)


def _deepened(grid: Array) -> list[Array]:
    """The grid, and then with two more decades at a time."""
    return [np.append(grid, grid[-1] * further_steps(grid, k)) for k in range(MOST_EXTENSIONS + 1)]


def _as_sparse(data: Data) -> Matrix | None:
    x = data.x
    if data.has_learned_steps or not data.in_memory:
        return None
    if sparse.issparse(x):
        return x
    # A few rows settle it for most data.
    if (x[:: len(x) // 16 + 1] != 0).mean() > 0.5 or (stored := x != 0).mean() > _MOSTLY_ZERO:
        return None
    return sparse.csr_array((x[stored].astype(float), np.nonzero(stored)), x.shape)
