"""What PFC, LAD, CORE and generalised PFC results share."""

from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from ..design import Schema
from ..fitting.missing_predictors import redraw
from ..fitting.reducer import Reducer
from ..fitting.robust.estimator import robustly
from ..inference.bootstrap import resample
from ..inference.ladder import Ladder, Reference
from ..numerics.checks import Unavailable, check_choice, check_count
from ..numerics.record import Array
from ..plots.canvas import plot
from ..plots.reduction import draw_inverse_response
from ..plots.tuning import draw_dimension
from ..prediction.reductions import LikelihoodFit
from .bootstrap import BootstrapResults
from .labels import require_single
from .summary import Summary
from .validated import ValidatedResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_DIRECTIONS = 3
_SHOWN_BETAS = 5
"""More columns would not fit the summary's width."""


class LikelihoodResults(ValidatedResults):
    """Adds Γ̂, the likelihood, tests of the dimension and the bootstrap."""

    @property
    def _reduction(self) -> LikelihoodFit:
        return cast(LikelihoodFit, self._fit.reduction)

    @property
    def _estimator(self) -> Reducer:
        return cast(Reducer, self._fit.estimator)

    @property
    def gamma(self) -> pd.DataFrame:
        """Γ̂, with orthonormal columns."""
        return self._by_direction(self._reduction.gamma)

    @property
    def eigenvalues(self) -> pd.Series:
        """The strength of each direction."""
        return pd.Series(self._reduction.eigenvalues, self._axes, name="eigenvalue", copy=True)

    @property
    def llf(self) -> float:
        """The log-likelihood of the predictors given the response, at the estimates."""
        return self._reduction.llf

    @property
    def nparams(self) -> float:
        """NaN, like `aic` and `bic`, for a fit that does not maximise a likelihood."""
        return np.nan if self._reduction.nparams is None else self._reduction.nparams

    @property
    def aic(self) -> float:
        """−2·llf + 2·nparams."""
        return self._reduction.criterion("aic", self.nobs)

    @property
    def bic(self) -> float:
        """−2·llf + log(nobs)·nparams."""
        return self._reduction.criterion("bic", self.nobs)

    @property
    def converged(self) -> bool:
        """Whether the iterations, if there were any, met their tolerance."""
        return self._reduction.converged

    def bootstrap(
        self, nboot: int = 1000, seed: int | None = 0, n_jobs: int | None = None
    ) -> BootstrapResults:
        """Refit to resampled rows, with the dimension and any tuning held fixed.

        Parameters
        ----------
        nboot : int
            The number of resamples.
        seed : int, optional
        n_jobs : int, optional
            joblib's workers. The results do not depend on it.

        Returns
        -------
        BootstrapResults
        """
        if not self.ndir:
            raise ValueError("A fit with ndir=0 has no loadings to resample. Fit with ndir=1.")
        if self._fit.filled is not None:
            raise Unavailable(
                "bootstrap() cannot resample a fit with missing responses. Fit with "
                'missing="drop", or each response alone.'
            )
        data = self._checked().data.require_in_memory("bootstrap()")
        nboot = check_count("nboot", nboot, 2)
        refit = partial(redraw, self._estimator, self.ndir)
        if self._fit.outliers:
            whole = self.model.data
            data, refit = whole.prepared(data.steps[len(whole.steps) :]), partial(robustly, refit)
        draws = resample(data, self._reduction, refit, nboot, seed, n_jobs)
        return BootstrapResults(self.gamma, self.directions, draws)

    def dimension_test(
        self,
        method: str = "calibrated",
        permutations: int = 999,
        seed: int | None = 0,
        max_ndir: int | None = None,
    ) -> pd.DataFrame:
        """Test each dimension against the unrestricted model, by maximum likelihood fits.

        Parameters
        ----------
        method : {"calibrated", "exact", "chisq"}
            The calibrated test holds under heavy tails, unequal variances, weights and groups.
            "exact" is Rao's F or a permutation test, which has more power in a small sample of
            independent rows with equal variance. The classical χ² is liberal unless n ≫ p.
        permutations, seed : int
            For the permutation test.
        max_ndir : int, optional
            The last dimension to test.

        Returns
        -------
        DataFrame
            By dimension: `llf`, `aic`, `bic`, and the likelihood ratio `statistic` with its `df`
            and `pvalue`.
        """
        with self.model.naming():
            ladder = self._ladder(read_reference(self._schema, method, permutations, seed))
            most = ladder.most if max_ndir is None else check_count("max_ndir", max_ndir, 0)
            ndirs = pd.RangeIndex(min(most, ladder.most) + 1, name="ndir")
            columns = ["llf", "aic", "bic", "statistic", "df", "pvalue"]
            return pd.DataFrame(map(ladder.row, ndirs), ndirs, columns)

    @plot
    def plot_dimension(self, ax: "Axes | None" = None) -> "Figure":
        """AIC and BIC against the dimension, with the tests' p-values."""
        return draw_dimension(self.dimension_test(), self.ndir, ax)

    def _ladder(self, reference: Reference | None) -> Ladder:
        return self._estimator.ladder(self._tested("A test"), reference)

    def _dimension_fact(self) -> str:
        choice = cast(Reducer, self.model.estimator).ndir
        return f"{self.ndir} (by {choice.upper()})" if isinstance(choice, str) else str(self.ndir)

    def _likelihood_facts(self) -> dict[str, Any]:
        if self._schema.missing_cells or self._fit.filled is not None:
            return {}
        criteria = {} if self._reduction.nparams is None else {"AIC": self.aic, "BIC": self.bic}
        return {"Log-likelihood": self.llf, **criteria}

    def _columns(self, label: str, values: Array, errors: Array | None = None) -> dict[str, Array]:
        """Summary columns for the first few directions. A single one has standard errors too."""
        if self.ndir > 1:
            return {f"{label} {k + 1}": own for k, own in enumerate(values.T[:_SHOWN_DIRECTIONS])}
        if errors is None or np.isnan(errors).all():
            return {label: values[:, 0]}
        return {label: values[:, 0], f"se({label})": errors[:, 0]}

    def _add_strengths(self, summary: Summary, title: str, columns: dict[str, Array]) -> None:
        rows = zip(self._axes, self._reduction.eigenvalues, *columns.values(), strict=True)
        summary.add_rows(title, ["eigenvalue", *columns], list(rows)[: 2 * _SHOWN_DIRECTIONS])
        if self.ndir > _SHOWN_DIRECTIONS:
            summary.notes.append(
                f"Loadings are shown for {_SHOWN_DIRECTIONS} of the {self.ndir} directions."
            )
        if not self.converged:
            summary.notes.append("The iterations stopped before they converged.")


