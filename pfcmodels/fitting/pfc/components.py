"""Principal components: isotropic PFC with one basis function per row."""

import numpy as np

from ...data.dataset import Data
from ...numerics.covariance import Covariance
from ...numerics.linalg import thin_svd
from ...selection.training_sets import trainings
from .likelihood import PFCFit, isotropic_variance, maximum, mean_parameters


def principal_components(data: Data, ndirs: list[int]) -> list[PFCFit]:
    """The fit for each dimension. β is left empty: its columns are the rows' own scores."""
    m = data.moments_at_hand()
    training = next(trainings(data, data.targets, None))
    axes, lengths, _ = thin_svd(training.x.T)
    p, fits = int(m.varies.sum()), []
    for ndir in ndirs:
        gamma, eigenvalues = axes[:, :ndir] * m.varies[:, None], lengths[:ndir] ** 2
        sigma2 = isotropic_variance(float(lengths @ lengths), eigenvalues.sum(), p)
        fit = PFCFit(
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
        fits.append(fit)
    return fits
