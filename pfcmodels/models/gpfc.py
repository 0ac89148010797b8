"""PFC for predictors from exponential families."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data.bases import Cases
from ..design import DaskRows, RowOptions, Sample, read_formula
from ..docstrings import documented
from ..fitting.families.glm import FAMILIES, Families
from ..fitting.families.ising import Ising
from ..numerics.checks import check_choice, needs_memory
from ..numerics.record import Array
from ..results.gpfc import GPFCResults
from .base import as_sample
from .plans import CVRule
from .with_basis import BasisModel


@documented
class GPFCModel(BasisModel, tag="model.gpfc"):
    """Generalised PFC: given y, predictor j has natural parameter μⱼ + γⱼ′βf(y).

    Parameters
    ----------
    {arrays}
    {basis}
    {family}
    {array rows}
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        basis: Any = None,
        ndir: int | str | None = None,
        family: str | Mapping[Any, str] | None = None,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        if isinstance(basis, Cases):
            raise ValueError("The basis cases() applies only to pfc(). Use a basis of y.")
        sample = as_sample(
            endog, exog, RowOptions(missing, weights, None, freq_weights, groups, adjust)
        )
        kind = Ising if family == "ising" else Families
        super().__init__(sample, kind(ndir, codes=_family_codes(family, sample)), basis)

    @documented
    def fit(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> GPFCResults:
        """Maximise the likelihood (the pseudo-likelihood, for "ising").

        Parameters
        ----------
        {cv}
        {n_jobs}

        Returns
        -------
        GPFCResults
        """
        return self._fit(GPFCResults, self.estimator, self.plan(cv, rule, seed, n_jobs))


def _family_codes(family: str | Mapping[Any, str] | None, sample: Sample) -> Array:
    if not (family is None or isinstance(family, Mapping)):
        check_choice("family", family, (*FAMILIES, "ising"))
        return np.full(sample.schema.width, FAMILIES.index(family.replace("ising", "bernoulli")))
    if isinstance(sample.x, DaskRows):
        raise needs_memory("gpfc")
    others = (sample.x != 0).sum(axis=0) - (sample.x == 1).sum(axis=0)
    codes = np.where(others, FAMILIES.index("normal"), FAMILIES.index("bernoulli"))
    for column, own in (family or {}).items():
        check_choice(f"family[{column!r}]", own, FAMILIES)
        codes[sample.schema.positions(str(column))] = FAMILIES.index(own)
    return codes


@documented
def gpfc(
    formula: str,
    data: Any,
    basis: Any = None,
    ndir: int | str | None = None,
    family: str | Mapping[Any, str] | None = None,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> GPFCModel:
    """Generalised PFC for binary and count predictors, from a formula.

    Parameters
    ----------
    {formula}
    {basis}
    {family}
    {formula rows}

    Returns
    -------
    GPFCModel
        Call its `fit` method.

    References
    ----------
    Cook and Li (2009). Dimension reduction in regressions with exponential family
    predictors. Journal of Computational and Graphical Statistics 18.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> wine = pm.datasets.wine()
    >>> fit = pm.gpfc("cultivar ~ hue + magnesium", wine, family={"magnesium": "poisson"}).fit()
    >>> list(fit.families)
    ['normal', 'poisson']
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return GPFCModel(sample, None, basis, ndir, family)
