"""Null distributions that hold in small samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, digamma, fdtrc, polygamma

from ...data.dataset import Data


class Test(NamedTuple):
    statistic: float
    df: float
    pvalue: float


def residual_df(data: Data, r: int) -> float:
    """What the constant, the covariates and r basis columns leave of n."""
    return data.n - 1 - r - data.ncovariates


def chi_square(statistic: float, df: float) -> float:
    return float(chdtrc(df, max(statistic, 0.0))) if df > 0 else np.nan


def rao_f(log_ratio: float, a: int, h: int, e: float) -> float:
    """The p-value of −log(Wilks' Λ) for a responses, with hypothesis df h and error df e."""
    if a * h == 0:
        return np.nan
    t = np.sqrt((a**2 * h**2 - 4) / (a**2 + h**2 - 5)) if a**2 + h**2 > 5 else 1.0
    nu = (e + h - (a + h + 1) / 2) * t - (a * h - 2) / 2
    return float(fdtrc(a * h, nu, np.expm1(min(max(log_ratio, 0.0) / t, 600)) * nu / (a * h)))


def two_moments(statistic: float, mean: float, variance: float) -> float:
    """The p-value under the multiple of a χ² that has this mean and variance."""
    return chi_square(statistic * 2 * mean / variance, 2 * mean**2 / variance)


def wishart_ratio(
    statistic: float,
    df: int,
    known_df: int,
    dimension: int,
    null: tuple[float, float],
    parts: Sequence[tuple[float, float]],
) -> float:
    """The p-value of n·log|W₀/n| − Σn_g·log|W_g/n_g|, for Wishart matrices given as (n, their df).

    The exact mean and variance hold for a known subspace, where the test has `known_df` degrees
    of freedom. Estimating the subspace leaves the share df/known_df of both.
    """
    if df <= 0:
        return np.nan

    n, freedom = np.transpose([null, *parts])
    halves = (freedom[:, None] - np.arange(dimension)) / 2
    signs = np.append(1, -np.ones(len(parts)))
    mean = (signs * n) @ (digamma(halves) + np.log(2 / n)[:, None]).sum(axis=1)
    variance = (signs * n**2) @ polygamma(1, halves).sum(axis=1)
    return two_moments(statistic, mean * df / known_df, -variance * df / known_df)
