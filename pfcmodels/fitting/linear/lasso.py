"""Least squares with the penalty λ‖b‖₁."""

import numpy as np

from ...numerics.checks import Unavailable
from ...numerics.record import Array
from ...selection.training_sets import Training
from .penalised import GRID_SIZE, Penalised


class Lasso(Penalised):
    title = "LASSO Regression"

    def path(self, training: Training, scale: Array, penalties: Array) -> Array:
        from ...numerics.homotopy import lasso_path as follow

        z = np.multiply(training.x.T, scale[:, None], order="C")
        path = np.zeros((len(penalties), len(z)))
        if not follow(z, np.ascontiguousarray(training.f[:, 0]), penalties, path):
            raise Unavailable(
                f"The LASSO path cannot be followed down to a penalty of {penalties[-1]:.3g} on "
                "predictors this collinear. Pass larger penalties."
            )
        path *= scale
        return path.T

    def grid(self, whole: Training, scale: Array) -> Array:
        """glmnet's grid: from the least penalty that leaves no predictor."""
        top = np.abs(whole.f[:, 0] @ whole.x * scale).max() * (1 + 1e-12) or 1.0
        return top * np.geomspace(1, 1e-2 if whole.n < len(scale) else 1e-4, GRID_SIZE)
