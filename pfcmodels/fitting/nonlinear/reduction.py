"""A weighted average of predictions of the basis, cut to its leading directions."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Self

import numpy as np

from ...data.dataset import Data, features
from ...data.spectra import SNV, SavitzkyGolay
from ...numerics.blocks import Partitioned, centred_blocks, dense, spans
from ...numerics.checks import Unavailable
from ...numerics.covariance import Covariance, maximum
from ...numerics.linalg import (
    centred,
    descending_eigh,
    orthonormalise,
    reciprocal,
    thin_svd,
    unit_columns,
    weighted_cross,
    weighted_mean,
)
from ...numerics.moments import Detail
from ...numerics.record import Array, Matrix, Record
from ...prediction.reductions import PFCFit, Reduction
from ...prediction.rules import LinearRule, Rule
from .coordinates import SUMMARIES, WAVES, Columns
from .kernel import Surface
from .ridge import BLOCK


class Part(Record):
    """One fit's prediction of the centred basis: steps, scores, any link, and a linear map."""

    steps: tuple[SNV | SavitzkyGolay, ...]
    scorer: Surface | Reduction
    link: Rule | None
    to_basis: LinearRule

    def __call__(self, x: Array) -> Array:
        return self._from_scores(self.scorer.scores(features(self.steps, x)))

    def gradients(self, x: Array, axis: Array) -> Array:
        """Of self(x)·axis at each row, by the chain rule."""
        stages = [features(self.steps[:k], x) for k in range(len(self.steps) + 1)]
        mixtures = self._slopes_in_scores(stages[-1], axis)
        if isinstance(self.scorer, Surface):
            gradients = self.scorer.gradients(stages[-1], mixtures)
        else:
            gradients = mixtures @ self.scorer.directions.T
        for step, before in zip(self.steps[::-1], stages[-2::-1], strict=True):
            gradients = step.chain(before, gradients)
        return gradients

    def _slopes_in_scores(self, x: Array, axis: Array) -> Array:
        if self.link is None:
            return np.tile(self.to_basis.slopes @ axis, (len(x), 1))
        scores = self.scorer.scores(x)
        # A link has few arguments, so central differences cost little.
        widths = 1e-3 * np.ptp(scores, axis=0)
        rises = [
            self._from_scores(scores + h) - self._from_scores(scores - h) for h in np.diag(widths)
        ]
        return (np.array(rises) @ axis).T * reciprocal(2 * widths)

    def _from_scores(self, scores: Array) -> Array:
        return self.to_basis(scores if self.link is None else self.link(scores))


class NonlinearFit(PFCFit):
    """The scores are R(x) = Σ shareₖ·partₖ(x) @ axes, which is not linear in x.

    `directions` summarise R: column k is the leading eigenvector of the mean outer product of
    the gradients of Rₖ, in standard units. `gamma` spans Cov(x, R), as it does in a linear fit.
    `beta`, a diagonal `delta` and `llf` describe the predictors' regression on the basis within
    that span, and play no part in prediction.
    """

    _: KW_ONLY
    parts: tuple[Part, ...]
    shares: Array
    axes: Array
    gradient: Array
    """p × d: the mean gradient of each score."""
    steepness: Array
    """p × d: the root mean square gradient, which counts slopes that cancel in the mean."""

    @property
    def slopes(self) -> Array:
        return self.gradient

    @property
    def slope_sizes(self) -> Array:
        return self.steepness

    def oriented(self, signs: Array) -> Self:
        return replace(
            super().oriented(signs), axes=self.axes * signs, gradient=self.gradient * signs
        )

    def scores(self, x: Matrix) -> Array:
        if isinstance(x, Partitioned):
            return np.concatenate(x.map(self.scores))
        return _average(self.parts, self.shares, x) @ self.axes

    def standardized(self, spreads: Array) -> Array:
        """The directions per standard deviation of each predictor, as long as the gradients."""
        lengths = np.linalg.norm(self.steepness * spreads[:, None], axis=0)
        return unit_columns(self.directions * spreads[:, None]) * lengths

    def concealed(self, rows: int) -> Self:
        # Principal axes can span the rows too, but only a fit with landmarks has them.
        if any(own.landmarks.size for own in self._surfaces):
            raise Unavailable(
                "This kernel fit predicts from training rows that it keeps, so they cannot be "
                'removed. Fit with features="additive" or "linear", which keep none.'
            )
        # Each curve gives as many equations in its predictor's values as it has coefficients.
        curves = sum(own.coefficients.shape[1] for own in self._surfaces) * (1 + len(WAVES))
        if rows <= SUMMARIES + curves and any(own.is_curved.any() for own in self._tables):
            raise Unavailable(
                f"This additive fit keeps {SUMMARIES + curves} numbers for each predictor, which "
                f'could rebuild its {rows} training rows. Fit with features="linear", or save '
                "with the rows."
            )
        return super().concealed(rows)

    def require_no_row(self, x: Matrix) -> None:
        """Refuse if the predictors' quantiles spell out one of these rows."""
        blocks = (dense(x[span]) for span in spans(x.shape[0], BLOCK))
        if any(own.reveals(block) for block in blocks for own in self._tables):
            raise Unavailable(
                "This additive fit keeps each predictor's range and quantiles, and one training "
                "row sets them for most predictors, so that it could be read back. Fit with "
                'features="linear", or save with the rows.'
            )

    @property
    def _surfaces(self) -> list[Surface]:
        return [own.scorer for own in self.parts if isinstance(own.scorer, Surface)]

    @property
    def _tables(self) -> list[Columns]:
        return [own.coordinates for own in self._surfaces if isinstance(own.coordinates, Columns)]


