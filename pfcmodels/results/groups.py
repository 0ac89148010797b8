"""Results of LAD and CORE."""

from typing import Any

import numpy as np
import pandas as pd

from ..fitting.groups import GroupFit, group_rule
from ..fitting.pfc.likelihood import embed
from ..numerics.checks import check_choice, check_count
from ..prediction.rules import Rule
from ..selection.folds import Tuning
from .base import Call
from .likelihood import ForwardResults
from .summary import Summary, listed


class GroupResults(ForwardResults):
    """A fitted `LADModel` or `COREModel`. Here `gamma` and `directions` span the same subspace."""

    _fit: GroupFit

    def __init__(self, model: Any, fit: GroupFit, call: Call, tuning: Tuning | None) -> None:
        super().__init__(model, fit, call, tuning, float(fit.groups.counts.sum()))

    @property
    def counts(self) -> pd.Series:
        """The size of each class or slice."""
        return pd.Series(self._fit.groups.counts, self._groups, name="count", copy=True)

    @property
    def covariances(self) -> dict[Any, pd.DataFrame]:
        """The covariance of the reduction within each group."""
        through = self._fit.groups.roots @ self._fit.directions[self._fit.varies]
        return {
            label: pd.DataFrame(own.T @ own, self._axes, self._axes)
            for label, own in zip(self._groups, through, strict=True)
        }

    def dimension_test(
        self, method: str = "calibrated", max_ndir: int | None = None
    ) -> pd.DataFrame:
        """Test each dimension against d = p, up to `max_ndir` (by default 10, or the fit's own).

        The calibrated p-value matches the likelihood ratio's small-sample mean and variance;
        `method="chisq"` gives the classical one.
        """
        check_choice("method", method, ("calibrated", "chisq"))
        most = max(10, self.ndir) if max_ndir is None else check_count("max_ndir", max_ndir, 0)
        return self._dimension_table(
            self.model._ladder(self._fit.groups, self._call, method == "calibrated"), most
        )

    @property
    def _groups(self) -> pd.Index:
        return pd.Index(self.model._labels, name=self._schema.response, tupleize_cols=False)

    def _build_rule(self, method: str) -> Rule:
        if method != "inverse":
            return super()._build_rule(method)
        if self.classes is not None:
            return group_rule(self._fit)
        data = self.model._data
        codes = np.searchsorted(self.model._cuts, data.y)
        return group_rule(
            self._fit,
            (np.bincount(codes, data.frequencies * data.y) / self._fit.groups.counts)[:, None],
        )

    def _probability_rule(self, method: str | None) -> tuple[Rule, pd.Index]:
        """A numeric response has a probability for each slice."""
        if self.classes is None and method in (None, "inverse"):
            return group_rule(self._fit), self._groups
        return super()._probability_rule(method)

    def _describe(self, summary: Summary) -> None:
        fit = self._fit
        facts = {
            "Groups": len(self._groups),
            "Directions": self._dimension_fact(),
            "Converged": self.converged,
        }
        summary.add_header(self.model._name, facts, self._likelihood_facts())
        self._add_strengths(summary, "Strength of each direction", {})
        if self.ndir:
            spreads = embed(np.linalg.norm(fit.groups.roots, axis=(0, 1)), fit.varies)
            importance = np.linalg.norm(fit.directions, axis=1) * spreads
            summary.add_by_predictor(
                "The reduction's directions", self._columns("direction", fit.directions), importance
            )
        sizes = [f"{label} ({count:g})" for label, count in self.counts.items()]
        summary.notes.append(f"Group sizes: {listed(sizes)}.")
