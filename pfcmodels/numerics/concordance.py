"""Harrell's concordance: how often the higher risk of a pair has the earlier event."""

import numpy as np

from .linalg import weighted_mean
from .record import Array

_FEWEST_PAIRS = 10
"""A row. Folds with fewer comparable pairs, as in leave-one-out, are pooled."""


def discordance(
    risk: Array, times: Array, events: Array, weights: Array | None, folds: Array | None = None
) -> Array:
    """A value for each row, whose mean is 1 − C and whose spread gives its standard error.

    With dᵢ of a row's cᵢ comparable pairs discordant (a tie is a half), that value is
    D + 2(dᵢ − D·cᵢ)/c̄, for D = d̄/c̄. Pairs are taken within folds, since risks from different
    fits have different scales.
    """
    weights = np.ones(len(risk)) if weights is None else weights
    # A row that is censored at the time of an event outlived it.
    order = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    counts = np.zeros((2, len(risk)))
    is_pooled = folds is None or np.bincount(folds, events)[folds].mean() ** 2 < _FEWEST_PAIRS
    for fold in [None] if is_pooled else np.unique(np.asarray(folds)):
        rows = slice(None) if fold is None else folds == fold
        counts[:, rows] = _pairs(risk[rows], order[rows], events[rows], weights[rows])
    wrong, pairs = weighted_mean(counts.T, weights)
    if not pairs:
        return np.full(len(risk), np.nan)
    return wrong / pairs + 2 * (counts[0] - wrong / pairs * counts[1]) / pairs


def _pairs(risk: Array, order: Array, events: Array, weights: Array) -> Array:
    """Each row's weight of discordant and of comparable partners, later and earlier ones."""
    ranks = np.unique(risk, return_inverse=True)[1]
    later = _beyond(order, ranks, weights)
    earlier = _beyond(order.max() - order, ranks.max() - ranks, weights * events)
    return events * later + earlier


def _beyond(a: Array, b: Array, weights: Array) -> Array:
    """For each row, the weight of those with a greater a: that have a greater b too, and in all.

    An equal b counts a half. Two ranks b first differ at one bit, so each bit is taken in turn.
    """
    span = a.max() + 1

    def within(groups: Array, own: Array) -> Array:
        keys = groups * span + a
        places = np.argsort(keys)
        sums, keys_in_order = np.append(0, own[places].cumsum()), keys[places]
        ends = np.searchsorted(keys_in_order, [keys + 1, (groups + 1) * span])
        return sums[ends[1]] - sums[ends[0]]

    greater = within(b, weights) / 2
    for bit in range(int(b.max()).bit_length()):
        is_set = (b >> bit) & 1
        greater += (1 - is_set) * within(b >> (bit + 1), weights * is_set)
    return np.array([greater, within(np.zeros_like(b), weights)])
