"""statsmodels' tests of linear hypotheses about `params`, wherever they have a covariance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from ..docstrings import documented
from ..numerics.linalg import whitener
from ..numerics.record import Array
from .coefficients import CoefficientResults


class WaldResults(CoefficientResults):
    """Adds t, F and χ² tests of `params`."""

    @documented
    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> ContrastResults:
        """Test each of some linear hypotheses.

        Parameters
        ----------
        {hypotheses}
        use_t : bool, optional
            False refers the statistics to the normal distribution.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        effect, targets, covariance = self._contrasts(r_matrix)
        sd = np.sqrt(covariance.diagonal())
        statistic, df = (effect - targets) / sd, self.df_resid
        if use_t is False:
            return ContrastResults(
                effect=effect, statistic=statistic, sd=sd, df_denom=df, distribution="norm"
            )
        return ContrastResults(effect=effect, t=statistic, sd=sd, df_denom=df)

    @documented
    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
    ) -> ContrastResults:
        """Test some linear hypotheses together.

        Parameters
        ----------
        {hypotheses}
        use_f : bool, optional
            False gives the χ² test.
        scalar : bool
            Whether the statistic is a number, rather than a 1 × 1 array.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        effect, targets, covariance = self._contrasts(r_matrix)
        white = whitener(covariance)
        df = white.shape[1]
        if df > self.df_resid:
            raise ValueError(
                f"{df} hypotheses are more than the {self.df_resid:.0f} degrees of freedom of the "
                "covariance. Test fewer at once, or use predictor_test."
            )
        value = float(np.square((effect - targets) @ white).sum())
        statistic = value if scalar else np.array([[value]])
        if use_f is False:
            return ContrastResults(
                chi2=statistic,
                df_denom=df,
                statistic=statistic,
                distribution="chi2",
                dist_args=(df,),
            )
        return ContrastResults(F=statistic / df, df_denom=self.df_resid, df_num=df)

    @documented
    def f_test(self, r_matrix: Any) -> ContrastResults:
        """The F test of some linear hypotheses together.

        Parameters
        ----------
        {hypotheses}

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return self.wald_test(r_matrix)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """An F test for each term, such as all the columns of a factor.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the terms of one column.
        extra_constraints : list of (name, hypotheses), optional
            Further tests.
        combine_terms : list of str, optional
            For each, a test of all the terms whose names hold it.
        scalar : bool
            As for `wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
        """
        terms = {"Intercept": np.zeros(1, int), **self._schema.term_positions()}
        chosen = {name: own for name, own in terms.items() if len(own) > skip_single}
        for part in combine_terms or ():
            if not any(part in name for name in terms):
                raise ValueError(f"No term's name holds {part!r}. Check combine_terms.")
            chosen[part] = np.concatenate([own for name, own in terms.items() if part in name])
        varies, identity = self.cov_params().to_numpy().diagonal() > 0, np.eye(len(self.params))
        tests = [
            (name, identity[own[varies[own]]]) for name, own in chosen.items() if varies[own].any()
        ]
        rows = {
            name: self.wald_test(own, scalar=scalar)
            for name, own in [*tests, *(extra_constraints or ())]
        }
        values = [(own.statistic, own.pvalue, own.df_num, own.df_denom) for own in rows.values()]
        table = pd.DataFrame(
            values, list(rows), ["statistic", "pvalue", "df_constraint", "df_denom"]
        )
        return WaldTestResults(None, "F", None, table=table)

    def _contrasts(self, r_matrix: Any) -> tuple[Array, Array, Array]:
        """R·params, q, and the covariance of R·params."""
        covariance, names = self.cov_params().to_numpy(), list(self._schema.param_names)
        try:
            constraint = patsy.DesignInfo(names).linear_constraint(r_matrix)
        except (patsy.PatsyError, ValueError) as error:
            raise ValueError(
                f"The hypotheses cannot be read: {getattr(error, 'message', error)}. Write them "
                f"with the names in `params`, or give a matrix of {len(names)} columns."
            ) from None
        matrix = constraint.coefs
        if not ((covariance := matrix @ covariance @ matrix.T).diagonal() > 0).all():
            raise ValueError("A hypothesis is about constant predictors alone. Leave it out.")
        return matrix @ self.params.to_numpy(), constraint.constants.ravel(), covariance
