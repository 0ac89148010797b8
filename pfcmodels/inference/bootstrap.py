"""Refit to resampled rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import spans
from ..numerics.checks import Unavailable, require_memory
from ..numerics.record import Array
from ..numerics.threads import one_blas_thread, run_tasks
from ..prediction.reductions import LikelihoodFit

Refit = Callable[[Data], tuple[Array, Array, Array]]
"""Rows to Γ, the directions, and each predictor's activity."""


@dataclass(frozen=True)
class Draws:
    """Resamples run along the first axis."""

    gamma: Array
    directions: Array
    angles: Array
    inclusion: Array
    failed: int
    ngroups: int | None = None


def resample(
    data: Data, fit: LikelihoodFit, refit: Refit, count: int, seed: int | None, n_jobs: int | None
) -> Draws:
    require_memory(4.0 * count * fit.gamma.size, f"Keeping {count:,} resamples", "Ask for fewer.")
    seeds = np.random.SeedSequence(seed).spawn(count)
    batches = [seeds[batch] for batch in spans(count, min(25, max(count // 8, 1)))]
    outcomes = [
        own
        for batch in run_tasks(partial(_batch, data, refit), batches, n_jobs, "bootstrap")
        for own in batch
    ]
    good = [own for own in outcomes if not isinstance(own, Unavailable)]
    if len(good) < 0.9 * count:
        reason = next(own for own in outcomes if isinstance(own, Unavailable))
        raise Unavailable(
            f"{count - len(good)} of {count} resamples cannot be fitted, since each holds only "
            f"about 63% of the distinct rows. The first said: {reason}"
        )
    gamma, directions = np.zeros((2, len(good), *fit.gamma.shape))
    for k, (own_gamma, own_directions, _) in enumerate(good):
        # A sparse resample may keep fewer predictors than there are directions.
        gamma[k, :, : own_gamma.shape[1]] = own_gamma
        directions[k, :, : own_gamma.shape[1]] = own_directions
    signs = np.where((gamma * fit.gamma).sum(axis=1, keepdims=True) < 0, -1.0, 1.0)
    cosines = np.linalg.svd(
        np.linalg.qr(fit.directions)[0].T @ np.linalg.qr(directions)[0], compute_uv=False
    )
    angles = np.degrees(np.arccos(cosines[:, -1].clip(0, 1)))
    inclusion = np.mean([own[2] for own in good], axis=0)
    ngroups = None if data.groups is None else int(data.groups.max()) + 1
    return Draws(gamma * signs, directions * signs, angles, inclusion, count - len(good), ngroups)


def _batch(
    data: Data, refit: Refit, seeds: list[np.random.SeedSequence]
) -> list[tuple[Array, Array, Array] | Unavailable]:
    outcomes: list[tuple[Array, Array, Array] | Unavailable] = []
    with one_blas_thread():
        for seed in seeds:
            try:
                outcomes.append(refit(data.resampled(np.random.default_rng(seed))))
            except Unavailable as error:
                outcomes.append(error)
    return outcomes
