"""Mergeable moments of predictors and basis: all that a likelihood fit needs of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from .blocks import (
    TILE,
    blas_ready,
    centred_blocks,
    dense,
    differ,
    over_parts,
    shift_sparse,
    shifted_tiles,
    spans,
    varying,
)
from .checks import NotFiniteError, require_memory
from .linalg import column_squares, safe_cholesky, triangular_root, weighted_mean, whitener
from .record import Array, Matrix

_CANCELLATION = 200.0
"""Sums about zero are kept when centring them costs less than this factor in precision."""
_FUSED = 2**25
"""Numbers in the least X for the compiled pass, which takes half a second to load."""


class Detail(IntEnum):
    """How much of the centred X′X is kept."""

    TRACE = 0
    DIAGONAL = 1
    ROOT = 2


@dataclass(frozen=True)
class Moments:
    """Weighted means and centred sums of products of x (n × p) and f (n × r)."""

    n: float
    mean: Array
    mean_f: Array
    cross: Array
    """F′X, r × p."""
    gram_f: Array
    spread: Array
    """The trace of X′X, its diagonal, or a triangular R with R′R = X′X."""
    varies: Array
    echo: Array | None = None
    """XX′f, if the pass gave it at little cost."""

    def scores(self, x: Array, direction: Array) -> Array:
        """(x − mean) @ direction, for the vast x that these are of; along X′f, without a pass."""
        from .fused import fused_scores

        if self.echo is not None:
            cross, k = self.cross[0], np.abs(direction).argmax()
            scale = direction[k] / (cross[k] or 1.0)
            if np.abs(scale * cross - direction).max() <= 1e-15 * abs(direction[k]):
                return scale * self.echo
        return fused_scores(x, self.mean, direction)

    @property
    def variances(self) -> Array:
        return (column_squares(self.spread) if self.spread.ndim == 2 else self.spread) / self.n

    @cached_property
    def whitener(self) -> Array:
        """T such that f·T has unit covariance. A fold that lacks a class loses a column."""
        covariance, identity = self.gram_f / self.n, np.eye(len(self.gram_f))
        is_white = np.abs(covariance - identity).max(initial=0) < 1e-14
        return identity if is_white else whitener(covariance)

    @cached_property
    def slopes(self) -> Array:
        """C, the slopes of x on the whitened basis, so that Σfit = C′C."""
        return np.dot(self.whitener.T / self.n, self.cross)

    @property
    def max_ndir(self) -> int:
        return min(self.whitener.shape[1], int(np.count_nonzero(self.varies)))

    def of_columns(self, columns: Array) -> "Moments":
        spread = self.spread[..., columns] if self.spread.ndim else self.spread
        return replace(
            self,
            mean=self.mean[columns],
            cross=self.cross[:, columns],
            spread=triangular_root(spread) if spread.ndim == 2 else spread,
            varies=self.varies[columns],
            echo=None,
        )

    def agrees(self, other: "Moments") -> bool:
        """Whether both are of the same numbers, up to rounding."""
        total = self.variances.sum()
        moved = np.vstack([other.mean - self.mean, (other.cross - self.cross) / self.n])
        slack = 1e-10 * np.sqrt(total) + 1e-14 * np.abs(self.mean)
        return (np.abs(moved) <= slack).all() and abs(other.variances.sum() / total - 1) < 1e-9

    @property
    def active(self) -> "Moments":
        """The moments of the columns that are not constant."""
        return self._without_constants or self

    @cached_property
    def _without_constants(self) -> "Moments | None":
        return None if self.varies.all() else self.of_columns(self.varies)


def moments(x: Matrix, f: Array, weights: Array | None, detail: Detail) -> Moments:
    r, p = f.shape[1], x.shape[1]
    if r > 1:
        # A fit holds about eight arrays of the size of F′X.
        what = f"Regressing {p:,} predictors on {r:,} columns"
        require_memory(8.0 * r * p, what, "Use a smaller basis, or fewer classes or predictors.")
    return merge(over_parts(x, partial(part_moments, detail=detail), f, weights))


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of the parts' rows taken together."""
    if len(parts) == 1:
        return parts[0]
    first, counts = parts[0], np.array([part.n for part in parts])
    n, roots = counts.sum(), np.sqrt(counts)[:, None]
    gaps = np.array([part.mean for part in parts]) - first.mean
    gaps_f = np.array([part.mean_f for part in parts]) - first.mean_f
    move, move_f = counts @ gaps / n, counts @ gaps_f / n
    between, between_f = roots * (gaps - move), roots * (gaps_f - move_f)
    spreads = [part.spread for part in parts]
    if first.spread.ndim == 2:
        spread = triangular_root(np.vstack([*spreads, between]))
    else:
        squares = column_squares(between)
        spread = sum(spreads, squares if first.spread.ndim else squares.sum())
    return Moments(
        n=n,
        mean=first.mean + move,
        mean_f=first.mean_f + move_f,
        cross=sum((part.cross for part in parts), between_f.T @ between),
        gram_f=sum((part.gram_f for part in parts), between_f.T @ between_f),
        spread=spread,
        varies=np.any([part.varies for part in parts], axis=0)
        | differ(gaps + first.mean, first.mean).any(axis=0),
    )


