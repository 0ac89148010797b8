"""Principal fitted components."""

from dataclasses import replace
from typing import Any, Literal, cast

from ..data.bases import Cases
from ..design import RowOptions, read_formula
from ..docstrings import documented
from ..fitting.estimator import Estimator
from ..fitting.nonlinear.estimator import Nonlinear, automatic
from ..fitting.pfc.automatic import Automatic, default_folds
from ..fitting.pfc.base import PFCEstimator
from ..fitting.pfc.bayes import Bayes
from ..fitting.pfc.components import Components
from ..fitting.pfc.diagonal import Diagonal
from ..fitting.pfc.envelope import Envelope
from ..fitting.pfc.factor import Factors
from ..fitting.pfc.independent import Independent
from ..fitting.pfc.isotropic import Isotropic
from ..fitting.pfc.shrunk import Shrunk
from ..fitting.pfc.suited import Suited
from ..fitting.pfc.threshold import Thresholded
from ..fitting.pfc.unstructured import Unstructured
from ..fitting.robust.estimator import Robust, robustly
from ..numerics.checks import check_choice, check_count, check_flag
from ..numerics.subspaces import STARTS
from ..results.pfc import PFCResults
from .base import as_sample
from .plans import CVRule
from .with_basis import BasisModel

Features = Literal["linear", "additive", "kernel"]
Structure = Literal["auto", "isotropic", "diagonal", "unstructured", "envelope", "shrunk", "factor"]
_STRUCTURES: dict[str, type[PFCEstimator]] = {
    own.name: own for own in (Suited, Isotropic, Diagonal, Unstructured, Envelope, Shrunk, Factors)
}


