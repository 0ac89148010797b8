"""Quantiles and ranks under weights. Equal values pool theirs, so a count equals its copies."""

import numpy as np

from .record import Array


def mid_ranks(values: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values, and the share of the weight that lies below the middle of each."""
    distinct, codes = np.unique(values, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    return distinct, np.cumsum(shares) - shares / 2


def weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    distinct, ranks = mid_ranks(values, weights)
    return np.interp(levels, ranks, distinct)
