"""The independent units of a study, and what fitting a regression does to their residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...numerics.blocks import centred_blocks, over_parts
from ...numerics.checks import require_memory
from ...numerics.linalg import column_squares, reciprocal, whitener
from ...numerics.record import Array, Matrix

_MOST_GROUPS = 250
"""So many units estimate a variance well enough, and more would cost time as their square."""
_FEW = 500
"""A kernel of so many units takes tens of milliseconds."""
STEPS = 50
"""Enough for `error_blocks` to converge while leverages are below about 0.6."""


@dataclass(frozen=True)
class Units:
    """Groups if there are any, and otherwise rows, of which each count is a unit of its own.

    Beyond `_MOST_GROUPS` groups, several share a unit, which leaves the units independent.
    """

    data: Data

    @property
    def grouped(self) -> bool:
        return self.data.groups is not None

    @cached_property
    def codes(self) -> Array:
        groups = self.data.groups
        return np.arange(len(self.data.y)) if groups is None else groups % _MOST_GROUPS

    @cached_property
    def copies(self) -> Array:
        counts = self.data.counts
        return np.ones(self.codes.max() + 1) if self.grouped or counts is None else counts

    @cached_property
    def roots(self) -> Array:
        """A column of √(a row's weight in one copy of its unit). It makes least squares plain."""
        return np.sqrt(self.data.frequencies / self.copies[self.codes])[:, None]

    @cached_property
    def members(self) -> list[Array]:
        return np.split(np.argsort(self.codes), np.bincount(self.codes).cumsum()[:-1])

    def cross(self, left: Array, right: Array) -> Array:
        """left′right over every copy of every row. Leading axes hold separate problems."""
        return left.swapaxes(-1, -2) * self.copies[self.codes] @ right

    def orthonormal(self, columns: Array) -> Array:
        return columns @ whitener(self.cross(columns, columns))

    def nuisance(self, *columns: Array) -> Array:
        """An orthonormal basis of the constant, the covariates and these columns, times `roots`."""
        covariates = () if self.data.covariates is None else (self.data.covariates,)
        constant = np.ones_like(self.roots)
        return self.orthonormal(self.roots * np.hstack([constant, *covariates, *columns]))

    def residuals(self, columns: Array, nuisance: Array) -> Array:
        """What the nuisance leaves of `roots` times the columns."""
        columns = self.roots * columns
        return columns - nuisance @ self.cross(nuisance, columns)

    def contrasts(self, columns: Array, nuisance: Array) -> Array:
        """An orthonormal basis of what columns of about unit size add to the nuisance."""
        left = self.residuals(columns, nuisance)
        values, vectors = np.linalg.eigh(self.cross(left, left))
        kept = values > 1e-11 * self.data.n
        return left @ (vectors[:, kept] / np.sqrt(values[kept]))

    def totals(self, values: Array) -> Array:
        """The sum of the values over each unit's rows."""
        if not self.grouped:
            return values
        rows = np.arange(len(values))
        adder = sparse.csr_array((np.ones(len(rows)), (self.codes, rows)))
        return adder @ values

    def products(self, left: Array, x: Matrix, centre: Array) -> Array:
        """left_g′(x_g − centre) for each unit g, in one pass over x."""
        count, width = len(self.copies), left.shape[1]
        what = f"A test of {x.shape[1]:,} predictors"
        require_memory(3.0 * count * width * x.shape[1], what, 'Use method="chisq".')

        def of_part(part: Matrix, left: Array, codes: Array) -> tuple[Array, Array]:
            present, codes = np.unique(codes, return_inverse=True)
            sums = np.zeros((len(present), width, part.shape[1]))
            for rows, block in centred_blocks(part, centre):
                own, places = np.unique(codes[rows], return_inverse=True)
                places = (places[:, None] * width + np.arange(width)).ravel()
                starts = np.arange(len(block) + 1) * width
                adder = sparse.csc_array((left[rows].ravel(), places, starts))
                sums[own] += (adder @ block).reshape(len(own), width, -1)
            return present, sums

        total = np.zeros((count, width, x.shape[1]))
        for present, sums in over_parts(x, of_part, left, self.codes):
            total[present] += sums
        return total

    def frames(self, columns: Array) -> Array:
        """Columns that are orthonormal within each unit, and there span the given ones.

        A regression on those columns sees a unit only through its coordinates in this frame.
        """
        if not self.grouped:
            return np.ones_like(self.roots)
        frames = np.zeros((len(columns), min(columns.shape[1], max(map(len, self.members)))))
        for rows in self.members:
            frames[rows, : len(rows)] = np.linalg.qr(columns[rows])[0]
        return frames

    def in_frames(self, frames: Array, columns: Array) -> Array:
        """frames_g′columns_g for each unit g."""
        if not self.grouped:
            return columns[:, None]
        return np.stack([self.totals(own[:, None] * columns) for own in frames.T], axis=1)

    def between(self, columns: Array, blocks: Array) -> Array:
        """columns′Λcolumns, for a block-diagonal Λ and columns in the units' frames."""
        return np.tensordot(
            columns * self.copies[:, None, None], blocks @ columns, ((0, 1), (0, 1))
        )

    def inflation(self, contrasts: Array, nuisance: Array) -> Array:
        """For each unit, 1/√(1 − leverage): it restores the size of a score a_g′e_g.

        Under equal variances, residuals make its expected square ‖a_g‖² − ‖a_g′z_g‖², not ‖a_g‖².
        """
        whole = self.totals(np.square(contrasts).sum(axis=1))
        taken = sum(np.square(self.totals(a[:, None] * nuisance)).sum(axis=1) for a in contrasts.T)
        return np.sqrt(whole * reciprocal(np.maximum(whole - taken, 1e-8 * whole)))


def are_few(copies: Array, width: int) -> bool:
    """Whether to work with a units × units kernel, or else with the covariance of `width` scores.

    Copies count, so that frequency weights and repeated rows take the same path.
    """
    return max(copies.sum(), len(copies)) <= _FEW or len(copies) <= width


def error_blocks(
    observed: Array, nuisance: Array, copies: Array, start: Array, steps: int = STEPS
) -> Array:
    """Unbiased estimates Λ_g of each unit's error products, from those of its residuals.

    With M = I − zz′, errors of block-diagonal covariance Λ leave residuals of covariance MΛM, so
    solve (MΛM)_gg = observed_g. Each step adds what is still unexplained. Where the leverages are
    too high for the data to determine Λ, the steps stall and it stays near `start`.

    `nuisance` is units × frame × k, and the blocks are units × frame × frame. A further axis
    holds separate problems.
    """
    if observed.ndim == 3:
        return error_blocks(observed[..., None], nuisance, copies, start[..., None], steps)[..., 0]
    left = _left_of_rows if nuisance.shape[1] == 1 else _left_of_blocks
    residual, blocks, small = left(nuisance, copies), start, 1e-8 * np.abs(observed).max()
    for _ in range(steps):
        step = observed - residual(np.broadcast_to(blocks, observed.shape))
        blocks = blocks + step
        if np.abs(step).max() <= small:
            break
    return blocks


def _left_of_blocks(nuisance: Array, copies: Array) -> Callable[[Array], Array]:
    """The map from Λ to the diagonal blocks of MΛM = Λ − zz′Λ − Λzz′ + z(z′Λz)z′."""
    count, width, k = nuisance.shape
    flat, weighted = nuisance.reshape(-1, k), (nuisance * copies[:, None, None]).reshape(-1, k)
    hat = nuisance @ nuisance.swapaxes(1, 2)

    def residual(blocks: Array) -> Array:
        pulled = (nuisance.swapaxes(1, 2)[:, None] @ blocks).reshape(len(flat), -1)
        shared = (flat @ (weighted.T @ pulled)).reshape(count, width, k, -1)
        own = hat[:, None] @ blocks
        return blocks - own - own.swapaxes(1, 2) + nuisance[:, None] @ shared

    return residual


def _left_of_rows(nuisance: Array, copies: Array) -> Callable[[Array], Array]:
    """The same for 1 × 1 blocks, without a matrix product for each: (1 − 2hᵢ)λᵢ + zᵢ′(z′Λz)zᵢ."""
    z = nuisance[:, 0].T.copy()
    kept = 1 - 2 * column_squares(z)

    def residual(blocks: Array) -> Array:
        sizes = blocks[:, 0, 0].T.copy()
        pulled = ((sizes * copies)[:, None] * z).reshape(-1, z.shape[1])
        shared = ((pulled @ z.T) @ z).reshape(len(sizes), *z.shape)
        return (sizes * kept + np.einsum("mki,ki->mi", shared, z)).T[:, None, None]

    return residual
