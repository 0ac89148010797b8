"""Steps that take scatter and baselines out of spectra, and the recognition of a spectrum."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..numerics.blocks import TILE, dense, spans
from ..numerics.checks import Unavailable, check_count, require_memory
from ..numerics.linalg import observed_moments, reciprocal
from ..numerics.record import Array, Matrix
from .dataset import Data, FeatureMap

_FEWEST_CHANNELS = 30
"""A shorter run of smooth columns is more likely to be repeated measurements."""
_ROUGHNESS = 0.05
"""Of second differences, over the columns' own variance. Independent columns give 6."""
_MOST_CELLS = 1_000_000
"""Enough to tell a spectrum by, and few enough to cost no memory that matters."""


class SpectralStep(FeatureMap):
    """A step that works on each row alone, and keeps the number of columns."""

    def learn(self, data: Data) -> Self:
        if data.require_in_memory("preprocess").covariates is not None:
            raise Unavailable(
                "preprocess cannot be combined with adjust. Prepare the spectra beforehand."
            )
        require_memory(4.0 * data.size, f"Preparing the spectra by {self}", "Use fewer rows.")
        return self

    def pull_back(self, coefficients: Array) -> Array:
        """As is the custom with spectra, coefficients stay those of the prepared columns."""
        return coefficients


class SNV(SpectralStep):
    """(x − m)/s, for the mean m and standard deviation s of the row itself."""

    learns = False

    def __str__(self) -> str:
        return "snv()"

    def __call__(self, x: Matrix) -> Array:
        level = _levelled(x)
        return level * _inverse_spread(level)

    def chain(self, x: Array, gradients: Array) -> Array:
        """Gradients in x from those in z = self(x): (g − ḡ − z·z′g/(p − 1))/s."""
        z = self(x)
        along = (gradients * z).sum(axis=1, keepdims=True) / (x.shape[1] - 1)
        return (_levelled(gradients) - along * z) * _inverse_spread(x)


class MSC(SpectralStep):
    """(x − a)/b, from the regression x ≈ a + b·r of each row on the mean training spectrum r."""

    reference: Array | None = None

    def __str__(self) -> str:
        return "msc()"

    def learn(self, data: Data) -> Self:
        super().learn(data)
        reference = data.moments().mean
        if not np.ptp(reference):
            raise Unavailable("msc() needs a mean spectrum that is not flat. Use snv().")
        return replace(self, reference=reference)

    def __call__(self, x: Matrix) -> Array:
        reference, level = np.asarray(self.reference), _levelled(x)
        shape = reference - reference.mean()
        return reference.mean() + level * reciprocal(level @ shape / (shape @ shape))[:, None]


class SavitzkyGolay(SpectralStep):
    """The value or a derivative, per column, of a polynomial fitted in a moving window."""

    window: int
    order: int
    deriv: int
    learns = False

    def __post_init__(self) -> None:
        check_count("deriv", self.deriv, 0)
        odd = check_count("window", self.window) % 2
        if not (odd and self.deriv <= check_count("order", self.order, 0) < self.window):
            raise ValueError(
                f"{self} needs an odd window and deriv ≤ order < window, as in savgol(15, 2, 1)."
            )

    def __str__(self) -> str:
        return f"savgol({self.window}, {self.order}, {self.deriv})"

    def learn(self, data: Data) -> Self:
        if (p := data.x.shape[1]) < self.window:
            raise Unavailable(f"{self} is wider than the {p} predictors. Use a smaller window.")
        return super().learn(data)

    def __call__(self, x: Matrix) -> Array:
        from scipy.signal import savgol_filter

        x = np.asarray(dense(x), float)
        # SciPy fits the ends of all rows at once, so that one gap would spoil them all.
        whole, filtered = np.isfinite(x).all(axis=1), np.full(x.shape, np.nan)
        if whole.any():
            filtered[whole] = savgol_filter(x[whole], self.window, self.order, self.deriv)
        return filtered

    def chain(self, x: Array, gradients: Array) -> Array:
        """Gradients in x from those in self(x) = xA: gA′, with A built a few rows at a time."""
        p = x.shape[1]
        blocks = (np.eye(own.stop - own.start, p, own.start) for own in spans(p, 16 * TILE // p))
        return np.hstack([gradients @ self(block).T for block in blocks])


def is_spectrum(data: Data) -> bool:
    """Whether most columns lie close to the mean of their two neighbours, and to little else.

    Columns that all share one strong factor are close to their neighbours too, but no closer
    than to columns far away.
    """
    p = data.x.shape[1]
    if p < _FEWEST_CHANNELS:
        return False
    rows = data.take(data.spaced_rows(int(np.clip(_MOST_CELLS // p, 30, 2000))))
    x = dense(rows.x)

    def typical_variance(columns: Array) -> float:
        return float(np.median(observed_moments(columns, rows.weights)[1] ** 2))

    def roughness(lag: int) -> float:
        return typical_variance(x[:, : -2 * lag] - 2.0 * x[:, lag:-lag] + x[:, 2 * lag :])

    return bool(roughness(1) < min(_ROUGHNESS * typical_variance(x), roughness(p // 4) / 2))


def usual_steps(p: int) -> list[tuple[SNV | SavitzkyGolay, ...]]:
    """The raw spectrum and its SNV, each also with a first and a second derivative.

    MSC is left out because it differs little from SNV.
    """
    window = min(15, p // 12 * 2 + 1)  # The customary 15, or a sixth of a short spectrum.
    slopes = [(), *((SavitzkyGolay(window, 2, deriv),) for deriv in (1, 2))]
    return [(*scatter, *slope) for scatter in ((), (SNV(),)) for slope in slopes]


def _levelled(x: Matrix) -> Array:
    x = np.asarray(dense(x), float)
    with np.errstate(invalid="ignore"):
        return x - x.mean(axis=1, keepdims=True)


def _inverse_spread(x: Array) -> Array:
    return reciprocal(x.std(axis=1, ddof=min(x.shape[1] - 1, 1), keepdims=True))
