"""The score test that contrasts a of the response are unrelated to columns b of the predictors.

Both are residuals from a regression on nuisance columns z, and unit g has the score u_g = a_g′b_g.
The statistic is ‖Σu_g‖² less its mean tr a′Λa, where Λ holds each unit's error products. The test
asks only that units are independent: their variances may differ in any way.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...numerics.blocks import centred_blocks, over_parts
from ...numerics.checks import require_memory
from ...numerics.linalg import column_squares, reciprocal
from ...numerics.record import Array, Matrix
from .flips import Flips, from_kernel, traces
from .units import Units, are_few, error_blocks

_MOST_SCORES = 150
"""The covariance of more scores than this would cost several times as much as the fit."""


Transform = Callable[[Array], Array]
"""A linear map of the last axis, which returns a new array."""


class Columns(NamedTuple):
    """b = transform(x − centre), which is never formed whole."""

    x: Matrix
    centre: Array
    transform: Transform = np.array

    def in_frames(self, units: Units, frames: Array) -> Array:
        return self.transform(units.products(frames * units.roots, self.x, self.centre))

    def by_blocks(self, function: Callable[..., list[Array]], *per_row: Array) -> list[Array]:
        """function(rows of b, their rows of per_row) gives a value for each row, and then sums."""
        centre, transform = self.centre, self.transform

        def merged(found: Iterable[list[Array]]) -> list[Array]:
            values, totals = [], list[Array]()
            for own, *sums in found:
                values.append(own)
                totals = list(map(np.add, totals, sums)) if totals else sums
            return [np.concatenate(values), *totals]

        def of_part(part: Matrix, *per_row: Array) -> list[Array]:
            blocks = centred_blocks(part, centre, min(1024, 2**22 // part.shape[1] + 1))
            return merged(function(transform(b), *(v[rows] for v in per_row)) for rows, b in blocks)

        return merged(over_parts(self.x, of_part, *per_row))


def association(
    units: Units,
    contrasts: Array,
    nuisance: Array,
    b: Columns,
    lacking: Array | None = None,
    bias: Callable[[Array, Array], float] = lambda *_: 0.0,
    inflation: Array | None = None,
) -> Flips:
    """Under the weights, b must be orthogonal to the nuisance.

    Where the axes were estimated, the errors have columns that b is `lacking`, and the statistic
    has a `bias` that depends on a′Λz and z′Λz. The default `inflation` is that of `Units`.
    """
    if not contrasts.size or not b.x.shape[1]:
        return Flips(0.0, 0.0, 0.0, 0.0)
    h, lacking = contrasts.shape[1], contrasts[:, :0] if lacking is None else lacking
    count, p = len(units.copies), b.x.shape[1]
    test, side = (_few_units, count) if are_few(units.copies, p) else (_many_rows, p)
    require_memory(8.0 * side * side, f"A test of {p:,} predictors", 'Use method="chisq".')
    if inflation is None:
        inflation = units.inflation(contrasts, nuisance)
    flips, noise = test(units, contrasts, nuisance, b, lacking, inflation)
    return flips._replace(observed=flips.observed - bias(noise[:h, h:], noise[h:, h:]))


def _few_units(
    units: Units,
    contrasts: Array,
    nuisance: Array,
    columns: Columns,
    lacking: Array,
    inflation: Array,
) -> tuple[Flips, Array]:
    """The test, and (a z)′Λ(a z). K_gh = ⟨A_gh, B_gh⟩, where A and B are aa′ and bb′ made hollow.

    Residuals of different units are correlated. That is slight in one predictor, but it adds up
    over hundreds until it outweighs the noise. In the hollow bb′ every product has mean zero.
    """
    both, copies = np.hstack([contrasts, nuisance]), units.copies
    frames = units.frames(both)
    both = units.in_frames(frames, both)
    a, z = np.split(both, [contrasts.shape[1]], axis=2)
    b = columns.in_frames(units, frames)
    count, width, h = a.shape
    scores = (a.swapaxes(1, 2) @ b).reshape(count, -1)
    variance = (copies * inflation**2) @ column_squares(scores.T) / (copies @ (a * a).sum((1, 2)))
    b = np.concatenate([b, units.in_frames(frames, lacking)], axis=2)

    _, a_left, a_right = _hollow(a, z, copies, 0.0)
    errors, b_left, b_right = _hollow(b, z, copies, variance)
    kernel = np.zeros((count, count))
    for i in range(width):
        products = (a_left[:, i] @ a_right.T) * (b_left[:, i] @ b_right.T)
        kernel += products.reshape(count, count, width).sum(axis=2)
    noise = units.between(both, errors)
    observed = np.square(copies @ scores).sum() - np.trace(noise[:h, :h])
    return from_kernel(observed, kernel * inflation * inflation[:, None], copies), noise


def _hollow(v: Array, z: Array, copies: Array, variance: float) -> tuple[Array, Array, Array]:
    """The Λ that makes vv′ − MΛM zero within units, and two factors of it between units.

    There, with M = I − zz′, −MΛM = zz′Λ + Λzz′ − z(z′Λz)z′. The search starts from variance·I.
    """
    errors = error_blocks(v @ v.swapaxes(1, 2), z, copies, variance * np.eye(v.shape[1])[None])
    half = errors @ z
    half -= z @ np.tensordot(z * copies[:, None, None], half, ((0, 1), (0, 1))) / 2
    left, right = np.concatenate([v, half, z], axis=2), np.concatenate([v, z, half], axis=2)
    return errors, left, right.reshape(-1, right.shape[2])


def _many_rows(
    units: Units,
    contrasts: Array,
    nuisance: Array,
    columns: Columns,
    lacking: Array,
    inflation: Array,
) -> tuple[Flips, Array]:
    """From sums over the rows, so that no n × n matrix is formed.

    Here K_ij = ‖u_i‖‖u_j‖·cos(a_i, a_j)·cos(b_i, b_j). If the scores are too many for their
    covariance, the two cosines are taken as independent, and then the traces factorise.
    """
    whole = contrasts.shape[1] * columns.x.shape[1] <= _MOST_SCORES

    def of_block(b: Array, a: Array, inflation: Array, copies: Array) -> list[Array]:
        b2, total, a = column_squares(b.T), (a.T * copies) @ b, a * inflation[:, None]
        a2, ones = column_squares(a.T), np.ones((len(a), 1))
        sizes = a2 * b2
        sums = [b2, total, copies @ sizes**3]
        factors = [(a, b2), (b, a2), (ones, sizes)]
        if whole:
            factors[:2] = ((a[:, :, None] * b[:, None]).reshape(len(a), -1), ones[:, 0]), factors[2]
        for factor, others in factors:
            weighted = factor * np.sqrt(copies * others)[:, None]
            sums.append(weighted.T @ weighted)
            weighted *= np.sqrt(sizes)[:, None]
            sums.append(weighted.T @ weighted)
        return sums

    squares, total, sixth, *grams = columns.by_blocks(
        of_block, contrasts * units.roots, inflation, units.copies
    )
    blocks = (squares * units.roots[:, 0] ** 2 + column_squares(lacking.T))[:, None, None]
    errors = error_blocks(blocks, nuisance[:, None], units.copies, blocks)
    noise = units.between(np.hstack([contrasts, nuisance])[:, None], errors)
    observed = np.square(total).sum() - noise.diagonal()[: len(total)].sum()
    by_a, by_b, by_size = (np.array(traces(grams[k], grams[k + 1], sixth)) for k in (0, 2, 4))
    return Flips(observed, *(by_a * by_b * reciprocal(by_size))), noise
