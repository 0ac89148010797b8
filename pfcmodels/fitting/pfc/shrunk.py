"""Δ = (1 − α)Σres + αT, for a diagonal target T."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np

from ...data.dataset import Data
from ...inference.hypotheses.references import Test
from ...inference.ladder import Ladder, Reference
from ...numerics.checks import Unavailable, check_number
from ...numerics.covariance import LOG_2PI, Covariance
from ...numerics.linalg import descending_eigh, embed
from ...numerics.moments import Moments
from ...numerics.record import Array
from ...numerics.threads import cores_for_folds
from ...prediction.reductions import PFCFit
from ...prediction.rules import Rule, least_squares_rule
from ...selection.training_sets import residual_rows, whole_training
from ...selection.validation import CrossValidation, read_ahead
from ..estimator import Fitted
from .base import Candidate, ClosedForm, Tuned
from .diagonal import Diagonal
from .likelihood import assemble
from .shrunk_path import PENALTIES, ShrunkPath, scalings, shrunk_paths, with_response
from .unstructured import Unstructured, unstructured_obstacle


class Shrunk(Tuned):
    shrinkage: float | None = None
    target: str = "residual"
    """The diagonal that Δ is pulled toward; or "total", or "identity"."""
    sparsity: int = 0
    """How many relevance updates the target has had."""
    has_stand_in: bool = False
    """Whether a likelihood fit answers for it in tests, since the user asked for no structure."""
    name, parameter, trusts_its_scale = "shrunk", "shrinkage", True

    def facts(self) -> dict[str, Any]:
        return {"Shrinkage": self.shrinkage}

    def row(self) -> dict[str, Any]:
        return super().row() | {key: vars(self)[key] for key in ("target", "shrinkage", "sparsity")}

    def check(self, data: Data) -> None:
        if not data.in_memory:
            read_ahead(data, with_response(data), rows=True)
        with cores_for_folds(data.size):
            super().check(data)

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        return (stand_in(data).ladder if self.has_stand_in else super().ladder)(data, reference)

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, reference: Reference | None
    ) -> Test:
        test = stand_in(data).predictor_test if self.has_stand_in else super().predictor_test
        return test(data, ndir, tested, reference)

    def candidates(self, cv: CrossValidation, ndirs: Sequence[int]) -> list[list[Candidate]]:
        penalties, given = cv.data.p * PENALTIES, self.shrinkage
        if given is not None:
            if check_number("shrinkage", given, 0, 1) in (0, 1):
                limit = "diagonal" if given else "unstructured"
                raise Unavailable(f'shrinkage={given} is structure="{limit}". Use that.')
            penalties = np.array([given / (1 - given)])
        (path,) = shrunk_paths(cv, {self.target: (self.sparsity,)}, penalties)
        return [[self.on_path(path, k, d) for k in range(len(path.penalties))] for d in ndirs]

    def on_path(self, path: ShrunkPath, k: int, ndir: int) -> Candidate:
        shrinkage = self.shrinkage or float(path.penalties[k] / (1 + path.penalties[k]))
        estimator = Shrunk(ndir, shrinkage, path.target, path.sparsity, self.has_stand_in)
        return Candidate(estimator, path.predicted[k].copy(), path.axes[k, :ndir])

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        """With S = Σ + κT, Δ = (1 − α)(S − C′C), so Woodbury's identity gives all from S.

        If CS⁻¹C′ has eigenvalues ρ and eigenvectors A, then CΔ⁻¹C′ has λ = ρ/((1 − α)(1 − ρ))
        with the same A, the directions are S⁻¹C′A, and |Δ| = (1 − α)ᵖ|S|·Π(1 − ρ).
        """
        r, alpha = data.f.shape[1], cast(float, self.shrinkage)
        training, kappa = whole_training(data, with_response(data)), alpha / (1 - alpha)
        scaled = next(islice(scalings(training, r, self.target, kappa), self.sparsity, None))
        spectrum, count = scaled.spectrum, len(scaled.kept)
        kept, values = np.isin(np.arange(len(m.mean)), scaled.kept), spectrum.values
        along, ndir = spectrum.explained[:, :r] @ m.whitener, min(ndir, count)
        rho, axes = descending_eigh((along.T * (values / (values + kappa))) @ along)
        # 1 − ρ as a sum of positive terms, since ρ can be 1 to sixteen digits.
        squares = np.square(along @ axes)
        left = (1 - squares.sum(axis=0)).clip(0) + kappa / (values + kappa) @ squares
        eigenvalues = rho / ((1 - alpha) * left)
        solved = spectrum.coordinates[:, :r] @ m.whitener @ axes / (values + kappa)[:, None]
        directions = embed(spectrum.lift(solved[:, :ndir]) * scaled.scale[:, None], kept)

        diagonal = training.variances.copy()
        diagonal[kept] = alpha / scaled.scale**2
        factor = residual_rows(training, r).T * (np.sqrt(1 - alpha) * kept[:, None])
        logdet = (
            np.log(diagonal[m.varies]).sum() + np.log1p(values / kappa).sum() + np.log(left).sum()
        )
        # tr(Δ⁻¹Σ) less the fitted part. A predictor that was dropped adds 1.
        fitted = values**2 / (values + kappa) ** 2 @ squares / left
        trace = (values / (values + kappa)).sum() + fitted.sum()
        distance = trace / (1 - alpha) - eigenvalues[:ndir].sum() + data.p - count
        llf = float(-m.n / 2 * (data.p * LOG_2PI + logdet + distance))
        loadings = m.slopes.T @ axes[:, :ndir] * kept[:, None]
        delta = Covariance(diagonal[m.varies], factor if m.varies.all() else factor[m.varies])
        parts = (axes[:, :ndir], loadings[m.varies], directions[m.varies])
        fit = assemble(m, *parts, delta, eigenvalues, llf, None)
        # This noise makes the predictions those of the ridge regression that was cross-validated.
        noise, directions = fit.score_noise / (1 - alpha), fit.directions * kept[:, None]
        inclusion = kept if self.sparsity else None
        return replace(fit, directions=directions, inclusion=inclusion, noise=noise)

    def linear_rule(self, fitted: Fitted, fit: PFCFit) -> Rule:
        """An α that was tuned for the inverse rule, which rescales the scores, sets no slope."""
        if "inverse" in (fitted.fit.method, fitted.data.response.plain_rule):
            return least_squares_rule(fitted.scores, fitted.data)
        return super().linear_rule(fitted, fit)


def stand_in(data: Data) -> ClosedForm:
    """The most general likelihood fit that the data allow."""
    return Diagonal() if unstructured_obstacle(data) else Unstructured()
