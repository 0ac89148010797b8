"""The components of partial least squares, for any number of targets and all folds together.

A weight w is the leading left singular vector of what is left of Cov(x, targets). Its rotation r
gives a score x′r that is uncorrelated with those before it. Only the cross-covariance is deflated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...data.dataset import Data
from ...numerics.blocks import varying
from ...numerics.linalg import descending_eigh, reciprocal, safe_cholesky, solve_upper
from ...numerics.record import Array
from ...selection.training_sets import centred_matrix, trainings
from ...selection.validation import CrossValidation

_FEW_ROWS = 200
"""Up to here, the rows' inner products cost less than the passes over x of even one set."""


@dataclass(frozen=True)
class Problems:
    """The whole data and then each training set, along the first axis of every array."""

    cross: Array
    """Sets × targets × p."""
    scale: Array
    times_covariance: Callable[[Array], tuple[Array, Array]]
    """r to Σr and r′Σr."""
    loss: Callable[[int, Array], Array]
    """A set's held-out loss, for each of p × k × targets slopes."""
    to_predictors: Callable[[Array], Array] = np.asarray


def components(problems: Problems, count: int) -> tuple[Array, Array]:
    """Rotations (sets × count × p), and the targets' slopes on their scores (… × targets).

    Those beyond what the rows support are 0.
    """
    scale = problems.scale
    remaining = problems.cross * scale[:, None]
    sets, q, p = remaining.shape
    weights, rotations, loadings = np.zeros((3, sets, count, p))
    slopes = np.zeros((sets, count, q))
    exhausted = 1e-28 * np.square(remaining).sum(axis=(1, 2))
    for a in range(count):
        # In exact arithmetic this changes nothing; without it late components lose all accuracy.
        remaining -= _combine(weights[:, :a], weights[:, :a], remaining)
        leading = _leading(remaining)
        square = _dots(leading, leading)
        weights[:, a] = leading * reciprocal(np.sqrt(square) * (square > exhausted))[:, None]
        weight = weights[:, a, None]
        rotations[:, a] = (weight - _combine(rotations[:, :a], loadings[:, :a], weight))[:, 0]
        product, variance = problems.times_covariance(rotations[:, a] * scale)
        product *= scale
        precision = reciprocal(variance)[:, None]
        loadings[:, a] = product * precision
        slopes[:, a] = (weight @ remaining.swapaxes(1, 2))[:, 0] * precision
        remaining -= slopes[:, a, :, None] * product[:, None]
    return rotations * scale[:, None], slopes


def _leading(rows: Array) -> Array:
    """Each set's leading right singular vector times its singular value.

    Its sign makes the largest covariance of the score with a target positive.
    """
    if rows.shape[1] == 1:
        return rows[:, 0]
    across = rows.swapaxes(1, 2)
    if rows.shape[1] <= rows.shape[2]:
        mix = descending_eigh(rows @ across)[1][:, :, 0]
    else:
        mix = (rows @ descending_eigh(across @ rows)[1][:, :, :1])[:, :, 0]
        mix *= reciprocal(np.sqrt(_dots(mix, mix)))[:, None]
    mix = mix * np.sign(np.take_along_axis(mix, np.abs(mix).argmax(axis=1)[:, None], 1))
    return (mix[:, None] @ rows)[:, 0]


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _combine(rows: Array, probes: Array, vectors: Array) -> Array:
    """Σₐ rowsₐ·(probesₐ′·vector), for each set and each of its vectors."""
    return vectors @ probes.swapaxes(1, 2) @ rows


def from_covariances(data: Data, cv: CrossValidation | None, standardize: bool) -> Problems:
    """Each set has its own p × p matrix, so the rows may stay on their workers."""
    sets = list(trainings(data, data.targets, cv and cv.folds, rows=False))
    products = [own.products for own in sets if own.products]
    # Roots keep the digits that covariance matrices lose on nearly collinear predictors.
    by_roots = len(products) < len(sets)
    padded = (np.pad(own.x.T, ((0, 0), (0, len(sets[0].x) - len(own.x)))) for own in sets)
    matrices = np.array(list(padded) if by_roots else [gram for gram, _ in products])
    cross = [own.f.T @ own.x for own in sets] if by_roots else [pair[1].T for pair in products]

    def times_covariance(vectors: Array) -> tuple[Array, Array]:
        once = (vectors[:, None] @ matrices)[:, 0]
        if by_roots:
            return (matrices @ once[:, :, None])[:, :, 0], _dots(once, once)
        return once, _dots(once, vectors)

    def loss(k: int, path: Array) -> Array:
        return cast(CrossValidation, cv).path_loss(sets[k], path)

    scale = np.array([own.scale(standardize) for own in sets])
    return Problems(np.array(cross), scale, times_covariance, loss)


def from_rows(data: Data, cv: CrossValidation | None, standardize: bool) -> Problems:
    """Every set reads the same matrix, with weight 0 on the rows that it leaves out."""
    x = rows = centred_matrix(data)
    root = None
    if not standardize and x.shape[1] > 2 * len(x) and (cv or len(x) <= _FEW_ROWS):
        # Unscaled PLS sees only inner products of rows, which an n × n root has too. The
        # constant makes the matrix positive definite, and centring removes it again.
        gram = x @ x.T
        root = safe_cholesky(gram + gram.diagonal().mean())
        x = rows if root is None else root.T
    members = np.vstack([np.ones(len(x), bool), *([cv.folds.train.T] if cv else [])])
    shares = members * data.frequencies
    shares /= shares.sum(axis=1, keepdims=True)
    means, levels = shares @ x, shares @ data.targets
    scale = np.ones(means.shape)
    if standardize:
        for k, own in enumerate(members):
            block = x[own] - means[k]
            scale[k] = reciprocal(
                np.sqrt(shares[k, own] @ block**2) * varying(x[own], np.abs(data.moments().mean))
            )

    def times_covariance(vectors: Array) -> tuple[Array, Array]:
        scores = vectors @ x.T
        scores -= _dots(scores, shares)[:, None]
        weighted = scores * shares
        return weighted @ x, _dots(weighted, scores)

    def loss(k: int, path: Array) -> Array:
        test = cast(CrossValidation, cv).folds.tests[k - 1]
        predicted = path.reshape(len(path), -1).T @ (x[test] - means[k]).T
        predicted = predicted.reshape(*path.shape[1:], -1).swapaxes(1, 2) + levels[k]
        return cast(CrossValidation, cv).loss(predicted, test)

    def to_predictors(own: Array) -> Array:
        return own if root is None else rows.T @ solve_upper(root, own)

    weighted = shares[:, None] * (data.targets.T - levels[:, :, None])
    cross = (weighted.reshape(-1, len(x)) @ x).reshape(*levels.shape, -1)
    return Problems(cross, scale, times_covariance, loss, to_predictors)
