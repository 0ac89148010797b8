"""The mean and covariance of rows with gaps, by EM with a ridge that the rows themselves choose.

Plain EM fails when p is near n or above it: a row lies in the span of the covariance that it helped
to make, so its gaps keep whatever they held. Here each row is conditioned on the law of the others.
That also fills a training row just as well as a new one, and no better.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .conditioning import Precision, batches, padded
from .linalg import descending_eigh, reciprocal, thin_svd
from .record import Array

_RIDGES = 10.0 ** np.arange(1, -9.1, -0.5)
"""For columns of variance 1. Spectra need the small ones, and unrelated columns the large."""
_SCORED_COLUMNS = 64
"""So many, evenly spaced, are enough to choose one number."""
_GAIN = 0.0005
"""A smaller ridge must lower the error by this share."""
_DRIFT = 0.1
"""Unlike plain EM, the sweeps can diverge. Converging ones raise the error by less than this."""
_MOST_INFLATION = 3.0
"""A ridge whose law understates the errors' variance more than this fits the filled cells."""
_TOLERANCE = 0.1
"""Sweeps end when the cells have this share of their own error to go, which adds 1% to it."""
_SWEEPS, _SLOWEST = 60, 0.95
"""Enough for every ridge, and for EM with 95% of the information missing to go most of its way."""
_LEAST = 1e-12
"""Rounding in a quantity of order 1."""


class Law(NamedTuple):
    """N(mean, axes·diag(variances)·axes′ + ridge·I), and the rows completed under it."""

    mean: Array
    axes: Array
    variances: Array
    ridge: float
    inflation: float
    """The held-out cells' squared errors over their conditional variances."""
    rows: Array


class _Sweep(NamedTuple):
    z: Array
    unseen: Array | None
    """The mean conditional covariance of the gaps, if the rows are many enough to estimate it."""
    error: float
    """The mean squared error of an observed cell, with it and its row held out."""
    inflation: float


def incomplete_law(z: Array, gaps: Array, shares: Array, left_out: Array) -> Law:
    """For standardised columns with 0 in their gaps, and rows whose `shares` add up to 1.

    `left_out` is the share that leaves the law with a row: less than its own if it is a tally.
    The ridge falls a step with each sweep, for as long as held-out cells are better predicted.
    """
    n, p = z.shape
    parts, lacking = list(batches(gaps, min(n, p))), shares @ gaps.sum(axis=1)
    state = _Sweep(z, np.diag(shares @ gaps) if p < n else None, np.inf, 1.0)
    # A ridge of 10p/n costs at most 2.5% of the error even if the columns are unrelated. Larger
    # ones could hold the law at the observed cells' means, which gaps that depend on x bias.
    first = k = int(np.searchsorted(-_RIDGES, -10 * p * (shares @ left_out)).clip(1) - 1)
    spectrum, least, move = _spectrum(state, shares), np.inf, 0.0
    tolerance = min(_TOLERANCE, np.sqrt(p / n) / 2)  # Many rows fix the law more closely.
    for _ in range(_SWEEPS):
        before, start = state, k
        sweep = partial(_sweep, before.z, gaps, parts, shares, left_out, spectrum)
        state = sweep(_RIDGES[k]) if parts or k == first else before
        if k + 1 < len(_RIDGES):
            trial = sweep(_RIDGES[k + 1])
            if trial.error < (1 - _GAIN) * state.error and trial.inflation < _MOST_INFLATION:
                state, k = trial, k + 1
        if state.error > (1 + _DRIFT) * least:
            state, k = before, start
            break
        least = min(least, state.error)
        spectrum = _spectrum(state, shares) if parts else spectrum
        last, move = move, np.sqrt(shares @ np.square(state.z - before.z).sum(axis=1))
        # Moves that shrink at the rate r add up to move/(1 − r).
        rate = min(move / last, _SLOWEST) if last else 0.0
        if k == start and move <= (1 - rate) * tolerance * np.sqrt(state.error * lacking):
            break
    return Law(*spectrum, float(_RIDGES[k]), state.inflation, state.z)