def nonlinear_fit(
    parts: Sequence[Part], shares: Array, data: Data, rows: Array, ndir: int
) -> NonlinearFit:
    """The reduction, described from some of the training rows."""
    m, x, weights = data.moments(Detail.DIAGONAL), dense(data.x[rows]), data.frequencies[rows]
    predicted = centred(_average(parts, shares, x), weights)
    values, axes = descending_eigh(weighted_cross(predicted, predicted, weights))
    values, axes = values[:ndir], axes[:, :ndir]

    spreads, summaries = np.sqrt(m.variances), []
    for axis in axes.T:
        gradients = sum(s * part.gradients(x, axis) for s, part in zip(shares, parts, strict=True))
        summaries.append(_summarised(np.asarray(gradients), weights, spreads))
    directions, gradient, steepness = np.transpose(summaries, (1, 2, 0))

    moved = sum(
        b.T @ (predicted[k] @ axes * weights[k, None]) for k, b in centred_blocks(x, m.mean)
    )
    gamma = orthonormalise(np.asarray(moved))[0]
    gamma = np.pad(gamma, [(0, 0), (0, ndir - gamma.shape[1])])
    beta = gamma.T @ m.slopes.T
    # Var(x − Γβf) for a whitened f. An exact fit would have an infinite likelihood.
    means = gamma @ beta
    left = np.maximum(
        m.variances + (means * (means - 2 * m.slopes.T)).sum(axis=1), 1e-12 * m.variances
    )
    return NonlinearFit(
        mean=m.mean,
        directions=unit_columns(directions),
        varies=m.varies,
        gamma=gamma,
        llf=maximum(data.n, data.p, np.log(left[m.varies]).sum()),
        nparams=None,
        converged=True,
        eigenvalues=values,
        beta=beta,
        delta=Covariance.independent(left * m.varies),
        parts=tuple(parts),
        shares=shares,
        axes=axes,
        gradient=gradient,
        steepness=steepness,
    )


def _average(parts: Sequence[Part], shares: Array, x: Matrix) -> Array:
    """Σ shareₖ·partₖ(x), with NaN in a row that is not finite."""
    values = np.full((x.shape[0], len(parts[0].to_basis.intercept)), np.nan)
    for span in spans(x.shape[0], BLOCK):
        block = dense(x[span])
        whole = np.isfinite(block).all(axis=1)
        values[span][whole] = np.tensordot(shares, [part(block[whole]) for part in parts], 1)
    return values


def _summarised(gradients: Array, weights: Array, spreads: Array) -> tuple[Array, Array, Array]:
    """One score's leading direction, mean gradient and root mean square gradient."""
    gradients = gradients * (spreads > 0)
    mean = weighted_mean(gradients, weights)
    leading = thin_svd(gradients * spreads * np.sqrt(weights)[:, None])[2][0]
    leading = leading * np.copysign(1, leading @ (mean * spreads)) * reciprocal(spreads)
    return leading, mean, np.sqrt(weighted_mean(gradients**2, weights))
