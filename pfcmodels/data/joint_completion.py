"""Gaps completed with the help of the response, for estimates of X | y but never for prediction.

A gap that is filled without y lacks its own share of the dependence on y, which shrinks Γβ. Here
each column is regressed on the basis in the rows that have it, and the residuals are completed
beside the basis. The regression alone is unbiased at any p if gaps depend on y or on nothing. The
completion adds what the other columns tell, and allows for gaps that depend on them.
"""

from dataclasses import replace

import numpy as np

from ..numerics.covariance import Covariance
from ..numerics.linalg import centred, descending_eigh, reciprocal, weighted_cross, weighted_mean
from ..numerics.record import Array
from .completion import Completion
from .dataset import Data


def jointly_completed(raw: Data, covariates: int) -> tuple[Array, Covariance]:
    """x with E(xₘ | xₒ, y) in its gaps, and the mean over the rows of Cov(xₘ | xₒ, y)."""
    x, weights = np.asarray(raw.x, float), raw.weights
    (n, width), gaps = x.shape, np.isnan(x)
    p, known = width - covariates, centred(np.hstack([x[:, width - covariates :], raw.f]), weights)
    known *= reciprocal(np.sqrt(weighted_mean(known**2, weights)))
    design, means = np.hstack([np.ones((n, 1)), known]), np.zeros((n, p))
    for j in np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)):
        seen = ~gaps[:, j]
        own, roots = x[seen, j], np.sqrt(raw.frequencies[seen])
        # From an observed value, so that a constant column stays exactly constant.
        level = own[0] + weighted_mean(own - own[0], roots**2)
        slopes = np.linalg.lstsq(design[seen] * roots[:, None], (own - level) * roots, 1e-8)[0]
        means[:, j] = level + design @ slopes

    both, step = replace(raw, x=np.hstack([x[:, :p] - means, known])), Completion()
    law, residuals = step.learn(both), step.prepare(both).x[:, :p]
    filled = np.hstack([np.where(gaps[:, :p], means + residuals, x[:, :p]), x[:, p:]])
    residuals, scale, axes = centred(residuals, weights), law.scale[:p], law.axes[:p]
    if law.axes.shape[1] < len(law.axes) or n <= len(law.axes):
        # Too few rows for a law of the gaps: make up the variances of the observed cells.
        lacking = (scale**2 - weighted_mean(residuals**2, weights)).clip(0)
        return filled, Covariance.independent(lacking * gaps[:, :p].any(axis=0))
    z = residuals * reciprocal(scale)
    values, vectors = descending_eigh(axes * law.variances @ axes.T - weighted_cross(z, z, weights))
    kept = values > 1e-10  # Of variances of about 1: below this is rounding error.
    factor = scale[:, None] * vectors[:, kept] * np.sqrt(law.inflation * values[kept])
    return filled, Covariance(np.zeros(p), factor)
