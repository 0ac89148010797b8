"""The envelope structure: Δ = ΓΩΓ′ + Γ₀Ω₀Γ₀′."""

from functools import partial

import numpy as np

from ...data.dataset import Data
from ...inference.hypotheses.family_dimension import envelope_pvalue
from ...inference.ladder import Ladder, Reference, only_robust
from ...numerics.covariance import Covariance, covariance_root, maximum
from ...numerics.linalg import descending_eigh, solve_upper, thin_svd, triangular_root
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...numerics.subspaces import STARTS, LogDeterminants, best_subspace
from ...prediction.reductions import PFCFit
from .base import PFCEstimator
from .likelihood import assemble
from .unstructured import FOR_COLLINEAR, Unstructured, canonical, require_room, require_rows


class Envelope(PFCEstimator):
    starts: int = STARTS
    seed: int | None = 0
    name, detail = "envelope", Detail.ROOT

    def check(self, data: Data) -> None:
        require_room(data, self.name)

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        most = self.most(data)

        def estimate(ndir: int) -> PFCFit:
            # The envelope of all p dimensions is the unstructured model.
            return (Unstructured() if ndir > most else self).estimate(data, ndir)

        pvalue = only_robust(reference, partial(envelope_pvalue, data))
        return Ladder(estimate, most, data.n, pvalue, beyond=1)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        objective, root = envelope_objective(m)
        slopes, p = m.active.slopes, len(root)
        guides = [
            thin_svd(slopes.T)[0],
            solve_upper(root, canonical(m, root)[0]),
            np.linalg.svd(root)[2].T,
        ]
        span, converged = best_subspace(objective, ndir, guides, self.starts, self.seed)
        inside = np.linalg.cholesky(span.T @ objective.matrices[0] @ span)
        whitened = np.linalg.solve(inside, span.T @ slopes.T)
        eigenvalues, axes = descending_eigh(whitened.T @ whitened)
        axes = axes[:, :ndir]
        loadings = span @ (inside @ whitened @ axes)
        directions = span @ np.linalg.solve(inside.T, whitened @ axes)
        outside = np.linalg.qr(span, mode="complete")[0][:, ndir:]
        outer = triangular_root(root @ outside) if ndir < p else np.empty((0, 0))
        delta = Covariance(np.zeros(p), np.hstack([span @ inside, outside @ outer.T]))
        logdet = np.log(inside.diagonal() ** 2).sum() + np.log(outer.diagonal() ** 2).sum()
        parameters = p * (p + 1) // 2 - ndir * (p - ndir)
        llf = maximum(m.n, p, logdet)
        return assemble(
            m, axes, loadings, directions, delta, eigenvalues, llf, parameters, converged
        )


def envelope_objective(m: Moments) -> tuple[LogDeterminants, Array]:
    """log|Γ′ΣresΓ| + log|Γ′Σ⁻¹Γ| for orthonormal Γ, and the root of Σ."""
    require_rows(m.n, len(m.active.mean), m.whitener.shape[1], "envelope")
    root = covariance_root(m, f"use {FOR_COLLINEAR}")
    vectors, correlations, _ = canonical(m, root)
    residual = root - (vectors * (1 - np.sqrt(1 - correlations**2))) @ (vectors.T @ root)
    inverse = solve_upper(root, np.eye(len(root)))
    matrices = np.array([residual.T @ residual, inverse @ inverse.T, np.eye(len(root))])
    return LogDeterminants(np.array([1.0, 1.0, -2.0]), matrices), root
