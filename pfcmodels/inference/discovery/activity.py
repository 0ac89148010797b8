"""The probability that each predictor, taken alone, is related to the response.

Each predictor's test on the basis becomes a score z ~ N(θ, 1), and the prior for θ is learned from
all of them. That is sound only if the scores are independent. A factor that the predictors share
moves all scores together, and one chance correlation with the response then looks like p pieces of
evidence. So the residuals are checked for such a factor, and if there is one the evidence about
the prior is discounted.
"""

import numpy as np
from scipy import sparse
from scipy.special import betainc, chdtri, ndtri

from ...data.dataset import Data
from ...numerics.blocks import TILE, over_parts, project, spans
from ...numerics.linalg import column_squares, reciprocal, softmax, weighted_cross, weighted_mean
from ...numerics.moments import Detail, Moments, moments
from ...numerics.priors import shrink
from ...numerics.record import Array, Matrix
from ..hypotheses.references import residual_df

_FALSE_ALARM = 1e-4
"""How often each check may take independent predictors for correlated ones. Discounting
would then lose a weak signal that all of them share."""
_SLAB_VARIANCES = np.array([2.0, 4.0, 8.0, 16.0]) ** 2
"""Narrower slabs cannot be told from a shared factor."""


def prob_active(data: Data) -> Array:
    """P(the slopes of xⱼ on f are not all zero), for each j. It is 0 for a constant column."""
    m = data.moments(Detail.DIAGONAL)
    f = (data.f - m.mean_f) @ m.whitener
    correlations = m.slopes * reciprocal(np.sqrt(m.variances))
    plain, robust = _scores(data, m, f, column_squares(correlations))
    # With several basis columns a score has no sign of its own; the leading axis lends it one.
    axis = np.linalg.eigh(correlations @ correlations.T)[1][:, -1]
    signs = np.where(axis @ correlations < 0, -1.0, 1.0)
    z = signs * np.minimum(plain, robust)

    inflation, df = _inflation(data, m, f, z), max(residual_df(data, f.shape[1]), 1.0)
    probabilities = np.zeros(len(z))
    # Groups are too few, as a rule, to show that their effects on the predictors are independent.
    if data.groups is not None or inflation > chdtri(df, _FALSE_ALARM) / df:
        probabilities[m.varies] = _discounted(z[m.varies], max(inflation, 1.0))
    else:
        # The robust score is noisy. In a simple sample it only caps a score whose variance it
        # finds doubled, as when a few outlying rows make it.
        sizes = np.minimum(plain, np.sqrt(2) * robust) if data.is_plain else robust
        probabilities[m.varies] = shrink((signs * sizes)[m.varies])[1]
    return probabilities


def _scores(data: Data, m: Moments, f: Array, rsquared: Array) -> tuple[Array, Array]:
    """|z| from the F test, and from a test that allows groups, weights and unequal variances.

    The second compares ‖Σu‖² with Σ‖u‖², where u is the sum of wᵢfᵢ(xᵢⱼ − x̄ⱼ) over one of G
    independent units. It is the R² of a test that the u have mean zero.
    """
    r, df = f.shape[1], max(residual_df(data, f.shape[1]), 1.0)
    if data.groups is None:
        units, unit_df, squares = data.n, df, _row_squares(data, m, f)
    else:
        sizes = np.bincount(data.groups, data.frequencies)
        units, squares = float(np.count_nonzero(sizes)), _group_squares(data, m, f)
        unit_df = max(units - 2.0, 1.0)
    share = column_squares(data.n * m.slopes) * reciprocal(units * squares)
    return _normal_score(rsquared, r, df), _normal_score(share, r, r * unit_df)


def _normal_score(rsquared: Array, df_model: float, df_error: float) -> Array:
    """The |z| with the same p-value, up to 37, beyond which the p-value underflows."""
    tail = betainc(df_error / 2, df_model / 2, 1 - rsquared.clip(0, 1))
    return -ndtri(np.maximum(tail / 2, 1e-300))


def _row_squares(data: Data, m: Moments, f: Array) -> Array:
    """Σ‖u‖² when the units are rows: a variance of x under other weights."""
    counts = 1.0 if data.counts is None else data.counts
    weights = np.square(data.frequencies) / counts * (column_squares(f.T) + 1e-12)
    other = moments(data.x, f[:, :0], weights, Detail.DIAGONAL)
    return other.n * (other.variances + np.square(other.mean - m.mean))


def _group_squares(data: Data, m: Moments, f: Array) -> Array:
    """Σ‖u‖² when the units are groups, which may straddle partitions."""
    assert data.groups is not None
    r, terms = f.shape[1], f * data.frequencies[:, None]
    cells = data.groups[:, None] * r + np.arange(r)
    own_cells, sums = zip(*over_parts(data.x, _cell_sums, cells, terms), strict=True)
    cell = np.concatenate(own_cells)
    merge = sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))
    totals, masses = merge @ sparse.vstack(sums), np.bincount(cells.ravel(), terms.ravel())
    squares = np.zeros(len(m.mean))
    for block in spans(len(masses), 16 * TILE // len(m.mean)):
        squares += column_squares(totals[block].toarray() - np.outer(masses[block], m.mean))
    return squares


def _cell_sums(x: Matrix, cells: Array, terms: Array) -> tuple[Array, sparse.csr_array]:
    """The pairs of a group and a basis column that occur in these rows, and Σ termᵢxᵢ for each."""
    present, codes = np.unique(cells.ravel(), return_inverse=True)
    rows = np.arange(len(cells)).repeat(cells.shape[1])
    return present, sparse.csr_array(sparse.csr_array((terms.ravel(), (codes, rows))) @ x)


def _inflation(data: Data, m: Moments, f: Array, z: Array) -> float:
    """The largest a′Ra/a′a, for R the residual correlations and a a pattern that z shows.

    It is the factor by which chance moves a′z more than it would if R = I. The patterns stress all
    scores alike, by their size, and the largest few. Under normal errors z and R are independent.
    """
    patterns = np.column_stack([np.sign(z), z, z**3]) * m.varies[:, None]
    noise = np.maximum(m.variances - column_squares(m.slopes), 1e-12 * m.variances)
    sums = project(data.x, m.mean, patterns * reciprocal(np.sqrt(noise))[:, None])
    sums -= f @ weighted_cross(f, sums, data.weights)
    return float(
        np.max(weighted_mean(sums**2, data.weights) * reciprocal(column_squares(patterns)))
    )


def _discounted(z: Array, inflation: float) -> Array:
    """P(θⱼ ≠ 0 | z) when the other scores' likelihood is raised to the power 1/inflation.

    Each candidate prior makes a share π of the θ normal about zero, and the rest zero. It has a
    weight of 1/π, so that without evidence only a few predictors are expected to be active. π stops
    at one half, so that none is declared active for the others' sake.
    """
    shares, variances = (
        a.reshape(-1, 1) for a in np.meshgrid(np.geomspace(0.5 / len(z), 0.5, 8), _SLAB_VARIANCES)
    )
    slab = np.log(shares) - (np.log1p(variances) + z * z / (1 + variances)) / 2
    density = np.logaddexp(slab, np.log1p(-shares) - z * z / 2)
    others = (density.sum(axis=1, keepdims=True) - density) / inflation
    posterior = softmax((others + density - np.log(shares)).T)
    return (posterior * np.exp(slab - density).T).sum(axis=1).clip(0, 1)