@documented
class PFCModel(BasisModel, tag="model.pfc"):
    """The inverse regression X | y ~ N(μ + Γβf(y), Δ), whose reduction is Γ′Δ⁻¹X.

    Parameters
    ----------
    {arrays}
    {basis}
    {structure}
    {features}
    {robust}
    {array rows}
    """

    _models_gaps = True

    def __init__(
        self,
        endog: Any,
        exog: Any,
        basis: Any = None,
        ndir: int | str | None = None,
        structure: Structure = "auto",
        *,
        features: Features | None = None,
        preprocess: Any = None,
        robust: bool | None = None,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        check_choice("structure", structure, _STRUCTURES)
        kind = Components if isinstance(basis, Cases) else _STRUCTURES[structure]
        if kind is Components and (
            structure not in ("auto", kind.name) or ndir is None or isinstance(ndir, str)
        ):
            raise ValueError(
                'The basis cases() gives principal components. It needs structure="isotropic", '
                "and ndir as a number."
            )
        estimator = kind(ndir)
        check_choice("features", features or "linear", ("linear", "additive", "kernel"))
        if features and features != "linear":
            if kind not in (Suited, Shrunk):
                raise ValueError(
                    f"features={features!r} needs a basis of y and has a shrunk Δ. Leave out "
                    "structure, and use a basis other than cases()."
                )
            estimator = Nonlinear(ndir, features)
        rows = RowOptions(missing, weights, None, freq_weights, groups, adjust)
        super().__init__(as_sample(endog, exog, rows), estimator, basis, preprocess)
        self._features = features
        self._robust = None if robust is None else check_flag("robust", robust)
        if robust:
            self.data.require_in_memory("robust=True")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._features = state.get("features")
        self._robust = state.get("robust")

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"features": self._features, "robust": self._robust}

    def _whole(self, request: Estimator) -> Estimator:
        is_search = isinstance(request, Automatic) or (
            isinstance(request, Nonlinear) and request.searches
        )
        if self._robust or (is_search and self._robust is None):
            return Robust(super()._whole(request), is_optional=not self._robust)
        return super()._whole(request)

    @property
    def structure(self) -> str:
        """The form of Δ that was asked for."""
        return cast(PFCEstimator, self.estimator).structure

    @documented
    def fit(
        self,
        *,
        shrinkage: float | None = None,
        nfactors: int | None = None,
        starts: int = STARTS,
        cv: Any = 10,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> PFCResults:
        """Fit by maximum likelihood, or tune a shrunk or factor Δ by cross-validation.

        With structure="auto", Δ is chosen first. The summary says which, and why.

        Parameters
        ----------
        shrinkage : float, optional
            For structure="shrunk": α in (1 − α)Σres + α·diag(Σres). Chosen by CV if not given.
        nfactors : int, optional
            For structure="factor". Chosen by CV if not given.
        starts : int
            For structure="envelope": the number of starting subspaces.
        {cv}
        {n_jobs}

        Returns
        -------
        PFCResults
        """
        request, plan = self.estimator, self.plan(cv, rule, seed, n_jobs)
        for owner, value in ((Shrunk, shrinkage), (Factors, nfactors)):
            if value is not None:
                if not isinstance(request, owner):
                    raise ValueError(
                        f'{owner.parameter} applies only to structure="{owner.name}". '
                        "Set that, or leave it out."
                    )
                request = replace(request, **cast(Any, {owner.parameter: value}))
        if check_count("starts", starts) and isinstance(request, Envelope):
            request = replace(request, starts=starts, seed=plan.seed)
        return self._fit(PFCResults, request, plan)

    @documented
    def fit_regularized(
        self,
        method: Literal["threshold", "bayes"] = "threshold",
        *,
        threshold: float | None = None,
        cv: Any = 10,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> PFCResults:
        """Fit sparse or shrunken loadings, under an isotropic or diagonal Δ.

        With structure="auto" it is isotropic if the data support that, and otherwise diagonal.

        Parameters
        ----------
        method : {"threshold", "bayes"}
            "threshold" zeroes the rows of Γ̂ whose norm is below `threshold`. "bayes" takes
            posterior means under a prior learned from the data, and needs no tuning.
        threshold : float, optional
            Between 0 and 1. Chosen by CV if not given, with Γ̂ re-estimated in each fold.
        {cv}
        {n_jobs}

        Returns
        -------
        PFCResults
        """
        check_choice("method", method, ("threshold", "bayes"))
        if not isinstance(plain := self.estimator, Independent | Suited):
            raise ValueError(
                'fit_regularized needs structure="isotropic" or "diagonal", linear features, and a '
                "basis other than cases(). For sparse fits to correlated predictors, use "
                "fit_auto()."
            )
        if threshold is not None and method == "bayes":
            raise ValueError('threshold applies only to method="threshold". Leave it out.')
        if isinstance(plain, Suited):
            data = self.data
            plain = robustly(plain.independent, data) if self._robust else plain.independent(data)
        request = (
            Bayes(self.ndir, plain=plain)
            if method == "bayes"
            else Thresholded(self.ndir, plain=plain, threshold=threshold)
        )
        return self._fit(PFCResults, request, self.plan(cv, rule, seed, n_jobs))

    @documented
    def fit_auto(
        self,
        *,
        cv: Any = None,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> PFCResults:
        """Choose the basis, d, Δ, sparsity and prediction rule that predict best, by CV.

        A basis, an integer `ndir` or a structure other than "auto" that was given to the
        model is kept. The results' `selection` lists the candidates. Unless `robust` was given,
        rows with gross errors are left out if they are enough to do harm; see `outliers`.
        By default there are ten folds, or five beyond 2,500 rows and predictors.

        Parameters
        ----------
        {cv}
        {n_jobs}

        Returns
        -------
        PFCResults
        """
        if isinstance(self.basis, Cases) or self.ndir in (0, "aic", "bic", "lrt"):
            raise ValueError(
                "fit_auto chooses by cross-validation. Leave out ndir or give a positive number, "
                "and use a basis other than cases()."
            )
        given = None if isinstance(self.estimator, Suited) else cast(PFCEstimator, self.estimator)
        ndir = None if isinstance(self.ndir, str) else self.ndir
        linear = Automatic(ndir, given, keeps_basis=self._basis is not None)
        request = automatic(linear, self._features, preprocesses=self.preprocess is None)
        cv = default_folds(self.data) if cv is None else cv
        return self._fit(PFCResults, request, self.plan(cv, rule, seed, n_jobs))


@documented
def pfc(
    formula: str,
    data: Any,
    basis: Any = None,
    ndir: int | str | None = None,
    structure: Structure = "auto",
    *,
    features: Features | None = None,
    preprocess: Any = None,
    robust: bool | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> PFCModel:
    """Principal fitted components, from a formula: X | y ~ N(μ + Γβf(y), Δ).

    Parameters
    ----------
    {formula}
    {basis}
    {structure}
    {features}
    {robust}
    {formula rows}

    Returns
    -------
    PFCModel
        Call its `fit` method.

    References
    ----------
    Cook (2007). Fisher lecture: dimension reduction in regression. Statistical Science 22.

    Cook and Forzani (2008). Principal fitted components for dimension reduction in
    regression. Statistical Science 23.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.pfc("fat ~ . - water - protein", pm.datasets.tecator()).fit().gamma.shape
    (100, 1)
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return PFCModel(
        sample,
        None,
        basis,
        ndir,
        structure,
        features=features,
        preprocess=preprocess,
        robust=robust,
    )
