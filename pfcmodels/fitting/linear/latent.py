"""The components of partial least squares, for any number of targets and all folds together.

A weight w is the leading left singular vector of what is left of Cov(x, targets). Its rotation r
gives a score x′r that is uncorrelated with those before it. Only the cross-covariance is deflated.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...data.dataset import Data
from ...data.densify import centred_matrix
from ...numerics.blocks import varying
from ...numerics.checks import require_memory
from ...numerics.linalg import (
    descending_eigh,
    leading_signs,
    reciprocal,
    safe_cholesky,
    solve_upper,
)
from ...numerics.record import Array
from ...selection.compact import Training
from ...selection.training_sets import trainings
from ...selection.validation import CrossValidation

_ROWS_PER_COMPONENT = 10
"""With fewer, the rows' inner products cost less than one set's passes over x."""
_CANCELLATION = 1e-5
"""A loss from differences of moments is kept if it is at least this share of their size."""


@dataclass(frozen=True)
class Problems:
    """The whole data and then each training set, along the first axis of every array."""

    cross: Array
    """Sets × targets × p."""
    scale: Array
    times_covariance: Callable[[Array], tuple[Array, Array]]
    """r to Σr and r′Σr."""
    losses: Callable[[Array], Iterable[Array]]
    """Each fold's held-out losses, from folds × k × targets × p slopes."""
    to_predictors: Callable[[Array], Array] = np.asarray


def components(problems: Problems, count: int) -> tuple[Array, Array]:
    """Rotations (sets × count × p), and the targets' slopes on their scores (… × targets).

    Each score's largest slope is positive. Components beyond what the rows support are 0.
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
        leading = remaining if q == 1 else _leading(remaining)
        square = (leading @ leading.swapaxes(1, 2))[:, 0, 0]
        weight = leading * reciprocal(np.sqrt(square) * (square > exhausted))[:, None, None]
        rotation = (weight - _combine(rotations[:, :a], loadings[:, :a], weight))[:, 0]
        product, variance = problems.times_covariance(rotation * scale)
        product *= scale
        precision = reciprocal(variance)[:, None]
        covariances = remaining @ weight.swapaxes(1, 2)
        loading = product * precision
        remaining -= covariances * loading[:, None]
        weights[:, a], rotations[:, a], loadings[:, a] = weight[:, 0], rotation, loading
        slopes[:, a] = covariances[..., 0] * precision
    signs = 1.0 if q == 1 else leading_signs(slopes.reshape(-1, q)).reshape(sets, count, 1)
    return rotations * (signs * scale[:, None]), slopes * signs


def _leading(rows: Array) -> Array:
    """Each set's leading right singular vector times its singular value, as one row."""
    across = rows.swapaxes(1, 2)
    if rows.shape[1] <= rows.shape[2]:
        return descending_eigh(rows @ across)[1][:, None, :, 0] @ rows
    values, vectors = descending_eigh(across @ rows)
    return np.sqrt(values[:, :1, None]) * vectors[:, None, :, 0]


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _combine(rows: Array, probes: Array, vectors: Array) -> Array:
    """Σₐ rowsₐ·(probesₐ′·vector), for each set and each of its vectors."""
    return vectors @ probes.swapaxes(1, 2) @ rows


def from_covariances(data: Data, cv: CrossValidation | None, standardize: bool) -> Problems:
    """Each set has its own p × p matrix, so the rows may stay on their workers."""
    count, p = 1 + (len(cv.folds) if cv else 0), data.x.shape[1]
    what = f"PLS of {p:,} predictors in {count:,} sets of rows"
    require_memory(2.0 * count * p * min(data.x.shape), what, "Use fewer folds or predictors.")
    folds, n_jobs = (cv.folds, cv.plan.n_jobs) if cv else (None, 1)
    sets = [make() for make in trainings(data, data.targets, folds, False, n_jobs)]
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

    def losses(paths: Array) -> Iterable[Array]:
        tuner = cast(CrossValidation, cv)
        if not by_roots and tuner.folds.is_partition:
            found = _by_difference(sets, matrices[0], crosses, paths)
            if found is not None:
                return found
        return map(tuner.path_loss, sets[1:], paths.transpose(0, 3, 1, 2))

    scale, crosses = np.array([own.scale(standardize) for own in sets]), np.array(cross)
    return Problems(crosses, scale, times_covariance, losses)


def _by_difference(sets: list[Training], gram: Array, cross: Array, paths: Array) -> Array | None:
    """Held-out losses as all rows' less the training rows'; None if that would cost digits.

    The slopes B are least squares on the scores, so the training loss is Var(y) − B′Cov(x, y).
    """
    spreads = np.array([own.gram_f.diagonal() for own in sets])[:, None]
    levels = np.array([own.mean_f for own in sets])[:, None]
    offsets = np.array([own.offset for own in sets])
    shares = np.array([own.share for own in sets[1:]])[:, None]
    flat, shape = paths.reshape(-1, len(gram)), paths.shape[:3]
    miss = levels[0] - levels[1:] + np.einsum("skqp,sp->skq", paths, offsets[1:] - offsets[0])
    of_all = spreads[0] + miss**2 + _dots(flat @ gram, flat).reshape(shape)
    of_all -= 2 * np.einsum("skqp,qp->skq", paths, cross[0])
    of_training = spreads[1:] - np.einsum("skqp,sqp->skq", paths, cross[1:])
    of_rest = of_all.sum(axis=2) - shares * of_training.sum(axis=2)
    size = spreads[0] + np.square(np.abs(flat) @ np.sqrt(gram.diagonal())).reshape(shape)
    is_accurate = (of_rest > _CANCELLATION * size.sum(axis=2)).all() and shares.max() < 0.999
    return of_rest / (1 - shares) if is_accurate else None


def from_rows(data: Data, cv: CrossValidation | None, standardize: bool, count: int) -> Problems:
    """Every set reads the same matrix, with weight 0 on the rows that it leaves out.

    `count` is about how many components will be asked for.
    """
    x = rows = centred_matrix(data)
    root = None
    if not standardize and x.shape[1] > 2 * len(x) and (cv or len(x) < _ROWS_PER_COMPONENT * count):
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

    def losses(paths: Array) -> Iterable[Array]:
        tuner = cast(CrossValidation, cv)
        for k, (path, test) in enumerate(zip(paths, tuner.folds.tests, strict=True), 1):
            predicted = path.reshape(-1, x.shape[1]) @ (x[test] - means[k]).T
            yield tuner.loss(
                predicted.reshape(*path.shape[:2], -1).swapaxes(1, 2) + levels[k], test
            )

    def to_predictors(own: Array) -> Array:
        return own if root is None else rows.T @ solve_upper(root, own)

    weighted = shares[:, None] * (data.targets.T - levels[:, :, None])
    cross = (weighted.reshape(-1, len(x)) @ x).reshape(*levels.shape, -1)
    return Problems(cross, scale, times_covariance, losses, to_predictors)
