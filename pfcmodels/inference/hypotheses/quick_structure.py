"""Fast tests of whether errors are independent and of equal variance, for the choice of Δ.

They assume normal errors, apart from a correction for kurtosis where the rows are at hand. What
else makes them reject leads only to a more general Δ.
"""

from typing import NamedTuple

import numpy as np

from ...data.dataset import Data
from ...numerics.blocks import gather, project
from ...numerics.linalg import centred, column_squares, embed, fitted_axes, regress, unit_columns
from ...numerics.moments import Detail, moments
from ...numerics.record import Array
from .references import chi_square

_FEW_COLUMNS = 250
"""Up to this many, Σ itself is cheap when the rows are ample."""
_RUNS, _RUN, _ROWS = 10, 20, 2000
"""Otherwise pairs are tested on a sample: runs of columns, since neighbours are most alike."""


class Evidence(NamedTuple):
    """p-values."""

    equal: float
    independent: float


def effective_df(data: Data) -> float:
    return data.kish_n - data.f.shape[1] - data.ncovariates - 1


def is_tall(data: Data) -> bool:
    """Whether the tests use all of Σ."""
    return data.x.shape[1] <= min(_FEW_COLUMNS, len(data.y) / 2)


def evidence(data: Data) -> Evidence:
    m, df = data.moments(Detail.ROOT if is_tall(data) else Detail.DIAGONAL), effective_df(data)
    slopes, total = m.active.slopes, m.active.variances
    variances = total - column_squares(slopes)
    if (variances <= 1e-13 * total).any():
        return Evidence(0.0, 0.0)
    scale = np.sqrt(variances)
    # The first direction that a diagonal Δ would give, for predictors in units of their noise.
    weights = unit_columns((slopes / scale).T @ fitted_axes(slopes / scale)[1][:, :1])[:, 0]
    if is_tall(data):
        root, scaled = m.active.spread / (scale * np.sqrt(m.n)), slopes / scale
        correlations = root.T @ root - scaled.T @ scaled
        pairs, kurtosis = np.vdot(correlations, correlations), np.zeros(len(scale))
        with_score, pairs_df = correlations @ weights, df
    else:
        pairs, kurtosis, pairs_df = _sampled(data)
        with_score = _with_score(data, embed(weights / scale, m.varies))[m.varies] / scale
    pvalues = _all_pairs(pairs, kurtosis, pairs_df), _with_reduction(with_score, weights, df)
    return Evidence(_equal(variances, max(kurtosis.mean(), 0), df), min(2 * min(pvalues), 1))


def _sampled(data: Data) -> tuple[float, Array, float]:
    """‖R‖² for the correlations R of some residuals, their excess kurtosis, and their df."""
    columns, part = np.flatnonzero(data.moments().varies), data
    if len(columns) > _RUNS * _RUN:
        starts = np.linspace(0, len(columns) - _RUN, _RUNS).astype(int)
        columns = columns[(starts[:, None] + np.arange(_RUN)).ravel()]
    if len(rows := np.sort(data.spaced_rows(_ROWS))) < len(data.y):
        part = data.responses(rows)
    x, f = centred(gather(data.x, rows, columns), part.weights), centred(part.f, part.weights)
    shares = part.frequencies / part.n
    squares = column_squares(x)
    x -= f @ regress(f, x, part.weights)
    x = unit_columns(x[:, column_squares(x) > 1e-13 * squares] * np.sqrt(shares)[:, None])
    gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
    kurtosis = (1 / shares) @ np.square(np.square(x)) - 3
    return (
        float(np.vdot(gram, gram)),
        kurtosis,
        part.n / data.n * data.kish_n - data.f.shape[1] - data.ncovariates - 1,
    )


def _with_score(data: Data, direction: Array) -> Array:
    """Σres·direction, from two passes over the predictors."""
    m = data.moments()
    score = project(data.x, m.mean, direction[:, None])
    left = score - centred(data.f, data.weights) @ m.whitener @ (m.slopes @ direction[:, None])
    return moments(data.x, left, data.weights, Detail.TRACE).cross[0] / m.n


def _equal(variances: Array, kurtosis: float, df: float) -> float:
    """Bartlett's test, with Box's corrections for few rows and for kurtosis."""
    p = len(variances)
    statistic = df * p * (np.log(variances.mean()) - np.log(variances).mean())
    return chi_square(statistic / (1 + (p + 1) / (3 * p * df)) / (1 + kurtosis / 2), p - 1)


def _all_pairs(squares: float, kurtosis: Array, df: float) -> float:
    """Schott's test. A squared correlation has mean 1/df, and variance near 2/df² + κⱼκₖ/df³."""
    p = len(kurtosis)
    if not (pairs := p * (p - 1) / 2):
        return 1.0
    tails = max(kurtosis.sum() ** 2 - kurtosis @ kurtosis, 0) / (2 * df**3)
    variance = pairs * 2 * (df - 1) / (df**2 * (df + 2)) + tails
    # Triples of columns make the sum as skewed as a χ² with this many degrees of freedom.
    shape = pairs / (1 + (p - 2) / df) ** 2
    return chi_square(
        shape + ((squares - p) / 2 - pairs / df) * np.sqrt(2 * shape / variance), shape
    )


def _with_reduction(with_score: Array, weights: Array, df: float) -> float:
    """Whether each predictor's error is uncorrelated with the rest of the reduction's.

    These are the correlations that bias an independent fit, so this test is the more powerful
    where it matters. Normal errors are independent of the slopes, and so of `weights`.
    """
    beyond = with_score - weights * (with_score @ weights)
    statistic = df * (beyond @ beyond) / max(with_score @ weights, 1e-300)
    return chi_square(statistic, len(weights) - 1)
