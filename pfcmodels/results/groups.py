"""Results of LAD and CORE."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ..fitting.groups import CORE, GroupFit
from ..inference.ladder import Ladder, Reference
from ..prediction.rules import ExtendedRule, InverseRule
from .labels import as_table
from .likelihood import LikelihoodResults
from .summary import Summary, listed


class GroupResults(LikelihoodResults, tag="results.groups"):
    """A fitted `LADModel` or `COREModel`. Here `gamma` and `directions` span the same subspace."""

    @property
    def _reduction(self) -> GroupFit:
        return cast(GroupFit, self._fit.reduction)

    @property
    def _estimator(self) -> CORE:
        return cast(CORE, self._fit.estimator)

    @property
    def _groups(self) -> pd.Index:
        return pd.Index(self._estimator.labels, name=self._schema.response, tupleize_cols=False)

    @property
    def counts(self) -> pd.Series:
        """The size of each class or slice."""
        return pd.Series(self._reduction.groups.counts, self._groups, name="count", copy=True)

    @property
    def covariances(self) -> dict[Any, pd.DataFrame]:
        """The covariance of the reduction within each group."""
        fit = self._reduction
        pairs = zip(self._groups, fit.groups.roots @ fit.directions[fit.varies], strict=True)
        return {label: pd.DataFrame(own.T @ own, self._axes, self._axes) for label, own in pairs}

    def predict_proba(
        self, data: Any = None, method: str | None = None, *, adjust: Any = None
    ) -> pd.DataFrame:
        """The probability of each class or, for a numeric response, of each slice.

        Parameters
        ----------
        data, method, adjust
            As for `predict`.

        Returns
        -------
        DataFrame
            A column for each group.
        """
        if method not in (None, "inverse"):
            return super().predict_proba(data, method, adjust=adjust)
        predictor = self.predictor("inverse")
        own = predictor.rule.inner if isinstance(predictor.rule, ExtendedRule) else predictor.rule
        rule = replace(cast(InverseRule, own), values=np.eye(len(self._groups)))
        predictor = replace(predictor, rule=rule)
        return self._apply(predictor, partial(as_table, self._groups), data, adjust)

    def dimension_test(  # type: ignore[override]
        self, method: str = "calibrated", max_ndir: int | None = None
    ) -> pd.DataFrame:
        """Test each dimension against d = p.

        Parameters
        ----------
        method : {"calibrated", "exact", "chisq"}
            The calibrated test holds under heavy tails, weights and groups. "exact" matches the
            likelihood ratio's mean and variance under normal errors, and serves without rows.
        max_ndir : int, optional
            The last dimension to test: by default 10, or the fit's own.

        Returns
        -------
        DataFrame
            By dimension: `llf`, `aic`, `bic`, `statistic`, `df` and `pvalue`.
        """
        most = max(10, self.ndir) if max_ndir is None else max_ndir
        return super().dimension_test(method, max_ndir=most)

    def _ladder(self, reference: Reference | None) -> Ladder:
        if self.model.has_rows:
            return super()._ladder(reference)
        if reference and not self._schema.has_plain_rows:
            _ = self.model.sample  # The test for weights and groups needs the rows.
        return self._estimator.group_ladder(self._reduction.groups, reference)

    def _describe(self, summary: Summary) -> None:
        facts = {"Groups": len(self._groups), "Directions": self._dimension_fact()}
        self._add_header(summary, facts | {"Converged": self.converged}, self._likelihood_facts())
        if self.ndir:
            self._add_strengths(summary, "Strength of each direction", {})
            columns = self._columns("direction", self._reduction.directions)
            summary.add_by_predictor("The reduction's directions", columns)
            self._note_errors(summary)
        sizes = [f"{label} ({count:g})" for label, count in self.counts.items()]
        summary.notes.append(f"Group sizes: {listed(sizes)}.")
