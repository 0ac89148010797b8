"""The standard errors and tests of PFC results. All are computed when first asked for."""

from itertools import combinations
from typing import cast

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from ..data.dataset import Data
from ..fitting.pfc.base import PFCEstimator
from ..fitting.pfc.diagonal import Diagonal
from ..fitting.pfc.isotropic import Isotropic
from ..fitting.pfc.unstructured import Unstructured
from ..inference.discovery.selection import select
from ..inference.hypotheses.references import Test, chi_square
from ..inference.hypotheses.screening import marginal_tests
from ..inference.hypotheses.structure import structure_tests
from ..inference.ladder import Reference
from ..numerics.checks import Unavailable, check_choice, check_number
from .likelihood import BasisResults, read_reference


class PFCInference(BasisResults):
    """Adds the standard errors and tests of PFC."""

    @property
    def settings(self) -> PFCEstimator:
        """The estimator that was fitted, with every tuning value fixed."""
        return cast(PFCEstimator, self._fit.estimator)

    @property
    def gamma_se(self) -> pd.DataFrame:
        """Standard errors of `gamma`; NaN for a direction that is mostly noise."""
        return self.gamma * 0 + self._errors_of("gamma", self.gamma)

    @property
    def directions_se(self) -> pd.DataFrame:
        """Standard errors of `directions`, as unit vectors in the data's units.

        Their length depends on those units. To judge a predictor, use `standardized_directions_se`.
        """
        return self.directions * 0 + self._errors_of("directions", self.directions)

    @property
    def beta_se(self) -> pd.DataFrame:
        """Standard errors of `beta`."""
        return self.beta * 0 + self._errors_of("beta", self.beta)

    @property
    def standardized_directions_se(self) -> pd.DataFrame:
        """Standard errors of `standardized_directions`."""
        estimates = self.standardized_directions
        return estimates * 0 + self._errors_of("standardized", estimates)

    @property
    def gamma_beta(self) -> pd.DataFrame:
        """Γ̂β̂: each predictor's slopes on the basis. At d = r it does not depend on Δ."""
        return self.gamma @ self.beta

    @property
    def gamma_beta_se(self) -> pd.DataFrame:
        """Standard errors of `gamma_beta` at d = r, which hold for any Δ and any p."""
        estimates = self.gamma_beta
        return estimates * 0 + self._errors_of("gamma_beta", estimates)

    def structure_test(self, method: str = "calibrated") -> pd.DataFrame:
        """Test an isotropic and a diagonal Δ against wider forms.

        Parameters
        ----------
        method : {"calibrated", "chisq"}
            The calibrated tests hold for p > n too. "chisq" gives the classical likelihood
            ratios, where the wider model can be fitted.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `pvalue`, by null and alternative.
        """
        check_choice("method", method, ("calibrated", "chisq"))
        data = self._with_basis("structure_test()")
        if self._fit.filled is not None:
            raise Unavailable(
                "structure_test() would take what missing responses explain for correlated "
                'errors. Fit with missing="drop".'
            )
        with self.model.naming():
            tests = (
                _likelihood_ratios(data, self.ndir) if method == "chisq" else structure_tests(data)
            )
        index = pd.MultiIndex.from_tuples(tests, names=["null", "alternative"])
        return pd.DataFrame(list(tests.values()), index, dtype=float)

    def predictor_test(
        self,
        columns: object,
        method: str = "calibrated",
        permutations: int = 999,
        seed: int | None = 0,
    ) -> pd.Series:
        """Test that some predictors add nothing to the reduction.

        With an unstructured Δ the hypothesis is that y is independent of them given the others.
        With an isotropic or diagonal Δ it is that their loadings are zero. A default fit that is
        shrunk takes the first test if p ≤ n/2 with no collinearity, and otherwise the second.

        Parameters
        ----------
        columns : str or list of str
            Predictors, or factors for all their columns.
        method, permutations, seed
            As for `dimension_test`.

        Returns
        -------
        Series
            The likelihood ratio `statistic`, its `df` and its `pvalue`.
        """
        data = self._with_basis("predictor_test()")
        reference = read_reference(self._schema, method, permutations, seed)
        if not self.ndir:
            raise ValueError("A fit with ndir=0 has no reduction to test. Fit with ndir=1.")
        tested = np.isin(np.arange(self._schema.width), self._positions(columns))
        if not (tested & self._reduction.varies).any():
            raise ValueError("Those predictors are constant, and already have no part in the fit.")
        with self.model.naming():
            return pd.Series(
                self.settings.predictor_test(data, self.ndir, tested, reference)._asdict()
            )

    def screen(self, alpha: float = 0.05, method: str = "calibrated") -> pd.DataFrame:
        """Test each predictor, on its own, against the basis.

        Parameters
        ----------
        alpha : float
            The false discovery rate for `selected`.
        method : {"calibrated", "exact"}
            The calibrated p-values hold under heavy tails, unequal variances, weights and groups.
            "exact" gives those of the F distribution, which have more power below about 30 rows.

        Returns
        -------
        DataFrame
            By predictor: the F `statistic`, its `pvalue`, Benjamini and Hochberg's
            `pvalue_adjusted`, and `selected`.
        """
        check_choice("method", method, ("calibrated", "exact"))
        is_exact = cast(Reference, read_reference(self._schema, method)).is_exact
        statistic, pvalues = marginal_tests(self._with_basis("screen()", False), not is_exact)
        adjusted, varies = np.full(len(pvalues), np.nan), self._reduction.varies
        adjusted[varies] = false_discovery_control(pvalues[varies])
        selected = adjusted <= check_number("alpha", alpha, 0, 1)
        columns = {"statistic": statistic, "pvalue": pvalues, "pvalue_adjusted": adjusted}
        return pd.DataFrame(columns | {"selected": selected}, self._schema.names)

    def select(self, fdr: float = 0.1) -> pd.DataFrame:
        """The predictors that matter given the others, with the false discovery rate controlled.

        It depends on the data and the basis, not on Δ, and so serves any fit and any p. The
        control is approximate, and shown by simulation. Nothing in it is random.

        Parameters
        ----------
        fdr : float
            The expected share of false ones among those selected.

        Returns
        -------
        DataFrame
            By predictor: the robust F `statistic`, its `pvalue`, the least `fdr` that selects it
            (`qvalue`), and `selected`.
        """
        return pd.DataFrame(vars(select(self._with_basis("select()"), fdr)), self._schema.names)

    def _with_basis(self, what: str, in_memory: bool = True) -> Data:
        if not self._fit.basis_names:
            raise ValueError(
                f"{what} needs a basis of y, which cases() is not. Fit with another basis."
            )
        data = self._tested(what)
        return data.require_in_memory(what) if in_memory else data


def _likelihood_ratios(data: Data, ndir: int) -> dict[tuple[str, str], Test]:
    nested = (Isotropic(), Diagonal(), Unstructured())[: 2 + (data.p < data.n - data.f.shape[1])]
    fits, tests = {own.name: own.estimate(data, ndir) for own in nested}, {}
    for null, wider in combinations(fits, 2):
        statistic = 2 * (fits[wider].llf - fits[null].llf)
        df = (fits[wider].nparams or 0) - (fits[null].nparams or 0)
        tests[null, wider] = Test(statistic, df, chi_square(statistic, df))
    return tests
