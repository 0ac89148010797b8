"""Tests of single predictors and of sets of them."""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from ..data.dataset import Data
from ..fitting.pfc import likelihood as pfc
from ..fitting.pfc.estimate import Settings, estimate
from ..numerics.linalg import column_squares
from ..numerics.moments import Detail
from ..numerics.record import Array
from .dimension import permutation_pvalue
from .references import chi_square, rao_f
from .structure import Test


def marginal_f_tests(data: Data) -> tuple[Array, Array]:
    """The F statistic and p-value of each predictor's regression on the basis; NaN if constant."""
    m = data.moments(Detail.DIAGONAL)
    r, fitted = len(m.slopes), column_squares(m.slopes)
    e = m.n - r - 1
    if e <= 0:
        raise ValueError("The basis leaves no residual degrees of freedom. Use a smaller one.")
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = fitted / np.maximum(m.variances - fitted, 0.0) * (e / r)
    return statistic, fdtrc(r, e, statistic)


def conditional_test(data: Data, ndir: int, tested: Array, calibrated: bool) -> Test:
    """Y ⊥ X₂ | X₁ under an unstructured Δ. With d = r the calibrated test is Wilks' exact one."""
    m = data.moments(Detail.ROOT)
    rest = m.of_columns(m.varies & ~tested)
    p1, p2, r = len(rest.mean), int((m.varies & tested).sum()), len(m.slopes)
    log_ratio = np.log1p(pfc.unstructured(m, ndir).eigenvalues).sum()
    if p1:
        log_ratio -= np.log1p(pfc.unstructured(rest, min(ndir, p1)).eigenvalues).sum()
    # If fewer than d predictors remain, the model without X₂ also loses directions.
    df = pfc.mean_parameters(p1 + p2, ndir, r) - pfc.mean_parameters(p1, min(ndir, p1), r) - p2
    statistic = m.n * log_ratio
    if calibrated and df == ndir * p2:
        return Test(statistic, df, rao_f(log_ratio, p2, ndir, m.n - r - 1 - p1))
    return Test(statistic, df, chi_square(statistic * (1 - calibrated * (p1 + r + 1) / m.n), df))


def loading_test(
    data: Data, settings: Settings, tested: Array, permutations: int | None, seed: int | None
) -> Test:
    """Whether rows of Γ are zero under an isotropic or diagonal Δ; χ² unless `permutations`."""
    fit = estimate(data, settings)
    m = data.moments_at_hand()
    estimator = pfc.isotropic if settings.structure == "isotropic" else pfc.diagonal
    without = estimator(replace(m, cross=m.cross * ~tested), fit.ndir)
    statistic, df = max(2 * (fit.llf - without.llf), 0.0), fit.ndir * int((tested & m.varies).sum())
    if permutations is None:
        return Test(statistic, df, chi_square(statistic, df))
    own = replace(data, x=data.x[:, np.flatnonzero(tested)])
    null = estimate(own, replace(settings, ndir=0))
    return Test(statistic, df, permutation_pvalue(own, null, permutations, seed))