def part_moments(x: Matrix, f: Array, weights: Array | None, detail: Detail) -> Moments:
    """The moments of rows that are in memory. Weights are positive."""
    # One product with these rows gives the column sums and F′X.
    left = np.empty((f.shape[1] + 1, len(f)))
    left[0] = 1.0 if weights is None else weights
    n = float(len(f) if weights is None else weights.sum())
    # A basis column that is constant here must be centred to exact zeros.
    np.subtract(f.T, f[0][:, None], out=left[1:])
    move_f = left[1:] @ left[0] / n
    left[1:] -= move_f[:, None]
    if weights is None:
        gram_f = left[1:] @ left[1:].T
    else:
        gram_f = (left[1:] * weights) @ left[1:].T
        left[1:] *= weights

    varies, echo = varying(x), None
    with np.errstate(invalid="ignore", over="ignore"):
        if detail == Detail.ROOT:
            mean, cross, spread = _with_root(x, left, weights, varies)
        else:
            mean, cross, spread, echo = _with_squares(x, left, weights, varies, detail)
    return Moments(n, mean, f[0] + move_f, cross, gram_f, spread, varies, echo)


def _with_squares(
    x: Matrix, left: Array, weights: Array | None, varies: Array, detail: Detail
) -> tuple[Array, Array, Array, Array | None]:
    """Sum about zero, which needs no copy; if that cancels, sum again about the mean."""
    n = left[0].sum()
    fuses = is_fused(x, len(left) - 1)
    shift: Any = None if blas_ready(x) and weights is None and not fuses else _first_row(x)
    for _ in range(2):
        if fuses:
            from .fused import fused_sums

            # Only an isotropic Δ, which needs no more than the trace, has its scores along X′f.
            found, echo = fused_sums(x, left[0], left[-1], shift, len(left) > 1 and not detail)
            sums, squares = found[: len(left)], found[2]
        else:
            (sums, squares, shift), echo = _sums(x, left, weights, shift, detail), None
        _require_finite(squares)
        move = sums[0] / n
        mean = move if shift is None else shift + move
        centred = squares - n * (move * move if squares.ndim else move @ move)
        if not varies.all():
            mean[~varies], sums[1:, ~varies] = _first_row(x)[~varies], 0.0
            if squares.ndim:
                squares[~varies] = centred[~varies] = 0.0
        if (squares <= _CANCELLATION * centred).all():
            break
        shift = mean
    echo = None if echo is None else echo - weighted_mean(echo, weights)
    return mean, sums[1:], centred if detail else centred.sum(), echo


def _sums(
    x: Matrix, left: Array, weights: Array | None, shift: Array | None, detail: Detail
) -> tuple[Array, Array, Array | None]:
    """left @ z, the weighted squares of z = x − shift, and the shift that was applied."""
    if shift is None:
        if detail == Detail.TRACE and x.flags.forc:
            return *_sums_and_total(x, left), None
        return left @ x, column_squares(x), None
    if sparse.issparse(x):
        x, shift = shift_sparse(x, shift)
        squared = sparse.csr_array((x.data**2, x.indices, x.indptr), shape=x.shape)
        return left @ x, left[0] @ squared, shift
    sums, squares = np.zeros((len(left), x.shape[1])), np.zeros(x.shape[1])
    for rows, columns, tile in shifted_tiles(x, shift):
        sums[:, columns] += left[:, rows] @ tile
        if weights is None:
            squares[columns] += column_squares(tile)
        else:
            squares[columns] += weights[rows] @ np.square(tile, out=tile)
    return sums, squares, shift


def is_fused(x: Matrix, r: int) -> bool:
    """Whether the compiled pass reads x, for a basis of r columns."""
    return blas_ready(x) and x.size >= _FUSED and x.flags.forc and r <= 1


def _sums_and_total(x: Array, left: Array) -> tuple[Array, Array]:
    if x.flags.c_contiguous or len(left) > 2:
        return left @ x, np.asarray(np.vdot(x.ravel("K"), x.ravel("K")))
    # Down columns, BLAS is faster with one vector at a time, and the block is still in cache.
    sums, total = np.empty((len(left), x.shape[1])), np.zeros(())
    for columns in spans(x.shape[1], 1 if len(x) > TILE else max(8 * TILE // len(x), 128)):
        block = x[:, columns].T
        total += np.vdot(block, block)
        sums[:, columns] = [block @ row for row in left]
    return sums, total


def _with_root(
    x: Matrix, left: Array, weights: Array | None, varies: Array
) -> tuple[Array, Array, Array]:
    """Cholesky of X′X where that is accurate; otherwise QR of the rows themselves."""
    p, n, height = x.shape[1], left[0].sum(), max(2 * TILE // x.shape[1], 4 * x.shape[1])
    roots = None if weights is None else np.sqrt(weights)[:, None]
    spaced = slice(None, None, max(x.shape[0] // 64, 1))
    sample = dense(x[spaced])
    shift = np.where(varies, weighted_mean(sample, left[0, spaced]), _first_row(x))
    sums, gram = np.zeros((len(left), p)), np.zeros((p, p))
    for rows, block in centred_blocks(x, shift, height):
        sums += left[:, rows] @ block
        if roots is not None:
            block *= roots[rows]
        gram += block.T @ block
    _require_finite(gram.diagonal())
    move = sums[0] / n
    gram -= n * np.outer(move, move)
    gram[~varies, ~varies] = 1.0
    root = safe_cholesky(gram)
    if root is None:
        root = np.zeros((0, p))
        for rows, block in centred_blocks(x, shift, height):
            block -= move
            root = triangular_root(
                np.vstack([root, block if roots is None else block * roots[rows]])
            )
    root[:, ~varies] = 0.0
    return shift + move, sums[1:], root


def _first_row(x: Matrix) -> Array:
    return (x[[0]].toarray() if sparse.issparse(x) else x)[0].astype(float)


def _require_finite(squares: Array) -> None:
    if not np.isfinite(squares).all():
        raise NotFiniteError("The predictors hold NaN, inf, or values too large to square.")
