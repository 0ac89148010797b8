"""Survival curves from a risk score: S(t | risk) = exp(−Λ(t)·exp(b·risk))."""

import numpy as np
from scipy.optimize import minimize_scalar

from ..numerics.linalg import reciprocal, weighted_mean
from ..numerics.record import Array, Record

_STEEPEST = 10.0
"""Per standard deviation of the risk. If it orders the times perfectly, b has no finite best."""


class Hazard(Record):
    """Cox's model with one covariate, and Breslow's Λ. statsmodels' own takes no weights."""

    centre: float
    slope: float
    times: Array
    """Those of the events, and then the end of follow-up."""
    cumulative: Array

    @classmethod
    def learn(cls, risk: Array, times: Array, events: Array, weights: Array) -> "Hazard":
        """From held-out risks. Those that rank worse than chance get b = 0: one curve for all."""
        centre = float(weighted_mean(risk, weights))
        scale = reciprocal(np.sqrt(weighted_mean(np.square(risk - centre)[:, None], weights)))[0]
        z, (grid, ranks) = (risk - centre) * scale, np.unique(times, return_inverse=True)
        deaths = np.bincount(ranks, weights * events)

        def at_risk(slope: float) -> Array:
            return np.bincount(ranks, weights * _ratios(slope * z))[::-1].cumsum()[::-1]

        def deviance(slope: float) -> float:
            return deaths @ np.log(at_risk(slope)) - slope * (weights * events) @ z

        slope = minimize_scalar(deviance, bounds=(0, _STEEPEST), options={"xatol": 1e-9}).x
        kept = np.append(np.flatnonzero(deaths), len(grid) - 1)
        cumulative = np.cumsum(deaths / at_risk(slope))
        return cls(centre, float(slope * scale), grid[kept], cumulative[kept])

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
    return np.exp(logs.clip(-300, 300))
