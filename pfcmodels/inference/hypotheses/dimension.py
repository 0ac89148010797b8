"""P-values for the hypothesis that `ndir` directions are enough for PFC."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...data.dataset import Data
from ...numerics.blocks import gather
from ...numerics.linalg import (
    column_squares,
    descending_eigh,
    reciprocal,
    solve_upper,
    unit_columns,
)
from ...numerics.moments import Detail
from ...numerics.record import Array
from .rank import rank_pvalue, signal_axes
from .references import rao_f, residual_df
from .scores import Transform

_FACTOR_ROWS = 200
"""Enough to find a factor that is strong enough to mislead."""


def isotropic_pvalue(data: Data, ndir: int) -> float:
    """It holds also if the predictors are in fact correlated, or of unequal variance."""
    m = data.moments()
    scale = m.varies / np.sqrt(m.variances.sum())
    scaled = _damping(data, scale, ndir)(scale)
    return rank_pvalue(data, ndir, scaled, signal_axes(data, ndir, scaled))


def diagonal_pvalue(data: Data, ndir: int) -> float:
    """It holds also if the predictors are in fact correlated."""
    m = data.moments(Detail.DIAGONAL)

    def about(slopes: Array) -> Array:
        return reciprocal(np.sqrt((m.variances - column_squares(slopes)).clip(0)))

    damped = _damping(data, about(m.slopes), ndir)
    axes = signal_axes(data, ndir, damped(about(m.slopes)))
    transform = damped(about(axes[:, :ndir].T @ m.slopes))
    return rank_pvalue(data, ndir, transform, axes, standardised=True)


def _damping(data: Data, scale: Array, ndir: int) -> Callable[[Array], Transform]:
    """From a scale for each column, the transform that also shrinks the errors' shared factors.

    A factor as strong as a spectrum's level fits the basis by chance better than a true direction
    does. It would be taken for Γ, and the true direction for one too many.
    """
    if not ndir:
        return lambda own: partial(np.multiply, own)
    rows, m = data.spaced_rows(_FACTOR_ROWS), data.moments()
    # A heavy row, or a group of like ones, must not pass for a factor.
    rows = rows if data.groups is None else rows[np.unique(data.groups[rows], return_index=True)[1]]
    z = (gather(data.x, rows) - m.mean - data.f[rows] @ m.whitener @ m.slopes) * scale
    z *= np.sqrt(data.frequencies[rows] * reciprocal(column_squares(z.T)))[:, None]
    is_wide = len(z) < z.shape[1]
    values, vectors = descending_eigh(z @ z.T if is_wide else z.T @ z)
    # Twice the greatest eigenvalue of independent errors (Marchenko and Pastur), over their mean.
    n = min(data.effective_n, _FACTOR_ROWS if data.groups is None else len(rows))
    edge, most = 2 * (1 + np.sqrt(data.p / n)) ** 2, min(int(n) // 10, len(values) - 1)
    cap = values[0]
    for _ in range(most):
        cap = max(edge * np.minimum(values, cap).sum() / data.p, values[most], 1e-9 * values[0])
    large = values > cap
    axes = unit_columns(z.T @ vectors[:, large]) if is_wide else vectors[:, large]
    cuts = (1 - np.sqrt(cap / values[large]))[:, None] * axes.T

    def transform(own: Array, x: Array) -> Array:
        x = x * own
        return x - np.tensordot(x @ axes, cuts, 1) if len(cuts) else x

    return lambda own: partial(transform, own)


def unstructured_pvalue(data: Data, ndir: int) -> float:
    """The statistic is Pillai's trace, the sum of the unused squared canonical correlations."""
    m = data.moments(Detail.ROOT)
    root = m.active.spread
    whitener = np.zeros((len(m.varies), len(root)))
    whitener[m.varies] = solve_upper(root, np.eye(len(root)))
    white = partial(np.tensordot, b=whitener, axes=1)
    return rank_pvalue(data, ndir, white, signal_axes(data, ndir, white), whitened=True)


def rao_pvalue(data: Data, ndir: int, statistic: float) -> float:
    """Rao's F for the likelihood ratio under an unstructured Δ, for independent normal rows."""
    m = data.moments()
    p, r = int(m.varies.sum()), len(m.slopes)
    return rao_f(statistic / data.n, p - ndir, r - ndir, residual_df(data, r))
