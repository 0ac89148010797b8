"""The models that PFC is compared with: OLS, ridge, LASSO and PLS."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from ..fitting.linear import penalised
from ..fitting.linear.ols import fit_ols
from ..fitting.linear.pls import fit_pls
from ..numerics.checks import check_count, check_number
from ..numerics.moments import Detail
from ..numerics.record import Array
from ..numerics.threads import one_blas_thread
from ..results.base import Call
from ..results.linear import OLSResults, PenalisedResults, PLSResults
from .base import Model
from .pfc import CVRule


class _LinearModel(Model):
    def _check(self, detail: Detail = Detail.TRACE) -> None:
        self._require_numeric_response()
        super()._check(detail)


class OLSModel(_LinearModel):
    """Ordinary least squares with an intercept. Arguments are as for `PFCModel`."""

    def __init__(
        self, endog: Any, exog: Any, *, weights: Any = None, missing: str = "raise"
    ) -> None:
        super().__init__(endog, exog, weights, missing)

    def _basis_values(self) -> Array:
        return self.sample.y[:, None]

    def fit(self) -> OLSResults:
        with self._naming():
            return OLSResults(self, fit_ols(self._data), Call("fit", {}))


class _PenalisedModel(_LinearModel):
    _stored = (*Model._stored, "penalty", "standardize")
    _name: ClassVar[str]
    _path: ClassVar[Any]
    _grid: ClassVar[Any]

    def __init__(
        self,
        endog: Any,
        exog: Any,
        penalty: Any = None,
        standardize: bool = True,
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        if penalty is not None:
            values = np.array(
                [check_number("penalty", value, 0) for value in np.ravel(penalty).tolist()]
            )
            if not len(values):
                raise ValueError(
                    "penalty is empty. Give a number, several to choose from, or None."
                )
            penalty = np.unique(values) if np.ndim(penalty) else float(values[0])
        self.penalty, self.standardize = penalty, _check_flag(standardize)
        super().__init__(endog, exog, weights, missing)

    def _check(self, detail: Detail = Detail.TRACE) -> None:
        with self._cores_for_folds():
            super()._check(detail)

    def _cores_for_folds(self) -> AbstractContextManager[None]:
        """BLAS threads spin after use, which takes cores from the folds of a short fit."""
        return one_blas_thread() if self._data.size < 5_000_000 else nullcontext()

    def fit(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> PenalisedResults:
        """Fit the path and, unless one penalty was given, choose by CV as in `PFCModel.fit`."""
        call = self._call("fit", cv, rule, seed)
        plan = None if isinstance(self.penalty, float) else self._plan(call, n_jobs)
        with self._cores_for_folds():
            fit = penalised.fit_penalised(
                self._data, self._path, self._grid, self.standardize, self.penalty, plan
            )
        return PenalisedResults(self, fit, call)


class RidgeModel(_PenalisedModel):
    """Minimise RSS/(2n) + penalty·‖b‖²/2.

    Parameters
    ----------
    penalty : float or sequence, optional
        One penalty, or several to choose from by CV. By default a grid is made, and extended
        while the CV error is least at one of its ends.
    standardize : bool
        Whether b is on predictors scaled to variance 1 (divisor n). `params` is always in the
        data's units.

    The other arguments are as for `PFCModel`.
    """

    _name, _path, _grid = (
        "Ridge",
        staticmethod(penalised.ridge_path),
        staticmethod(penalised.ridge_grid),
    )


class LassoModel(_PenalisedModel):
    """Minimise RSS/(2n) + penalty·‖b‖₁, exactly. Arguments are as for `RidgeModel`."""

    _name, _path, _grid = (
        "LASSO",
        staticmethod(penalised.lasso_path),
        staticmethod(penalised.lasso_grid),
    )


class PLSModel(_LinearModel):
    """Partial least squares.

    Parameters
    ----------
    ncomp : int or sequence, optional
        The number of components, or several to choose from by CV. By default as many are tried
        as lower the CV error.
    standardize : bool
        Whether to scale the predictors to variance 1 first.

    The other arguments are as for `PFCModel`.
    """

    _stored = (*Model._stored, "ncomp", "standardize")

    def __init__(
        self,
        endog: Any,
        exog: Any,
        ncomp: Any = None,
        standardize: bool = False,
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        self.standardize = _check_flag(standardize)
        super().__init__(endog, exog, weights, missing)
        if ncomp is not None:
            counts = np.unique([check_count("ncomp", count) for count in np.ravel(ncomp).tolist()])
            most = min(self._data.moments_at_hand().varies.sum(), len(self.sample.y) - 1)
            if not len(counts) or counts[-1] > most:
                raise ValueError(f"ncomp={ncomp!r} must lie from 1 to min(p, n − 1) = {most}.")
            ncomp = counts if np.ndim(ncomp) else int(ncomp)
        self.ncomp = ncomp

    def fit(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> PLSResults:
        """Fit and, unless one `ncomp` was given, choose it by CV as in `PFCModel.fit`."""
        call, is_fixed = self._call("fit", cv, rule, seed), isinstance(self.ncomp, int)
        counts = np.arange(1, self.ncomp + 1) if is_fixed else self.ncomp
        plan = None if is_fixed else self._plan(call, n_jobs)
        return PLSResults(self, fit_pls(self._data, self.standardize, counts, plan), call)


def _check_flag(standardize: Any) -> bool:
    if not isinstance(standardize, bool | np.bool_):
        raise ValueError(f"standardize={standardize!r} must be True or False.")
    return bool(standardize)


def ols(
    formula: str, data: Any, *, weights: Any = None, subset: Any = None, missing: str = "drop"
) -> OLSModel:
    """An `OLSModel` from a formula, as `pfc` makes a `PFCModel`."""
    return OLSModel.from_formula(formula, data, subset, weights=weights, missing=missing)


def ridge(
    formula: str, data: Any, penalty: Any = None, standardize: bool = True, **rows: Any
) -> RidgeModel:
    """A `RidgeModel` from a formula. `weights`, `subset` and `missing` are as for `pfc`."""
    return RidgeModel.from_formula(formula, data, penalty=penalty, standardize=standardize, **rows)


def lasso(
    formula: str, data: Any, penalty: Any = None, standardize: bool = True, **rows: Any
) -> LassoModel:
    """A `LassoModel` from a formula. `weights`, `subset` and `missing` are as for `pfc`."""
    return LassoModel.from_formula(formula, data, penalty=penalty, standardize=standardize, **rows)


def pls(
    formula: str, data: Any, ncomp: Any = None, standardize: bool = False, **rows: Any
) -> PLSModel:
    """A `PLSModel` from a formula. `weights`, `subset` and `missing` are as for `pfc`."""
    return PLSModel.from_formula(formula, data, ncomp=ncomp, standardize=standardize, **rows)
