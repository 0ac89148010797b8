"""What `get_influence` returns."""

from dataclasses import dataclass

import pandas as pd
from scipy.special import fdtrc

from ..inference.errors.leverage import Sway
from ..numerics.checks import Unavailable
from ..numerics.record import Array
from .distances import Distances


@dataclass(frozen=True)
class Influence(Distances):
    """How far each training row is from the others, and how much it sways the fit.

    The measures of statsmodels are for fits that are least squares: OLS, and PFC with an
    unstructured Δ and a linear basis. They are NaN for the `outliers` of a robust fit. With
    `freq_weights` they are those of one of a row's observations.

    Attributes
    ----------
    t2, q, outside : Series
        How far each row is from the others, and whether that is over a limit.
    t2_limit, q_limit : float
    """

    _sway: Sway | None
    _fitted_rows: Array

    @property
    def hat_matrix_diag(self) -> pd.Series:
        """Each row's leverage."""
        return self._by_row(self._known.leverage, "hat_diag")

    @property
    def resid_studentized_internal(self) -> pd.Series:
        """The residuals over their standard errors."""
        return self._by_row(self._known.standardised, "standard_resid")

    @property
    def resid_studentized_external(self) -> pd.Series:
        """The same, with the error variance estimated without the row."""
        return self._by_row(self._known.studentised, "student_resid")

    @property
    def cooks_distance(self) -> tuple[pd.Series, pd.Series]:
        """Cook's distances, and their upper tail areas under the F distribution."""
        own = self._known
        distances = self._by_row(own.cook, "cooks_d")
        return distances, fdtrc(own.nparams, own.df, distances).rename("pvalue")

    def summary_frame(self) -> pd.DataFrame:
        """A row for each training row.

        Returns
        -------
        DataFrame
            `t2`, `q` and `outside`. For least squares, they follow `cooks_d`, `standard_resid`,
            `hat_diag` and `student_resid`.
        """
        if self._sway is None:
            return super().summary_frame()
        columns = (
            self.cooks_distance[0],
            self.resid_studentized_internal,
            self.hat_matrix_diag,
            self.resid_studentized_external,
        )
        table = pd.DataFrame({own.name: own.to_numpy() for own in columns}, self.q.index)
        return self._after(table)

    @property
    def _known(self) -> Sway:
        if self._sway is None:
            raise Unavailable(
                "Leverage and Cook's distance are those of least squares, which this fit is not. "
                'Use t2 and q, or fit ols(), or a linear basis with structure="unstructured".'
            )
        return self._sway

    def _by_row(self, values: Array, name: str) -> pd.Series:
        every = pd.Series(values, self._fitted_rows, name=name).reindex(range(len(self.q)))
        return every.set_axis(self.q.index)
