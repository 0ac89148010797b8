"""P-values for the hypothesis that `ndir` directions are enough for PFC."""

from functools import partial

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import column_squares, reciprocal, solve_upper
from ...numerics.moments import Detail
from ...numerics.record import Array
from .rank import rank_pvalue, signal_axes
from .references import rao_f, residual_df
from .scores import Transform


def isotropic_pvalue(data: Data, ndir: int) -> float:
    """It holds also if the predictors are in fact correlated, or of unequal variance."""
    m = data.moments()
    scaled = partial(np.multiply, m.varies / np.sqrt(m.variances.sum()))
    return rank_pvalue(data, ndir, scaled, signal_axes(data, ndir, scaled))


def diagonal_pvalue(data: Data, ndir: int) -> float:
    """It holds also if the predictors are in fact correlated."""
    m = data.moments(Detail.DIAGONAL)

    def about(slopes: Array) -> Transform:
        variances = (m.variances - column_squares(slopes)).clip(0)
        return partial(np.multiply, reciprocal(np.sqrt(variances)))

    axes = signal_axes(data, ndir, about(m.slopes))
    return rank_pvalue(data, ndir, about(axes[:, :ndir].T @ m.slopes), axes, standardised=True)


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
