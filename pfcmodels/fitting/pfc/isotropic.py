"""Δ = σ²I: the paper's model. Γ̂ holds the leading eigenvectors of Σfit."""

import numpy as np

from ...data.dataset import Data
from ...inference.errors.influence import Metric
from ...inference.hypotheses.dimension import isotropic_pvalue
from ...inference.hypotheses.quick_structure import Evidence
from ...numerics.covariance import Covariance, maximum
from ...numerics.linalg import fitted_axes
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from .independent import Independent
from .likelihood import assemble, isotropic_variance


class Isotropic(Independent):
    name, detail, metric = "isotropic", Detail.TRACE, Metric

    def from_moments(self, m: Moments, ndir: int) -> PFCFit:
        slopes = m.active.slopes
        p, total = slopes.shape[1], m.variances.sum()
        eigenvalues, axes = fitted_axes(slopes)
        sigma2 = isotropic_variance(total, eigenvalues[:ndir].sum(), p)
        loadings = np.dot(slopes.T, axes[:, :ndir])
        delta = Covariance.independent(np.full(p, sigma2))
        llf = maximum(m.n, p, p * np.log(sigma2))
        return assemble(m, axes[:, :ndir], loadings, loadings, delta, eigenvalues, llf, 1)

    def pooled(self, variances: Array) -> Array:
        return np.full(len(variances), variances.mean())

    def eigenvalue_unit(self, variances: Array) -> float:
        return float(variances[0])

    def pvalue(self, found: Evidence) -> float:
        return min(2 * min(found), 1.0)

    def robust_pvalue(self, data: Data, ndir: int) -> float:
        return isotropic_pvalue(data, ndir)
