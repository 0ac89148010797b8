"""LASSO problems on one copy of the rows, dense or sparse, that differ only in their weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.blocks import shift_sparse, shifted_tiles
from ...numerics.checks import require_memory
from ...numerics.descent import Descent
from ...numerics.descent_steps import Columns, Problem
from ...numerics.least_squares import times
from ...numerics.linalg import centred, reciprocal, weighted_mean
from ...numerics.moments import Detail
from ...numerics.record import Array, Matrix

_FACTORS = 8
"""Each that the predictors share slows descent, unless its steps allow for it."""
_CONSTANT = 1e-11
"""A variance below this share of the mean square is what rounding leaves of a constant."""


@dataclass(frozen=True)
class Units:
    """Descent works on x and y divided by their spreads over all the rows."""

    data: Data
    standardize: bool

    @cached_property
    def of_x(self) -> Array:
        """What the columns are multiplied by; 0 for constant ones."""
        m = self.data.moments(Detail.DIAGONAL)
        return reciprocal(np.sqrt(m.variances.clip(0))) * m.varies

    @cached_property
    def level(self) -> float:
        return weighted_mean(self.data.targets, self.data.weights)[0]

    @cached_property
    def of_y(self) -> float:
        """What y is divided by."""
        squares = np.square(self.data.targets - self.level)
        return np.sqrt(weighted_mean(squares, self.data.weights)[0]) or 1.0

    def problem(
        self, y: Array, weights: Array, means: Array, variances: Array, loadings: Array
    ) -> Problem:
        """With b = β·of_x·of_y, the penalty λ|b| over of_y² is λ|β|·of_x/of_y."""
        costs = np.sqrt(variances) if self.standardize else self.of_x
        y = (y / self.of_y).astype(weights.dtype)
        return Problem(y, weights, means, variances, costs / self.of_y, loadings)

    def slopes(self, betas: Array) -> Array:
        """p × k, in the data's units, from k × p."""
        return (betas * (self.of_x * self.of_y)).T


def on_rows(units: Units, x: Matrix, trains: Array) -> list[Descent]:
    """A problem for each column of the mask `trains`. Dense x is copied in single precision."""
    data, (n, p) = units.data, x.shape
    require_memory(
        trains.shape[1] * (3.0 * n + 8 * p) + (0 if sparse.issparse(x) else n * p / 2),
        f"The LASSO on {trains.shape[1]:,} folds of {n:,} × {p:,} predictors",
        "Use fewer folds, or give one penalty.",
    )
    weights = np.multiply(trains.T, data.frequencies, order="C")
    weights /= weights.sum(axis=1, keepdims=True)
    if sparse.issparse(x):
        z = sparse.csr_array(shift_sparse(x, data.moments().mean)[0].T)
        z.data *= np.repeat(units.of_x, np.diff(z.indptr))
        means, squares = (np.ascontiguousarray((own @ weights.T).T) for own in (z, z.power(2)))
    else:
        z, (means, squares) = np.empty((p, n), np.float32), np.zeros((2, len(weights), p))
        for rows, own, tile in shifted_tiles(x, data.moments().mean):
            tile *= units.of_x[own]
            z[own, rows] = tile.T
            means[:, own] += weights[:, rows] @ tile
            squares[:, own] += weights[:, rows] @ np.square(tile, out=tile)
    variances = squares - means**2
    variances[variances <= _CONSTANT * squares] = 0.0
    y, columns = data.targets[:, 0] - units.level, Columns.of(z)
    loadings = shared_factors(z, data.frequencies / data.n)
    # Centred in each fold, y leaves r̄ only what the columns' means give it.
    return [
        Descent(z, columns, units.problem(y - w @ y, w.astype(z.dtype), mean, variance, loadings))
        for w, mean, variance in zip(weights, means, variances, strict=True)
    ]


def shared_factors(z: Matrix, weights: Array | None = None) -> Array:
    """p × k loadings on roughly the leading components of z, by subspace iteration.

    Without `weights`, which add up to 1, z holds compact rows.
    """
    roots = 1.0 if weights is None else np.sqrt(weights)[:, None]
    loadings = np.random.default_rng(0).normal(size=(z.shape[0], _FACTORS))
    for _ in range(2):
        scores = times(z.T, loadings)
        scores = scores if weights is None else centred(scores, weights)
        loadings = times(z, roots * np.linalg.qr(roots * scores)[0])
    return np.ascontiguousarray(loadings)
