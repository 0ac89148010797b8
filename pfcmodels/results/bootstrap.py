"""Labelled bootstrap draws."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from ..inference.bootstrap import Draws
from ..numerics.checks import check_choice, check_number


class BootstrapResults:
    """Refits to resampled rows. Each direction's sign is aligned with the original fit's.

    Attributes
    ----------
    gamma, directions : ndarray
        Resamples × p × d.
    angles : Series
        The largest principal angle between each resample's reduction and the fit's, in degrees.
    selection_frequency : Series
        How often each predictor was kept; for a Bayes fit, its mean `prob_active`.
    nfailed : int
        Resamples that could not be fitted, and are left out.
    """

    def __init__(self, gamma: pd.DataFrame, directions: pd.DataFrame, draws: Draws) -> None:
        self._estimates, self._draws = {"gamma": gamma, "directions": directions}, draws
        self.gamma, self.directions = draws.gamma, draws.directions
        self.angles = pd.Series(draws.angles, name="degrees")
        self.selection_frequency = pd.Series(draws.inclusion, gamma.index, name="selected")
        self.nfailed = draws.failed

    def summary_frame(self, alpha: float = 0.05, which: str = "gamma") -> pd.DataFrame:
        """Estimates with their standard errors and percentile intervals.

        Parameters
        ----------
        alpha : float
            The intervals cover 1 − alpha.
        which : {"gamma", "directions"}

        Returns
        -------
        DataFrame
            `estimate`, `se`, `lower` and `upper`, by direction and predictor.
        """
        check_choice("which", which, self._estimates)
        estimate, draws = self._estimates[which], getattr(self._draws, which)
        alpha = check_number("alpha", alpha, 0, 1)
        tail, stretch = alpha / 2, 1.0
        if count := self._draws.ngroups:
            # Resamples of few groups vary too little, and their spread is itself uncertain.
            stretch = np.sqrt(count / (count - 1))
            tail = ndtr(stretch * stdtrit(count - 1, tail))
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull")
        columns = {
            "estimate": estimate.to_numpy(),
            "se": stretch * draws.std(axis=0, ddof=1),
            "lower": lower,
            "upper": upper,
        }
        index = pd.MultiIndex.from_product(
            [estimate.columns, estimate.index], names=["direction", "predictor"]
        )
        return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)

    def conf_int(self, alpha: float = 0.05, which: str = "gamma") -> pd.DataFrame:
        """Percentile intervals. The parameters are those of `summary_frame`.

        Returns
        -------
        DataFrame
            `lower` and `upper`.
        """
        return self.summary_frame(alpha, which)[["lower", "upper"]]

    def __repr__(self) -> str:
        median, high = self.angles.quantile([0.5, 0.95])
        failed = f", {self.nfailed} failed" if self.nfailed else ""
        return (
            f"<BootstrapResults: {len(self.angles):,} resamples{failed}; angle to the fitted "
            f"reduction {median:.1f}° (median), {high:.1f}° (95%)>"
        )
