"""What a fit to censored times predicts: survival curves, and the quantiles of the time."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from ..data.bases import Linear
from ..data.censored import Censored
from ..inference.hypotheses.screening import marginal_tests
from ..numerics.checks import Unavailable
from ..numerics.record import Array, Matrix
from ..prediction.hazard import Hazard
from .distances import Distances, Measured
from .intervals import check_alpha
from .labels import as_response
from .summary import Summary, listed
from .uncertainty import UncertaintyResults

_LEVEL = 0.01
"""The false discovery rate among the predictors that are said to affect censoring."""


@dataclass(frozen=True)
class SurvivalPrediction(Distances):
    """What `get_prediction` returns for censored times.

    Attributes
    ----------
    risk : Series
    t2, q, outside : Series
        How far each row is from the training data, and whether that is over a limit.
    t2_limit, q_limit : float
    """

    risk: pd.Series
    _hazard: Hazard

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The risk, and the times that it implies. A time beyond the follow-up is inf.

        Returns
        -------
        DataFrame
            `risk`; `hazard_ratio` to a row of average risk; the `median` time; `obs_ci_lower` and
            `obs_ci_upper`, which hold the time with chance 1 − `alpha`; `t2`, `q` and `outside`.
        """
        risk, tail = self.risk.to_numpy(), check_alpha(alpha) / 2
        shares = {"median": 0.5, "obs_ci_lower": tail, "obs_ci_upper": 1 - tail}
        columns = {name: self._hazard.quantile(risk, share) for name, share in shares.items()}
        # All that is known of a lower limit beyond the follow-up is that it is no sooner.
        columns["obs_ci_lower"] = columns["obs_ci_lower"].clip(max=self._hazard.times[-1])
        columns = {"risk": risk, "hazard_ratio": self._hazard.ratios(risk), **columns}
        return self._after(pd.DataFrame(columns, self.risk.index))


class SurvivalResults(UncertaintyResults):
    """Adds survival curves. For any other response it defers to its base."""

    @property
    def concordance(self) -> float:
        """For censored times, Harrell's C in the training rows; otherwise NaN."""
        return self._score() if isinstance(self._response, Censored) else np.nan

    def predict_survival(
        self, data: Any = None, times: Any = None, method: str | None = None, *, adjust: Any = None
    ) -> pd.DataFrame:
        """For censored times, the chance of having had no event by each of some times.

        The curves come from proportional hazards in the held-out risk score, so the first call
        refits the model once for each fold.

        Parameters
        ----------
        data, method, adjust
            As for `predict`.
        times : float or array-like, optional
            The default is every time at which a training row had its event.

        Returns
        -------
        DataFrame
            A column for each time: NaN, with a warning, for one beyond the longest follow-up.
        """
        if not isinstance(self._response, Censored):
            remedy = "Write Surv(time, event) on the formula's left side, or use predict."
            raise self._response.refusal("predict_survival", "censored times", remedy)
        predictor = self.predictor(method)
        hazard = self._hazard(method or self.method)
        grid = pd.Index(np.unique(hazard.times) if times is None else np.ravel(times), name="time")
        if grid.dtype.kind not in "iuf" or not (grid >= 0).all():
            raise ValueError(f"times={times!r} must be numbers of at least 0, in the fit's unit.")
        if (grid > (end := hazard.times[-1])).any():
            message = f"No row was followed beyond {end:g}, so survival at {grid.max():g} is NaN."
            warnings.warn(message, stacklevel=2)
        return self._apply(predictor, partial(_curves, hazard, grid), data, adjust)

    def _add_header(self, summary: Summary, left: dict[str, Any], right: dict[str, Any]) -> None:
        if not isinstance(response := self._response, Censored):
            return super()._add_header(summary, left, right)
        super()._add_header(summary, left, {"Events": f"{response.events:.10g}", **right})
        if len(names := self._schema.names[self._censoring()]):
            summary.lead += (
                f"Censoring depends on {listed(names)}, which biases their slopes and tests. Move "
                "them to `adjust` to test the others, or end every row's follow-up at one time.",
            )

    def _censoring(self) -> Array:
        """The predictors that a weighted log-rank test ties to the time of censoring."""
        if self._derived.censoring is None:
            data, found = self._checked().data, np.empty(0, int)
            raw, varies = data.source or data, np.flatnonzero(self._fit.reduction.varies)
            with suppress(Unavailable):  # With too few censored rows, nothing depends on them.
                flipped = replace(raw, response=cast(Censored, raw.response).reversed())
                pvalues = marginal_tests(flipped.with_basis(Linear(), data.steps), True)[1][varies]
                found = varies[false_discovery_control(np.nan_to_num(pvalues, nan=1)) < _LEVEL]
            self._derived.censoring = found
        return self._derived.censoring

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        if isinstance(self._response, Censored):
            self._censoring()

    def _hazard(self, method: str) -> Hazard:
        self._require_held_out_errors(method)
        return self._derived.hazards[method]

    def _prediction(self, method: str, x: Matrix, values: Array, measured: Measured) -> Distances:
        if not isinstance(self._response, Censored):
            return super()._prediction(method, x, values, measured)
        risk = as_response(self._schema, values, measured[0].index)
        return SurvivalPrediction(*measured, risk, self._hazard(method))

    def _keep_held_out_errors(self, method: str, predicted: Array, rows: Array) -> None:
        if not isinstance(self._response, Censored):
            return super()._keep_held_out_errors(method, predicted, rows)
        data = self.model.data
        (times, events), weights = data.response.observed(data.y[rows]).T, data.frequencies[rows]
        self._derived.hazards[method] = Hazard.learn(predicted[:, 0], times, events, weights)


def _curves(hazard: Hazard, times: pd.Index, risk: Array, index: pd.Index | None) -> pd.DataFrame:
    return pd.DataFrame(hazard.survival(risk[:, 0], times.to_numpy()), index, times)
