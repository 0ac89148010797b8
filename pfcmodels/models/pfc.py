"""Principal fitted components."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ..data.bases import Cases, Linear
from ..data.dataset import Data
from ..fitting.pfc import automatic as auto
from ..fitting.pfc.estimate import DETAIL, TUNED_STRUCTURES, Settings, estimate
from ..fitting.pfc.likelihood import PFCFit, leading_signs, oriented, require_rows
from ..fitting.pfc.threshold import loading_sizes, tune_threshold
from ..inference.dimension import pfc_pvalue
from ..numerics.blocks import project
from ..numerics.checks import check_choice, check_count, check_number, require_memory
from ..numerics.moments import Detail
from ..numerics.subspaces import STARTS
from ..prediction.links import Solution
from ..results.base import Call
from ..results.pfc import PFCResults
from ..selection import tuning
from .dimension import Ladder
from .with_basis import BasisModel

Structure = Literal["isotropic", "diagonal", "unstructured", "envelope", "shrunk", "factor"]
CVRule = Literal["min", "1se"]
_INDEPENDENT = ("isotropic", "diagonal")


class PFCModel(BasisModel):
    """The inverse regression X | y ~ N(μ + Γβf(y), Δ), whose reduction is Γ′Δ⁻¹X.

    Parameters
    ----------
    endog : array-like
        The response: numbers, or class labels (text, bool or category).
    exog : array-like, data frame, sparse matrix or Dask collection
        The n × p predictors, with no constant. An array is not copied.
    basis : Basis, callable or array, optional
        f(y): from `pfcmodels.basis`, a function of y, or an n × r array. The default is y − ȳ,
        or an indicator for each class.
    ndir : int or {"aic", "bic", "lrt", "cv"}, optional
        The dimension d of the reduction, or how to choose it. The default is min(r, p).
    structure : {"isotropic", "diagonal", "unstructured", "envelope", "shrunk", "factor"}
        The form of Δ. "unstructured" and "envelope" need p ≤ n − r − 1.
    weights : array-like, optional
        Frequencies: a weight of 2 equals the row twice.
    missing : {"raise", "drop"}
        What to do with rows that have missing values.
    """

    _stored = (*BasisModel._stored, "structure")
    _takes_partitions = True

    def __init__(
        self,
        endog: Any,
        exog: Any,
        basis: Any = None,
        ndir: int | str | None = None,
        structure: Structure = "isotropic",
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        check_choice("structure", structure, DETAIL)
        if isinstance(basis, Cases) and (
            structure != "isotropic" or ndir is None or isinstance(ndir, str)
        ):
            raise ValueError(
                'The basis cases() gives principal components. It needs structure="isotropic", '
                "and ndir as a number."
            )
        self.structure = structure
        super().__init__(endog, exog, basis, ndir, weights, missing)

    def _check(self, detail: Detail = Detail.TRACE) -> None:
        detail, p = DETAIL[self.structure], self.schema.width
        if self.structure in TUNED_STRUCTURES or isinstance(self.basis, Cases):
            self._rows_for(f"{self.structure} PFC with this basis")
        if detail == Detail.ROOT:
            if p >= len(self.sample.y):
                super()._check()
                varying = int(self._data.moments_at_hand().varies.sum())
                require_rows(self._data.n, varying, self._rank, self.structure)
            alternative = 'Use structure="diagonal" or "isotropic".'
            require_memory(8.0 * p * p, f"An unstructured Δ for {p:,} predictors", alternative)
        super()._check(detail)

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

        Parameters
        ----------
        shrinkage : float, optional
            For structure="shrunk": α in (1 − α)Σres + α·diag(Σres). Chosen by CV if not given.
        nfactors : int, optional
            For structure="factor". Chosen by CV if not given.
        starts : int
            For structure="envelope": the number of starting subspaces.
        cv : int, array-like or splitter
            A fold count, a fold label for each row, or a scikit-learn splitter.
        rule : {"min", "1se"}
            The least CV error, or the simplest fit within one standard error of it.
        seed : int, optional
            For folds, permutations and random starts.
        n_jobs : int, optional
            Threads for the folds. The default is every core.
        """
        for name, value, owner in (
            ("shrinkage", shrinkage, "shrunk"),
            ("nfactors", nfactors, "factor"),
        ):
            if value is not None and self.structure != owner:
                raise ValueError(
                    f'{name} applies only to structure="{owner}". Set that, or leave it out.'
                )
        starts = check_count("starts", starts)
        call = self._call(
            "fit", cv, rule, seed, shrinkage=shrinkage, nfactors=nfactors, starts=starts
        )
        with self._naming():
            if self.structure in TUNED_STRUCTURES:
                return self._results(self._solve_tuned(call, n_jobs), call)
            return self._results(self._solve(call, n_jobs), call)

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

        Parameters
        ----------
        method : {"threshold", "bayes"}
            "threshold" zeroes the rows of Γ̂ whose norm is below `threshold`. "bayes" takes
            posterior means under a prior learned from the data, and needs no tuning.
        threshold : float, optional
            Between 0 and 1. Chosen by CV if not given, with Γ̂ re-estimated in each fold.
        cv, rule, seed, n_jobs
            As for `fit`.
        """
        check_choice("method", method, ("threshold", "bayes"))
        if self.structure not in _INDEPENDENT or isinstance(self.basis, Cases):
            raise ValueError(
                'fit_regularized needs structure="isotropic" or "diagonal", and a basis other than '
                "cases(). For sparse fits to correlated predictors, use fit_auto()."
            )
        if threshold is not None and method == "bayes":
            raise ValueError('threshold applies only to method="threshold". Leave it out.')
        call = self._call("fit_regularized", cv, rule, seed, method=method, threshold=threshold)
        with self._naming():
            plain = self._solve(call, n_jobs)
            if not plain.fit.ndir:
                raise ValueError(
                    f"ndir={self.ndir!r} leaves no direction to regularise. Use ndir=1."
                )
            settings, curve = replace(plain.settings, loadings=method), None
            if threshold is not None:
                largest = loading_sizes(plain.fit).max() * (1 + 1e-12)
                settings = replace(
                    settings, threshold=check_number("threshold", threshold, 0, largest)
                )
            elif method == "threshold":
                plan = self._plan(call, n_jobs)
                curve = tune_threshold(
                    self._data, settings.ndir, self.structure, plain.method, plan
                )
                settings = replace(settings, threshold=curve.chosen)
            return self._results(
                Solution(estimate(self._data, settings), settings, plain.method, curve), call
            )

    def fit_auto(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> PFCResults:
        """Choose the basis, d, Δ, sparsity and prediction rule that predict best, by CV.

        A basis, an integer `ndir` or a structure other than "isotropic" that was given to the
        model is kept. The results' `selection` lists the candidates. Arguments are as for `fit`.
        """
        data, call = self._rows_for("fit_auto()"), self._call("fit_auto", cv, rule, seed)
        if isinstance(self.basis, Cases) or self.ndir in (0, "aic", "bic", "lrt"):
            raise ValueError(
                "fit_auto chooses by cross-validation. Leave out ndir or give a positive number, "
                "and use a basis other than cases()."
            )
        basis = None if self._basis_is_default and not data.nclasses else self.basis
        ndir = self.ndir if isinstance(self.ndir, int) else None
        structure = None if self.structure == "isotropic" else self.structure
        with self._naming():
            solution, selection = auto.select(
                data, basis, ndir, structure, self._plan(call, n_jobs)
            )
        chosen = self._with(self.sample, basis=selection.bases[selection.chosen])
        return chosen._results(solution, call, selection)

    @property
    def _default_rule(self) -> str:
        return "linear" if isinstance(self.basis, Linear) else "inverse"

    def _solve(self, call: Call, n_jobs: int | None) -> Solution:
        starts, seed, curve = call.options.get("starts", STARTS), call.options["seed"], None
        ndir = self.ndir if isinstance(self.ndir, int) else self._most
        settings = Settings(self.structure, ndir, starts=starts, seed=seed)
        if self.ndir == "cv":
            data, plan = self._rows_for('ndir="cv"'), self._plan(call, n_jobs)
            curve = tuning.tune_dimension(data, settings, ndir, self._default_rule, plan)
            settings = replace(settings, ndir=int(curve.chosen))
        elif isinstance(self.ndir, str):
            settings = replace(settings, ndir=self._ladder(settings, 999, seed).choose(self.ndir))
        return Solution(estimate(self._data, settings), settings, self._default_rule, curve)

    def _solve_tuned(self, call: Call, n_jobs: int | None) -> Solution:
        if self.ndir in (0, "aic", "bic", "lrt"):
            raise ValueError(
                f'structure="{self.structure}" does not maximise a likelihood, so '
                f'ndir={self.ndir!r} does not apply. Use ndir="cv" or a positive number.'
            )
        ndirs = list(range(1, self._most + 1)) if self.ndir == "cv" else [self.ndir or self._most]
        plan, shrinkage, nfactors = (
            self._plan(call, n_jobs),
            call.options["shrinkage"],
            call.options["nfactors"],
        )
        if self.structure == "shrunk":
            if shrinkage is not None and check_number("shrinkage", shrinkage, 0, 1) in (0, 1):
                limit = "diagonal" if shrinkage else "unstructured"
                raise ValueError(f'shrinkage={shrinkage} is structure="{limit}". Use that.')
            return tuning.solve_shrunk(self._data, ndirs, shrinkage, self._default_rule, plan)
        most = (
            min(
                self._data.moments_at_hand().varies.sum(),
                plan.folds.smallest_training - self._rank - 1,
            )
            - 1
        )
        if nfactors is not None and check_count("nfactors", nfactors, 0) > most:
            raise ValueError(
                f"nfactors={nfactors} is more than this data can support. Use {most} or less."
            )
        return tuning.solve_factor(self._data, ndirs, nfactors, self._default_rule, plan)

    def _ladder(self, settings: Settings, permutations: int | None, seed: int | None) -> Ladder:
        """The maximum likelihood fits. Without `permutations`, tests are the classical χ²."""
        data, structure = self._data, settings.structure
        if structure in TUNED_STRUCTURES or isinstance(self.basis, Cases):
            raise ValueError(
                "This fit has no likelihood ratio test of dimension. Test with a basis of y and "
                'structure="diagonal" or "unstructured", or choose by ndir="cv".'
            )
        plain = replace(settings, loadings="plain")

        def fit(ndir: int) -> PFCFit:
            # The envelope of all p dimensions is the unstructured model.
            own = replace(plain, structure="unstructured") if ndir > self._most else plain
            return estimate(data, replace(own, ndir=ndir))

        def pvalue(null: PFCFit, statistic: float) -> float:
            return pfc_pvalue(data, null, structure, statistic, permutations or 0, seed)

        full = self._most + (structure == "envelope")
        return Ladder(fit, self._most, data.n, pvalue if permutations else None, full)

    def _results(
        self, solution: Solution, call: Call, selection: auto.Selection | None = None
    ) -> PFCResults:
        fit = solution.fit
        if isinstance(self.basis, Cases):
            signs, beta = leading_signs(project(self._data.x, fit.mean, fit.directions).T), fit.beta
        else:
            signs, beta = self._signs(fit.beta)
        if (signs < 0).any():
            solution = replace(solution, fit=oriented(fit, signs))
        return PFCResults(self, solution, call, beta, self._basis_names(), selection)

    def _refit(self, results: PFCResults) -> Callable[[Data], PFCFit]:
        return partial(estimate, settings=results.settings)


def pfc(
    formula: str,
    data: Any,
    basis: Any = None,
    ndir: int | str | None = None,
    structure: Structure = "isotropic",
    *,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
) -> PFCModel:
    """A `PFCModel` from an R-style formula such as "y ~ . - id".

    `data` is a pandas, Polars or Dask frame, or a dict of columns. `weights` may name a column.
    `subset` is a boolean mask or row labels. The other arguments are those of `PFCModel`.

    >>> import pfcmodels as pm
    >>> pm.pfc("fat ~ . - water - protein", pm.datasets.tecator()).fit().gamma.shape
    (100, 1)
    """
    return PFCModel.from_formula(
        formula,
        data,
        subset,
        weights=weights,
        missing=missing,
        basis=basis,
        ndir=ndir,
        structure=structure,
    )
