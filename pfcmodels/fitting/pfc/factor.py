"""Δ = LL′ + Ψ with a few factors, estimated from the residuals of the whole basis."""

from dataclasses import replace

import numpy as np

from ...data.dataset import Data
from ...numerics.covariance import Covariance
from ...numerics.linalg import column_squares, descending_eigh
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...selection.training_sets import trainings
from .likelihood import PFCFit, given_covariance
from .shrunk import residual_rows

_LEAST_UNIQUE = 1e-7
"""Ψ is kept above this share of each variance."""


def factor_fits(data: Data, ndir: int, counts: list[int]) -> list[PFCFit]:
    """One fit for each number of factors."""
    m = data.moments(Detail.DIAGONAL)
    training = next(trainings(data, data.f, None))
    rows, residuals = training.x[:, m.varies], residual_rows(training, data.f.shape[1])[:, m.varies]
    floor = _LEAST_UNIQUE * m.active.variances
    variances = np.maximum(column_squares(residuals), floor)
    components = descending_eigh((residuals / variances) @ residuals.T)[1]
    fits = []
    for count in counts:
        delta, converged = _factor_analysis(residuals, variances, floor, components[:, :count])
        fits.append(
            replace(given_covariance(m, min(ndir, m.max_ndir), delta, rows), converged=converged)
        )
    return fits


def _factor_analysis(
    residuals: Array, variances: Array, floor: Array, components: Array
) -> tuple[Covariance, bool]:
    """Alternate the best L for Ψ, by one step of subspace iteration, with the Ψ that L leaves."""
    unique, previous = variances, np.inf
    for _ in range(500):
        loadings = residuals.T @ components
        values, rotation = np.linalg.eigh((loadings.T / unique) @ loadings)
        values, loadings = np.maximum(values, 1.0), loadings @ rotation
        deviance = (np.log(unique) + variances / unique).sum() + (np.log(values) - values + 1).sum()
        delta = Covariance(unique, loadings * np.sqrt(1 - 1 / values))
        if abs(previous - deviance) < 1e-5 * len(unique):
            return delta, True
        unique, previous = np.maximum(variances - column_squares(delta.factor.T), floor), deviance
        components = np.linalg.qr(residuals @ (loadings / unique[:, None]))[0]
    return delta, False
