"""What ridge and LASSO share. One path function serves a fit and its cross-validation."""

from typing import Any

import numpy as np

from ...data.dataset import Data
from ...numerics.record import Array
from ...numerics.threads import cores_for_folds
from ...selection.compact import Training
from ...selection.curves import Tuning
from ...selection.training_sets import whole_training
from ...selection.validation import CrossValidation, read_ahead
from .base import PathFit, Regression

GRID_SIZE = 100
"""As in glmnet."""
MOST_EXTENSIONS = 4
"""A default grid grows by two decades at most so many times."""


class Penalised(Regression):
    penalty: float | Array | None = None
    """One value, several to choose from, or None for a grid that grows as needed."""
    standardize: bool = True

    def path(self, training: Training, scale: Array, penalties: Array) -> Array:
        """p × penalties (× targets, if several) slopes in the data's units, for x times `scale`."""
        raise NotImplementedError

    def grid(self, whole: Training, scale: Array) -> Array:
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        return {"Standardized": self.standardize}

    def check(self, data: Data) -> None:
        self.check_response(data)
        if not isinstance(self.penalty, float):
            read_ahead(data, data.targets, rows=False)
        with cores_for_folds(data.size):
            data.moments()

    def solve(self, cv: CrossValidation) -> tuple[PathFit, Tuning | None]:
        with cores_for_folds(cv.data.size):
            whole, penalty, tuning = whole_training(cv.data, cv.data.targets), self.penalty, None
            scale = whole.scale(self.standardize)
            is_grid = isinstance(penalty, np.ndarray)
            grid = np.sort(np.asarray(penalty))[::-1].copy() if is_grid else self.grid(whole, scale)
            if isinstance(penalty, float):
                grid = np.append(grid[grid > penalty], penalty)
            else:
                tuning = self._curve(cv, grid)
                for _ in range(0 if is_grid else MOST_EXTENSIONS):
                    if (wider := _extended(tuning)) is None:
                        break
                    grid, tuning = wider, self._curve(cv, wider)
            chosen = tuning.index if tuning else len(grid) - 1
            return PathFit.of(cv.data, self.path(whole, scale, grid), grid, chosen), tuning

    def _curve(self, cv: CrossValidation, grid: Array) -> Tuning:
        def losses(own: Training) -> Array:
            return cv.path_loss(own, self.path(own, own.scale(self.standardize), grid))

        errors = cv.map_compact(losses, cv.data.targets, whole=False, rows=False)
        return cv.curve("penalty", grid, errors)


def further_steps(grid: Array, times: int = 1) -> Array:
    """The factors that take a falling geometric grid two decades on, so many times."""
    ratio = grid[1] / grid[0]
    return ratio ** np.arange(1, times * np.ceil(np.log(0.01) / np.log(ratio)) + 1)


def _extended(tuning: Tuning) -> Array | None:
    """The grid with two more decades at the end where the error is least, and still falling."""
    grid, error, best = tuning.grid, tuning.error, tuning.position("min")
    steps = further_steps(grid)
    if best == len(grid) - 1 and error[-2] > error[-1] * (1 + 1e-6):
        return np.concatenate([grid, grid[-1] * steps])
    if best == 0 and error[1] > error[0] * (1 + 1e-6):
        return np.concatenate([grid[0] / steps[::-1], grid])
    return None
