"""A permutation test of dimension, for independent rows whose errors share one distribution."""

import numpy as np

from ...data.dataset import Data
from ...data.densify import dense_matrix
from ...numerics.blocks import TILE, spans
from ...numerics.checks import require_memory
from ...numerics.linalg import column_squares, reciprocal
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...prediction.reductions import PFCFit

_MOST_PERMUTED = 2000
"""Beyond this many rows the permutation distribution is drawn from its normal limit."""


def permutation_pvalue(data: Data, fit: PFCFit, permutations: int, seed: int | None) -> float:
    """Permute the rows of what the fit leaves, against the basis directions that it does not use.

    Whole rows move together, so correlations between predictors are kept. At d = 0 the test is
    exact.
    """
    rng, d = np.random.default_rng(seed), fit.ndir
    axes = np.linalg.qr(fit.beta.T, mode="complete")[0]
    scale = reciprocal(np.sqrt(fit.delta.diagonal))
    gamma = np.linalg.qr(fit.gamma * scale[:, None])[0]
    slopes = axes.T @ data.moments().cross / data.n * scale
    observed = data.n * np.square(slopes[d:] - slopes[d:] @ gamma @ gamma.T).sum()
    f, counts = data.f @ axes, data.frequencies
    inflation = (data.n - 1) / (data.n - 1 - d)

    if data.in_memory and data.n <= _MOST_PERMUTED and (counts % 1 == 0).all():
        residuals = _leftover(dense_matrix(data) - fit.mean, scale, gamma)
        # A fixed order makes the p-value independent of the order of the rows.
        order = np.lexsort((column_squares(residuals.T).astype(np.float32), data.y))
        rows = np.repeat(order, counts[order].astype(int))
        null = _permuted(residuals[rows], f[rows, d:], permutations, rng)
    else:
        spectrum = _leftover_spectrum(data, fit, scale, gamma)
        null = rng.chisquare(len(axes) - d, (permutations, len(spectrum))) @ spectrum
    return float((1 + (inflation * null >= observed * (1 - 1e-9)).sum()) / (permutations + 1))


def _leftover(rows: Array, scale: Array, gamma: Array) -> Array:
    """The fitted part lies in the span of Γ, so projecting Γ out removes it too."""
    rows = rows * scale
    return rows - rows @ gamma @ gamma.T


def _permuted(residuals: Array, unused: Array, count: int, rng: np.random.Generator) -> Array:
    n, p = residuals.shape
    if p > n:
        values, vectors = np.linalg.eigh(residuals @ residuals.T)
        residuals = vectors * np.sqrt(values.clip(0))
    null = np.empty(count)
    for batch in spans(count, 16 * TILE // unused.size):
        orders = rng.permuted(np.tile(np.arange(n), (len(null[batch]), 1)), axis=1)
        fitted = unused.T[:, orders].reshape(-1, n) @ residuals
        null[batch] = column_squares(fitted.T).reshape(unused.shape[1], -1).sum(axis=0) / n
    return null


def _leftover_spectrum(data: Data, fit: PFCFit, scale: Array, gamma: Array) -> Array:
    """The eigenvalues of the covariance of what the fit leaves."""
    n, p = data.x.shape
    if p <= n:
        require_memory(6.0 * p * p, f"The covariance of {p:,} predictors", 'Use method="chisq".')
        rows = data.moments(Detail.ROOT).spread / np.sqrt(data.n)
    else:
        rows = (dense_matrix(data) - fit.mean) * np.sqrt(data.frequencies / data.n)[:, None]
    rows = _leftover(rows, scale, gamma)
    return np.linalg.eigvalsh(rows @ rows.T).clip(0)
