"""Least squares with the penalty λ‖b‖²."""

import numpy as np

from ...numerics.record import Array
from ...numerics.ridge_solvers import solver
from ...selection.compact import Training
from .penalised import GRID_SIZE, Penalised


class Ridge(Penalised):
    title = "Ridge Regression"

    def path(self, training: Training, scale: Array, penalties: Array) -> Array:
        kept = np.flatnonzero(scale)
        path = np.zeros((len(scale), len(penalties), len(training.mean_f)))
        if len(kept):
            problem = training.problem(kept, scale[kept])
            slopes = solver(problem, penalties, is_fold=training.is_fold).slopes(penalties)
            path[kept] = slopes * scale[kept, None, None]
        return path[..., 0] if path.shape[2] == 1 else path

    def grid(self, whole: Training, scale: Array) -> Array:
        """From a penalty that leaves almost nothing, to a thousandth of the mean eigenvalue."""
        trace = whole.variances @ scale**2
        return np.geomspace(
            1e3 * trace, 1e-3 * trace / min(whole.n, np.count_nonzero(scale)), GRID_SIZE
        )
