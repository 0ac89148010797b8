"""Principal components: isotropic PFC with one basis function per row."""

from dataclasses import replace
from typing import cast

import numpy as np

from ...data.dataset import Data
from ...numerics.covariance import Covariance, maximum
from ...numerics.linalg import leading_signs, thin_svd
from ...numerics.moments import Detail
from ...prediction.reductions import PFCFit
from ...prediction.rules import Rule, normal_rule
from ...selection.training_sets import whole_training
from ..estimator import Fit, Fitted
from ..reducer import Reducer
from .base import PFCEstimator
from .likelihood import isotropic_variance, mean_parameters


class Components(PFCEstimator):
    name, detail = "isotropic", Detail.TRACE

    def check(self, data: Data) -> None:
        super().check(data.require_in_memory("The basis cases()"))

    def most(self, data: Data) -> int:
        return min(len(data.y) - 1, data.p)

    def estimate(self, data: Data, ndir: int) -> PFCFit:
        """β is left empty: its columns are the rows' own scores."""
        m, p = data.moments(), data.p
        axes, lengths, _ = thin_svd(whole_training(data, data.targets).x.T)
        gamma, eigenvalues = axes[:, :ndir] * m.varies[:, None], lengths[:ndir] ** 2
        sigma2 = isotropic_variance(float(lengths @ lengths), eigenvalues.sum(), p)
        return PFCFit(
            mean=m.mean,
            directions=gamma,
            varies=m.varies,
            gamma=gamma,
            llf=maximum(m.n, p, p * np.log(sigma2)),
            nparams=mean_parameters(p, ndir, round(m.n) - 1) + 1,
            converged=True,
            beta=np.empty((ndir, 0)),
            delta=Covariance.independent(sigma2 * m.varies),
            eigenvalues=eigenvalues,
        )

    def finish(self, fit: Fit, data: Data) -> Fit:
        reduction = cast(PFCFit, fit.reduction)
        signs = leading_signs(reduction.scores(data.x).T)
        return replace(fit, reduction=reduction.oriented(signs))

    def rule(self, fitted: Fitted, method: str) -> Rule:
        fit = cast(PFCFit, fitted.fit.reduction)
        if method == "inverse" and fit.ndir:
            return normal_rule(fitted.scores, fit.score_noise, fitted.data)
        return Reducer.rule(self, fitted, method)
