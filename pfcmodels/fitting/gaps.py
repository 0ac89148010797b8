"""What missing="model" changes in a fit."""

from dataclasses import replace

import numpy as np

from ..data.completion import Completion
from ..numerics.record import Array, Matrix
from ..prediction.predictor import Predictor
from ..prediction.reductions import LikelihoodFit
from .estimator import Fitted


def allowing_gaps(fitted: Fitted) -> Fitted:
    """The fit with a `Completion` as its first step, and no likelihood of filled cells.

    Complete rows are fitted with no such step, so that the results are the ordinary ones. They
    gain it here, for new rows.
    """
    fit, data = fitted.fit, fitted.data
    if not data.has_gaps:
        raw = data.source or data
        step = Completion(raw.x.shape[1] - data.x.shape[1]).learn(raw)
        fit = replace(fit, steps=(replace(step), *fit.steps))
    elif isinstance(fit.reduction, LikelihoodFit):
        fit = replace(fit, reduction=replace(fit.reduction, llf=np.nan, nparams=None))
    return replace(fitted, fit=fit)


def gap_variances(predictor: Predictor, x: Matrix, k: int) -> Array:
    """The variance that each row's missing cells add to the error of its predicted target k."""
    if predictor.steps and isinstance(step := predictor.steps[0], Completion):
        return step.variance(lambda rows: predictor(rows)[:, k], x)
    return np.zeros(x.shape[0])
