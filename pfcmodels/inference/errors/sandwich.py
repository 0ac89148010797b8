"""How rows' influences add up to a variance, under counts, sampling weights and groups."""

from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.linalg import column_squares, weighted_cross, whitener
from ...numerics.record import Array

_LEAST_LEFT = 1e-3
"""A row that alone decides a slope has no residual. This floor on 1 − leverage keeps 0/0 away."""


def row_shares(data: Data) -> Array:
    """What multiplies each row's influence. The squares are summed, within groups if any."""
    if data.groups is not None:
        count = data.groups.max() + 1
        return data.frequencies * (np.sqrt(1 - 1 / count) / data.n)
    # A row that stands for c observations, each of weight w/c, adds c·(w/c)².
    return data.frequencies / (data.n if data.counts is None else data.n * np.sqrt(data.counts))


def left(distance: Array, data: Data, rows: slice) -> Array:
    """1 − leverage, for one observation at this squared distance from the origin."""
    weights = data.frequencies[rows] / (1 if data.counts is None else data.counts[rows].clip(1))
    return np.maximum(1 - distance * weights / data.n, _LEAST_LEFT)


def left_out(residuals: Array, regressors: Array, data: Data) -> Array:
    """(I − H)⁻¹r within each group: the errors of a regression that did not see the group.

    With these, the sandwich is CR3, the jackknife over groups. The intercept and the covariates
    join the `regressors`.
    """
    others = [] if data.covariates is None else [data.covariates]
    design = np.hstack([np.ones((len(regressors), 1)), regressors, *others])
    roots, groups = np.sqrt(data.frequencies / data.n)[:, None], cast(Array, data.groups)
    design = design @ whitener(weighted_cross(design, design, data.weights)) * roots
    order, sizes, errors = np.argsort(groups, kind="stable"), np.bincount(groups), residuals * roots
    for size in np.unique(sizes):
        rows = order[(sizes == size)[groups[order]]].reshape(-1, size)
        axes, lengths, _ = np.linalg.svd(design[rows], full_matrices=False)
        kept = 1 - lengths**2
        # What one group alone determines, such as its own intercept, leaves it no residual.
        extra = np.where(kept > 1e-9, 1 / kept.clip(1e-9) - 1, 0)[..., None]
        errors[rows] += axes @ (extra * (axes.swapaxes(1, 2) @ errors[rows]))
    return errors / roots


def by_unit(blocks: Iterable[tuple[slice, Array]], data: Data) -> Iterator[Array]:
    """Blocks of independent influences, from blocks of rows' influences."""
    if data.groups is None:
        yield from (block for _, block in blocks)
        return
    sums = None
    for rows, block in blocks:
        sums = np.zeros((data.groups.max() + 1, block.shape[1])) if sums is None else sums
        present, codes = np.unique(data.groups[rows], return_inverse=True)
        sums[present] += (
            sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ block
        )
    yield cast(Array, sums)


def degrees_of_freedom(data: Data, regressors: int) -> float:
    if data.groups is not None:
        return float(data.groups.max())
    squares = row_shares(data) @ row_shares(data)
    # Unequal weights cost rows, by Kish's rule.
    return float((data.n - regressors - data.ncovariates - 1) / round(data.n * squares, 12))


def standard_error_of_mean(deviations: Array, data: Data) -> Array:
    count = data.n if data.groups is None else data.groups.max() + 1
    units = next(by_unit([(slice(None), deviations * row_shares(data)[:, None])], data))
    return np.sqrt(column_squares(units) * (count / (count - 1)) ** (1 + (data.groups is not None)))