def _spectrum(state: _Sweep, shares: Array) -> tuple[Array, Array, Array]:
    """The M step: the mean, and the axes and variances of the expected covariance."""
    mean = shares @ state.z
    rows = (state.z - mean) * np.sqrt(shares)[:, None]
    if state.unseen is not None:
        variances, axes = descending_eigh(rows.T @ rows + state.unseen)
        return mean, axes, variances.clip(0)
    # Squaring would lose the small variances of spectra, which the smallest ridges resolve.
    axes, roots, _ = thin_svd(rows.T)
    return mean, axes, roots**2


def _sweep(
    z: Array,
    gaps: Array,
    parts: list[tuple[Array, Array]],
    shares: Array,
    left_out: Array,
    spectrum: tuple[Array, Array, Array],
    ridge: float,
) -> _Sweep:
    """The E step, with each row left out of the law by the Sherman–Morrison formula.

    Without a row of share s, the covariance loses c·zz′, where c = s/(1 − s), and the row lies at
    z/(1 − s). Let z̃ be the row as completed with itself in the law, v = Pz̃ and g = 1 − c·z̃′v/λ.
    Its gaps then move by (z̃ − z)/(g(1 − s)). An observed cell j is missed by
    vⱼ/((g·Qⱼⱼ + c·vⱼ²/λ)(1 − s)), where Q = P − P·ₘPₘₘ⁻¹Pₘ· is the observed cells' precision.
    """
    (n, p), (mean, axes, variances) = z.shape, spectrum
    precision, own = Precision(axes, variances, ridge), padded(z - mean)
    scored = np.linspace(0, p - 1, min(p, _SCORED_COLUMNS)).round().astype(int)
    q = np.tile(1 - np.square(precision.w[scored]).sum(axis=1), (n, 1))
    pulls, steps = precision(own), np.zeros(own.shape)
    unseen = np.zeros((p + 1) ** 2) if p < n else None
    for rows, cells in parts:
        at, between = (rows[:, None], cells), precision.between(cells, scored)
        right = np.concatenate([pulls[at][..., None], between], axis=2)
        if unseen is None:
            solved = precision.solve(cells, right)
        else:
            inverse = np.linalg.inv(precision.block(cells))
            solved, places = inverse @ right, cells[:, :, None] * (p + 1) + cells[:, None]
            inverse *= ridge * shares[rows, None, None]
            unseen += np.bincount(places.ravel(), inverse.ravel(), len(unseen))
        steps[at] = -solved[..., 0]
        q[rows] -= np.einsum("imj,imj->ij", between, solved[..., 1:])

    own += steps
    v, rest = precision(own), np.maximum(1 - left_out, _LEAST)[:, None]
    c = left_out[:, None] / rest / ridge
    # z̃′Pz̃ as a sum of squares, since the difference |z̃|² − |W′z̃|² would cancel.
    along = own[:, :p] @ axes
    distance = np.square(along) @ (ridge / (variances + ridge))
    if axes.shape[1] < p:
        distance += np.square(own[:, :p] - along @ axes.T).sum(axis=1)
    g, v = np.maximum(1 - c * distance[:, None], _LEAST), v[:, scored]
    sharpness = np.maximum(q, _LEAST) + c * v**2 / g
    squares = np.square(v / (g * sharpness * rest))
    counted = shares[:, None] * ~gaps[:, scored]
    counted *= reciprocal(np.array([counted.sum()]))
    return _Sweep(
        z + steps[:, :p] / (g * rest),
        None if unseen is None else unseen.reshape(p + 1, -1)[:p, :p],
        float(np.vdot(counted, squares)),
        float(np.vdot(counted, squares * sharpness) / ridge),
    )
