"""The regression in which a fit's rows have their leverage."""

import numpy as np

from ..data.bases import Linear
from ..data.responses import Numbers
from ..inference.errors.leverage import Sway, sway
from ..numerics.blocks import dense
from ..numerics.record import Array
from .estimator import Fitted
from .linear.ols import OLS
from .pfc.unstructured import Unstructured


def is_least_squares(fitted: Fitted) -> bool:
    """Whether its predictions are those of the least-squares regression on every predictor."""
    fit, data = fitted.fit, fitted.data
    if not isinstance(data.response, Numbers) or fit.method != "linear" or not fit.reduction.ndir:
        return False
    is_equal = type(fit.estimator) is Unstructured and isinstance(data.basis, Linear)
    return is_equal or isinstance(fit.estimator, OLS)


def sway_of(fitted: Fitted, residuals: Array) -> Sway:
    """On the predictors if the fit is least squares, and otherwise on the reduction."""
    data, design = fitted.data, fitted.inputs
    if is_least_squares(fitted) and data.in_memory:
        design = np.hstack([dense(data.x), design[:, fitted.fit.reduction.ndir :]])
    return sway(design, residuals, data)
