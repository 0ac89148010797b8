"""Ordinary least squares, from the triangular root of the predictors."""

import numpy as np
from scipy.linalg import block_diag

from ...data.dataset import Data
from ...inference.errors.influence import UnstructuredMetric
from ...inference.errors.intervals import ErrorSizes
from ...inference.errors.standard_errors import StandardErrors, centred_covariance, standard_errors
from ...numerics.checks import Unavailable
from ...numerics.covariance import covariance_root
from ...numerics.linalg import embed, solve_upper
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...prediction.predictor import Predictor
from ...selection.validation import CrossValidation
from ..estimator import Fitted
from ..pfc.unstructured import Unstructured
from .base import PathFit, Regression

_REMEDY = "use ridge, lasso or pls"


class OLS(Regression):
    """Its basis is the linear one, so the moments hold Cov(x, y).

    Its inference is classical, or with weights or groups the sandwich of the equal PFC fit.
    """

    title = "OLS Regression"

    def solve(self, cv: CrossValidation) -> tuple[PathFit, None]:
        data, inverse = cv.data, _inverse_root(cv.data)
        cross = data.moments().cross.T @ data.triangle / data.n
        return PathFit.of(data, inverse @ (inverse.T @ cross), np.zeros(1), 0), None

    def _classical(self, fitted: Fitted) -> tuple[ErrorSizes, StandardErrors, Array]:
        data, predictor = fitted.data, fitted.predictor()
        ssr = data.frequencies @ data.response.errors(predictor.from_scores(fitted.inputs), data.y)
        root = block_diag(_inverse_root(data), np.eye(data.ncovariates))
        return classical(predictor, root, float(ssr), data.n)

    def error_sizes(self, fitted: Fitted) -> ErrorSizes | None:
        return self._classical(fitted)[0] if fitted.data.is_plain else None

    def standard_errors(self, fitted: Fitted) -> StandardErrors:
        if not (data := fitted.data).is_plain:
            return standard_errors(data, Unstructured().estimate(data, 1), UnstructuredMetric)
        if data.n <= data.p + data.ncovariates + 1:
            raise Unavailable("the fit leaves no residual degrees of freedom")
        return self._classical(fitted)[1]

    def covariance(self, fitted: Fitted) -> Array:
        if not (data := fitted.data).is_plain:
            return centred_covariance(data, Unstructured().estimate(data, 1), UnstructuredMetric)
        return self._classical(fitted)[2]


def classical(
    predictor: Predictor, inverse_root: Array, ssr: float, n: float
) -> tuple[ErrorSizes, StandardErrors, Array]:
    """Under equal, normal errors: Cov(ȳ, slopes) = (s²/n)·diag(1, Σ⁻¹)."""
    root = block_diag(1.0, inverse_root)
    df = n - root.shape[1]
    scale = ssr / df if df > 0 else np.nan
    lengths = np.linalg.norm(predictor.uncentred(root.copy()), axis=1, keepdims=True)
    errors = StandardErrors(np.where(lengths, lengths * np.sqrt(scale / n), np.nan), df)
    return ErrorSizes(np.empty(0), np.empty(0), scale, df, 0.0), errors, root @ root.T * scale / n


def _inverse_root(data: Data) -> Array:
    """U with UU′ = Σ⁻¹, with zero rows for the constant columns."""
    if data.p + data.ncovariates > data.n - 1:
        raise Unavailable(
            f"OLS needs more rows than predictors, but n = {data.n:,.10g} and "
            f"p = {data.p + data.ncovariates:,}; {_REMEDY}."
        )
    root = covariance_root(data.moments(Detail.ROOT), _REMEDY)
    return embed(solve_upper(root, np.eye(len(root))), data.moments().varies)
