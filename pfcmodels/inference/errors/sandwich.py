"""How rows' influences add up to a variance, under counts, sampling weights and groups."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import cast

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.checks import require_memory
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
        own = design[rows]
        across = own.swapaxes(1, 2)
        # With H = DD′, (I − H)⁻¹ − I is both (I − H)⁻¹H and D(I − D′D)⁻¹D′. Invert the smaller.
        if size <= design.shape[1]:
            hat = own @ across
            errors[rows] += _inverse_of_rest(hat) @ hat @ errors[rows]
        else:
            errors[rows] += own @ (_inverse_of_rest(across @ own) @ (across @ errors[rows]))
    return errors / roots


def _inverse_of_rest(hats: Array) -> Array:
    """(I − H)⁻¹ for each H of a stack, and 0 along an eigenvalue of 1.

    What one group alone determines, such as its own intercept, leaves it no residual.
    """
    rest = np.eye(hats.shape[1]) - hats
    is_safe = np.trace(hats, axis1=1, axis2=2) < 0.9  # The trace bounds every eigenvalue.
    rest[is_safe] = np.linalg.inv(rest[is_safe])
    kept, axes = np.linalg.eigh(rest[~is_safe])
    factors = np.where(kept > 1e-9, 1 / kept.clip(1e-9), 0)
    rest[~is_safe] = (axes * factors[:, None]) @ axes.swapaxes(1, 2)
    return rest


def by_unit(blocks: Iterable[tuple[slice, Array]], data: Data) -> Iterator[Array]:
    """Blocks of independent influences, from blocks of rows' influences."""
    if data.groups is None:
        yield from (block for _, block in blocks)
        return
    sums = None
    for rows, block in blocks:
        if sums is None:
            count, width = data.groups.max() + 1, block.shape[1]
            what = f"Clustering {width:,} estimates by {count:,} groups"
            require_memory(count * width, what, "Use bootstrap().")
            sums = np.zeros((count, width))
        present, codes = np.unique(data.groups[rows], return_inverse=True)
        adder = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
        sums[present] += adder @ block
    yield cast(Array, sums)


def unit_squares(blocks: Iterable[tuple[slice, Sequence[Array]]], data: Data) -> list[Array]:
    """The variance of each entry of several estimates, from blocks of rows' influences on them."""
    blocks = iter(blocks)
    first = next(blocks)
    shapes = [part.shape[1:] for part in first[1]]
    flat = (
        (rows, [part.reshape(len(part), -1) for part in parts])
        for rows, parts in chain([first], blocks)
    )
    if data.groups is None:
        squares = sum(np.concatenate(list(map(column_squares, parts))) for _, parts in flat)
    else:
        squares = column_squares(
            next(by_unit(((rows, np.hstack(own)) for rows, own in flat), data))
        )
    pieces = np.split(squares, np.cumsum([np.prod(shape) for shape in shapes[:-1]]))
    return list(map(np.reshape, pieces, shapes))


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
