"""Seeded data, and log-likelihoods summed directly from densities."""

import numpy as np
from scipy.stats import multivariate_normal

from pfcmodels.numerics.record import Array

SHAPES = {"n>p": (60, 6), "n=p": (24, 24), "p>n": (24, 40)}


def regression(n: int, p: int, seed: int = 0, spread: float = 1.0) -> tuple[Array, Array]:
    """Correlated predictors on unequal scales, and a response whose spread is far from 1 and n."""
    # The legacy generator's stream is frozen, so recordings stay valid under any NumPy.
    rng = np.random.RandomState(seed)
    y = rng.normal(size=n)
    noise = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    x = np.c_[y, np.abs(y)] @ rng.normal(size=(2, p)) + noise + rng.normal(size=p)
    return 10 + 5 * y, x * np.exp(spread * rng.uniform(-1, 1, p))


def several(n: int, p: int) -> tuple[Array, Array]:
    """Three correlated responses in mixed units."""
    y, x = regression(n, p)
    rng = np.random.RandomState(1)
    others = y[:, None] + x[:, :4] @ rng.normal(size=(4, 2)) + 3 * rng.normal(size=(n, 2))
    return np.c_[y, others] * [1, 100, 0.01], x


def groups(n: int, p: int, count: int, seed: int = 0) -> tuple[Array, Array]:
    """Groups of unequal size that differ in mean and covariance."""
    rng = np.random.RandomState(seed)
    codes = np.arange(n) % (4 * count + 1) % count
    x = rng.normal(size=(n, p))
    x[:, :2] = (
        x[:, :2] * np.exp(0.5 * rng.normal(size=(count, 2)))[codes]
        + rng.normal(size=(count, 2))[codes]
    )
    return codes + 1, x @ (np.eye(p) + 0.3 * rng.normal(size=(p, p)))


def density(residuals: Array, covariance: Array) -> float:
    scale = np.sqrt(np.diag(covariance))
    law = multivariate_normal(cov=covariance / scale / scale[:, None])
    return law.logpdf(residuals / scale).sum() - len(residuals) * np.log(scale).sum()


def pfc_density(x: Array, f: Array, slopes: Array, delta: Array) -> float:
    return density(x - x.mean(axis=0) - np.asarray(f) @ np.asarray(slopes).T, np.asarray(delta))


def fitted_normal(rows: Array) -> float:
    return density(rows - rows.mean(axis=0), np.atleast_2d(np.cov(rows.T, bias=True)))


def lad_density(x: Array, codes: Array, gamma: Array) -> float:
    """Γ′x is normal within each group, and the rest has one regression on it."""
    inside, outside = np.split(
        x @ np.linalg.qr(gamma, mode="complete")[0], [gamma.shape[1]], axis=1
    )
    design = np.c_[np.ones(len(x)), inside]
    rest = outside - design @ np.linalg.lstsq(design, outside, rcond=None)[0]
    return fitted_normal(rest) + sum(
        fitted_normal(inside[codes == code]) for code in np.unique(codes)
    )
