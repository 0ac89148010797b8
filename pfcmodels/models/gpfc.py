"""PFC for predictors from exponential families."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data.bases import Cases
from ..data.dataset import Data
from ..fitting.families.glm import FAMILIES, FamilyFit, fit_families, raw_columns
from ..fitting.families.ising import fit_ising
from ..fitting.pfc.likelihood import oriented
from ..numerics.checks import check_choice
from ..numerics.moments import Detail
from ..numerics.record import Array
from ..results.gpfc import GPFCResults
from ..selection.training_sets import dense_matrix
from .dimension import Ladder
from .pfc import CVRule
from .with_basis import BasisModel


class GPFCModel(BasisModel):
    """Generalised PFC: given y, predictor j has natural parameter μⱼ + γⱼ′βf(y).

    Parameters
    ----------
    family : str or mapping, optional
        "bernoulli", "poisson" or "normal" for all predictors, or a mapping from predictor to
        family. Predictors without one are Bernoulli if they hold only 0 and 1, and otherwise
        normal. "ising" is the quadratic exponential model for dependent binary predictors.

    The other arguments are as for `PFCModel`.
    """

    _stored = (*BasisModel._stored, "_families", "_is_ising")

    def __init__(
        self,
        endog: Any,
        exog: Any,
        basis: Any = None,
        ndir: int | str | None = None,
        family: str | Mapping[Any, str] | None = None,
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        if isinstance(basis, Cases):
            raise ValueError("The basis cases() applies only to pfc(). Use a basis of y.")
        super().__init__(endog, exog, basis, ndir, weights, missing)
        if not (family is None or isinstance(family, Mapping)):
            check_choice("family", family, (*FAMILIES, "ising"))
        self._is_ising = family == "ising"
        self._families = self._family_codes("bernoulli" if self._is_ising else family)
        with self._naming():
            raw_columns(self._data, self._families)

    def _check(self, detail: Detail = Detail.DIAGONAL) -> None:
        super()._check(detail)

    def _family_codes(self, family: str | Mapping[Any, str] | None) -> Array:
        if isinstance(family, str):
            return np.full(self.schema.width, FAMILIES.index(family))
        x = dense_matrix(self._data)
        codes = np.where(
            ((x == 0) | (x == 1)).all(axis=0), *map(FAMILIES.index, ("bernoulli", "normal"))
        )
        for column, own in (family or {}).items():
            check_choice(f"family[{column!r}]", own, FAMILIES)
            codes[self.schema.positions(str(column))] = FAMILIES.index(own)
        return codes

    def fit(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> GPFCResults:
        """Maximise the likelihood (the pseudo-likelihood, for "ising"). See `PFCModel.fit`."""
        call = self._call("fit", cv, rule, seed)
        with self._naming():
            ladder, ndir, curve = self._ladder(), self.ndir, None
            if ndir == "cv":
                curve = self._tune_by_refitting(call, range(1, self._most + 1), n_jobs)
                ndir = int(curve.chosen)
            elif isinstance(ndir, str):
                ndir = ladder.choose(ndir)
            fit = ladder[self._most if ndir is None else ndir]
        signs, beta = self._signs(fit.beta)
        fit = replace(oriented(fit, signs), rule=replace(fit.rule, slopes=fit.rule.slopes * signs))
        return GPFCResults(self, fit, call, curve, beta, self._basis_names())

    def _estimator(self) -> Callable[..., FamilyFit]:
        return fit_ising if self._is_ising else partial(fit_families, families=self._families)

    def _ladder(self) -> Ladder:
        return Ladder(
            lambda ndir: self._estimator()(self._data, ndir=ndir), self._most, self._data.n, None
        )

    def _refit(self, results: GPFCResults) -> Callable[[Data], FamilyFit]:
        return partial(self._estimator(), ndir=results.ndir)


def gpfc(
    formula: str,
    data: Any,
    basis: Any = None,
    ndir: int | str | None = None,
    family: str | Mapping[Any, str] | None = None,
    **rows: Any,
) -> GPFCModel:
    """A `GPFCModel` from a formula. `weights`, `subset` and `missing` are as for `pfc`."""
    return GPFCModel.from_formula(formula, data, basis=basis, ndir=ndir, family=family, **rows)
