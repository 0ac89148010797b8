"""Held-out predictions of a shrunk Δ at every α, from one spectrum a fold.

The reduction spans (Σ + κT)⁻¹C′A with κ = α/(1 − α), so one spectrum of the scaled predictors
serves every α, basis and dimension.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice

import numpy as np

from ...data.bases import Categorical, Linear
from ...data.dataset import Data
from ...numerics.checks import require_variation
from ...numerics.linalg import (
    centred,
    column_squares,
    descending_eigh,
    reciprocal,
    whitener,
    whitening,
)
from ...numerics.record import Array
from ...numerics.spectrum import Spectrum
from ...selection.training_sets import Training
from ...selection.validation import CrossValidation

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
    def of(cls, training: Training, precision: Array, least_penalty: float) -> "Scaled":
        kept = np.flatnonzero(precision)
        scale = np.sqrt(precision[kept])
        z = (training.x if len(kept) == len(precision) else training.x[:, kept]) * scale
        return cls(kept, scale, z, Spectrum(z, training.f, least_penalty))

    def predicted(self, rows: Array, penalties: Array, r: int) -> Array:
        """The ridge prediction of the first r columns of f: penalties × rows × r."""
        spectrum = self.spectrum
        shrunk = (
            spectrum.coordinates[:, None, :r] / (spectrum.values[:, None] + penalties)[..., None]
        )
        located = spectrum.locate(rows[:, self.kept] * self.scale)
        flat = located @ shrunk.reshape(len(shrunk), len(penalties) * r)
        return flat.reshape(len(rows), len(penalties), r).swapaxes(0, 1)

    def explained(self, penalties: Array) -> Array:
        """C(Σ + κT)⁻¹C′ for each penalty. Its leading eigenvectors are A."""
        along, values = self.spectrum.explained, self.spectrum.values
        return along.T @ (along * (values / (values + penalties[:, None]))[:, :, None])


def with_response(data: Data) -> Array:
    """The basis, then the whitened response, which guides the sparse targets.

    A basis that is the response already serves as both.
    """
    if isinstance(data.basis, Categorical if data.response.is_discrete else Linear):
        return data.f
    targets = centred(data.targets, data.weights)
    return np.hstack([data.f, targets @ whitening(targets, data.weights)])


def scalings(
    training: Training, r: int, target: str, least_penalty: float = np.inf
) -> Iterator[Scaled]:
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
    guide = r % len(training.gram_f)
    for step in count():
        scaled = Scaled.of(training, precision, least_penalty)
        yield scaled
        spectrum, penalty = scaled.spectrum, _most_likely_penalty(scaled, training, guide, p)
        solution = spectrum.lift(
            spectrum.coordinates[:, guide:] / (spectrum.values + penalty)[:, None]
        )
        gain = np.square(solution).sum(axis=1) * reciprocal(spectrum.freedom(penalty))
        # The first two steps go half-way, since the first coefficients are the least reliable.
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


@dataclass(frozen=True)
class ShrunkPath:
    """For each penalty: held-out predictions of f, and C(Σ + κT)⁻¹C′ on all rows."""

    target: str
    sparsity: int
    penalties: Array
    predicted: Array
    explained: Array

    def trimmed(self, f: Array) -> "ShrunkPath":
        """Without the flat end, where noise would pick a needlessly singular Δ."""
        gaps = np.square(self.predicted - self.predicted[-1]).sum(axis=1)
        flat = (gaps <= 1e-5 * np.square(self.predicted[-1] - f).sum(axis=0)).all(axis=1)
        kept = slice(max(flat.argmax() + 1, 2))
        arrays = (self.penalties[kept], self.predicted[kept], self.explained[kept])
        return ShrunkPath(self.target, self.sparsity, *arrays)

    def narrowed(self, narrow: Array) -> "ShrunkPath":
        """For the basis f @ narrow."""
        explained = narrow.T @ self.explained @ narrow
        return replace(self, predicted=self.predicted @ narrow, explained=explained)

    @cached_property
    def axes(self) -> Array:
        """A′ for each penalty."""
        return descending_eigh(self.explained)[1].swapaxes(1, 2)


def shrunk_paths(
    cv: CrossValidation, steps: Mapping[str, Sequence[int]], penalties: Array
) -> list[ShrunkPath]:
    """A path for each target in `steps`, after each listed number of relevance updates."""
    r, is_scored = cv.data.f.shape[1], np.isin(np.arange(len(cv.data.y)), cv.scored)
    labels = [(target, k) for target, counts in steps.items() for k in counts]

    def predict(training: Training) -> list[Array]:
        rows = training.test_x[is_scored[training.test]]
        return [
            scaled.predicted(rows, penalties, r)
            if len(training.test)
            else scaled.explained(penalties)[:, :r, :r]
            for target, counts in steps.items()
            for k, scaled in enumerate(islice(scalings(training, r, target), counts[-1] + 1))
            if k in counts
        ]

    # One basis column is its own axis, which saves a decomposition of all the rows.
    folds = cv.map_compact(predict, with_response(cv.data), whole=r > 1)
    whole = folds.pop(0) if r > 1 else [np.ones((len(penalties), 1, 1))] * len(labels)
    paths = (
        ShrunkPath(*label, penalties, cv.gather(fold[k] for fold in folds), whole[k])
        for k, label in enumerate(labels)
    )
    return [path.trimmed(cv.responses.f) for path in paths]
