"""A test of each predictor's regression on the basis, for thousands of predictors at once."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from ...data.dataset import Data
from ...numerics.blocks import over_parts, shift_sparse, shifted_tiles
from ...numerics.checks import Unavailable, require_memory
from ...numerics.linalg import column_squares
from ...numerics.moments import Detail
from ...numerics.record import Array, Matrix
from .flips import Flips, traces
from .references import residual_df
from .units import Units


def marginal_tests(data: Data, robust: bool = True) -> tuple[Array, Array]:
    """Each predictor's F statistic and p-value; NaN if it is constant.

    The robust p-value refers the fitted sum of squares ‖Σu_g‖² to sign flips of the units'
    scores u_g = a_g′x_g, for an orthonormal basis a. The other is that of the F distribution.
    """
    m = data.moments(Detail.DIAGONAL)
    r, fitted = len(m.slopes), column_squares(m.slopes)
    e = residual_df(data, r)
    if e <= 0:
        raise Unavailable("The basis leaves no residual degrees of freedom. Use a smaller one.")
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = fitted / np.maximum(m.variances - fitted, 0.0) * (e / r)
    if not robust:
        return statistic, fdtrc(r, e, statistic)

    units, (n, p) = Units(data), data.x.shape
    what, remedy = f"The robust test of {r:,} basis columns", 'Use method="exact", or fewer.'
    require_memory(r * r * (6.0 * p + 3 * n * (not units.grouped)), what, remedy)
    nuisance = units.nuisance()
    contrasts = units.contrasts(data.f, nuisance)
    sums = _group_sums if units.grouped else _row_sums
    second, fourth, sixth, largest = sums(units, contrasts, units.inflation(contrasts, nuisance))
    mean = np.trace(second)
    flips = Flips(m.n * fitted - mean, *traces(second, fourth, sixth), largest - mean)
    return statistic, np.where(m.varies, flips.pvalue(), np.nan)


def _group_sums(units: Units, contrasts: Array, inflation: Array) -> tuple[Array, ...]:
    """Σuu′, Σ‖u‖²uu′ and Σ‖u‖⁶ for each predictor, and the most that ‖Σ±u‖² can be."""
    data = units.data
    scores = units.products(contrasts * units.roots, data.x, data.moments().mean)
    # No signs fit more than a separate regression in each group does.
    grams = units.in_frames(contrasts, contrasts)
    largest = np.einsum("gij,gij->j", scores, np.linalg.pinv(grams, 1e-10, True) @ scores)
    scores *= inflation[:, None, None]
    sizes = np.einsum("gij,gij->gj", scores, scores)
    second = np.einsum("gij,gkj->ikj", scores, scores)
    fourth = np.einsum("gij,gkj->ikj", scores * sizes[:, None], scores)
    return second, fourth, np.einsum("gj,gj,gj->j", sizes, sizes, sizes), largest


def _row_sums(units: Units, contrasts: Array, inflation: Array) -> tuple[Array, ...]:
    """The same when u_i = a_i·x_i, so that each is one product with a power of x."""
    m, a = units.data.moments(Detail.DIAGONAL), contrasts * units.roots * inflation[:, None]
    r, sizes, copies = a.shape[1], column_squares(a.T)[:, None], units.copies[:, None]
    pairs = copies * (a[:, :, None] * a[:, None]).reshape(len(a), -1)
    factors = pairs, pairs * sizes, copies * sizes**3
    parts = over_parts(units.data.x, partial(_power_sums, m.mean), *factors)
    second, fourth, sixth = (sum(own[1:], own[0]) for own in zip(*parts, strict=True))
    return second.reshape(r, r, -1), fourth.reshape(r, r, -1), sixth[0], m.n * m.variances


def _power_sums(centre: Array, x: Matrix, *factors: Array) -> list[Array]:
    """factor′(x − centre)ᵏ for k = 2, 4 and 6, with a factor for each."""
    sums = [np.zeros((own.shape[1], x.shape[1])) for own in factors]
    if sparse.issparse(x):
        x, shift = shift_sparse(x, centre)
        centre = centre - shift
        # Every cell counts as a zero, and the stored ones add their difference from that.
        for k, factor, total in zip((2, 4, 6), factors, sums, strict=True):
            excess = (x.data - centre[x.indices]) ** k - (centre**k)[x.indices]
            total += factor.T @ sparse.csr_array((excess, x.indices, x.indptr), shape=x.shape)
            total += np.outer(factor.sum(axis=0), centre**k)
        return sums
    for rows, columns, tile in shifted_tiles(x, centre):
        squares = np.square(tile, out=tile)
        sums[0][:, columns] += factors[0][rows].T @ squares
        power = np.square(squares)
        sums[1][:, columns] += factors[1][rows].T @ power
        sums[2][:, columns] += factors[2][rows].T @ np.multiply(power, squares, out=power)
    return sums
