"""What the estimators estimate: a linear map from the features to a few scores."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..numerics.blocks import project
from ..numerics.checks import Unavailable
from ..numerics.covariance import Covariance
from ..numerics.linalg import reciprocal
from ..numerics.record import Array, Matrix, Record


class Reduction(Record):
    """What every model estimates: scores are (x − mean) @ directions."""

    mean: Array
    directions: Array
    varies: Array

    @property
    def ndir(self) -> int:
        return self.directions.shape[1]

    @property
    def strengths(self) -> Array:
        """How much each direction counts."""
        return np.ones(self.ndir)

    @property
    def slopes(self) -> Array:
        """Of each score in each predictor, on average over the rows if they vary."""
        return self.directions

    @property
    def slope_sizes(self) -> Array:
        """Up to sign, the root mean square of those slopes over the rows."""
        return self.directions

    def scores(self, x: Matrix) -> Array:
        return project(x, self.mean, self.directions)

    def importance(self, spreads: Array, score_variances: Array) -> Array:
        """sd(wⱼxⱼ)/sd(w′x), as a root mean square over directions, weighted by their strengths."""
        shares = self.strengths * reciprocal(score_variances * self.strengths.sum())
        return spreads * np.sqrt(np.square(self.slope_sizes) @ shares)

    def concealed(self, rows: int) -> Self:
        """Without any part from which one of that many training rows could be rebuilt.

        When p ≥ n, a basis of the rows' span gives a whole row from n of its entries.
        """
        if rows - 1 <= self.ndir < self.varies.sum():
            raise Unavailable(
                f"The {self.ndir} directions span the training rows, and could rebuild them. "
                "Fit fewer directions, or save with the rows."
            )
        return self


class LikelihoodFit(Reduction):
    gamma: Array
    llf: float
    nparams: int | None
    """None unless `llf` is a maximum of the likelihood."""
    converged: bool
    eigenvalues: Array

    @property
    def strengths(self) -> Array:
        return self.eigenvalues.clip(0)

    @property
    def kept(self) -> Array:
        """Per predictor: whether it has a part in the fit."""
        return self.varies

    def criterion(self, name: str, n: float) -> float:
        """AIC or BIC; NaN for a fit that does not maximise a likelihood."""
        if self.nparams is None:
            return np.nan
        return float(-2 * self.llf + self.nparams * (2 if name == "aic" else np.log(n)))


class BasisFit(LikelihoodFit):
    """The predictors' natural parameters are μ + Γβf(y)."""

    beta: Array
    """In the coordinates of the f that the moments were given."""

    def oriented(self, signs: Array) -> Self:
        """The same fit with each direction times its sign."""
        gamma, directions = self.gamma * signs, self.directions * signs
        return replace(self, gamma=gamma, directions=directions, beta=self.beta * signs[:, None])


class PFCFit(BasisFit):
    delta: Covariance
    inclusion: Array | None = None
    """Whether a sparse fit kept each predictor."""
    noise: Array | None = None
    """The covariance of the scores given y that predictions should assume, if not Δ's own."""
    is_concealed: bool = False
    """Whether `delta` holds only the diagonal of Δ."""

    @property
    def signal(self) -> Array:
        """The scores' mean is signal·f."""
        return self.directions.T @ self.gamma @ self.beta

    @property
    def score_noise(self) -> Array:
        return self.delta.between(self.directions) if self.noise is None else self.noise

    @property
    def kept(self) -> Array:
        return self.varies if self.inclusion is None else self.inclusion

    def oriented(self, signs: Array) -> Self:
        noise = None if self.noise is None else self.noise * signs * signs[:, None]
        return replace(super().oriented(signs), noise=noise)

    def concealed(self, rows: int) -> Self:
        fit = super().concealed(rows)
        if not self.varies.sum() >= rows < 2 * self.delta.factor.shape[1]:
            return fit
        return replace(fit, delta=Covariance.independent(self.delta.variances), is_concealed=True)
