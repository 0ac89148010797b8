"""Empirical-Bayes loadings: posterior means under a prior that is learned from all predictors."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from ...data.dataset import Data
from ...inference.discovery.activity import prob_active
from ...numerics.covariance import LOG_2PI, Covariance
from ...numerics.linalg import column_squares, fitted_axes, whitener
from ...numerics.moments import Moments
from ...numerics.priors import shrink
from ...numerics.record import Array
from ...prediction.reductions import LikelihoodFit, PFCFit
from ...prediction.rules import regress_on_basis
from .independent import Independent, Sparse
from .likelihood import assemble


class Bayes(Sparse):
    title = "Empirical-Bayes Principal Fitted Components"
    loadings, trusts_its_scale = "bayes", True

    def activity(self, data: Data, fit: LikelihoodFit) -> Array:
        return prob_active(data)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        """Correlated predictors make the reduction far noisier than an independent Δ implies.

        The residuals show that without overfitting, since they are independent of the slopes. Where
        they do, predictions use the noise that was observed.
        """
        fit = _posterior_fit(m, ndir, self.plain, n := data.effective_n - data.ncovariates)
        df = max(n - data.f.shape[1] - 1, 1.0)
        observed = regress_on_basis(fit.scores(data.x), data)[1] * n / df
        white = whitener(fit.score_noise)
        excess = np.linalg.eigvalsh(white.T @ observed @ white).max(initial=0)
        # A test at the 0.1% level, shared among the d² entries, so that the model's noise stands.
        return replace(fit, noise=observed) if excess > chdtri(df, 1e-3 / ndir**2) / df else fit


def _posterior_fit(m: Moments, ndir: int, plain: Independent, n: float) -> PFCFit:
    """n is how many independent rows the moments are worth."""
    slopes, total = m.active.slopes, m.active.variances
    r, p = slopes.shape
    df = max(n - r - 1, 1.0)
    residual = np.maximum(total - column_squares(slopes), 1e-12 * total)
    noise = plain.pooled(residual) * n / df
    axes = fitted_axes(slopes / np.sqrt(noise))[1][:, :ndir]
    raw, error = slopes.T @ axes, np.sqrt(noise / n)
    variances = plain.pooled(np.maximum(total - np.square(raw).sum(axis=1), residual))
    loadings = np.column_stack([shrink(own / error)[0] * error for own in raw.T])
    directions = loadings / variances[:, None]
    misfit = total - (loadings * (2 * raw - loadings)).sum(axis=1)
    llf = float(-m.n / 2 * (p * LOG_2PI + np.log(variances).sum() + (misfit / variances).sum()))
    strength = (loadings * directions).sum(axis=0) * plain.eigenvalue_unit(variances)
    delta, order = Covariance.independent(variances), np.argsort(-strength)
    parts = (axes[:, order], loadings[:, order], directions[:, order])
    return assemble(m, *parts, delta, strength[order], llf, None)
