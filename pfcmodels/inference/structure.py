"""Tests of the form of Δ, from the residuals of the whole basis. They hold for p > n too."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..data.dataset import Data
from ..numerics.checks import Unavailable
from ..numerics.linalg import column_squares, reciprocal
from ..numerics.record import Array
from ..selection.training_sets import residual_rows, whole_training
from .references import chi_square, two_moments, wishart_ratio


class Test(NamedTuple):
    statistic: float
    df: float
    pvalue: float


def structure_tests(data: Data) -> dict[tuple[str, str], Test]:
    """Keyed by null and alternative structure."""
    training = whole_training(data, data.f)
    residuals = residual_rows(training, data.f.shape[1])
    residuals = residuals[:, column_squares(residuals) > 1e-13 * training.variances]
    e, p = data.n - np.linalg.matrix_rank(training.gram_f) - 1, residuals.shape[1]
    if p < 2 or e < 3:
        raise Unavailable(
            "Testing Δ needs at least two predictors and three residual degrees of freedom."
        )
    return {
        ("isotropic", "diagonal"): _equal_variances(column_squares(residuals), e),
        ("isotropic", "unstructured"): _sphericity(residuals, e),
        ("diagonal", "unstructured"): _independence(residuals, e),
    }


def _squared_norm(residuals: Array) -> float:
    """‖E′E‖², through the smaller Gram matrix."""
    gram = (
        residuals @ residuals.T if len(residuals) < residuals.shape[1] else residuals.T @ residuals
    )
    return float(np.vdot(gram, gram))


def _standardised(value: float, mean: float, variance: float, df: float) -> Test:
    """Shift and scale the statistic to the mean and variance of a χ²."""
    statistic = df + (value - mean) * np.sqrt(2 * df / variance)
    return Test(statistic, df, chi_square(statistic, df))


def _equal_variances(variances: Array, e: float) -> Test:
    """Bartlett's test, with the exact mean and variance of its statistic."""
    p = len(variances)
    statistic = e * p * (np.log(variances.mean()) - np.log(variances).mean())
    pvalue = wishart_ratio(statistic, p - 1, p - 1, 1, (e * p, e * p), [(e, e)] * p)
    return Test(statistic, p - 1, pvalue)


def _sphericity(residuals: Array, e: float) -> Test:
    """John's tr(W²)/tr(W)², whose exact moments follow from its independence of tr(W)."""
    p, nu = residuals.shape[1], Fraction(e)
    k = nu * p
    first = k * (nu + p + 1)
    second = first**2 + 4 * k * (2 * nu**2 + 5 * k + 2 * p**2 + 5 * nu + 5 * p + 5)
    mean = first / (k * (k + 2))
    variance = second / (k * (k + 2) * (k + 4) * (k + 6)) - mean**2
    value = _squared_norm(residuals / np.linalg.norm(residuals))
    return _standardised(value, float(mean), float(variance), _shape(p * (p + 1) / 2 - 1, p, e))


def _independence(residuals: Array, e: float) -> Test:
    """Schott's sum of squared correlations."""
    p = residuals.shape[1]
    pairs = p * (p - 1) / 2
    value = (_squared_norm(residuals * reciprocal(np.sqrt(column_squares(residuals)))) - p) / 2
    mean, variance = pairs / e, pairs * 2 * (e - 1) / (e**2 * (e + 2))
    if p < 4:
        return Test(e * value, pairs, two_moments(value, mean, variance))
    return _standardised(value, mean, variance, _shape(pairs, p, e))


def _shape(df: float, p: int, e: float) -> float:
    """The df of a χ² as skewed as the statistic. Triples of columns add skewness as p/e grows."""
    return df / (1 + p / e) ** 2
