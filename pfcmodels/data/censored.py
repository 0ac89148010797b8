"""Right-censored times."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..numerics.checks import Unavailable
from ..numerics.concordance import discordance
from ..numerics.linalg import reciprocal
from ..numerics.record import Array
from .bases import Basis, BasisValues, Linear
from .responses import Tabulated


class Censored(Tabulated):
    """An outcome is (event, time), so that folds are stratified by the event.

    The target is the normal score z = Φ⁻¹(S(T)) of the true time T, with S from Kaplan and Meier:
    high for an early event. Where T is censored it is E[z | T > time]. If X | T has the mean
    μ + Γβz and censoring is independent, X given what was seen has the same Γβ on this target.
    """

    events: float = 0.0
    """How many there are in the rows in use."""
    holds = "censored times"
    loss_name, error_name = "mean sq. error of the score", "1 - concordance"
    score_name = "Concordance"

    @property
    def names(self) -> Sequence[str]:
        return ("normal score",)

    def learn(self, y: Array, weights: Array | None) -> Self:
        """S(T) is uniform: on [S(t), S(t−)] for an event at t, and on [0, S(t)] if censored there.

        On [a, b] the mean of Φ⁻¹ is (φ(Φ⁻¹a) − φ(Φ⁻¹b))/(b − a).
        """
        events, times = self.outcomes.T
        totals = np.bincount(y, weights, len(times))
        if not events @ totals:
            raise Unavailable(
                f"{self.name!r} has no event among the rows that train a fold. Use other folds."
            )
        ranks = np.unique(times, return_inverse=True)[1]
        at_risk = np.bincount(ranks, totals)[::-1].cumsum()[::-1]
        hazards = np.bincount(ranks, totals * events) * reciprocal(at_risk)
        survival = np.append(1, np.cumprod((1 - hazards).clip(0)))
        low = np.where(events, survival[ranks + 1], 0.0)
        high = np.where(events, survival[ranks], survival[ranks + 1])
        densities = np.exp(-np.square(ndtri([low, high])) / 2) / np.sqrt(2 * np.pi)
        scores = (densities[0] - densities[1]) * reciprocal(high - low)
        return replace(self, values=scores[:, None])

    def reversed(self) -> Self:
        """With censoring as the event. At one time, the true events come first."""
        events, times = self.outcomes.T
        order = 2 * np.unique(times, return_inverse=True)[1] - events
        return replace(self, outcomes=np.column_stack([1 - events, order]))

    def observed(self, y: Array) -> Array:
        """(time, event)."""
        return self.outcomes[y, ::-1]

    def strata(self, y: Array) -> Array:
        return self.outcomes[y, 0].astype(int)

    def errors(
        self, predicted: Array, y: Array, weights: Array | None = None, folds: Array | None = None
    ) -> Array:
        events, times = self.outcomes[y].T
        return discordance(predicted[:, 0], times, events, weights, folds)

    def evaluate(self, basis: Basis, y: Array, weights: Array | None) -> BasisValues:
        if isinstance(basis, Linear):
            return basis.evaluate(self.values[y, 0], weights)
        return super().evaluate(basis, y, weights)

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        return self.names if isinstance(basis, Linear) else super().basis_names(basis, y)

    def _columns(self, basis: Basis, y: Array, weights: Array | None) -> tuple[Array, list[str]]:
        """The event's indicator, and the basis of the score within each status."""
        is_event, scores = self.outcomes[y, 0] > 0, self.values[y, 0]
        weights = np.ones(len(y)) if weights is None else weights

        def within(rows: Array, label: str) -> dict[str, Array]:
            f, triangle = basis.evaluate(scores[rows], weights[rows])
            block = np.zeros((len(triangle), len(y)))
            block[:, rows] = (f @ triangle).T
            return {f"{label}: f{k + 1}": own for k, own in enumerate(block)}

        columns = within(is_event, "event")
        if not is_event.all():
            columns["event"] = 1.0 * is_event
            # A study that ends on one day leaves the censored rows nothing to tell them apart.
            with suppress(Unavailable):
                columns |= within(~is_event, "censored") if np.ptp(scores[~is_event]) else {}
        return np.column_stack(list(columns.values())), list(columns)
