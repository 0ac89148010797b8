"""Least squares with the penalty λ‖b‖₁, and the choice of a solver for it."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.checks import Unavailable
from ...numerics.record import Array, Matrix
from ...numerics.threads import cores_for_folds, map_threads, one_blas_thread
from ...selection.curves import Tuning
from ...selection.training_sets import Training, whole_training
from ...selection.validation import CrossValidation
from .base import PathFit
from .penalised import GRID_SIZE, Penalised

_SMALL = 4e6
"""Up to this min(n, p)²·p, exact paths in every fold are as quick as a search."""

_MOSTLY_ZERO = 0.1
"""With no larger a share of other values, a dense matrix is quicker to fit as a sparse one."""

_HELD = 5e8
"""The most numbers in the compact rows of all folds together: 2 GB in single precision."""


class Lasso(Penalised):
    title = "LASSO Regression"

    def path(self, training: Training, scale: Array, penalties: Array) -> Array:
        from ...numerics.homotopy import lasso_path as follow

        z = np.multiply(training.x.T, scale[:, None], order="C")
        path = np.zeros((len(penalties), len(z)))
        if not follow(z, np.ascontiguousarray(training.f[:, 0]), penalties, path):
            raise _too_collinear(penalties)
        path *= scale
        return path.T

    def grid(self, whole: Training, scale: Array) -> Array:
        return _grid(np.abs(whole.f[:, 0] @ whole.x * scale).max(), whole.n < len(scale))

    def solve(self, cv: CrossValidation) -> tuple[PathFit, Tuning | None]:
        data, (n, p) = cv.data, cv.data.x.shape
        is_small = min(n, p) ** 2 * p <= _SMALL
        if is_small and not (sparse.issparse(data.x) and n * p > _SMALL):
            return super().solve(cv)
        if (x := _as_sparse(data)) is not None:
            with one_blas_thread():
                return self._solve_sparse(cv, x)
        if self.penalty is None:
            with cores_for_folds(data.size):
                if found := self._search_dense(cv):
                    return found
        return super().solve(cv)

    def _search_dense(self, cv: CrossValidation) -> tuple[PathFit, Tuning] | None:
        from .lasso_rows import Units
        from .lasso_search import compact_folds, row_folds, search

        data, (n, p) = cv.data, cv.data.x.shape
        can_share, fit = data.in_memory and not data.steps, len(cv.folds) * min(n, p) * p <= _HELD
        if not (can_share or fit):
            return None
        # Compact rows cost a Gram matrix, and save all but p/n of each pass.
        units, is_compact = Units(data, self.standardize), fit and (n >= 3 * p or not can_share)
        folds = compact_folds(cv, units) if is_compact else row_folds(cv, units, data.x)
        whole = whole_training(data, data.targets)
        scale = whole.scale(self.standardize)
        if not (tuning := search(cv, folds, _deepened(self.grid(whole, scale)), GRID_SIZE)):
            return None
        del folds
        path = self.path(whole, scale, tuning.grid)
        return PathFit.of(data, path, tuning.grid, tuning.index), tuning

    def _solve_sparse(self, cv: CrossValidation, x: Matrix) -> tuple[PathFit, Tuning | None]:
        from .lasso_rows import Units, exact_betas, first_penalty, on_rows
        from .lasso_search import Fold, row_folds, search

        data, penalty, tuning = cv.data, self.penalty, None
        units = Units(data, self.standardize)
        (whole,) = on_rows(units, x, np.ones((x.shape[0], 1), bool))
        grid = _grid(first_penalty(whole), data.effective_n < x.shape[1])

        def losses(fold: Fold) -> Array:
            if (betas := exact_betas(fold.descent, grid)) is None:
                raise _too_collinear(grid)
            notes = []
            for beta in betas:
                fold.descent.residual = fold.descent.problem.y - beta @ fold.descent.z
                notes.append(fold.note(fold.descent))
            return fold.losses(np.array(notes))

        if isinstance(penalty, float):
            grid = np.append(grid[grid > penalty], penalty)
        else:
            if penalty is None:
                tuning = search(cv, row_folds(cv, units, x), _deepened(grid), GRID_SIZE)
            else:
                grid = np.sort(penalty)[::-1].copy()
            if tuning is None:
                errors = map_threads(losses, row_folds(cv, units, x), cv.plan.n_jobs, x.nnz)
                tuning = cv.curve("penalty", grid, errors)
            grid = tuning.grid
        if (betas := exact_betas(whole, grid)) is None:
            raise _too_collinear(grid)
        chosen = tuning.index if tuning else len(grid) - 1
        return PathFit.of(data, units.slopes(betas), grid, chosen), tuning


def _grid(top: float, is_wide: bool) -> Array:
    """glmnet's grid: from the least penalty that leaves no predictor."""
    return (top * (1 + 1e-12) or 1.0) * np.geomspace(1, 1e-2 if is_wide else 1e-4, GRID_SIZE)


def _deepened(grid: Array) -> Array:
    """With twice as many penalties again, for an error that is still falling at its end."""
    return np.append(grid, grid[-1] * (grid[1] / grid[0]) ** np.arange(1, 2 * len(grid) + 1))


def _as_sparse(data: Data) -> Matrix | None:
    x = data.x
    if data.steps or not data.in_memory:
        return None
    if sparse.issparse(x):
        return x
    # A few rows settle it for most data.
    for rows in (x[:: len(x) // 16 + 1], x):
        if np.count_nonzero(rows) > (_MOSTLY_ZERO if rows is x else 0.5) * rows.size:
            return None
    return sparse.csr_array(x)


def _too_collinear(penalties: Array) -> Unavailable:
    return Unavailable(
        f"The LASSO path cannot be followed down to a penalty of {penalties[-1]:.3g} on "
        "predictors this collinear. Pass larger penalties."
    )
