"""Maximum likelihood for X | y ~ N(μ + Γβf(y), Δ) with isotropic, diagonal or unstructured Δ.

With C the slopes of x on the whitened basis, every estimate is Γβ = C′AA′, where A holds the
leading eigenvectors of CΔ⁻¹C′. The structures differ only in Δ.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...numerics.checks import ColumnError
from ...numerics.covariance import Covariance
from ...numerics.linalg import column_squares, descending_eigh, solve_upper, thin_svd, unit_columns
from ...numerics.moments import Moments
from ...numerics.record import Array, Record

LOG_2PI = float(np.log(2 * np.pi))
_EXACT = 1e-13
"""A residual variance below this share of the total is rounding error."""
_FOR_COLLINEAR = 'structure="shrunk", "factor", "diagonal" or "isotropic"'


class Reduction(Record):
    """What every model estimates: scores are (x − mean) @ directions."""

    mean: Array
    directions: Array
    varies: Array

    @property
    def ndir(self) -> int:
        return self.directions.shape[1]


class LikelihoodFit(Reduction):
    gamma: Array
    llf: float
    nparams: int | None
    """None unless `llf` is a maximum of the likelihood."""
    converged: bool

    def criterion(self, name: str, n: float) -> float:
        """AIC or BIC; NaN for a fit that does not maximise a likelihood."""
        if self.nparams is None:
            return np.nan
        return float(-2 * self.llf + self.nparams * (2 if name == "aic" else np.log(n)))


class PFCFit(LikelihoodFit):
    beta: Array
    """In the coordinates of the f that the moments were given."""
    delta: Covariance
    eigenvalues: Array
    inclusion: Array | None = None
    """Per predictor: whether it was kept, or the posterior probability that it is active."""
    noise: Array | None = None
    """The covariance of the scores given y that predictions should assume, if not Δ's own."""

    @property
    def signal(self) -> Array:
        """The scores' mean is signal·f."""
        return self.directions.T @ self.gamma @ self.beta

    @property
    def score_noise(self) -> Array:
        return self.delta.between(self.directions) if self.noise is None else self.noise


def maximum(n: float, p: int, logdet: float) -> float:
    return float(-n / 2 * (p * (1 + LOG_2PI) + logdet))


def mean_parameters(p: int, ndir: int, r: int) -> int:
    return p + ndir * (p - ndir) + ndir * r


def embed(values: Array, varies: Array) -> Array:
    """Give the constant columns rows of zeros."""
    if len(values) == len(varies):
        return values
    full = np.zeros((len(varies), *values.shape[1:]), values.dtype)
    full[varies] = values
    return full


def orthonormalise(loadings: Array) -> tuple[Array, Array]:
    """Gram–Schmidt: Γ and upper triangular R, with a diagonal ≥ 0, such that loadings = ΓR."""
    if loadings.shape[1] == 1 and (length := np.linalg.norm(loadings)):
        return loadings / length, np.array([[length]])
    gamma, triangle = np.linalg.qr(loadings)
    signs = np.where(triangle.diagonal() < 0, -1.0, 1.0)
    # Householder reflections leave rounding error in rows that are exactly zero.
    if triangle.diagonal().all():
        gamma[~loadings.any(axis=1)] = 0.0
    return gamma * signs, triangle * signs[:, None]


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


def leading_signs(rows: Array) -> Array:
    """The sign of each row's entry of largest magnitude."""
    return np.where(rows.max(axis=1) >= -rows.min(axis=1), 1.0, -1.0)


def oriented(fit: Any, signs: Array) -> Any:
    if getattr(fit, "noise", None) is not None:
        fit = replace(fit, noise=fit.noise * signs * signs[:, None])
    return replace(
        fit,
        gamma=fit.gamma * signs,
        directions=fit.directions * signs,
        beta=fit.beta * signs[:, None],
    )


