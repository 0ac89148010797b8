"""Tests of the form of Δ, from the residuals e of the whole basis. They hold for p > n too.

Unit g has the scores e_g′e_g. Off the diagonal they have mean zero if Δ is diagonal, and on it they
have equal means if Δ is isotropic. The statistics are Schott's, John's and a score form of
Bartlett's, without each unit's product with itself, which is where heavy tails enter their means.
"""

from operator import add
from typing import NamedTuple

import numpy as np

from ...data.dataset import Data
from ...data.densify import centred_matrix
from ...numerics.blocks import TILE, spans
from ...numerics.checks import Unavailable
from ...numerics.linalg import column_squares
from ...numerics.record import Array
from .references import Test, chi_square, residual_df
from .units import STEPS, Units, error_blocks


class _Departure(NamedTuple):
    """Of `df` uncorrelated scores: the square of their total, whose mean is Σ sizes + shared."""

    total: float
    sizes: Array
    """The square of each unit's scores."""
    shared: float
    df: float


def structure_tests(data: Data) -> dict[tuple[str, str], Test]:
    """Keyed by null and alternative structure."""
    units, x = Units(data), centred_matrix(data)
    nuisance = units.nuisance()
    nuisance = np.hstack([nuisance, units.contrasts(data.f, nuisance)])
    residuals = units.residuals(x, nuisance)
    squares = units.copies[units.codes] @ np.square(residuals)
    kept = squares > 1e-13 * (data.frequencies @ np.square(x))
    residuals, squares, p = residuals[:, kept], squares[kept], int(kept.sum())
    if p < 2 or residual_df(data, 0) - data.moments().whitener.shape[1] < 3:
        raise Unavailable(
            "Testing Δ needs at least two predictors and three residual degrees of freedom."
        )
    residuals, squares = residuals / np.sqrt(squares.mean()), squares / squares.mean()
    raw, standardised = _shared(units, nuisance, residuals, np.c_[np.ones(p), 1 / squares])
    variances = _unequal_variances(units, residuals, raw)
    covariances = _covariances(units, residuals, raw)
    correlations = _covariances(units, residuals / np.sqrt(squares), standardised)
    both = _Departure._make(map(add, variances, covariances))
    return {
        ("isotropic", "diagonal"): _test(variances, units.copies, 0),
        ("isotropic", "unstructured"): _test(both, units.copies, p),
        ("diagonal", "unstructured"): _test(correlations, units.copies, p),
    }


def _unequal_variances(units: Units, residuals: Array, shared: float) -> _Departure:
    p, squares = residuals.shape[1], units.totals(np.square(residuals))
    gaps = squares - squares.mean(axis=1, keepdims=True)
    # Normal residuals with covariance c have squares with covariance 2c².
    total = np.square(units.copies @ gaps).sum()
    return _Departure(total, column_squares(gaps.T), 2 * shared / p, p - 1)


def _covariances(units: Units, residuals: Array, shared: float) -> _Departure:
    p, squares = residuals.shape[1], units.totals(np.square(residuals))
    if units.grouped:
        sizes = np.array([_squared_norm(residuals[rows]) for rows in units.members])
    else:
        sizes = squares.sum(axis=1) ** 2
    total = _squared_norm(residuals * np.sqrt(units.copies[units.codes])[:, None])
    total -= np.square(units.copies @ squares).sum()
    return _Departure(total, sizes - column_squares(squares.T), shared, p * (p - 1) / 2)


def _shared(units: Units, nuisance: Array, residuals: Array, scalings: Array) -> Array:
    """What the correlation between different units' residuals adds to Σ_{j≠k} (e_j′e_k)².

    Column j has covariance Ω_j = MΛ_jM, and this is Σ_{j≠k} ⟨Ω_j, Ω_k⟩ outside the diagonal
    blocks: the term for all columns together, less each column's own. With B the observed blocks,
    ‖MΛM‖² = ⟨Λ, B⟩, of which ‖B‖² lies inside them. Each column of `scalings` gives a factor for
    every predictor's variance, and has its own result.
    """
    frames = units.frames(nuisance)
    z, e = units.in_frames(frames, nuisance), units.in_frames(frames, residuals)

    def outside(blocks: Array, steps: int) -> Array:
        errors = error_blocks(blocks, z, units.copies, blocks, steps)
        return units.copies @ ((errors - blocks) * blocks).sum(axis=(1, 2))

    together, own = np.zeros((*e.shape[:2], e.shape[1], scalings.shape[1])), 0.0
    for batch in spans(e.shape[2], 4 * TILE // z.size):
        blocks = e[:, :, None, batch] * e[:, None, :, batch]
        together += blocks @ scalings[batch]
        # The columns' own terms are of order 1/p of the whole, and need little precision.
        own += outside(blocks, 3) @ scalings[batch] ** 2
    return outside(together, STEPS) - own


def _squared_norm(residuals: Array) -> float:
    """‖E′E‖², through the smaller Gram matrix."""
    gram = (
        residuals @ residuals.T if len(residuals) < residuals.shape[1] else residuals.T @ residuals
    )
    return float(np.vdot(gram, gram))


def _test(departure: _Departure, copies: Array, p: int) -> Test:
    """Shift and scale the statistic to the χ² that is as skewed as it is.

    Scores of equal variance give it the variance (2/df)·Σ_{g≠h} sizes_g·sizes_h. Residuals
    understate that. The factor mean/own makes up for it in simulations; its square overshoots.
    Among the products of p columns, triples add skewness as p grows beside the number of units.
    """
    total, sizes, shared, df = departure
    own = copies @ sizes
    mean, pairs = own + shared, own**2 - copies @ sizes**2
    if not (pairs > 0 and mean > 0):
        return Test(np.nan, df, np.nan)
    effective = (copies @ np.sqrt(sizes.clip(0))) ** 2 / own
    shape = df / (1 + p / effective) ** 2
    statistic = shape + (total - mean) * np.sqrt(shape * df / pairs * own / mean)
    return Test(statistic, shape, chi_square(statistic, shape))
