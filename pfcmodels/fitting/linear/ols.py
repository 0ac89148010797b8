"""Ordinary least squares, from the triangular root of the predictors."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from ...data.censored import Censored
from ...data.dataset import Data
from ...inference.errors.influence import UnstructuredMetric
from ...inference.errors.intervals import ErrorSizes
from ...inference.errors.standard_errors import StandardErrors, centred_covariance, standard_errors
from ...numerics.checks import Unavailable
from ...numerics.covariance import covariance_root
from ...numerics.linalg import embed, solve_upper, weighted_cross
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...prediction.predictor import Predictor
from ...prediction.reductions import PFCFit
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

    def check_response(self, data: Data) -> None:
        if isinstance(data.response, Censored):
            remedy = 'Use pfc() with structure="unstructured".'
            raise data.response.refusal("OLS", "observed numbers", remedy)
        super().check_response(data)

    def solve(self, cv: CrossValidation) -> tuple[PathFit, None]:
        data, inverse = cv.data, _inverse_root(cv.data)
        cross = data.moments().cross.T @ weighted_cross(data.f, data.targets, data.weights) / data.n
        slopes = inverse @ (inverse.T @ cross)
        return PathFit.of(
            data, slopes[:, None] if slopes.shape[1] > 1 else slopes, np.zeros(1), 0
        ), None

    def _classical(self, fitted: Fitted) -> tuple[list[ErrorSizes], StandardErrors, Array]:
        data, predictor = fitted.data, fitted.predictor()
        residuals = data.response.targets(data.y) - predictor.from_scores(fitted.inputs)
        root = block_diag(_inverse_root(data), np.eye(data.ncovariates))
        ssr = data.frequencies @ residuals**2
        return classical(predictor, root, ssr, data.n, data.response.scales)

    def error_sizes(self, fitted: Fitted) -> Sequence[ErrorSizes]:
        is_classical = fitted.data.is_plain and fitted.fit.filled is None
        return self._classical(fitted)[0] if is_classical else ()

    def standard_errors(self, fitted: Fitted) -> StandardErrors:
        if not (data := fitted.data).is_plain:
            return standard_errors(data, _equal_fit(data), UnstructuredMetric)
        if data.n <= data.p + data.ncovariates + 1:
            raise Unavailable("the fit leaves no residual degrees of freedom")
        return self._classical(fitted)[1]

    def covariance(self, fitted: Fitted) -> Array:
        if not (data := fitted.data).is_plain:
            return centred_covariance(data, _equal_fit(data), UnstructuredMetric)
        return self._classical(fitted)[2]


def classical(
    predictor: Predictor, inverse_root: Array, ssr: Array, n: float, scales: Array
) -> tuple[list[ErrorSizes], StandardErrors, Array]:
    """Under equal, normal errors: Cov(ȳ, slopes) = (s²/n)·diag(1, Σ⁻¹), for each target."""
    root = block_diag(1.0, inverse_root)
    df = n - root.shape[1]
    variances = ssr / (df if df > 0 else np.nan)
    lengths = np.linalg.norm(predictor.uncentred(root.copy()), axis=1, keepdims=True)
    errors = StandardErrors(np.where(lengths, lengths * np.sqrt(variances / n), np.nan), df)
    sizes = [
        ErrorSizes(np.empty(0), np.empty(0), float(own), df, 0.0) for own in variances * scales**2
    ]
    return sizes, errors, np.multiply.outer(variances.squeeze() / n, root @ root.T)


def _equal_fit(data: Data) -> PFCFit:
    return Unstructured().estimate(data, data.f.shape[1])


def _inverse_root(data: Data) -> Array:
    """U with UU′ = Σ⁻¹, with zero rows for the constant columns."""
    if data.p + data.ncovariates > data.n - 1:
        raise Unavailable(
            f"OLS needs more rows than predictors, but n = {data.n:,.10g} and "
            f"p = {data.p + data.ncovariates:,}; {_REMEDY}."
        )
    root = covariance_root(data.moments(Detail.ROOT), _REMEDY)
    return embed(solve_upper(root, np.eye(len(root))), data.moments().varies)
