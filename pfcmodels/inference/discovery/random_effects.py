"""The independent units of a sample, rows or groups, and what they do to a score's variance."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.linalg import column_squares
from ...numerics.record import Array


class Residuals(NamedTuple):
    """What a linear fit leaves of f, for a symmetric residual maker P."""

    values: Array
    """Pf."""
    rss: float
    """tr f′Pf."""
    df: float
    absorbed: Array
    """L such that Z′PZ = Z′Z − LL′."""


class RandomEffects:
    """For columns whose rows have been multiplied by `root`.

    Attributes
    ----------
    root : √(weight/n), as a column.
    fixed : The intercept and the covariates, orthonormal.
    simple : Whether the rows are independent and have equal sampling weights.
    counts : How many rows each one stands for.
    number : The number of units.
    total : Adds up each unit's terms, so that the squares of the sums estimate a variance.
    effects : Z′, where Z carries a random effect of each unit to its rows.
    """

    def __init__(self, data: Data) -> None:
        rows, ones = np.arange(len(data.f)), np.ones(len(data.f))
        self.n, self.root = data.n, np.sqrt(data.frequencies / data.n)[:, None]
        self.fixed = self.root * (1 if data.covariates is None else np.c_[ones, data.covariates])
        self.counts = ones if data.counts is None else data.counts
        self.simple = data.is_plain
        if data.groups is None:
            # A row that stands for c copies holds c terms t/c, whose squares add to (t/√c)².
            self._copies = self.counts
            self.total = sparse.csr_array((self._copies**-0.5, (rows, rows)))
        else:
            codes = np.unique(data.groups, return_inverse=True)[1]
            self._copies = np.ones(codes.max() + 1)
            self.total = sparse.csr_array((ones, (codes, rows)))
        self.number = float(self._copies.sum())
        self.effects = sparse.csr_array(self.total * self.root.T)
        self._sizes = (self.effects * self.effects).sum(axis=1)

    def design_effect(self, z: Array, plain: Array | float, fit: Residuals) -> tuple[Array, Array]:
        """The factor by which groups and weights raise Var(z′f) above σ²·plain, and its df.

        The errors get a second component, σ_b²ZZ′, which adds σ_b²‖Z′z‖². With M = Z′PZ, both are
        estimated from E f′Pf = σ²·df + σ_b²·tr M and E ‖Z′Pf‖² = σ²·tr M + σ_b²·tr M².
        """
        sizes, low = self._sizes, fit.absorbed
        gram = low.T @ low if len(low) > low.shape[1] else low @ low.T
        trace = self._copies @ sizes - np.square(low).sum()
        square = self._copies @ sizes**2 - 2 * sizes @ column_squares(low.T) + np.square(gram).sum()
        determinant = square - trace**2 / fit.df
        if min(trace, fit.rss, determinant - 1e-9 * square) <= 0:
            # The two components cannot be told apart.
            return np.ones(z.shape[1]), np.full(z.shape[1], fit.df)
        excess = np.square(self.effects @ fit.values).sum() * fit.df / fit.rss - trace
        # σ_b² over the mean square f′Pf/df. At the upper limit σ² is zero.
        ratio = np.clip(excess / determinant, 0, fit.df / trace)
        exposure = np.maximum(column_squares(self.effects @ z) / plain - trace / fit.df, 0)
        effect = 1 + ratio * exposure
        # Satterthwaite's df, from the part of the variance that rests on ‖Z′Pf‖².
        part = np.minimum(exposure * (trace / determinant + ratio) / effect, 1)
        return effect, 1 / (part**2 * square / trace**2 + (1 - part) ** 2 / fit.df)
