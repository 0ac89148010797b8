"""Survival curves from a risk score: S(t | risk) = exp(−Λ(t)·exp(b·risk))."""

import numpy as np
from scipy.optimize import minimize_scalar

from ..numerics.linalg import reciprocal, weighted_mean
from ..numerics.quantiles import weighted_quantiles
from ..numerics.record import Array, Record

_STEEPEST = 10.0
"""Per standard deviation of the risk. If it orders the times perfectly, b has no finite best."""
_TAIL = 0.01
"""Risks beyond this quantile are pulled in to it, since one wild row would flatten every curve."""
_STEPS = 8
"""The start is exact to second order in hr, and convergence is quadratic."""


class Hazard(Record):
    """Proportional hazards in one covariate, for times that may be tied (Prentice and Gloeckler).

    A row at risk at the k-th time has its event with chance 1 − exp(−hₖr), where r = exp(b·risk).
    At b = 0 that gives the Kaplan–Meier curve. statsmodels' Cox model takes no weights.
    """

    centre: float
    slope: float
    times: Array
    """Those of the events, and then the end of follow-up."""
    cumulative: Array

    @classmethod
    def learn(cls, risk: Array, times: Array, events: Array, weights: Array) -> "Hazard":
        """From held-out risks. Those that rank worse than chance get b = 0: one curve for all."""
        risk = risk.clip(*weighted_quantiles(risk, weights, np.array([_TAIL, 1 - _TAIL])))
        centre = float(weighted_mean(risk, weights))
        scale = reciprocal(np.sqrt(weighted_mean(np.square(risk - centre)[:, None], weights)))[0]
        z, is_event = (risk - centre) * scale, events > 0
        grid, places = np.unique(times[is_event], return_inverse=True)
        # How many of those times each row is known to have outlived.
        outlived, own = np.searchsorted(grid, times, "right") - is_event, weights[is_event]

        def solve(slope: float) -> tuple[float, Array]:
            """−log-likelihood at the best h, where Σ wr/(exp(hr) − 1) over the events is Σ wr
            over the survivors. The left side is log-convex, so Newton's steps rise to the root."""
            r = _ratios(slope * z)
            survivors = np.bincount(outlived, weights * r, len(grid) + 1)[::-1].cumsum()[::-1][1:]
            r, is_last = r[is_event], survivors == 0
            survivors[is_last] = 1.0
            h = np.bincount(places, own) / (survivors + np.bincount(places, own * r) / 2)
            for _ in range(_STEPS):
                odds = 1 / np.expm1((h[places] * r).clip(max=300))
                left = np.bincount(places, own * r * odds)
                h += (
                    np.log(left / survivors)
                    * left
                    / np.bincount(places, own * r**2 * odds * (1 + odds))
                )
            spent = h[~is_last] @ survivors[~is_last]
            h[is_last] = np.inf
            return spent - own @ np.log(-np.expm1(-h[places] * r)), h

        options = {"xatol": 1e-8}
        slope = minimize_scalar(lambda b: solve(b)[0], bounds=(0, _STEEPEST), options=options).x
        cumulative = solve(slope)[1].cumsum()
        ends = np.append(grid, times.max()), np.append(cumulative, cumulative[-1])
        return cls(centre, float(slope * scale), *ends)

    def ratios(self, risk: Array) -> Array:
        """The hazard over that of a row of average risk."""
        return _ratios(self.slope * (risk - self.centre))

    def survival(self, risk: Array, times: Array) -> Array:
        """Rows × times. The data say nothing of times beyond their follow-up, which get NaN."""
        cumulative = np.append(0, self.cumulative)[np.searchsorted(self.times, times, "right")]
        is_known = times <= self.times[-1]
        return np.exp(-np.outer(self.ratios(risk), np.where(is_known, cumulative, np.nan)))

    def quantile(self, risk: Array, share: float) -> Array:
        """When that share of such rows has had the event; inf if not within the follow-up."""
        places = np.searchsorted(self.cumulative, -np.log1p(-share) / self.ratios(risk))
        return np.where(np.isnan(risk), np.nan, np.append(self.times, np.inf)[places])


def _ratios(logs: Array) -> Array:
    return np.exp(logs.clip(-100, 100))
