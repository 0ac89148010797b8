"""What every estimate of X | y ~ N(μ + Γβf(y), Δ) has in common.

With C the slopes of x on the whitened basis, every estimate is Γβ = C′AA′, where A holds the
leading eigenvectors of CΔ⁻¹C′. The structures differ only in Δ.
"""

import numpy as np

from ...numerics.checks import ColumnError, Unavailable
from ...numerics.covariance import LOG_2PI, Covariance
from ...numerics.linalg import (
    column_squares,
    descending_eigh,
    embed,
    orthonormalise,
    unit_columns,
)
from ...numerics.moments import Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit

EXACT = 1e-13
"""A residual variance below this share of the total is rounding error."""


def mean_parameters(p: int, ndir: int, r: int) -> int:
    return p + ndir * (p - ndir) + ndir * r


def assemble(
    m: Moments,
    axes: Array,
    loadings: Array,
    directions: Array,
    delta: Covariance,
    eigenvalues: Array,
    llf: float,
    delta_parameters: int | None,
    converged: bool = True,
) -> PFCFit:
    """The fit whose Γβ is loadings·axes′, from estimates for the columns that vary."""
    (p, ndir), r = loadings.shape, len(axes)
    gamma, triangle = orthonormalise(loadings)
    if not triangle.diagonal().all():
        directions = np.where(triangle.diagonal() > 0, directions, gamma)
    if p < len(m.varies):
        delta = Covariance(embed(delta.diagonal, m.varies), embed(delta.factor, m.varies))
    return PFCFit(
        mean=m.mean,
        directions=embed(unit_columns(directions), m.varies),
        varies=m.varies,
        gamma=embed(gamma, m.varies),
        llf=llf,
        nparams=None
        if delta_parameters is None
        else mean_parameters(p, ndir, r) + delta_parameters,
        converged=converged,
        beta=triangle @ (m.whitener @ axes).T,
        delta=delta,
        eigenvalues=eigenvalues[:ndir],
    )


def isotropic_variance(total: float, fitted: float, p: int) -> float:
    if total - fitted <= EXACT * total:
        raise Unavailable(
            "The basis fits the predictors exactly, so σ² is 0 and the likelihood has no maximum. "
            "Use a smaller basis or ndir, or remove predictors that are functions of the response."
        )
    return (total - fitted) / p


def residual_variances(m: Moments) -> Array:
    """diag(Σres) of the columns that vary."""
    variances = m.active.variances
    residual = variances - column_squares(m.active.slopes)
    if (exact := residual <= EXACT * variances).any():
        raise determined(m, exact.argmax())
    return residual


def given_covariance(m: Moments, ndir: int, delta: Covariance, rows: Array) -> PFCFit:
    """The most likely Γ and β when Δ was estimated some other way. rows′rows is Σ."""
    slopes = m.active.slopes
    solved = delta.solve(slopes.T)
    eigenvalues, axes = descending_eigh(slopes @ solved)
    axes = axes[:, :ndir]
    distance = np.vdot(rows.T, delta.solve(rows.T)) - eigenvalues[:ndir].sum()
    llf = float(-m.n / 2 * (slopes.shape[1] * LOG_2PI + delta.logdet + distance))
    return assemble(m, axes, slopes.T @ axes, solved @ axes, delta, eigenvalues, llf, None)


def determined(m: Moments, active_column: np.intp) -> ColumnError:
    return ColumnError(
        "Predictor {column}, alone or with others, is an exact function of the response, so its "
        'error variance is 0. Remove it, or use structure="isotropic" or "shrunk".',
        np.flatnonzero(m.varies)[active_column],
    )
