"""Δ = diag(δ): a variance for each predictor, so that their units do not matter."""

import numpy as np

from ...data.dataset import Data
from ...inference.errors.influence import DiagonalMetric
from ...inference.hypotheses.dimension import diagonal_pvalue
from ...numerics.covariance import Covariance, maximum
from ...numerics.linalg import column_squares, fitted_axes
from ...numerics.moments import Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from .independent import Independent
from .likelihood import assemble, residual_variances


class Diagonal(Independent):
    name, metric = "diagonal", DiagonalMetric

    def from_moments(self, m: Moments, ndir: int) -> PFCFit:
        residual = residual_variances(m)
        slopes = m.active.slopes
        variances, converged = residual, True
        if ndir == 0:
            variances = m.active.variances
        elif ndir < min(slopes.shape):
            variances, converged = _diagonal_variances(slopes, residual, ndir)
        eigenvalues, axes = fitted_axes(slopes / np.sqrt(variances))
        loadings = np.dot(slopes.T, axes[:, :ndir])
        p, delta = len(variances), Covariance.independent(variances)
        llf = maximum(m.n, p, np.log(variances).sum())
        directions = loadings / variances[:, None]
        return assemble(
            m, axes[:, :ndir], loadings, directions, delta, eigenvalues, llf, p, converged
        )

    def robust_pvalue(self, data: Data, ndir: int) -> float:
        return diagonal_pvalue(data, ndir)


def _diagonal_variances(slopes: Array, residual: Array, ndir: int) -> tuple[Array, bool]:
    """Alternate between the axes and δ. Every step raises the likelihood.

    The likelihood can have a local maximum near each predictor that the basis fits closely, so
    the best-fitted predictors each lead a start of their own, and the starts race for a few steps.
    """
    scaled = slopes / np.sqrt(residual)
    strength = column_squares(scaled)
    unused = len(slopes) - ndir

    def step(inflation: Array) -> Array:
        """δ/residual after one alternation; a leading axis holds the starts."""
        axes = np.linalg.eigh((scaled / inflation[..., None, :]) @ scaled.T)[1][..., :unused]
        return 1 + np.square(axes.swapaxes(-1, -2) @ scaled).sum(axis=-2)

    inflation = np.ones(len(residual))
    leaders = np.flatnonzero(strength > 1)  # The basis explains over half of their variance.
    if len(leaders):
        leaders = leaders[np.argsort(-strength[leaders])[:8]]
        starts = np.tile(1 + strength, (len(leaders) + 2, 1))
        starts[-1] = 1.0
        starts[np.arange(len(leaders)), leaders] = 1e-6
        for _ in range(6):
            starts = step(starts)
        inflation = starts[np.log(starts).sum(axis=1).argmin()]
    for _ in range(20_000):
        previous, inflation = inflation, step(inflation)
        if np.abs(inflation / previous - 1).max() < 1e-11:
            return inflation * residual, True
    return inflation * residual, False