def fitted_axes(slopes: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of slopes·slopes′, by SVD if squaring would cost digits."""
    if len(slopes) == 1:
        return slopes[0] @ slopes.T, np.ones((1, 1))
    values, vectors = descending_eigh(slopes @ slopes.T)
    if values[-1] > 1e-4 * values[0]:
        return values, vectors
    _, lengths, axes = thin_svd(slopes.T)
    return lengths**2, axes.T


def isotropic(m: Moments, ndir: int) -> PFCFit:
    slopes = m.active.slopes
    p, total = slopes.shape[1], m.variances.sum()
    eigenvalues, axes = fitted_axes(slopes)
    sigma2 = isotropic_variance(total, eigenvalues[:ndir].sum(), p)
    loadings = np.dot(slopes.T, axes[:, :ndir])
    delta = Covariance.independent(np.full(p, sigma2))
    llf = maximum(m.n, p, p * np.log(sigma2))
    return assemble(m, axes[:, :ndir], loadings, loadings, delta, eigenvalues, llf, 1)


def isotropic_variance(total: float, fitted: float, p: int) -> float:
    if total - fitted <= _EXACT * total:
        raise ValueError(
            "The basis fits the predictors exactly, so σ² is 0 and the likelihood has no maximum. "
            "Use a smaller basis or ndir, or remove predictors that are functions of the response."
        )
    return (total - fitted) / p


def residual_variances(m: Moments) -> Array:
    """diag(Σres) of the columns that vary."""
    variances = m.active.variances
    residual = variances - column_squares(m.active.slopes)
    if (exact := residual <= _EXACT * variances).any():
        raise _determined(m, exact.argmax())
    return residual


def diagonal(m: Moments, ndir: int) -> PFCFit:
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
    return assemble(m, axes[:, :ndir], loadings, directions, delta, eigenvalues, llf, p, converged)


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
    leaders = np.flatnonzero(strength > 1)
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


def require_rows(n: float, p: int, r: int, structure: str) -> None:
    if p > n - r - 1:
        raise ValueError(
            f'structure="{structure}" needs p ≤ n − r − 1, but there are p = {p:,} predictors, '
            f"n = {n:,.10g} rows and r = {r} basis columns. Use {_FOR_COLLINEAR}."
        )


def covariance_root(m: Moments, remedy: str = f"use {_FOR_COLLINEAR}") -> Array:
    """Upper R with R′R = Σ for the columns that vary, which must not be collinear."""
    active = m.active
    root, scale = active.spread / np.sqrt(m.n), np.sqrt(active.variances)
    # A large offset leaves rounding noise that would pass for independent variation.
    collinear = np.abs(root.diagonal()) < 1e-7 * scale + 1e-15 * np.abs(active.mean)
    if collinear.any():
        raise ColumnError(
            "The predictors are collinear: {column} is a linear combination of those before it. "
            f"Remove it, or {remedy}.",
            np.flatnonzero(m.varies)[collinear.argmax()],
        )
    return root


def canonical(m: Moments, root: Array) -> tuple[Array, Array, Array]:
    """Whitened directions, correlations and basis axes of the canonical analysis of x and f."""
    whitened = solve_upper(root, m.active.slopes.T, transposed=True)
    vectors, correlations, axes = thin_svd(whitened)
    if 1 - correlations[0] ** 2 <= _EXACT:
        weights = solve_upper(root, vectors[:, 0]) * np.sqrt(m.active.variances)
        raise _determined(m, np.abs(weights).argmax())
    return vectors, correlations, axes.T


def unstructured(m: Moments, ndir: int) -> PFCFit:
    require_rows(m.n, len(m.active.mean), m.whitener.shape[1], "unstructured")
    root = covariance_root(m)
    vectors, correlations, axes = (part[..., :ndir] for part in canonical(m, root))
    p, unexplained = len(root), 1 - correlations**2
    lifted = root.T @ vectors
    delta = Covariance(np.zeros(p), root.T - (lifted * (1 - np.sqrt(unexplained))) @ vectors.T)
    directions = solve_upper(root, vectors)
    llf = maximum(m.n, p, np.log(root.diagonal() ** 2).sum() + np.log(unexplained).sum())
    eigenvalues = correlations**2 / unexplained
    loadings = lifted * correlations
    return assemble(m, axes, loadings, directions, delta, eigenvalues, llf, p * (p + 1) // 2)


def given_covariance(m: Moments, ndir: int, delta: Covariance, rows: Array) -> PFCFit:
    """The most likely Γ and β when Δ was estimated some other way. rows′rows is Σ."""
    slopes = m.active.slopes
    solved = delta.solve(slopes.T)
    eigenvalues, axes = descending_eigh(slopes @ solved)
    axes = axes[:, :ndir]
    distance = np.vdot(rows.T, delta.solve(rows.T)) - eigenvalues[:ndir].sum()
    llf = float(-m.n / 2 * (slopes.shape[1] * LOG_2PI + delta.logdet + distance))
    return assemble(m, axes, slopes.T @ axes, solved @ axes, delta, eigenvalues, llf, None)


def _determined(m: Moments, active_column: np.intp) -> ColumnError:
    return ColumnError(
        "Predictor {column}, alone or with others, is an exact function of the response, so its "
        'error variance is 0. Remove it, or use structure="isotropic" or "shrunk".',
        np.flatnonzero(m.varies)[active_column],
    )
