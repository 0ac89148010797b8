"""How much each row sways a least-squares regression."""

from typing import NamedTuple

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import centred, column_squares, reciprocal, thin_svd
from ...numerics.record import Array


class Sway(NamedTuple):
    """For one observation of each row, with k coefficients and the residual variance s²."""

    leverage: Array
    """h, the diagonal of the hat matrix."""
    standardised: Array
    """r = √w·e/(s√(1 − h)); NaN where the row fixes its own fitted value."""
    nparams: int
    """k."""
    df: float

    @property
    def cook(self) -> Array:
        """r²h/(k(1 − h))."""
        return self.standardised**2 * self.leverage * reciprocal(1 - self.leverage) / self.nparams

    @property
    def studentised(self) -> Array:
        """r, with s from the other observations."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.standardised * np.sqrt((self.df - 1) / (self.df - self.standardised**2))


def sway(design: Array, residuals: Array, data: Data) -> Sway:
    """In the regression on these columns and a constant."""
    weights = data.frequencies
    rows = centred(design, data.weights) * np.sqrt(weights)[:, None]
    u, lengths, _ = thin_svd(rows * reciprocal(np.sqrt(column_squares(rows))))
    u = u[:, lengths > 1e-10]  # Of columns of length 1: below this is rounding error.
    counts, df = 1.0 if data.counts is None else data.counts, data.n - u.shape[1] - 1
    leverage = np.minimum((weights / data.n + column_squares(u.T)) / counts, 1)
    variances = (1 - leverage) * (weights @ residuals**2) / (df if df > 0 else np.nan)
    variances[(leverage > 1 - 1e-10) | (variances == 0)] = np.nan
    return Sway(leverage, residuals * np.sqrt(weights / counts / variances), u.shape[1] + 1, df)
