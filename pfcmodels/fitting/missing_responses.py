"""Several responses, of which some rows lack some."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..data.bases import Linear
from ..data.dataset import Data
from ..data.several import Several
from ..numerics.record import Array
from ..prediction.reductions import BasisFit
from ..selection.folds import Plan
from .estimator import Estimator, Fit, Fitted
from .linear.ols import OLS
from .nonlinear.estimator import Nonlinear
from .pfc.automatic import Automatic
from .pfc.suited import Suited
from .pfc.unstructured import Unstructured
from .reducer import BY_LIKELIHOOD, Reducer


class Filling(Estimator):
    """Each gap takes the prediction of a fit to that response alone, and then all are fitted.

    Least squares on the filled rows is least squares on each response's own rows (Yates, 1933).
    """

    inner: Estimator
    title = "A fit with missing responses"

    def check(self, data: Data) -> None:
        self.inner.check(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        inner, raw = self.inner, (data.source or data).require_in_memory(self.title)
        if (gaps := raw.response.gaps(raw.y)) is None:
            return inner.fit(data, plan)
        if isinstance(inner, Reducer) and inner.ndir in BY_LIKELIHOOD:
            # Filled responses depend on x even where the true ones do not.
            inner = replace(inner, ndir=inner.fit(data, plan).fit.reduction.ndir)
        cells, pilot = np.zeros(gaps.shape), _pilot(inner)
        for k in np.flatnonzero(gaps.any(axis=0)).tolist():
            rows = np.flatnonzero(~gaps[:, k])
            pilot.check(own := raw.as_number(k).take(rows).with_basis(Linear(), data.steps))
            predictor = pilot.fit(own, plan.within(rows)).predictor()
            cells[gaps[:, k], k] = predictor(raw.x[gaps[:, k]])[:, 0] / raw.response.scales[k]
        inner.check(completed := filled(data, cells[gaps]))
        fitted = inner.fit(completed, plan)
        fit = _without_fills(fitted.fit, fitted.data, data)
        return replace(fitted, fit=replace(fit, filled=cells[gaps]))


def filling(estimator: Estimator, data: Data) -> Estimator:
    return estimator if data.response.gaps(data.y) is None else Filling(estimator)


def filled(data: Data, cells: Array) -> Data:
    """The rows with these targets in their gaps."""
    raw = data.source or data
    y, response = cast(Several, raw.response).filled(raw.y, cells)
    return replace(raw, y=y, response=response).with_basis(data.basis, data.steps)


def _pilot(request: Estimator) -> Estimator:
    """One that predicts at least as well as the request, and needs no setting of the user's."""
    match request:
        case OLS():
            return request
        case Unstructured():
            return Unstructured()
        case Automatic():
            return Automatic()
        case Nonlinear():
            return replace(request, ndir=None, linear=request.linear and Automatic())
    return Suited()


def _without_fills(fit: Fit, completed: Data, data: Data) -> Fit:
    """Fills lie on the regression, which would inflate β and the likelihood.

    So β comes from the predictors' slopes on the responses that were seen, within the fitted Γ.
    """
    if not isinstance(reduction := fit.reduction, BasisFit):
        return fit
    seen, beta = data.with_basis(completed.basis), fit.beta
    if beta is not None and len(seen.triangle) == beta.shape[1]:
        beta = reduction.gamma.T @ np.linalg.solve(seen.triangle, seen.moments().cross / seen.n).T
    return replace(fit, reduction=replace(reduction, llf=np.nan, nparams=None), beta=beta)
