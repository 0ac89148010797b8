"""LAD and CORE, in which the predictors' covariance depends on the response."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from ..data.bases import cut_points
from ..data.group_moments import Groups
from ..design import RowOptions, Sample, from_covariances, read_formula
from ..docstrings import documented
from ..fitting.derived import Derived
from ..fitting.estimator import Fit
from ..fitting.groups import CORE, LAD, group_importance, group_rule
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.checks import check_count, require_memory
from ..numerics.record import Array
from ..numerics.subspaces import STARTS
from ..results.groups import GroupResults
from .base import Model, as_sample
from .plans import CVRule


class _GroupModel(Model):
    @property
    def ndir(self) -> int | str | None:
        """The dimension, or how it is to be chosen."""
        return cast(CORE, self.estimator).ndir

    def _group(self, cuts: Array, labels: Sequence[Any]) -> None:
        own, p = replace(cast(CORE, self.estimator), cuts=cuts, labels=tuple(labels)), self.data.p
        own.check_ndir(p)
        if p < self.data.n:
            what = f"{len(labels):,} covariance matrices of {p:,} predictors"
            require_memory(8.0 * len(labels) * p * p, what, "Use pfc().")
        self._estimator = own
        if self.schema.covariates:
            del self.data  # The adjustment depends on the groups.

    @documented
    def fit(
        self,
        *,
        starts: int = STARTS,
        cv: Any = 10,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> GroupResults:
        """Maximise the likelihood.

        Parameters
        ----------
        starts : int
            The number of starting subspaces.
        {cv}
        {n_jobs}

        Returns
        -------
        GroupResults
        """
        request = replace(
            cast(CORE, self.estimator), starts=check_count("starts", starts), seed=seed
        )
        if (groups := self._given) is None:
            return self._fit(GroupResults, request, self.plan(cv, rule, seed, n_jobs))
        reduction = request.from_groups(groups, request.choose_among(groups))
        fit = Fit(replace(request, ndir=reduction.ndir), reduction, "inverse")
        derived = Derived(
            {"inverse": group_rule(reduction)}, importance=group_importance(reduction)
        )
        derived.errors = StandardErrors(None, np.nan, reason="there is no formula for this model")
        return GroupResults(self, request, fit, derived, groups.counts.sum())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._given: Groups | None = state.get("given")

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"given": self._given}


@documented
class LADModel(_GroupModel, tag="model.lad"):
    """Likelihood acquired directions: all that the mean and the covariance of X say about y.

    Parameters
    ----------
    {arrays}
    {group ndir}
    {slices}
    {array rows}
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        ndir: int | str | None = None,
        slices: int | None = None,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        rows = RowOptions(missing, weights, None, freq_weights, groups, adjust)
        super().__init__(_one_response("LAD", as_sample(endog, exog, rows)), LAD(ndir))
        data, values = self.data, np.unique(self.sample.y)
        if slices is not None:
            self.schema.kind.require_numbers("slices", "Leave it out.")
            if check_count("slices", slices, 2) > len(values):
                raise ValueError(
                    f"slices={slices} is more than the response's {len(values)} values. Use fewer."
                )
        if self.schema.kind.columns is not None:
            self._group(values[:-1], self.schema.kind.columns)
            return
        # Each slice should have twice the rows that its covariance needs.
        count = slices or int(np.clip(data.n // (2 * data.p + 2), 2, min(5, len(values))))
        edges = [values[0], *cut_points(data.y, data.weights, count), values[-1]]
        labels = [f"{k + 1}: {edges[k]:.4g} to {edges[k + 1]:.4g}" for k in range(count)]
        self._group(np.array(edges[1:-1]), values.tolist() if count == len(values) else labels)


@documented
class COREModel(_GroupModel, tag="model.core"):
    """Covariance reduction: all differences between the covariances of groups.

    Each distinct value of the response is a group.

    Parameters
    ----------
    {arrays}
    {group ndir}
    {array rows}
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        ndir: int | str | None = None,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        rows = RowOptions(missing, weights, None, freq_weights, groups, adjust)
        sample = _one_response("CORE", as_sample(endog, exog, rows))
        values, codes = np.unique(sample.y, return_inverse=True)
        labels = sample.schema.classes or tuple(
            (values if (values % 1).any() else values.astype(int)).tolist()
        )
        super().__init__(
            replace(sample, y=codes, schema=replace(sample.schema, classes=labels)), CORE(ndir)
        )
        self._group(np.arange(len(labels) - 1), labels)

    @classmethod
    @documented
    def from_covariances(
        cls,
        covariances: Sequence[Any] | Mapping[Any, Any],
        counts: Any,
        ndir: int | str | None = None,
    ) -> Self:
        """The model for groups that are known by their covariance matrices and sizes.

        Parameters
        ----------
        covariances : sequence or mapping of p × p matrices
            Taken as given, so those with divisor n_g reproduce a fit to the rows. A mapping names
            the groups, and data frames name the predictors.
        counts : sequence or mapping
            The size of each group.
        {group ndir}

        Returns
        -------
        COREModel
        """
        if ndir == "cv":
            raise ValueError('ndir="cv" needs rows. Use "aic", "bic", "lrt" or a number.')
        (schema, groups), model = from_covariances(covariances, counts), object.__new__(cls)
        estimator = CORE(ndir, labels=schema.classes or ())
        estimator.check_ndir(schema.width)
        state = {"schema": schema, "sample": None, "estimator": estimator, "basis": None}
        model.__setstate__(state | {"given": groups})
        return model


def _one_response(what: str, sample: Sample) -> Sample:
    sample.schema.kind.require_one_number(what, "Use pfc().")
    return sample


@documented
def lad(
    formula: str,
    data: Any,
    ndir: int | str | None = None,
    slices: int | None = None,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> LADModel:
    """Likelihood acquired directions, from a formula.

    Parameters
    ----------
    {formula}
    {group ndir}
    {slices}
    {formula rows}

    Returns
    -------
    LADModel
        Call its `fit` method.

    References
    ----------
    Cook and Forzani (2009). Likelihood-based sufficient dimension reduction. Journal of the
    American Statistical Association 104.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.lad("cultivar ~ .", pm.datasets.wine()).fit().directions.shape
    (13, 2)
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return LADModel(sample, None, ndir, slices)


@documented
def core(
    formula: str,
    data: Any,
    ndir: int | str | None = None,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> COREModel:
    """Covariance reduction, from a formula.

    Parameters
    ----------
    {formula}
    {group ndir}
    {formula rows}

    Returns
    -------
    COREModel
        Call its `fit` method.

    References
    ----------
    Cook and Forzani (2008). Covariance reducing models: an alternative to spectral
    modelling of covariance matrices. Biometrika 95.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.core("cultivar ~ .", pm.datasets.wine(), ndir=1).fit().counts.tolist()
    [59.0, 71.0, 48.0]
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return COREModel(sample, None, ndir)
