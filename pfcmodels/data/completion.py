"""missing="model": the step that integrates out missing cells, and never looks at the response."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from ..numerics.blocks import dense
from ..numerics.checks import require_memory
from ..numerics.conditioning import Precision
from ..numerics.incomplete import incomplete_law
from ..numerics.linalg import reciprocal
from ..numerics.record import Array, Matrix
from .copies import are_coincidences, copies
from .dataset import Data, FeatureMap

_REMEMBERED = 12
"""Training sets: all rows and ten folds, which a search visits again for each candidate."""
_MOST_REMEMBERED = 2e6
"""Cells. Of larger data only the last training set is remembered."""
_DRAWS = 40
"""They give a standard deviation to within about 11%."""


class Completion(FeatureMap):
    """Puts E(xₘ | xₒ) in the gaps of a row, under a normal law learned from incomplete rows.

    (x − centre)/scale has the covariance axes·diag(variances)·axes′ + ridge·I.
    """

    count: int = 0
    """How many of the last columns are covariates, which inform the others but are not filled."""
    centre: Array = field(default_factory=lambda: np.empty(0))
    scale: Array = field(default_factory=lambda: np.empty(0))
    axes: Array = field(default_factory=lambda: np.empty((0, 0)))
    variances: Array = field(default_factory=lambda: np.empty(0))
    ridge: float = 1.0
    inflation: float = 1.0
    """The errors' variance over that which the law implies."""

    def learn(self, data: Data) -> Self:
        learned = replace(self, **self._solve(data)[0])
        vars(learned)["_memos"] = self._memos
        return learned

    def prepare(self, data: Data) -> Data:
        """Each training row is completed under the law of the others."""
        return replace(data, x=self._solve(data)[1])

    def __call__(self, x: Matrix) -> Matrix:
        if not _has_nan(x):
            return x
        x = np.array(dense(x), float)
        rows = self._fillable(x)
        gaps, z = np.isnan(x[rows]), (x[rows] - self.centre) * reciprocal(self.scale)
        means = self.centre + self.scale * self._precision.conditioned(z, gaps)
        x[rows] = np.where(gaps, means, x[rows])
        return x

    def variance(self, function: Callable[[Array], Array], x: Matrix) -> Array:
        """For each row, the variance of a function of it that is due to its gaps.

        If e is drawn from the law, e − E(e | eₒ) is a draw of the error in the gaps. All rows share
        the draws, so that a row's result does not depend on the others.
        """
        variances = np.zeros(x.shape[0])
        if not (_has_nan(x) and len(rows := self._fillable(x := np.asarray(dense(x), float)))):
            return variances
        gaps, filled, rng = np.isnan(x[rows]), self(x[rows]), np.random.default_rng(0)
        at_mean, (p, rank) = function(filled), self.axes.shape
        for _ in range(_DRAWS):
            e = self.axes @ rng.normal(0, np.sqrt(self.variances), rank)
            e = np.broadcast_to(e + rng.normal(0, np.sqrt(self.ridge), p), gaps.shape)
            errors = (e - self._precision.conditioned(e, gaps)) * np.sqrt(self.inflation)
            variances[rows] += np.square(function(filled + self.scale * errors) - at_mean)
        return variances / _DRAWS

    def pull_back(self, coefficients: Array) -> Array:
        return coefficients

    def concealed(self, rows: int) -> Self:
        """With p ≥ n the axes span the rows, so half of them give way to their mean variance."""
        width, rank = self.axes.shape
        rows = min(rows, rank) if rank < width else rows  # Copies may differ in the response.
        p, kept = np.count_nonzero(self.scale), rows // 2
        if p < rows:
            return replace(self)
        rest = self.variances[kept:].sum() / (p - kept)
        variances = (self.variances[:kept] - rest).clip(0)
        return replace(
            self, axes=self.axes[:, :kept].copy(), variances=variances, ridge=self.ridge + rest
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _precision(self) -> Precision:
        return Precision(self.axes, self.variances, self.ridge)

    @cached_property
    def _memos(self) -> dict[int, Callable[["_Rows"], tuple[dict[str, Any], Array]]]:
        return {size: lru_cache(size)(_solved) for size in (1, _REMEMBERED)}

    def _solve(self, data: Data) -> tuple[dict[str, Any], Array]:
        n, p = data.x.shape
        require_memory(10.0 * n * p, f"Modelling the gaps of {n:,} × {p:,} cells", "Use fewer.")
        x = np.ascontiguousarray(data.x, float)
        counts = data.row_counts
        digest = blake2b(x.data)
        digest.update(np.append(data.frequencies, counts).tobytes())
        memo = self._memos[_REMEMBERED if data.size <= _MOST_REMEMBERED else 1]
        return memo(_Rows(digest.digest(), x, data.frequencies, counts))

    def _fillable(self, x: Array) -> Array:
        """The rows with gaps. Those with inf, or with no covariate, stay as they are."""
        is_bad = np.isinf(x).any(axis=1) | np.isnan(x[:, x.shape[1] - self.count :]).any(axis=1)
        return np.flatnonzero(np.isnan(x).any(axis=1) & ~is_bad)


def without_completion(steps: Sequence[FeatureMap]) -> tuple[FeatureMap, ...]:
    """The steps that change a complete row."""
    return tuple(step for step in steps if not isinstance(step, Completion))


def _has_nan(x: Matrix) -> bool:
    return bool(np.isnan(x if isinstance(x, np.ndarray) else x.data).any())


@dataclass(frozen=True)
class _Rows:
    """A training set, which equals any other with its digest."""

    digest: bytes
    x: Array = field(compare=False)
    weights: Array = field(compare=False)
    counts: Array = field(compare=False)


def _solved(rows: _Rows) -> tuple[dict[str, Any], Array]:
    """The fields of a `Completion`, and the completed rows."""
    x, zeros = np.where(np.isnan(rows.x), np.nan, rows.x), np.zeros(len(rows.x))
    # Copies become one row. Otherwise each would keep the other's gaps as they are.
    codes = copies(x, zeros)
    codes = np.arange(len(x)) if codes is None else codes
    shares, counts = np.bincount(codes, rows.weights), np.bincount(codes, rows.counts)
    are_separate = counts.max() > 1 and are_coincidences(x, zeros, codes, rows.counts)
    x, shares = x[np.unique(codes, return_index=True)[1]], shares / shares.sum()

    gaps = np.isnan(x)
    # From an observed value, so that a constant column stays exactly constant.
    origin = np.nan_to_num(x[gaps.argmin(axis=0), np.arange(x.shape[1])])
    z, per_share = np.where(gaps, 0.0, x - origin), reciprocal(shares @ ~gaps)
    level = shares @ z * per_share
    z = np.where(gaps, 0.0, z - level)
    scale = np.sqrt(shares @ z**2 * per_share)
    left_out = shares / np.maximum(counts, 1) if are_separate else shares
    law = incomplete_law(z * reciprocal(scale), gaps & (scale > 0), shares, left_out)

    fields = law._asdict() | {"centre": origin + level + scale * law.mean, "scale": scale}
    del fields["mean"], fields["rows"]
    return fields, np.where(gaps[codes], (origin + level + scale * law.rows)[codes], rows.x)
