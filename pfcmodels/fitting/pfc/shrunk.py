"""Δ = (1 − α)Σres + αT, for a diagonal target T.

The reduction spans (Σ + κT)⁻¹C′A with κ = α/(1 − α), so one spectrum of the scaled predictors
serves every α, basis and dimension.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from ...data.dataset import Data
from ...numerics.checks import require_variation
from ...numerics.covariance import Covariance
from ...numerics.linalg import column_squares, reciprocal, weighted_cross, weighted_mean, whitener
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...numerics.spectrum import Spectrum
from ...selection.training_sets import Training, trainings
from .likelihood import PFCFit, given_covariance

PENALTIES = np.geomspace(1e1, 1e-10, 34)
"""κ/p, from a nearly diagonal Δ to a nearly unstructured one."""
_NEGLIGIBLE = 1e-5
"""A predictor whose weight falls below this share of the largest is dropped."""


@dataclass(frozen=True)
class Scaled:
    """The predictors that are kept, divided by √T, and their spectrum."""

    kept: Array
    scale: Array
    z: Array
    spectrum: Spectrum

    @classmethod
    def of(cls, training: Training, precision: Array) -> "Scaled":
        kept = np.flatnonzero(precision)
        scale = np.sqrt(precision[kept])
        z = (training.x if len(kept) == len(precision) else training.x[:, kept]) * scale
        return cls(kept, scale, z, Spectrum(z, training.f))

    def predicted(self, rows: Array, penalties: Array) -> Array:
        """The ridge prediction of f: penalties × rows × columns of f."""
        spectrum = self.spectrum
        shrunk = spectrum.coordinates / (spectrum.values + penalties[:, None])[:, :, None]
        return spectrum.locate(rows[:, self.kept] * self.scale) @ shrunk

    def explained(self, penalties: Array) -> Array:
        """C(Σ + κT)⁻¹C′ for each penalty. Its leading eigenvectors are A."""
        along, values = self.spectrum.explained, self.spectrum.values
        return along.T @ (along * (values / (values + penalties[:, None]))[:, :, None])


def with_response(data: Data) -> Array:
    """The basis, then the whitened response, which guides the sparse targets."""
    centred = data.targets - weighted_mean(data.targets, data.weights)
    return np.hstack([data.f, centred @ whitener(weighted_cross(centred, centred, data.weights))])


def scalings(training: Training, r: int, target: str) -> Iterator[Scaled]:
    """The scaling for `target`; then ever sparser ones. The first r columns of f are the basis.

    Each step is a relevance update (MacKay's): it compares a predictor's squared coefficient
    with the share of a degree of freedom that it uses.
    """
    variances = training.variances
    p = int(np.count_nonzero(variances))
    require_variation(p)
    if target == "residual":
        slopes = whitener(training.gram_f[:r, :r]).T @ training.f[:, :r].T @ training.x
        precision = reciprocal(np.maximum(variances - column_squares(slopes), 1e-8 * variances))
    elif target == "identity":
        precision = (variances > 0) * p / variances.sum()
    else:
        precision = reciprocal(variances)
    for step in count():
        scaled = Scaled.of(training, precision)
        yield scaled
        spectrum, penalty = scaled.spectrum, _most_likely_penalty(scaled, training, r, p)
        solution = spectrum.lift(spectrum.coordinates[:, r:] / (spectrum.values + penalty)[:, None])
        gain = np.square(solution).sum(axis=1) * reciprocal(spectrum.freedom(penalty))
        relevance = column_squares(scaled.z) * (np.sqrt(gain) if step < 2 else gain)
        if relevance.any():
            relevance[relevance < _NEGLIGIBLE * relevance.max()] = 0.0
            precision = np.zeros(len(variances))
            precision[scaled.kept] = relevance / variances[scaled.kept] * (p / relevance.sum())


def _most_likely_penalty(scaled: Scaled, training: Training, r: int, p: int) -> float:
    along = np.square(scaled.spectrum.explained[:, r:]).sum(axis=1)
    total = np.trace(training.gram_f[r:, r:])
    growth = 1 + scaled.spectrum.values / (p * PENALTIES[:, None])
    left = (along / growth).sum(axis=1) + max(total - along.sum(), 1e-300)
    return p * PENALTIES[((training.n - 1) * np.log(left) + np.log(growth).sum(axis=1)).argmin()]


def residual_rows(training: Training, r: int) -> Array:
    """Rows whose Gram matrix is Σres, the covariance of x left by the first r columns of f."""
    f = training.f[:, :r] @ whitener(training.gram_f[:r, :r])
    shares, axes = np.linalg.eigh(f.T @ f)
    f = f @ axes
    return training.x - (f / (1 + np.sqrt((1 - shares).clip(0)))) @ (f.T @ training.x)


def shrunk(data: Data, ndir: int, shrinkage: float, target: str, sparsity: int) -> PFCFit:
    m, r = data.moments(Detail.DIAGONAL), data.f.shape[1]
    training = next(trainings(data, with_response(data), None))
    scaled = next(islice(scalings(training, r, target), sparsity, None))
    kept = np.isin(np.arange(len(m.mean)), scaled.kept)
    residuals = residual_rows(training, r) * kept
    # Rotated, so that a saved Δ holds no trace of single rows.
    weighted = residuals[:, kept] * scaled.scale
    rotation = np.linalg.eigh(weighted @ weighted.T)[1]
    factor = residuals.T @ rotation * np.sqrt(1 - shrinkage)
    diagonal = training.variances.copy()
    diagonal[kept] = shrinkage / scaled.scale**2
    delta = Covariance(diagonal[m.varies], factor[m.varies])
    ndir = min(ndir, len(scaled.kept))
    fit = given_covariance(replace(m, cross=m.cross * kept), ndir, delta, training.x[:, m.varies])
    # This noise makes the predictions those of the ridge regression that was cross-validated.
    noise, directions = fit.score_noise / (1 - shrinkage), fit.directions * kept[:, None]
    return replace(fit, directions=directions, inclusion=kept if sparsity else None, noise=noise)
