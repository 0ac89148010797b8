"""The kernel ridge regression of the basis on the predictors, with its held-out predictions.

This is shrunk PFC on the kernel's features φ(x): the reduction spans (Σ + κI)⁻¹Cov(φ, f). The
features are those of some landmark rows L, φ(x) = k(x, L)R⁻¹ with R′R = k(L, L). They are exact
when every row is a landmark, and otherwise keep time and memory linear in the number of rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from ...data.dataset import Data
from ...numerics.blocks import centred_blocks, dense, spans
from ...numerics.linalg import reciprocal
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...selection.validation import CrossValidation
from .coordinates import Coordinates, Inputs
from .evidence import learn_kernel
from .kernel import Surface

BLOCK = 2000
"""Rows whose features are in memory at once."""
_LEARNING_ROWS = 1500
"""The weights are learned from at most this many, at a cost that grows as their cube."""


@dataclass(frozen=True)
class Rows:
    """The rows in an order that is random, but set by their values and not by their places."""

    cv: CrossValidation
    units: Array | None
    """Codes of the sets of rows that are each to count as one observation."""
    effective_n: float

    @cached_property
    def order(self) -> Array:
        data = self.cv.data
        return _sorted(data)[np.random.default_rng(0).permutation(len(data.y))]

    @cached_property
    def codes(self) -> Array:
        return np.arange(len(self.order)) if self.units is None else self.units

    @cached_property
    def totals(self) -> Array:
        """The weight of each unit."""
        return np.bincount(self.codes, self.cv.data.frequencies)

    @cached_property
    def learning(self) -> Array:
        """One row of each unit. Replicates would pass for a fit without noise."""
        firsts = np.unique(self.codes[self.order], return_index=True)[1]
        return self.order[np.sort(firsts)[:_LEARNING_ROWS]]

    @property
    def precision(self) -> Array:
        """Of the learning rows. A light row counts for less, but a heavy one is no less noisy."""
        weights = self.totals[self.codes[self.learning]]
        return np.minimum(weights / weights.mean(), 1)

    @cached_property
    def weights(self) -> Array:
        """Scaled so that the penalty weighs against the information that the rows really hold."""
        return self.cv.data.frequencies * (self.effective_n / self.cv.data.n)

    @property
    def candidates(self) -> Array:
        """For landmarks. The regression costs n·m² for m of them, so more rows get fewer."""
        return self.order[: int(np.clip(np.sqrt(5e10 / len(self.order)), 600, 2000))]


def kernel_ridge(
    rows: Rows, view: Callable[[Array], Array], coordinates: Coordinates, f: Array
) -> tuple[Surface, Array]:
    """The regression of f on view(x), and its held-out predictions for the scored rows."""
    cv = rows.cv

    def x_at(positions: Array) -> Array:
        return view(dense(cv.data.x[positions]))

    kernel, leverage = learn_kernel(
        coordinates, x_at(rows.learning), f[rows.learning], rows.precision
    )
    landmarks = kernel.weighted(coordinates(x_at(rows.candidates)))
    # Pivoting takes landmarks until what they leave of any row's variance is lost in the noise.
    matrix = kernel.between(landmarks, landmarks)
    root, pivots, rank, _ = lapack.dpstrf(matrix, tol=min(kernel.noise, 1) / 100)
    root = np.asfortranarray(root[:rank, :rank])
    landmarks = Inputs(*(own[pivots[:rank] - 1] for own in landmarks))

    def features(positions: Array) -> Iterator[tuple[Array, Array]]:
        for span in spans(len(positions), BLOCK):
            inputs = kernel.weighted(coordinates(x_at(positions[span])))
            values = kernel.between(inputs, landmarks).T
            yield positions[span], blas.dtrsm(1, root, values, trans_a=True, overwrite_b=True).T

    def products(positions: Array) -> Array:
        """Φ′W[Φ F] over these rows."""
        sums = np.zeros((rank, rank + f.shape[1]))
        for own, block in features(positions):
            roots = np.sqrt(rows.weights[own])[:, None]
            block *= roots
            sums[:, :rank] += block.T @ block
            sums[:, rank:] += block.T @ (f[own] * roots)
        return sums

    def solve(sums: Array) -> Array:
        gram = sums[:, :rank].copy()
        # Taking a fold from the total leaves rounding error, which the penalty must outweigh.
        gram.flat[:: rank + 1] += max(kernel.noise, 1e-14 * total[:, :rank].trace())
        factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, sums[:, rank:], check_finite=False)

    def predict(test: Array, left_out: Array) -> Array:
        slopes = solve(total - left_out)
        blocks = features(test[np.isin(test, cv.scored)])
        return np.vstack([f[:0], *(block @ slopes for _, block in blocks)])

    absent: Iterable[Array] = (products(np.flatnonzero(~mask)) for mask in cv.folds.train.T)
    if cv.folds.is_partition and len(cv.folds) <= 20:  # Few enough to keep, which saves a pass.
        total = sum(absent := list(absent), np.zeros(1))
    else:
        total = products(rows.order)
    predicted = cv.gather(map(predict, cv.folds.tests, absent))

    by_unit = np.bincount(rows.codes[rows.learning], leverage.clip(0, 1), len(rows.totals))
    predicted -= by_unit[rows.codes[cv.scored], None] * (f[cv.scored] - predicted)
    duals = blas.dtrsm(1, root, solve(total))
    return Surface.through(coordinates, kernel, landmarks, duals), predicted


def _sorted(data: Data) -> Array:
    """The rows by a sum of their absolute standard scores, which no change of units alters."""
    m = data.moments(Detail.DIAGONAL)
    # Irrational multipliers keep unlike rows from tying.
    scale = reciprocal(np.sqrt(m.variances)) * np.sqrt(np.arange(len(m.mean)) + np.pi)
    keys = np.concatenate([np.abs(block) @ scale for _, block in centred_blocks(data.x, m.mean)])
    return np.lexsort((*data.targets.T, keys.astype(np.float32)))
