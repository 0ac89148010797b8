"""LAD and CORE, in which the predictors' covariance depends on the response."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ..data.bases import cut_points
from ..data.dataset import Data
from ..design import from_covariances
from ..fitting.groups import GroupFit, Groups, fit_groups, summarise
from ..inference.dimension import group_pvalue
from ..numerics.checks import check_count, require_memory
from ..numerics.moments import Detail
from ..numerics.record import Array
from ..numerics.subspaces import STARTS
from ..results.base import Call
from ..results.groups import GroupResults
from .base import Model
from .dimension import Ladder, check_ndir
from .pfc import CVRule


class _GroupModel(Model):
    _stored: tuple[str, ...] = (*Model._stored, "ndir", "_cuts", "_labels")
    _with_means: ClassVar[bool]
    _name: ClassVar[str]
    ndir: Any
    _cuts: Array = np.empty(0)
    """The group of a row is the number of cuts below its y."""
    _labels: tuple[Any, ...] = ()

    def _check(self, detail: Detail = Detail.TRACE) -> None:
        super()._check(detail)
        p = int(self._data.moments_at_hand().varies.sum())
        self.ndir = check_ndir(self.ndir, p, f"the number of predictors, {p}")
        self._cuts, self._labels = self._grouping(p)
        what = f"{len(self._labels):,} covariance matrices of {p:,} predictors"
        if p < self._data.n:
            require_memory(8.0 * len(self._labels) * p * p, what, "Use pfc().")

    def _grouping(self, p: int) -> tuple[Array, tuple[Any, ...]]:
        values = np.unique(self.sample.y)
        return values[:-1], self.schema.classes or tuple(values.tolist())

    @cached_property
    def _groups(self) -> Groups:
        return _summarise(self._data, self._cuts, self._labels)

    def fit(
        self,
        *,
        starts: int = STARTS,
        cv: Any = 10,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> GroupResults:
        """Maximise the likelihood from `starts` subspaces. The rest is as for `PFCModel.fit`."""
        starts = check_count("starts", starts)
        call = Call("fit", {"seed": seed, "starts": starts})
        if self._sample is not None:
            call = self._call("fit", cv, rule, seed, starts=starts)
        with self._naming():
            ladder, ndir, curve = self._ladder(self._groups, call, True), self.ndir, None
            if ndir is None:
                ndir = min(len(self._labels) - 1, ladder.most)
            elif ndir == "cv":
                curve = self._tune_by_refitting(
                    call, range(1, min(ladder.most, len(self._labels) + 2) + 1), n_jobs
                )
                ndir = int(curve.chosen)
            elif isinstance(ndir, str):
                ndir = ladder.choose(ndir)
            return GroupResults(self, ladder[ndir], call, curve)

    def _ladder(self, groups: Groups, call: Call, calibrated: bool) -> Ladder:
        def pvalue(null: GroupFit, statistic: float) -> float:
            return group_pvalue(groups, self._with_means, null.ndir, statistic)

        fit = partial(
            fit_groups,
            groups,
            self._with_means,
            starts=call.options["starts"],
            seed=call.options["seed"],
        )
        return Ladder(
            fit, groups.gaps.shape[1], groups.counts.sum(), pvalue if calibrated else None
        )

    def _refit(self, results: GroupResults) -> Callable[[Data], GroupFit]:
        cuts, labels, with_means, ndir = self._cuts, self._labels, self._with_means, results.ndir
        starts, seed = results._call.options["starts"], results._call.options["seed"]
        return lambda data: fit_groups(
            _summarise(data, cuts, labels), with_means, ndir, starts, seed
        )


def _summarise(data: Data, cuts: Array, labels: Sequence[Any]) -> Groups:
    return summarise(data, np.searchsorted(cuts, data.y), [repr(label) for label in labels])


class LADModel(_GroupModel):
    """Likelihood acquired directions: the reduction that holds all that the mean and the
    covariance of X say about y.

    Parameters
    ----------
    ndir : int or {"aic", "bic", "lrt", "cv"}, optional
        The default is one less than the number of groups, or p if that is smaller.
    slices : int, optional
        For a numeric response: how many slices to cut it into. The default is 5, or fewer if the
        slices would be too small for their covariances.

    The other arguments are as for `PFCModel`.
    """

    _stored = (*_GroupModel._stored, "slices")
    _with_means, _name = True, "Likelihood Acquired Directions"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        ndir: int | str | None = None,
        slices: int | None = None,
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        self.ndir, self.slices = ndir, None if slices is None else check_count("slices", slices, 2)
        super().__init__(endog, exog, weights, missing)

    def _grouping(self, p: int) -> tuple[Array, tuple[Any, ...]]:
        y, distinct = self.sample.y, len(np.unique(self.sample.y))
        if self.schema.classes is not None:
            if self.slices is not None:
                raise ValueError("slices applies only to a numeric response. Leave it out.")
            return super()._grouping(p)
        count = self.slices or int(np.clip(self._data.n // (2 * p + 2), 2, min(5, distinct)))
        if count > distinct:
            raise ValueError(
                f"slices={count} is more than the response's {distinct} values. Use fewer."
            )
        cuts = cut_points(y, self.sample.weights, count)
        if count == distinct:
            return cuts, tuple(np.unique(y).tolist())
        edges = [y.min(), *cuts, y.max()]
        return cuts, tuple(f"{k + 1}: {edges[k]:.4g} to {edges[k + 1]:.4g}" for k in range(count))


class COREModel(_GroupModel):
    """Covariance reduction: the reduction that holds all differences between groups' covariances.

    Each distinct value of the response is a group. Arguments are as for `LADModel`.
    """

    _stored = (*_GroupModel._stored, "_given")
    _with_means, _name = False, "Covariance Reduction"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        ndir: int | str | None = None,
        *,
        weights: Any = None,
        missing: str = "raise",
    ) -> None:
        self.ndir = ndir
        self._given: Groups | None = None
        super().__init__(endog, exog, weights, missing)

    def _check(self, detail: Detail = Detail.TRACE) -> None:
        if self.schema.classes is None:
            values, codes = np.unique(self.sample.y, return_inverse=True)
            labels = tuple((values if (values % 1).any() else values.astype(int)).tolist())
            self._use(replace(self.sample, y=codes, schema=replace(self.schema, classes=labels)))
        super()._check(detail)

    @classmethod
    def from_covariances(
        cls,
        covariances: Sequence[Any] | Mapping[Any, Any],
        counts: Any,
        ndir: int | str | None = None,
    ) -> Self:
        """The model for groups' covariance matrices and sizes.

        The matrices are taken as they are given, so those with divisor n_g reproduce a fit to
        the rows. A mapping names the groups, and data frames name the predictors.
        """
        schema, groups = from_covariances(covariances, counts)
        ndir = check_ndir(ndir, schema.width, f"the number of predictors, {schema.width}")
        if ndir == "cv":
            raise ValueError('ndir="cv" needs rows. Use "aic", "bic", "lrt" or a number.')
        state = {"schema": schema, "_sample": None, "ndir": ndir, "_labels": schema.classes}
        return cls._from_state(state | {"_given": groups})

    @cached_property
    def _groups(self) -> Groups:
        return self._given or _summarise(self._data, self._cuts, self._labels)


def lad(
    formula: str, data: Any, ndir: int | str | None = None, slices: int | None = None, **rows: Any
) -> LADModel:
    """A `LADModel` from a formula. `weights`, `subset` and `missing` are as for `pfc`."""
    return LADModel.from_formula(formula, data, ndir=ndir, slices=slices, **rows)


def core(formula: str, data: Any, ndir: int | str | None = None, **rows: Any) -> COREModel:
    """A `COREModel` from a formula. `weights`, `subset` and `missing` are as for `pfc`."""
    return COREModel.from_formula(formula, data, ndir=ndir, **rows)
