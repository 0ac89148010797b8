"""Several numeric responses, of which a row may lack some."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ..numerics.checks import Unavailable
from ..numerics.linalg import centred, observed_moments, weighted_mean
from ..numerics.record import Array
from .bases import Basis, Linear, independent_columns
from .responses import Tabulated, tabulate

_EM_STEPS = 30
"""Any completion from the responses alone leaves the tests valid, so it need not be exact."""


class Several(Tabulated):
    """The targets are the responses over their standard deviations, so that no unit matters.

    A gap holds its mean given the row's other responses. That leaves E[X | what was observed] in
    the span of Γ, with the same β. A fit fills the gaps better, from X: see
    `fitting.missing_responses`.
    """

    labels: tuple[str, ...]
    spreads: Array
    is_filled: bool = False
    """Whether `values` has its gaps filled from the predictors."""
    holds = "several responses"
    loss_name = "sum of MSE/variance"
    error_name = "mean squared error over each response's variance"
    score_name = "Mean R-squared"

    @property
    def names(self) -> Sequence[str]:
        return self.labels

    @property
    def scales(self) -> Array:
        return self.spreads

    def learn(self, y: Array, weights: Array | None) -> Self:
        if self.is_filled:
            return self
        values = self.outcomes / self.spreads
        if (gaps := self.gaps(y)) is not None:
            if (is_rare := (~gaps).sum(axis=0) < 3).any():
                raise Unavailable(
                    f"The response {self.labels[is_rare.argmax()]!r} is observed in fewer than 3 "
                    "of the rows that train the fit. Leave it out."
                )
            values[y] = _completed(values[y], weights)
        return replace(self, values=values)

    def filled(self, y: Array, cells: Array) -> tuple[Array, Self]:
        """The rows' new positions and the response, with these targets in its gaps, row by row."""
        values = self.outcomes[y] / self.spreads
        values[np.isnan(values)] = cells
        positions, table = tabulate(np.hstack([values, self.outcomes[y]]))
        values, outcomes = np.split(table, 2, axis=1)
        return positions, replace(self, outcomes=outcomes, values=values, is_filled=True)

    def gaps(self, y: Array) -> Array | None:
        gaps = np.isnan(self.outcomes)[y]
        return gaps if gaps.any() else None

    def errors(
        self, predicted: Array, y: Array, weights: Array | None = None, folds: Array | None = None
    ) -> Array:
        """Their mean counts each response alike, however often it was observed."""
        squares = np.square(predicted - self.outcomes[y] / self.spreads)
        shares = weighted_mean(1.0 * ~np.isnan(squares), weights)
        return np.nansum(squares[:, shares > 0] / shares[shares > 0], axis=1) / (shares > 0).sum()

    def decode(self, predicted: Array) -> Array:
        return predicted * self.spreads

    def floor(self, y: Array) -> Array:
        return np.where((self.outcomes[y] < 0).any(axis=0), -np.inf, 0.0)

    def _columns(self, basis: Basis, y: Array, weights: Array | None) -> tuple[Array, list[str]]:
        """The basis of each response, less any column that others determine, as in a mixture."""
        numbers = self.decode(self.values[y]) if self.is_filled else self.outcomes[y]
        if isinstance(basis, Linear):
            columns, names = self.decode(self.values[y]), list(self.labels)
        else:
            blocks, names = [], []
            for name, own in zip(self.labels, numbers.T, strict=True):
                rows = ~np.isnan(own)
                try:
                    f, triangle = basis.evaluate(
                        own[rows], None if weights is None else weights[rows]
                    )
                except Unavailable as error:
                    raise Unavailable(f"For {name!r}: {error}") from None
                blocks.append(np.full((len(own), len(triangle)), np.nan))
                blocks[-1][rows] = f @ triangle
                ends = basis.names(own[rows]) or [f"f{k + 1}" for k in range(len(triangle))]
                names += [f"{name}: {end}" for end in ends]
            columns = _completed(np.hstack(blocks), weights)
        kept = independent_columns(centred(columns, weights))
        return columns[:, kept], [names[k] for k in kept]


def _completed(columns: Array, weights: Array | None) -> Array:
    """Each NaN as its mean given the rest of its row, under the normal law that EM finds.

    With precision P and gaps m, the mean is −P_mm⁻¹·P_mo·z_o, and the covariance P_mm⁻¹.
    """
    gaps = np.isnan(columns)
    if not gaps.any():
        return columns
    weights = np.ones(len(columns)) if weights is None else weights
    level, scale = observed_moments(columns, weights)
    scale += np.finfo(float).tiny
    z, identity = np.where(gaps, 0.0, (columns - level) / scale), np.eye(len(level))
    codes, patterns = tabulate(1.0 * gaps)
    masks, totals = patterns[:, :, None] * patterns[:, None], np.bincount(codes, weights)
    unseen = identity * (weights @ gaps)
    for _ in range(_EM_STEPS):
        mean = weighted_mean(z, weights)
        # One further row's worth of independence keeps many responses in few rows invertible.
        scatter = ((z - mean).T * weights) @ (z - mean) + unseen + identity
        precision = np.linalg.inv(scatter / (weights.sum() + 1))
        given = np.linalg.inv(precision * masks + identity * (1 - masks)) * masks
        pull = (np.where(gaps, 0.0, z - mean) @ precision)[:, :, None]
        z = np.where(gaps, mean - (given[codes] @ pull)[:, :, 0], z)
        unseen = np.tensordot(totals, given, 1)
    return np.where(gaps, level + scale * z, columns)
