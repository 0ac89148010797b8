"""Tests of a set of predictors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.dataset import Data
from ...data.densify import centred_matrix
from ...numerics.linalg import descending_eigh
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from .references import Test, chi_square, rao_f, residual_df
from .scores import Columns, association
from .units import Units

_Solver = Callable[[Moments, int], PFCFit]
"""The maximum likelihood fit of a given dimension."""


def conditional_ratio(data: Data, estimator: _Solver, ndir: int, tested: Array) -> Test:
    """The likelihood ratio test of Y ⊥ X₂ | X₁ under an unstructured Δ, with its χ² p-value."""
    m = data.moments(Detail.ROOT)
    rest = m.of_columns(m.varies & ~tested)
    p, p1, r = int(m.varies.sum()), len(rest.mean), len(m.slopes)
    # If fewer than d predictors remain, the model without X₂ also loses directions.
    kept = min(ndir, p1)
    log_ratio = np.log1p(estimator(m, ndir).eigenvalues).sum()
    if p1:
        log_ratio -= np.log1p(estimator(rest, kept).eigenvalues).sum()
    df = ndir * (p + r - ndir) - kept * (p1 + r - kept)
    return Test(m.n * log_ratio, df, chi_square(m.n * log_ratio, df))


def conditional_rao_pvalue(data: Data, ndir: int, tested: Array, ratio: Test) -> float:
    """For independent normal rows. With d = r this is Wilks' exact test."""
    varies = data.moments().varies
    p1, p2 = int((varies & ~tested).sum()), int((varies & tested).sum())
    e = residual_df(data, data.f.shape[1]) - p1
    if ratio.df == ndir * p2:
        return rao_f(ratio.statistic / data.n, p2, ndir, e)
    return chi_square(ratio.statistic * e / data.n, ratio.df)


def conditional_pvalue(data: Data, ndir: int, tested: Array) -> float:
    """The robust test of Y ⊥ X₂ | X₁: whether X₂ and the basis are related, given X₁.

    The d directions of the basis that X₁ fits best count in full, and the others by their
    eigenvalue over the d-th. X₂ has no part in that choice, so the level holds even if d is wrong.
    """
    m, units = data.moments(), Units(data)
    rest, own = np.flatnonzero(m.varies & ~tested), np.flatnonzero(m.varies & tested)
    # The last columns of this QR are X₂ given X₁, whitened. It keeps its digits even for spectra.
    heavy = np.sqrt(data.frequencies)[:, None]
    both = np.linalg.qr(centred_matrix(data)[:, np.r_[rest, own]] * heavy)[0] / heavy
    nuisance = units.nuisance(both[:, : len(rest)])
    left = units.residuals(data.f @ m.whitener, nuisance)
    unexplained, axes = descending_eigh(units.cross(left, left) / data.n)
    # r/n is the eigenvalue that one useless predictor would give.
    strength = 1 / unexplained - 1 + len(axes) / data.n
    shares = np.minimum(strength / strength[-ndir], 1)
    contrasts = left @ axes * np.sqrt(shares / unexplained)
    # A unit of unusual leverage in X₁ tends to have an unusual variance in X₂. Its residual then
    # shrinks by 1 − leverage and not by the root of that, as in HC3 beside HC2.
    inflation = units.inflation(contrasts, nuisance)
    inflation *= np.maximum(inflation / np.average(inflation, weights=units.copies), 1)
    b = Columns(both[:, len(rest) :], np.zeros(len(own)))
    return float(association(units, contrasts, nuisance, b, inflation=inflation).pvalue())


def loading_ratio(data: Data, estimator: _Solver, fit: PFCFit, tested: Array) -> Test:
    """The likelihood ratio test that rows of Γ are zero, under an isotropic or diagonal Δ."""
    m, ndir = data.moments(), len(fit.beta)
    without = estimator(replace(m, cross=m.cross * ~tested), ndir)
    statistic, df = max(2 * (fit.llf - without.llf), 0.0), ndir * int((tested & m.varies).sum())
    return Test(statistic, df, chi_square(statistic, df))
