"""Least squares with the penalty λ‖b‖²."""

import numpy as np

from ...numerics.record import Array
from ...numerics.spectrum import Spectrum
from ...selection.training_sets import Training
from .penalised import GRID_SIZE, Penalised


class Ridge(Penalised):
    title = "Ridge Regression"

    def path(self, training: Training, scale: Array, penalties: Array) -> Array:
        spectrum = Spectrum(training.x * scale, training.f, penalties.min())
        shrunk = spectrum.coordinates[:, None] / (spectrum.values[:, None] + penalties)[..., None]
        q = shrunk.shape[2]
        path = scale[:, None] * spectrum.lift(shrunk.reshape(len(shrunk), len(penalties) * q))
        return path if q == 1 else path.reshape(len(path), -1, q)

    def grid(self, whole: Training, scale: Array) -> Array:
        """From a penalty that leaves almost nothing, to a thousandth of the mean eigenvalue."""
        trace = whole.variances @ scale**2
        return np.geomspace(
            1e3 * trace, 1e-3 * trace / min(whole.n, np.count_nonzero(scale)), GRID_SIZE
        )
