"""The standard errors and tests of PFC results. All are computed when first asked for."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from ..data.dataset import Data
from ..fitting.pfc.estimate import Settings, estimate
from ..inference import influence, predictors, structure
from ..inference.influence import StandardErrors
from ..inference.references import chi_square
from ..numerics.checks import check_choice, check_count, check_number
from ..numerics.record import Array
from .coefficients import CoefficientResults
from .likelihood import BasisResults

_TEST_METHODS = ("calibrated", "chisq")
_MOST_BETAS = 400
"""The cost of standard errors grows with the square of this."""
_NESTED = ("isotropic", "diagonal", "unstructured")


class PFCInference(BasisResults, CoefficientResults):
    settings: Settings

    @property
    def gamma_se(self) -> pd.DataFrame:
        """Standard errors of `gamma`; NaN for a direction that is mostly noise."""
        errors = self._errors_or_warn().gamma
        return self.gamma * np.nan if errors is None else self._by_direction(errors)

    @property
    def directions_se(self) -> pd.DataFrame:
        errors = self._errors_or_warn().directions
        return self.directions * np.nan if errors is None else self._by_direction(errors)

    @property
    def beta_se(self) -> pd.DataFrame:
        errors = self._errors_or_warn().beta
        return self.beta * 0 + (np.nan if errors is None else errors)

    def dimension_test(
        self, method: str = "calibrated", permutations: int = 999, seed: int | None = 0
    ) -> pd.DataFrame:
        """Test each dimension against the unrestricted model, by maximum likelihood fits.

        `statistic` is the likelihood ratio. The calibrated p-value is Rao's F for an
        unstructured Δ, a moment-matched χ² for the envelope, and otherwise comes from
        permutations. `method="chisq"` gives the classical one, which is liberal unless n ≫ p.
        """
        return self._dimension_table(
            self.model._ladder(self.settings, _count(method, permutations), seed)
        )

    def structure_test(self, method: str = "calibrated") -> pd.DataFrame:
        """Test isotropic and diagonal Δ against wider forms.

        The calibrated tests (Bartlett's, John's and Schott's) hold for p > n too.
        `method="chisq"` gives the classical likelihood ratios, where the wider model can be fitted.
        """
        check_choice("method", method, _TEST_METHODS)
        with self.model._naming():
            if method == "calibrated":
                tests = structure.structure_tests(self._with_basis("structure_test()"))
            else:
                tests = self._likelihood_ratios(self._with_basis("structure_test()"))
        index = pd.MultiIndex.from_tuples(tests, names=["null", "alternative"])
        return pd.DataFrame(list(tests.values()), index, dtype=float)

    def predictor_test(
        self,
        columns: object,
        method: str = "calibrated",
        permutations: int = 999,
        seed: int | None = 0,
    ) -> pd.Series:
        """Test that the named predictors, or factors, add nothing to the reduction.

        With an unstructured Δ the hypothesis is that y is independent of them given the others.
        With an isotropic or diagonal Δ it is that their loadings are zero.
        """
        data, count = self._with_basis("predictor_test()"), _count(method, permutations)
        if (
            not self.settings.is_maximum_likelihood
            or self.settings.structure not in _NESTED
            or not self.ndir
        ):
            raise ValueError(
                "predictor_test needs a plain fit() with an isotropic, diagonal or unstructured "
                "structure and ndir of 1 or more. Use screen() or bootstrap() for other fits."
            )
        tested = np.isin(np.arange(self._schema.width), self._positions(columns))
        if not (tested & self._fit.varies).any():
            raise ValueError("Those predictors are constant, and already have no part in the fit.")
        with self.model._naming():
            if self.settings.structure == "unstructured":
                test = predictors.conditional_test(data, self.ndir, tested, count is not None)
            else:
                test = predictors.loading_test(data, self.settings, tested, count, seed)
        return pd.Series(test._asdict())

    def screen(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each predictor's F test on the basis, with Benjamini–Hochberg adjusted p-values."""
        self._require_basis("screen()")
        statistic, pvalues = predictors.marginal_f_tests(self.model._data)
        adjusted, varies = np.full(len(pvalues), np.nan), self._fit.varies
        adjusted[varies] = false_discovery_control(pvalues[varies])
        selected = adjusted <= check_number("alpha", alpha, 0, 1)
        columns = {
            "statistic": statistic,
            "pvalue": pvalues,
            "pvalue_adjusted": adjusted,
            "selected": selected,
        }
        return pd.DataFrame(columns, self._schema.names)

    def _require_basis(self, what: str) -> None:
        if not self._basis_names:
            raise ValueError(
                f"{what} needs a basis of y, which cases() is not. Fit with another basis."
            )

    def _with_basis(self, what: str) -> Data:
        self._require_basis(what)
        return self.model._rows_for(what)

    def _likelihood_ratios(self, data: Data) -> dict[tuple[str, str], structure.Test]:
        fits_all = self._fit.varies.sum() <= data.n - data.f.shape[1] - 1
        fits = {name: estimate(data, Settings(name, self.ndir)) for name in _NESTED[: 2 + fits_all]}
        tests = {}
        for k, null in enumerate(fits):
            for wider in list(fits)[k + 1 :]:
                statistic = 2 * (fits[wider].llf - fits[null].llf)
                df = (fits[wider].nparams or 0) - (fits[null].nparams or 0)
                tests[null, wider] = structure.Test(statistic, df, chi_square(statistic, df))
        return tests

    def _why_no_errors(self) -> str | None:
        settings, p = self.settings, int(self._fit.varies.sum())
        if not settings.is_maximum_likelihood or self._call.name == "fit_auto":
            reason = "the fit was regularised or selected on these rows. See bootstrap()"
        elif settings.structure == "envelope" or not self._basis_names:
            reason = "there is no formula for this model. See bootstrap()"
        elif not self.ndir or self._fit.eigenvalues[-1] <= 1e-14 * self._fit.eigenvalues[0]:
            reason = "the fit has no direction, or one of no strength"
        elif 2 * p > self.nobs or 2 * len(self._basis_names) > self.nobs:
            needed = 2 * max(p, len(self._basis_names))
            reason = f"with p = {p:,} they need {needed:,} rows. See screen() and bootstrap()"
        elif self._beta.size > _MOST_BETAS:
            reason = f"beta has more than {_MOST_BETAS} entries. See bootstrap()"
        elif "errors" not in self._memo and (
            self.model._sample is None or not self.model._data.in_memory
        ):
            reason = "they need the training rows in memory"
        else:
            return None
        return f"No standard errors: {reason}."

    def _standard_errors(self) -> StandardErrors:
        model, name = self.model, self.settings.structure
        return self._remember(
            "errors",
            lambda: influence.standard_errors(
                model._data, self._fit, name, model._evaluated_basis.triangle
            ),
        )

    def _covariance(self) -> Array:
        name = self.settings.structure
        return self._remember(
            "covariance", lambda: influence.centred_covariance(self.model._data, self._fit, name)
        )


def _count(method: str, permutations: int) -> int | None:
    check_choice("method", method, _TEST_METHODS)
    return check_count("permutations", permutations) if method == "calibrated" else None
