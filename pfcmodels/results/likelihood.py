"""What PFC, LAD, CORE and generalised PFC results share."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import plots
from ..inference.bootstrap import resample
from ..numerics.checks import check_count
from ..numerics.record import Array
from ..prediction.links import smooth_on
from ..prediction.rules import Rule, least_squares_rule
from .base import Results
from .bootstrap import BootstrapResults
from .coefficients import CoefficientResults
from .summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_DIRECTIONS = 3


class LikelihoodResults(Results):
    @property
    def gamma(self) -> pd.DataFrame:
        """Γ̂, with orthonormal columns."""
        return self._by_direction(self._fit.gamma)

    @property
    def eigenvalues(self) -> pd.Series:
        """The strength of each direction."""
        return pd.Series(self._fit.eigenvalues, self._axes, name="eigenvalue", copy=True)

    @property
    def llf(self) -> float:
        """The log-likelihood of the predictors given the response, at the estimates."""
        return self._fit.llf

    @property
    def nparams(self) -> float:
        """NaN, like `aic` and `bic`, for a fit that does not maximise a likelihood."""
        return np.nan if self._fit.nparams is None else self._fit.nparams

    @property
    def aic(self) -> float:
        return self._fit.criterion("aic", self.nobs)

    @property
    def bic(self) -> float:
        return self._fit.criterion("bic", self.nobs)

    @property
    def converged(self) -> bool:
        return self._fit.converged

    def bootstrap(
        self, nboot: int = 1000, seed: int | None = 0, n_jobs: int | None = None
    ) -> BootstrapResults:
        """Refit to resampled rows, with the dimension and any tuning held fixed."""
        if not self.ndir:
            raise ValueError("A fit with ndir=0 has no loadings to resample. Fit with ndir=1.")
        data, nboot = self.model._rows_for("bootstrap()"), check_count("nboot", nboot, 2)
        draws = resample(data, self._fit, self.model._refit(self), nboot, seed, n_jobs)
        return BootstrapResults(self.gamma, self.directions, draws)

    def dimension_test(self) -> pd.DataFrame:
        raise NotImplementedError

    def plot_dimension(self, ax: "Axes | None" = None) -> "Figure":
        """AIC and BIC against the dimension, with the tests' p-values."""
        return plots.dimension(self.dimension_test(), self.ndir, ax)

    def _dimension_table(self, ladder: Any, most: int | None = None) -> pd.DataFrame:
        ndirs = pd.RangeIndex(
            (ladder.most if most is None else min(most, ladder.most)) + 1, name="ndir"
        )
        with self.model._naming():
            return pd.DataFrame(
                ladder.rows(ndirs), ndirs, ["llf", "aic", "bic", "statistic", "df", "pvalue"]
            )

    def _dimension_fact(self) -> str:
        choice = self.model.ndir
        return f"{self.ndir} (by {choice.upper()})" if isinstance(choice, str) else str(self.ndir)

    def _likelihood_facts(self) -> dict[str, Any]:
        criteria = {} if self._fit.nparams is None else {"AIC": self.aic, "BIC": self.bic}
        return {"Log-likelihood": self.llf, **criteria}

    def _columns(self, label: str, values: Array, errors: Array | None = None) -> dict[str, Array]:
        """Summary columns for the first few directions. A single one has standard errors too."""
        if self.ndir == 1:
            has_errors = errors is not None and not np.isnan(errors).all()
            return {label: values[:, 0]} | (
                {f"se({label})": errors[:, 0]} if has_errors and errors is not None else {}
            )
        return {f"{label} {k + 1}": values[:, k] for k in range(min(self.ndir, SHOWN_DIRECTIONS))}

    def _add_strengths(self, summary: Summary, title: str, columns: dict[str, Array]) -> None:
        if self.ndir:
            rows = zip(self._axes, self._fit.eigenvalues, *columns.values(), strict=True)
            summary.add_rows(title, ["eigenvalue", *columns], list(rows)[:6])
        if self.ndir > SHOWN_DIRECTIONS:
            summary.notes.append(
                f"Loadings are shown for {SHOWN_DIRECTIONS} of the {self.ndir} directions."
            )


class ForwardResults(LikelihoodResults, CoefficientResults):
    """A likelihood fit whose linear and smooth rules are regressions on its training scores."""

    _methods = ("inverse", "linear", "smooth")

    def _build_rule(self, method: str) -> Rule:
        data = self.model._data
        return (
            smooth_on(self._scores, data)
            if method == "smooth" and self.ndir
            else least_squares_rule(self._scores, data)
        )

    def _why_no_errors(self) -> str:
        return "No standard errors: there is no formula for this model. See bootstrap()."


class BasisResults(LikelihoodResults):
    """Results of a regression of the predictors on a basis."""

    _stored: tuple[str, ...] = (*Results._stored, "_beta", "_basis_names")
    _beta: Array
    _basis_names: tuple[str, ...]

    @property
    def beta(self) -> pd.DataFrame:
        """β̂, d × r, for the centred basis in `basis_values`."""
        return pd.DataFrame(self._beta, self._axes, list(self._basis_names), copy=True)

    @property
    def basis_values(self) -> pd.DataFrame:
        """The centred basis f(y) at the training rows."""
        white, triangle = self.model._evaluated_basis
        return pd.DataFrame(white @ triangle, self.model.sample.index, list(self._basis_names))

    def plot_inverse_response(self, ax: "Axes | None" = None, columns: Any = None) -> "Figure":
        """Predictors against the response, with the basis's fit beside a smoother.

        Where the two part, the basis is too stiff. By default the four predictors that depend
        most on the response are drawn.
        """
        data = self.model._rows_for("plot_inverse_response")
        return plots.inverse_response(
            self, data, None if columns is None else self._positions(columns), ax
        )

    def _positions(self, columns: Any) -> Array:
        """A predictor's name, or a factor's, or several, to positions."""
        names = columns if pd.api.types.is_list_like(columns) else [columns]
        positions = [self._schema.positions(str(name)) for name in names]
        if not positions:
            raise ValueError(f"Name at least one predictor, such as {self._schema.names[0]!r}.")
        return np.unique(np.concatenate(positions))

    def _add_beta(self, summary: Summary, errors: Array | None = None) -> None:
        columns = dict(
            list(zip((f"beta[{name}]" for name in self._basis_names), self._beta.T, strict=True))[
                :5
            ]
        )
        if errors is not None and errors.shape[1] <= 2 and not np.isnan(errors).all():
            columns |= {
                f"se[{name}]": own for name, own in zip(self._basis_names, errors.T, strict=True)
            }
        shown = (
            "" if len(self._basis_names) <= 5 else f" (5 of {len(self._basis_names)} basis columns)"
        )
        self._add_strengths(summary, f"Strength of each direction, and beta{shown}", columns)
