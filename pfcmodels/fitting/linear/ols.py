"""Ordinary least squares, from the triangular root of the predictors."""

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import solve_upper
from ...numerics.moments import Detail
from ...numerics.record import Array
from ..pfc.likelihood import covariance_root, embed
from .penalised import PathFit, linear_fit

_REMEDY = "use ridge, lasso or pls"


def inverse_root(data: Data) -> Array:
    """U with UU′ = Σ⁻¹, with zero rows for the constant columns."""
    varies = data.moments_at_hand().varies
    if varies.sum() > data.n - 1:
        raise ValueError(
            f"OLS needs more rows than predictors, but n = {data.n:,.10g} and "
            f"p = {varies.sum():,}; {_REMEDY}."
        )
    root = covariance_root(data.moments(Detail.ROOT), _REMEDY)
    return embed(solve_upper(root, np.eye(len(root))), varies)


def fit_ols(data: Data) -> PathFit:
    """`data.f` is the response."""
    inverse = inverse_root(data)
    slopes = inverse @ (inverse.T @ data.moments(Detail.ROOT).cross.T) / data.n
    return linear_fit(data, slopes, np.zeros(1), 0, None)
