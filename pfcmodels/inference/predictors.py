"""Tests of single predictors and of sets of them."""

import numpy as np
from scipy.special import fdtrc

from ..data.dataset import Data
from ..numerics.checks import Unavailable
from ..numerics.linalg import column_squares
from ..numerics.moments import Detail
from ..numerics.record import Array


def marginal_f_tests(data: Data) -> tuple[Array, Array]:
    """The F statistic and p-value of each predictor's regression on the basis; NaN if constant."""
    m = data.moments(Detail.DIAGONAL)
    r, fitted = len(m.slopes), column_squares(m.slopes)
    e = m.n - r - 1
    if e <= 0:
        raise Unavailable("The basis leaves no residual degrees of freedom. Use a smaller one.")
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = fitted / np.maximum(m.variances - fitted, 0.0) * (e / r)
    return statistic, fdtrc(r, e, statistic)
