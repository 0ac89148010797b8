"""Δ = (1 − α)Σres + αT, for a diagonal target T."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np

from ...data.dataset import Data
from ...numerics.checks import Unavailable, check_number
from ...numerics.covariance import Covariance
from ...numerics.moments import Moments
from ...prediction.reductions import PFCFit
from ...selection.training_sets import residual_rows, whole_training
from ...selection.validation import CrossValidation
from .base import Candidate, Tuned
from .likelihood import given_covariance
from .shrunk_path import PENALTIES, ShrunkPath, scalings, shrunk_paths, with_response


class Shrunk(Tuned):
    shrinkage: float | None = None
    target: str = "residual"
    """The diagonal that Δ is pulled toward; or "total", or "identity"."""
    sparsity: int = 0
    """How many relevance updates the target has had."""
    name, parameter, trusts_its_scale = "shrunk", "shrinkage", True

    def facts(self) -> dict[str, Any]:
        return {"Shrinkage": self.shrinkage}

    def row(self) -> dict[str, Any]:
        return super().row() | vars(self)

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
        estimator = Shrunk(ndir, shrinkage, path.target, path.sparsity)
        return Candidate(estimator, path.predicted[k].copy(), path.axes[k, :ndir])

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        r, shrinkage = data.f.shape[1], cast(float, self.shrinkage)
        training = whole_training(data, with_response(data))
        scaled = next(islice(scalings(training, r, self.target), self.sparsity, None))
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
        fit = given_covariance(
            replace(m, cross=m.cross * kept), ndir, delta, training.x[:, m.varies]
        )
        # This noise makes the predictions those of the ridge regression that was cross-validated.
        noise, directions = fit.score_noise / (1 - shrinkage), fit.directions * kept[:, None]
        return replace(
            fit, directions=directions, inclusion=kept if self.sparsity else None, noise=noise
        )
