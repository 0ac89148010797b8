"""Each fold's compact training set, from rows, sparse rows, Gram matrices or moments."""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import cast

import numpy as np
from scipy import sparse

from ..data.dataset import Data, features
from ..data.densify import centred_matrix, dense_matrix
from ..numerics.blocks import dense, varying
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
from .compact import Training
from .fold_moments import partition_moments, uses_moments, whole_moments
from .folds import Folds, scored_rows

_NO_ROWS = np.empty(0, np.intp)


def trainings(data: Data, f: Array, folds: Folds | None, rows: bool = True) -> Iterator[Training]:
    """All the rows first, then each fold's training set. `f` holds the columns to predict.

    Without `rows`, partitions send only the moments of the rows that are held out.
    """
    if uses_moments(data):
        yield from _from_moments(f, data, folds, rows)
    elif sparse.issparse(data.x) and not data.has_learned_steps:
        yield _from_sparse(f, data, np.arange(len(f)), _NO_ROWS)
        yield from (_from_sparse(f, data, train, test) for train, test in folds or ())
    elif (
        folds
        and folds.is_partition
        and folds.smallest_training > data.x.shape[1]
        and not data.has_learned_steps
    ):
        yield from _from_grams(f, data, folds)
    else:
        x = centred_matrix(data)
        yield _from_rows(x, f, data, np.arange(len(x)), _NO_ROWS)
        for train, test in folds or ():
            yield (
                _from_steps(f, data, train, test)
                if data.has_learned_steps
                else _from_rows(x, f, data, train, test)
            )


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
        test_x=SparseRows.centred(data.x[test], centre),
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


def _from_moments(f: Array, data: Data, folds: Folds | None, rows: bool) -> Iterator[Training]:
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

        own = (m.gram_f / m.n, m.mean_f, m.n / data.n, data, test, test_x, m.mean - centre)
        return Training(compact, *own, covariances, _accuracy(*covariances), held)

    yield training(whole, _NO_ROWS, np.empty((0, len(centre))), None)
    positions = scored_rows(data, folds) if folds and rows else _NO_ROWS
    for k, mask in enumerate(folds.test[positions].T if folds else ()):
        yield training(found.train(k), positions[mask], found.rows[mask] - centre, found.tests[k])


def whole_training(data: Data, f: Array) -> Training:
    return next(trainings(data, f, None))


def _from_rows(x: Array, f: Array, data: Data, train: Array, test: Array) -> Training:
    weights, rows = data.frequencies[train], x[train]
    constant = ~varying(rows, np.abs(data.moments().mean))
    offset, mean_f = weighted_mean(rows, weights), weighted_mean(f[train], weights)
    roots = np.sqrt(weights / weights.sum())[:, None]
    rows -= offset
    rows *= roots
    rows[:, constant] = 0.0
    columns = (f[train] - mean_f) * roots
    own, p = (columns.T @ columns, mean_f, weights.sum() / data.n, data, test, x[test]), x.shape[1]
    if len(rows) <= p:
        return Training(lambda: (rows, columns), *own, offset)
    covariances = rows.T @ rows, rows.T @ columns

    def compact() -> tuple[Array, Array]:
        if accurate := _compact(*covariances):
            return accurate
        triangle = np.asarray(np.linalg.qr(np.hstack([rows, columns]), mode="r"))
        return triangle[:p, :p], triangle[:p, p:]

    return Training(compact, *own, offset, covariances, _accuracy(*covariances))


def _compact(gram: Array, cross: Array) -> tuple[Array, Array] | None:
    """R and R⁻ᵀ·cross, with R′R = gram; None if the Gram matrix has lost too many digits."""
    constant = gram.diagonal() == 0
    root = safe_cholesky(gram + np.diag(constant) if constant.any() else gram)
    if root is None:
        return None
    columns = solve_upper(root, cross, transposed=True)
    root[constant, constant] = 0.0
    return root, columns


def _accuracy(gram: Array, cross: Array) -> Callable[[], bool]:
    """The test costs a Cholesky factor, so it is made only on request, and once."""
    return cache(lambda: _compact(gram, cross) is not None)


def _from_grams(f: Array, data: Data, folds: Folds) -> Iterator[Training]:
    """Square each fold's rows once; a training set is then the total less one fold."""
    constant, level = ~data.moments().varies, weighted_mean(f, data.weights)
    # Leading ones put the count and the column sums into the same products.
    extra = np.hstack([np.ones((len(f), 1)), f - level])
    tests = folds.tests
    order = np.concatenate(tests)
    x = dense_matrix(data).take(order, axis=0).astype(float, copy=False)
    x -= data.moments().mean
    x[:, constant] = 0.0
    blocks = np.split(x, np.cumsum([len(test) for test in tests[:-1]]))

    def products(test: Array, block: Array) -> tuple[Array, Array, Array]:
        side = extra[test]
        if data.weights is not None:
            roots = np.sqrt(data.weights[test])[:, None]
            block, side = block * roots, side * roots
        return block.T @ block, block.T @ side, side.T @ side

    if len(folds) * x.shape[1] <= 4 * len(x):
        parts = list(map(products, tests, blocks))
        totals = [reduce(np.add, own) for own in zip(*parts, strict=True)]
    else:
        # With many small folds their Gram matrices would outweigh the data.
        parts = []
        totals = list(products(order, x))

    def from_rows(test: Array) -> Training:
        return _from_rows(centred_matrix(data), f, data, np.delete(np.arange(len(x)), test), test)

    def compact(gram: Array, cross: Array, test: Array) -> tuple[Array, Array]:
        return _compact(gram, cross) or from_rows(test).compact()

    for k, (test, block) in enumerate(zip([_NO_ROWS, *tests], [x[:0], *blocks], strict=True)):
        own = (0, 0, 0) if k == 0 else parts[k - 1] if parts else products(test, block)
        n = totals[2][0, 0] - np.ravel(own[2])[0]
        gram, cross, side = (total - part for total, part in zip(totals, own, strict=True))
        for product in (gram, cross, side):
            product *= 1 / n
        offset, move = cross[:, 0], side[0, 1:]
        gram -= np.dot(offset[:, None], offset[None])
        cross, gram_f = cross[:, 1:] - offset[:, None] * move, side[1:, 1:] - move[:, None] * move
        # A column that varies only in the held-out rows leaves rounding error behind.
        # Subtracting all but 1e-4 of a sum of squares costs four digits.
        if (lost := n * gram.diagonal() < 1e-4 * totals[0].diagonal()).any():
            rest = x[:, lost][folds.train[order, k - 1]]
            if varying(rest, np.abs(data.moments().mean[lost])).any():
                yield from_rows(test)
                continue
            gram[lost] = gram[:, lost] = cross[lost] = 0.0
        if k == 0:
            is_accurate = _accuracy(gram, cross)
        rows, known = partial(compact, gram, cross, test), ((gram, cross), is_accurate)
        yield Training(rows, gram_f, level + move, n / data.n, data, test, block, offset, *known)
