"""Ordinary least squares, from the triangular root of the predictors."""

import numpy as np
from scipy.linalg import block_diag

from ...data.dataset import Data
from ...inference.intervals import ErrorSizes
from ...inference.standard_errors import StandardErrors
from ...numerics.checks import Unavailable
from ...numerics.covariance import covariance_root
from ...numerics.linalg import embed, solve_upper
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...prediction.reductions import Reduction
from ...selection.validation import CrossValidation
from ..estimator import Fitted
from .base import PathFit, Regression

_REMEDY = "use ridge, lasso or pls"


class OLS(Regression):
    """Its basis is the linear one, so the moments hold Cov(x, y). Its inference is classical."""

    title = "OLS Regression"

    def solve(self, cv: CrossValidation) -> tuple[PathFit, None]:
        data, inverse = cv.data, _inverse_root(cv.data)
        cross = data.moments().cross.T @ data.triangle / data.n
        return PathFit.of(data, inverse @ (inverse.T @ cross), np.zeros(1), 0), None

    def _inference(self, fitted: Fitted) -> tuple[ErrorSizes, StandardErrors, Array]:
        data = fitted.data
        ssr = data.frequencies @ data.response.errors(
            self.rule(fitted, "linear")(fitted.scores), data.y
        )
        return classical(fitted.fit.reduction, _inverse_root(data), float(ssr), data.n)

    def error_sizes(self, fitted: Fitted) -> ErrorSizes:
        return self._inference(fitted)[0]

    def standard_errors(self, fitted: Fitted) -> StandardErrors:
        if fitted.data.n <= fitted.data.p + 1:
            raise Unavailable("the fit leaves no residual degrees of freedom")
        return self._inference(fitted)[1]

    def covariance(self, fitted: Fitted) -> Array:
        return self._inference(fitted)[2]


def classical(
    fit: Reduction, inverse_root: Array, ssr: float, n: float
) -> tuple[ErrorSizes, StandardErrors, Array]:
    """Under equal, normal errors: Cov(ȳ, slopes) = (s²/n)·diag(1, Σ⁻¹)."""
    df = n - fit.varies.sum() - 1
    scale = ssr / df if df > 0 else np.nan
    covariance = block_diag(1.0, inverse_root @ inverse_root.T) * scale / n
    intercept = scale / n * (1 + np.square(fit.mean @ inverse_root).sum())
    variances = np.append(intercept, np.where(fit.varies, covariance.diagonal()[1:], np.nan))
    sizes = ErrorSizes(np.empty(0), np.empty(0), scale, df, 0.0)
    return sizes, StandardErrors(np.sqrt(variances)[:, None], df), covariance


def _inverse_root(data: Data) -> Array:
    """U with UU′ = Σ⁻¹, with zero rows for the constant columns."""
    if data.p > data.n - 1:
        raise Unavailable(
            f"OLS needs more rows than predictors, but n = {data.n:,.10g} and "
            f"p = {data.p:,}; {_REMEDY}."
        )
    root = covariance_root(data.moments(Detail.ROOT), _REMEDY)
    return embed(solve_upper(root, np.eye(len(root))), data.moments().varies)
