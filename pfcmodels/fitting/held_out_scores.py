"""The reduction of each row by a fit that did not see it, on the axes of the whole fit.

With many predictors, a fit's own rows separate in its reduction even if the response is noise.
"""

from functools import partial

import numpy as np

from ..numerics.linalg import regress, weighted_mean
from ..numerics.record import Array
from ..prediction.predictor import Predictor
from ..prediction.reductions import PFCFit
from ..prediction.rules import basis_predictor
from ..selection.validation import CrossValidation, Fold
from .estimator import Estimator, Fitted, refit
from .nonlinear.reduction import NonlinearFit


def held_out_scores(
    request: Estimator, fitted: Fitted, raw: CrossValidation
) -> tuple[Array, Array]:
    """The held-out rows and their scores. `raw` holds the rows as `request` was given them."""
    fit, known = fitted.fit.reduction, fitted.fit.held_out
    if known is not None and isinstance(fit, PFCFit):
        # Tuning left predictions of the basis, which are a linear map of the scores.
        to_basis = (
            fit.axes.T if isinstance(fit, NonlinearFit) else basis_predictor(fit, fitted.data)
        )
        return known.rows, known.predicted @ np.linalg.pinv(to_basis)
    return raw.scored, raw.gather(raw.map(partial(_aligned, request, fitted, raw.scored)))


def _aligned(request: Estimator, whole: Fitted, scored: Array, fold: Fold) -> Array:
    """A fold's axes differ in sign, scale and number. Its training rows tell how they match."""
    own, weights = refit(request, fold), fold.training.weights
    fit, raw = whole.fit, fold.training.source or fold.training
    target = Predictor(fit.steps, fit.reduction)(raw.x)
    new = Predictor(own.fit.steps, own.fit.reduction)(fold.x[np.isin(fold.test, scored)])
    centre, level = weighted_mean(own.scores, weights), weighted_mean(target, weights)
    return level + (new - centre) @ regress(own.scores - centre, target - level, weights)
