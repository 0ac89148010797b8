"""Each fold's compact training set, from rows, sparse rows, Gram matrices or moments."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import cast

import numpy as np
from scipy import sparse

from ..data.dataset import Data, features
from ..data.densify import centred_matrix, dense_matrix
from ..numerics.blocks import dense, take_rows, varying
from ..numerics.linalg import (
    reciprocal,
    safe_cholesky,
    solve_upper,
    weighted_cross,
    weighted_mean,
)
from ..numerics.moments import Detail, Moments, part_moments
from ..numerics.record import Array
from ..numerics.sparse_rows import SparseRows
from ..numerics.threads import map_threads
from .compact import Training
from .fold_moments import partition_moments, uses_moments, whole_moments
from .folds import Folds, scored_rows

_NO_ROWS = np.empty(0, np.intp)
_THREAD_COST = 50
"""Squaring the rows is so much quicker than fitting them, and needs more to be worth threads."""


Maker = Callable[[], Training]
"""A set is made by the thread that fits it, and only if it is wanted."""


def trainings(
    data: Data, f: Array, folds: Folds | None, rows: bool = True, n_jobs: int | None = 1
) -> list[Maker]:
    """All the rows first, then each fold's training set. `f` holds the columns to predict.

    Without `rows`, partitions send only the moments of the rows that are held out.
    """
    if uses_moments(data):
        return _from_moments(f, data, folds, rows)
    is_shared = not data.has_learned_steps
    if is_shared and sparse.issparse(data.x):
        make = partial(_from_sparse, f, data)
    elif is_shared and folds and folds.is_partition and folds.smallest_training > data.x.shape[1]:
        return _from_grams(f, data, folds, n_jobs)
    else:
        make = partial(_from_rows, centred_matrix(data), f, data)
    whole = partial(make, np.arange(len(f)), _NO_ROWS)
    make = make if is_shared else partial(_from_steps, f, data)
    return [whole, *(partial(make, *split) for split in folds or ())]


def _from_sparse(f: Array, data: Data, train: Array, test: Array) -> Training:
    x, weights, centre = data.x[train], data.frequencies[train], data.moments().mean
    m, roots = part_moments(x, f[train], weights, Detail.DIAGONAL), np.sqrt(weights / weights.sum())
    rows = SparseRows.centred(x, m.mean, roots) * m.varies
    return Training(
        compact=lambda: _from_rows(centred_matrix(data), f, data, train, test).compact(),
        gram_f=m.gram_f / m.n,
        mean_f=m.mean_f,
        share=m.n / data.n,
        data=data,
        test=test,
        held=partial(SparseRows.centred, data.x[test], centre),
        offset=m.mean - centre,
        sparse_rows=(rows, (f[train] - m.mean_f) * roots[:, None], m.variances),
    )


def _from_steps(f: Array, data: Data, train: Array, test: Array) -> Training:
    raw = cast(Data, data.source)
    training = raw.take(train).prepared(data.steps)
    x, w = np.split(dense(features(training.steps, raw.x)), [training.x.shape[1]], axis=1)
    if data.has_gaps:
        x[train] = training.x  # Each was completed without itself, as a new row is.
    f = f - w @ weighted_cross(w[train], f[train], training.weights)
    return _from_rows(x - weighted_mean(x, data.weights), f, data, train, test)


def _from_moments(f: Array, data: Data, folds: Folds | None, rows: bool) -> list[Maker]:
    """For partitions, of which at most the held-out rows that are scored come to this process."""
    if folds:
        found = partition_moments(data, f, folds, rows)
        whole = found.whole
    else:
        whole = whole_moments(data, f)
    centre = data.moments().mean

    def training(m: Moments, test: Array, test_x: Array, held: Moments | None) -> Training:
        x, cross = m.spread / np.sqrt(m.n), m.cross.T / m.n
        covariances = x.T @ x, cross

        def compact() -> tuple[Array, Array]:
            if accurate := _compact(*covariances):
                return accurate
            scale = reciprocal(np.sqrt(m.variances))
            return x, np.linalg.lstsq((x * scale).T, cross * scale[:, None], rcond=1e-12)[0]

        own = (m.gram_f / m.n, m.mean_f, m.n / data.n, data, test, lambda: test_x, m.mean - centre)
        return Training(compact, *own, covariances, _accuracy(covariances[0]), held)

    def fold(k: int) -> Training:
        mask = cast(Folds, folds).test[positions, k]
        return training(found.train(k), positions[mask], found.rows[mask] - centre, found.tests[k])

    positions = scored_rows(data, folds) if folds and rows else _NO_ROWS
    first = partial(training, whole, _NO_ROWS, np.empty((0, len(centre))), None)
    return [first, *(partial(fold, k) for k in range(len(folds or ())))]


def whole_training(data: Data, f: Array) -> Training:
    return trainings(data, f, None)[0]()


def _from_rows(x: Array, f: Array, data: Data, train: Array, test: Array) -> Training:
    p = x.shape[1]
    if is_wide := 1 < len(train) <= p:
        train = np.roll(train, -f[train, -1].argmin())
    weights, rows = data.frequencies[train], x[train]
    constant = ~varying(rows, np.abs(data.moments().mean))
    roots, columns = np.sqrt(weights / weights.sum())[:, None], f[train]
    offset, mean_f = weighted_mean(rows, weights), weighted_mean(columns, weights)
    rows, columns = (_centred(*own, roots, is_wide) for own in ((rows, offset), (columns, mean_f)))
    rows[:, constant] = 0.0
    held = x[test]
    own = (columns.T @ columns, mean_f, weights.sum() / data.n, data, test, lambda: held)
    if len(rows) <= p:
        return Training(lambda: (rows, columns), *own, offset)
    covariances = rows.T @ rows, rows.T @ columns

    def compact() -> tuple[Array, Array]:
        if accurate := _compact(*covariances):
            return accurate
        triangle = np.asarray(np.linalg.qr(np.hstack([rows, columns]), mode="r"))
        return triangle[:p, :p], triangle[:p, p:]

    return Training(compact, *own, offset, covariances, _accuracy(covariances[0]))


def _centred(rows: Array, mean: Array, roots: Array, drops_one: bool) -> Array:
    """z = roots·(rows − mean), in place. With one row fewer, z′z is the same and zz′ has full rank.

    The reflection that takes `roots` to the first axis leaves a first row of zeros, and moves each
    other row by its root times z₀/(1 + root₀).
    """
    if drops_one:
        rows, mean, roots = rows[1:], mean + (rows[0] - mean) / (1 + 1 / roots[0]), roots[1:]
    rows -= mean
    rows *= roots
    return rows


def _root(gram: Array) -> Array | None:
    """R′R = gram, but for a 1 at each constant; None if the matrix has lost too many digits."""
    constant = gram.diagonal() == 0
    return safe_cholesky(gram + np.diag(constant) if constant.any() else gram)


def _compact(gram: Array, cross: Array) -> tuple[Array, Array] | None:
    """R and R⁻ᵀ·cross, with R′R = gram, if that is accurate."""
    if (root := _root(gram)) is None:
        return None
    columns, constant = solve_upper(root, cross, transposed=True), gram.diagonal() == 0
    root[constant, constant] = 0.0
    return root, columns


def _accuracy(gram: Array) -> Callable[[], bool]:
    """The test costs a Cholesky factor, so it is made only on request, and once."""
    return cache(lambda: _root(gram) is not None)


def _from_grams(f: Array, data: Data, folds: Folds, n_jobs: int | None) -> list[Maker]:
    """Square each fold's rows once; a training set is then the total less one fold."""
    m, x, tests = data.moments(), dense_matrix(data), folds.tests
    constant, level = np.flatnonzero(~m.varies), weighted_mean(f, data.weights)
    # Leading ones put the count and the column sums into the same products.
    extra = np.hstack([np.ones((len(f), 1)), f - level])

    def centred(rows: Array) -> Array:
        block = take_rows(x, rows).astype(float, copy=False)
        block -= m.mean
        block[:, constant] = 0.0
        return block

    def products(rows: Array) -> tuple[Array, Array, Array]:
        block, side = centred(rows), extra.take(rows, axis=0)
        if data.weights is not None:
            roots = np.sqrt(data.weights[rows])[:, None]
            block, side = np.multiply(block, roots, out=block), side * roots
        return block.T @ block, block.T @ side, side.T @ side

    if len(folds) * x.shape[1] <= 4 * len(x):
        parts = map_threads(products, tests, n_jobs, x.size // _THREAD_COST, len(tests))
        totals = [reduce(np.add, own) for own in zip(*parts, strict=True)]
    else:
        # With many small folds their Gram matrices would outweigh the data.
        parts, totals = [], list(products(np.arange(len(x))))

    def from_rows(test: Array) -> Training:
        return _from_rows(centred_matrix(data), f, data, np.delete(np.arange(len(x)), test), test)

    def compact(gram: Array, cross: Array, test: Array) -> tuple[Array, Array]:
        return _compact(gram, cross) or from_rows(test).compact()

    def covariances(k: int) -> tuple[float, Array, Array, Array, Array, Array]:
        own = (0, 0, 0) if k < 0 else parts[k] if parts else products(tests[k])
        n = totals[2][0, 0] - np.ravel(own[2])[0]
        gram, cross, side = (total - part for total, part in zip(totals, own, strict=True))
        for product in (gram, cross, side):
            product *= 1 / n
        offset, move = cross[:, 0], side[0, 1:]
        gram -= np.dot(offset[:, None], offset[None])
        cross, gram_f = cross[:, 1:] - offset[:, None] * move, side[1:, 1:] - move[:, None] * move
        return n, offset, move, gram, cross, gram_f

    whole = covariances(-1)
    is_accurate = _accuracy(whole[3])

    def training(k: int) -> Training:
        test = _NO_ROWS if k < 0 else tests[k]
        n, offset, move, gram, cross, gram_f = whole if k < 0 else covariances(k)
        # A column that varies only in the held-out rows leaves rounding error behind.
        # Subtracting all but 1e-4 of a sum of squares costs four digits.
        if (lost := n * gram.diagonal() < 1e-4 * totals[0].diagonal()).any():
            if varying(np.delete(x[:, lost], test, axis=0)).any():
                return from_rows(test)
            gram[lost] = gram[:, lost] = cross[lost] = 0.0
        rows, known = partial(compact, gram, cross, test), ((gram, cross), is_accurate)
        held = test, partial(centred, test)
        return Training(rows, gram_f, level + move, n / data.n, data, *held, offset, *known)

    return [partial(training, k) for k in range(-1, len(folds))]
