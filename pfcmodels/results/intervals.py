"""What `get_prediction` returns for numbers and for classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..inference.errors.intervals import ErrorSizes
from ..numerics.checks import check_number
from .distances import Distances


class _Limits(pd.DataFrame):
    """Labelled limits that also index as statsmodels' array does: `limits[:, 0]`."""

    def __getitem__(self, key: Any) -> Any:
        return self.to_numpy()[key] if isinstance(key, tuple) else super().__getitem__(key)


@dataclass(frozen=True)
class Prediction(Distances):
    """What `get_prediction` returns, as in statsmodels.

    Attributes
    ----------
    predicted_mean : Series
    se_mean : Series
        NaN where the fit has no valid standard errors.
    t2, q, outside : Series
        How far each row is from the training data, and whether that is over a limit.
    t2_limit, q_limit : float
    """

    predicted_mean: pd.Series
    se_mean: pd.Series
    _df: float
    _errors: ErrorSizes
    _floor: float | None = None
    _unseen: Any = 0.0
    """For each row, the variance from missing cells that `_errors` and `se_mean` leave out."""

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """An interval for each row.

        Parameters
        ----------
        obs : bool
            Whether it is for a new response, rather than for the mean prediction.
        alpha : float
            It covers 1 − alpha.

        Returns
        -------
        DataFrame
            `lower` and `upper`.
        """
        alpha, se, mean = check_alpha(alpha), self.se_mean.to_numpy(), self.predicted_mean
        if obs:
            half = self._errors.half_width(alpha, mean.to_numpy(), se)
            half = np.hypot(half, ndtri(alpha / 2) * np.sqrt(self._unseen))
        else:
            half = stdtrit(self._df, 1 - alpha / 2) * se
        limits = mean.to_numpy()[:, None] + np.outer(half, [-1, 1])
        if self._floor is not None:
            limits = np.maximum(limits, self._floor)
        return _Limits(limits, mean.index, ["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Both intervals, which cover 1 − `alpha`.

        Returns
        -------
        DataFrame
            `mean`, `mean_se`, the `lower` and `upper` ends of `mean_ci` and `obs_ci`, and `t2`,
            `q` and `outside`.
        """
        limits = [self.conf_int(obs, alpha) for obs in (False, True)]
        ends = [f"{kind}_ci_{end}" for kind in ("mean", "obs") for end in ("lower", "upper")]
        values = np.column_stack([self.predicted_mean, self.se_mean, *limits])
        return self._after(pd.DataFrame(values, self.q.index, ["mean", "mean_se", *ends]))


@dataclass(frozen=True)
class Predictions(Distances):
    """What `get_prediction` returns for several responses. Index it by name for one `Prediction`.

    Each interval is for its own response, and not for all of them at once.

    Attributes
    ----------
    t2, q, outside : Series
        How far each row is from the training data, and whether that is over a limit.
    t2_limit, q_limit : float
    """

    _each: dict[str, Prediction]

    def __getitem__(self, name: str) -> Prediction:
        return self._each[name]

    @property
    def predicted_mean(self) -> pd.DataFrame:
        """A column for each response."""
        return self._joined(lambda own: own.predicted_mean)

    @property
    def se_mean(self) -> pd.DataFrame:
        """NaN where the fit has no valid standard errors."""
        return self._joined(lambda own: own.se_mean)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """As for one response.

        Returns
        -------
        DataFrame
            `lower` and `upper` under each response's name.
        """
        return self._joined(lambda own: pd.DataFrame(own.conf_int(obs, alpha)))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Both intervals, which cover 1 − `alpha`.

        Returns
        -------
        DataFrame
            The columns of one response's table under each name, and `t2`, `q` and `outside`.
        """
        distances = super().summary_frame()
        distances.columns = pd.MultiIndex.from_product([distances.columns, [""]])
        each = self._joined(lambda own: own.summary_frame(alpha).iloc[:, : -distances.shape[1]])
        return pd.concat([each, distances], axis=1)

    def _joined(self, part: Callable[[Prediction], Any]) -> pd.DataFrame:
        return pd.concat({name: part(own) for name, own in self._each.items()}, axis=1)


@dataclass(frozen=True)
class ClassPrediction(Distances):
    """What `get_prediction` returns for a class response.

    Attributes
    ----------
    predicted : Series
        The labels.
    probabilities : DataFrame
        A column for each class; none under the linear rule.
    t2, q, outside : Series
        How far each row is from the training data, and whether that is over a limit.
    t2_limit, q_limit : float
    """

    predicted: pd.Series
    probabilities: pd.DataFrame

    def summary_frame(self) -> pd.DataFrame:
        """A table of `predicted`, `P(label)` for each class, `t2`, `q` and `outside`."""
        table = self.probabilities.rename(columns=lambda label: f"P({label})")
        table.insert(0, "predicted", self.predicted.array)
        return self._after(table.rename_axis(columns=None))


def check_alpha(alpha: float) -> float:
    return check_number("alpha", alpha, 1e-12, 1 - 1e-12)
