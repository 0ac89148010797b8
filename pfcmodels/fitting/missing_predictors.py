"""What missing="model" changes in a fit."""

from dataclasses import KW_ONLY, replace
from typing import cast

import numpy as np

from ..data.completion import Completion, without_completion
from ..data.dataset import Data
from ..data.joint_completion import jointly_completed
from ..data.spectra import SpectralStep
from ..numerics.checks import Unavailable
from ..numerics.covariance import Covariance
from ..numerics.record import Array, Matrix
from ..prediction.predictor import Predictor
from ..prediction.reductions import LikelihoodFit, PFCFit
from .estimator import Fit, Fitted
from .pfc.diagonal import Diagonal
from .pfc.envelope import Envelope
from .pfc.factor import Factors
from .pfc.isotropic import Isotropic
from .pfc.shrunk import Shrunk
from .pfc.unstructured import Unstructured
from .reducer import Reducer

_PLAIN = (Isotropic, Diagonal, Unstructured, Envelope, Factors, Shrunk)
"""Those whose Γβ is meant to be unbiased, unlike sparse or Bayes loadings."""


class GappyFit(PFCFit):
    """Γ, β and Δ describe complete rows. All else describes rows as they are filled to predict."""

    _: KW_ONLY
    filled_signal: Array

    @property
    def signal(self) -> Array:
        return self.filled_signal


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
        reduction = replace(fit.reduction, llf=np.nan, nparams=None)
        fit = _with_unbiased(replace(fit, reduction=reduction), data)
    return replace(fitted, fit=fit)


def redraw(estimator: Reducer, ndir: int, data: Data) -> tuple[Array, Array, Array]:
    """What the bootstrap keeps of a fit to a resample, with Γ as `allowing_gaps` gives it."""
    gamma, directions, activity = estimator.redraw(ndir, data)
    own = _unbiased(estimator, data, gamma)
    return gamma if own is None else own.gamma, directions, activity


def _unbiased(estimator: Reducer, data: Data, gamma: Array) -> PFCFit | None:
    """The fit made again, from gaps that are completed with the response, and with Γ's signs."""
    is_sparse = isinstance(estimator, Shrunk) and estimator.sparsity
    if not data.has_gaps or type(estimator) not in _PLAIN or is_sparse:
        return None
    raw, steps = cast(Data, data.source), without_completion(data.steps)
    x, unseen = jointly_completed(raw, cast(Completion, data.steps[0]).count)
    try:
        fit = cast(PFCFit, estimator.estimate(replace(raw, x=x).prepared(steps), gamma.shape[1]))
    except Unavailable:
        return None  # A column has so few cells that the basis fits them exactly.
    if fit.gamma.shape != gamma.shape:
        return None
    # Steps on spectra change the columns, whose gaps are almost fixed by their neighbours anyway.
    if not any(isinstance(own, SpectralStep) for own in steps):
        fit = replace(fit, delta=_widened(fit, unseen, estimator))
    return fit.oriented(np.where((fit.gamma * gamma).sum(axis=0) < 0, -1.0, 1.0))


def _widened(fit: PFCFit, unseen: Covariance, estimator: Reducer) -> Covariance:
    """Δ plus the covariance that conditional means lack, in the same structure."""
    delta, variances = fit.delta, unseen.variances * fit.varies
    if isinstance(estimator, Unstructured):
        factor = np.hstack([delta.factor, unseen.factor])
        return Covariance(delta.diagonal + unseen.diagonal, factor)
    if isinstance(estimator, Isotropic):
        variances = variances[fit.varies].mean() * fit.varies
    return replace(delta, diagonal=delta.diagonal + variances)


def _with_unbiased(fit: Fit, data: Data) -> Fit:
    filled = cast(PFCFit, fit.reduction)
    if (own := _unbiased(cast(Reducer, fit.estimator), data, filled.gamma)) is None:
        return fit
    known = {name: getattr(filled, name) for name in filled.__dataclass_fields__}
    known |= {"gamma": own.gamma, "beta": own.beta, "delta": own.delta, "noise": filled.score_noise}
    reduction = GappyFit(**known, filled_signal=filled.signal)
    return replace(fit, reduction=reduction, beta=np.linalg.solve(data.triangle, own.beta.T).T)


def gap_variances(predictor: Predictor, x: Matrix, k: int) -> Array:
    """The variance that each row's missing cells add to the error of its predicted target k."""
    if predictor.steps and isinstance(step := predictor.steps[0], Completion):
        return step.variance(lambda rows: predictor(rows)[:, k], x)
    return np.zeros(x.shape[0])