class BasisResults(LikelihoodResults):
    """Results of a regression of the predictors on a basis."""

    @property
    def beta(self) -> pd.DataFrame:
        """β̂, d × r, for the centred basis in `basis_values`. With cases(), the rows' scores."""
        if self._fit.beta is None:
            return self.transform().T
        return pd.DataFrame(self._fit.beta, self._axes, list(self._fit.basis_names), copy=True)

    @property
    def basis_values(self) -> pd.DataFrame:
        """The centred basis f(y) at the training rows."""
        data, names = self._fitted.data, list(self._fit.basis_names)
        return pd.DataFrame(data.f @ data.triangle, self._fitted_index, names)

    def plot_inverse_response(self, ax: "Axes | None" = None, columns: Any = None) -> "Figure":
        """Predictors against the response, with the basis's fit beside a smoother.

        Where the two part, the basis is too stiff.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        columns : str or list of str, optional
            The default is the four predictors that depend most on the response.

        Returns
        -------
        matplotlib Figure
        """
        require_single(self._schema, "plot_inverse_response", "Fit one alone, or see plot_summary.")
        data = self._checked().data.require_in_memory("plot_inverse_response").as_number()
        positions = None if columns is None else self._positions(columns)
        return draw_inverse_response(data, self._schema.names, positions, ax)

    def _positions(self, columns: Any) -> Array:
        """A predictor's name, or a factor's, or several, to positions."""
        names = columns if pd.api.types.is_list_like(columns) else [columns]
        positions = [self._schema.positions(str(name)) for name in names]
        if not positions:
            raise ValueError(f"Name at least one predictor, such as {self._schema.names[0]!r}.")
        return np.unique(np.concatenate(positions))

    def _add_beta(self, summary: Summary, errors: Array | None = None) -> None:
        names, beta = self._fit.basis_names, self._fit.beta
        pairs = zip(names[:_SHOWN_BETAS], () if beta is None else beta.T, strict=False)
        columns = {f"beta[{name}]": own for name, own in pairs}
        if errors is not None and len(names) <= 2 and not np.isnan(errors).all():
            columns |= {f"se[{name}]": own for name, own in zip(names, errors.T, strict=True)}
        shown = f" ({_SHOWN_BETAS} of {len(names)} basis columns)" * (len(names) > _SHOWN_BETAS)
        self._add_strengths(summary, f"Strength of each direction, and beta{shown}", columns)


def read_reference(
    schema: Schema, method: str, permutations: int = 999, seed: int | None = 0
) -> Reference | None:
    check_choice("method", method, ("calibrated", "exact", "chisq"))
    if method == "exact" and not schema.has_plain_rows:
        raise ValueError('method="exact" needs independent rows of equal weight. Leave it out.')
    count = check_count("permutations", permutations)
    return None if method == "chisq" else Reference(method == "exact", count, seed)
