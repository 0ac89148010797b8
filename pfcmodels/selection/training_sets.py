"""Training sets in a compact form that serves wide and tall data alike."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import cast

import numpy as np
from scipy import sparse

from ..data.dataset import Data, features
from ..numerics.blocks import dense, gather, varying
from ..numerics.checks import require_memory
from ..numerics.linalg import (
    column_squares,
    reciprocal,
    safe_cholesky,
    solve_upper,
    weighted_cross,
    weighted_mean,
    whitener,
)
from ..numerics.moments import Detail, Moments, moments, part_moments
from ..numerics.record import Array, Matrix
from ..numerics.sparse_rows import SparseRows
from ..numerics.spectrum import LeastSquares
from .fold_moments import FoldMoments
from .folds import Folds, scored_rows
from .remembered import last, remembered

_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True)
class Training:
    """At most p rows with x′x = Cov(x) and x′f = Cov(x, f), and the rows that were held out."""

    compact: Callable[[], tuple[Array, Array]]
    gram_f: Array
    mean_f: Array
    share: float
    """Of the weight of all the rows, in `data`."""
    data: Data
    test: Array
    test_x: Matrix
    """The held-out rows less the mean of all rows: an array, or `SparseRows`."""
    offset: Array
    """The training mean less the mean of all rows."""
    covariances: tuple[Array, Array] | None = None
    """Cov(x) and Cov(x, f), where they are at hand."""
    is_accurate: Callable[[], bool] = bool
    """Whether those keep the digits that an unpenalised fit needs."""
    test_moments: Moments | None = None
    """For partitions, those of all the held-out rows; `test` then lists only the scored ones."""
    sparse_rows: tuple[SparseRows, Array, Array] | None = None
    """For sparse predictors: rows like x and f, and the variances. Asking for x makes it dense."""

    @property
    def is_fold(self) -> bool:
        return len(self.test) > 0 or self.test_moments is not None

    @property
    def products(self) -> tuple[Array, Array] | None:
        """The covariances, if they are accurate."""
        return self.covariances if self.is_accurate() else None

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        return self.compact()

    @property
    def x(self) -> Array:
        return self._rows[0]

    @property
    def f(self) -> Array:
        return self._rows[1]

    @property
    def n(self) -> float:
        """How many independent rows it is worth."""
        return self.share * self.data.effective_n

    @cached_property
    def variances(self) -> Array:
        if self.sparse_rows:
            return self.sparse_rows[2]
        return self.covariances[0].diagonal() if self.covariances else column_squares(self.x)

    @property
    def rows(self) -> tuple[Matrix, Array]:
        """x and f, or the sparse rows that stand for them."""
        return self.sparse_rows[:2] if self.sparse_rows else self._rows

    @property
    def cross(self) -> Array:
        """Cov(x, f)."""
        return self.covariances[1] if self.covariances else self.rows[0].T @ self.rows[1]

    def problem(self, kept: Array, scale: Array, densely: bool = False) -> LeastSquares:
        """The regression of f on the columns at these positions, each times its scale."""
        is_all = len(kept) == len(self.offset)

        def rows() -> tuple[Matrix, Array]:
            x, f = self._rows if densely else self.rows
            if not is_all:
                x = x.take(kept, axis=1) if isinstance(x, np.ndarray) else x[:, kept]
            return x * scale, f

        if self.covariances is None:
            return LeastSquares(rows)
        gram, cross = self.covariances
        gram = (gram if is_all else gram.take(kept, axis=0).take(kept, axis=1)) * scale
        gram *= scale[:, None]
        return LeastSquares(rows, (gram, cross[kept] * scale[:, None]))

    def scale(self, standardize: bool) -> Array:
        """What to multiply the columns by; 0 for those that are constant."""
        return reciprocal(np.sqrt(self.variances)) if standardize else 1.0 * (self.variances > 0)

    def held_out(self, coefficients: Array) -> Array:
        """k × rows: p × k coefficients applied to the held-out rows less the training mean."""
        return (self.test_x @ coefficients - self.offset @ coefficients).T

    def moment_losses(self, coefficients: Array) -> Array:
        """The held-out mean squared error of each of p × k × q coefficients, from moments.

        The sum of squares is ‖RB‖² − 2·tr(F′XB) + tr F′F about the held-out means, plus their miss.
        """
        m, flat = cast(Moments, self.test_moments), coefficients.reshape(len(coefficients), -1)
        shape, mean = coefficients.shape[1:], self.data.moments().mean
        squares = column_squares(m.spread @ flat).reshape(shape) + m.gram_f.diagonal()
        squares -= 2 * np.einsum("qp,pkq->kq", m.cross, coefficients)
        miss = ((m.mean - mean - self.offset) @ flat).reshape(shape) + self.mean_f - m.mean_f
        return (squares.clip(0) / m.n + miss**2).sum(axis=1)


def dense_matrix(data: Data) -> Array:
    n, p = data.x.shape
    require_memory(
        4.0 * n * p,
        f"This fit works on dense copies of the {n:,} × {p:,} predictors and",
        'PFC with structure="isotropic" or "diagonal" makes no copy.',
    )
    return gather(data.x, slice(None))


def centred_matrix(data: Data) -> Array:
    x = np.subtract(dense_matrix(data), data.moments().mean, order="C")
    x[:, ~data.moments().varies] = 0.0
    return x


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
        lambda: _from_rows(centred_matrix(data), f, data, train, test).compact(),
        *(m.gram_f / m.n, m.mean_f, m.n / data.n, data, test),
        *(SparseRows.centred(data.x[test], centre), m.mean - centre),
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


def uses_moments(data: Data) -> bool:
    """Wider partitions are no larger than two of their p × p matrices, and are gathered."""
    return not data.in_memory and len(data.y) >= 2 * data.x.shape[1]


def scored(data: Data, folds: Folds) -> Array:
    return remembered(data, "scored", folds, partial(scored_rows, data, folds))


def partition_moments(data: Data, f: Array, folds: Folds, rows: bool) -> FoldMoments:
    """One pass over the partitions, which also gives `data` its moments if f starts with its."""
    p, r = data.x.shape[1], data.f.shape[1]
    require_memory(
        (2.0 * len(folds) + 4) * p * p,
        f"Cross-validation from {len(folds):,} folds' {p:,} × {p:,} moments",
        'Use fewer folds or predictors, or PFC with structure="diagonal".',
    )

    def read() -> tuple[int, FoldMoments]:
        wanted = scored(data, folds) if rows else None
        found = FoldMoments.of(data, f, folds, Detail.ROOT, wanted)
        if np.array_equal(f[:, :r], data.f):
            m = found.whole
            own = replace(m, mean_f=m.mean_f[:r], cross=m.cross[:r], gram_f=m.gram_f[:r, :r])
            data.known_moments.setdefault(Detail.ROOT, own)
        return digest, found

    digest = _digest(f)
    return remembered(data, "moments", (digest, folds, rows), read)[1]


def _digest(f: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(f).data)


def _from_moments(f: Array, data: Data, folds: Folds | None, rows: bool) -> Iterator[Training]:
    """For partitions, of which at most the held-out rows that are scored come to this process."""
    if folds:
        found = partition_moments(data, f, folds, rows)
        whole = found.whole
    elif (known := last(data, "moments")) and known[0] == _digest(f):
        whole = known[1].whole
    else:
        whole = moments(data.x, f, data.weights, Detail.ROOT)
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
    positions = scored(data, folds) if folds and rows else _NO_ROWS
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
    constant = gram.diagonal() == 0
    root = safe_cholesky(gram + np.diag(constant) if constant.any() else gram)
    if root is None:
        return None
    columns = solve_upper(root, cross, transposed=True)
    root[constant, constant] = 0.0
    return root, columns


def _accuracy(gram: Array, cross: Array) -> Callable[[], bool]:
    known: list[bool] = []

    def is_accurate() -> bool:
        known[:] = known or [_compact(gram, cross) is not None]
        return known[0]

    return is_accurate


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


def residual_rows(training: Training, r: int) -> Array:
    """Rows whose Gram matrix is Σres, the covariance of x left by the first r columns of f."""
    f = training.f[:, :r] @ whitener(training.gram_f[:r, :r])
    shares, axes = np.linalg.eigh(f.T @ f)
    f = f @ axes
    return training.x - (f / (1 + np.sqrt((1 - shares).clip(0)))) @ (f.T @ training.x)
