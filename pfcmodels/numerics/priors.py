"""Empirical Bayes for many normal means: z ~ N(θ, 1), with the prior of θ learned from all z.

Each candidate prior is a point mass at zero plus a slab, and the candidates are averaged by their
evidence. The slabs are a centred normal, a heavy-tailed mixture, a normal with a mean of its own,
and such a normal mirrored about zero.
"""

from dataclasses import dataclass, replace

import numpy as np

from .covariance import LOG_2PI
from .linalg import softmax
from .record import Array

_MAX_BINS = 256
"""The evidence is summed over bins of z, so that its cost does not grow with p."""


_EM_STEPS = 4
"""Enough for a slab's mean, which starts at the mean of the z that it would hold."""


@dataclass(frozen=True)
class _Priors:
    """One entry per candidate. The slab has two normal components, along the first axis."""

    log_weight: Array
    masses: Array
    means: Array
    variances: Array

    def take(self, chosen: Array) -> "_Priors":
        return _Priors(*(field[..., chosen] for field in vars(self).values()))

    def posterior(self, z: Array) -> tuple[Array, Array]:
        """The log density of z, and the components' posterior probabilities."""
        spread = 1 + self.variances[..., None]
        slab = np.square(z - self.means[..., None]) / (-2 * spread)
        slab += np.log(self.masses[..., None] / np.sqrt(spread))
        spike = np.log(np.maximum(1 - self.masses.sum(axis=0), 1e-300))[:, None] - z * z / 2
        top = np.maximum(np.maximum(slab[0], slab[1]), spike)
        for logs in (slab, spike):
            np.exp(np.maximum(np.subtract(logs, top, out=logs), -700.0, out=logs), out=logs)
        total = slab[0] + slab[1] + spike
        return top + np.log(total), np.divide(slab, total, out=slab)


def shrink(z: Array) -> tuple[Array, Array]:
    """E(θ | z) and P(θ ≠ 0 | z)."""
    centres, counts = _binned(z)
    shares = _geometric(min(1 / len(z), 0.2), 1, 10)
    # Half of the prior weight is on "all are active", and the rest on nine smaller shares.
    share_weights = np.log(np.append(np.full(9, 1 / 18), 1 / 2))
    families = [
        _centred(z, shares, share_weights),
        _shifted(z, centres, counts, shares, share_weights),
    ]
    priors = _Priors(*map(np.hstack, zip(*(vars(f).values() for f in families), strict=True)))
    log_evidence = priors.log_weight + priors.posterior(centres)[0] @ counts
    # The last candidate says that no predictor is active.
    evidence = softmax(np.append(log_evidence, np.log(1 / 4) - counts @ centres**2 / 2))[:-1]
    # Only the leading candidates are evaluated at every z: about 100,000 densities in all.
    best = np.argsort(-evidence)[: max(100_000 // len(z), 24)]
    best = best[evidence[best] >= 1e-5 * evidence[best[0]]]
    priors, weights = priors.take(best), evidence[best] * evidence.sum() / evidence[best].sum()
    active = priors.posterior(z)[1]
    variances = priors.variances[..., None]
    means = (priors.means[..., None] + variances * z) / (1 + variances)
    return weights @ (active * means).sum(axis=0), (weights @ active.sum(axis=0)).clip(0, 1)


def _geometric(first: float, last: float, count: int) -> Array:
    """np.geomspace, whose checks are slow beside a small fit."""
    return last * (first / last) ** (np.arange(count - 1, -1, -1) / (count - 1))


def _binned(z: Array) -> tuple[Array, Array]:
    width = 0.125
    while len(bins := np.unique(cells := np.round(z / width))) > _MAX_BINS:
        width *= 2
    codes = np.searchsorted(bins, cells)
    counts = np.bincount(codes)
    return np.bincount(codes, z) / counts, counts


def _centred(z: Array, shares: Array, share_weights: Array) -> _Priors:
    """Slabs at 0 on a grid of scales: normal, or with 15% of the mass in a wider component."""
    scales = _geometric(0.25, max(np.abs(z).max(), 2.0), 12) ** 2
    place, share, heavy = np.indices((len(scales), len(shares), 2)).reshape(3, -1)
    scale = scales[place]
    return _Priors(
        log_weight=share_weights[share] - np.log(4 * len(scales)),
        masses=shares[share] * np.array([[0.85], [0.15]]),
        means=np.zeros((2, len(share))),
        variances=np.array([scale / (1 + 2 * heavy), scale * (1 + 4 * heavy)]),
    )


def _shifted(
    z: Array, centres: Array, counts: Array, shares: Array, share_weights: Array
) -> _Priors:
    """Slabs at m, or at ±m, with m estimated by EM and charged for by Laplace's approximation."""
    scales = np.append(0.0, _geometric(0.4, max(np.abs(z).max() / 3, 1.0), 4) ** 2)
    scale, share, kind = np.indices((len(scales), len(shares), 3)).reshape(3, -1)
    tops = np.ceil(shares * len(z)).astype(int).clip(1, len(z))
    ranked = -np.sort([-z, z, -np.abs(z)], axis=1)
    starts = (np.cumsum(ranked, axis=1)[:, tops - 1] / tops) * np.array([[1], [-1], [1]])
    signs = np.array([np.ones(len(kind)), np.where(kind == 2, -1, 1)])
    variances = np.tile(scales[scale], (2, 1))
    masses = np.tile(shares[share] / 2, (2, 1))
    log_weight = share_weights[share] + np.log(np.where(scale == 0, 1 / 2, 1 / 8) / 6)
    priors = _Priors(log_weight, masses, starts[kind, share] * signs, variances)
    for _ in range(_EM_STEPS):
        active = priors.posterior(centres)[1] * counts
        members = active.sum(axis=(0, 2)) + 1e-9
        priors = replace(priors, means=signs * (signs * (active @ centres)).sum(axis=0) / members)
    mean, information = priors.means[0], members / (1 + variances[0])
    cauchy = -np.log(np.pi * (1 + mean**2))
    occam = np.minimum(cauchy + (LOG_2PI - np.log(information)) / 2, 0.0)
    return replace(priors, log_weight=log_weight + occam)
