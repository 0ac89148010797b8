"""Results of generalised PFC."""

from typing import Any

import numpy as np
import pandas as pd

from ..fitting.families.glm import FAMILIES, FamilyFit
from ..numerics.moments import Detail
from ..numerics.record import Array
from ..selection.folds import Tuning
from .base import Call
from .likelihood import BasisResults, ForwardResults
from .summary import Summary, listed


class GPFCResults(BasisResults, ForwardResults):
    """A fitted `GPFCModel`. Predictor j has natural parameter `intercepts[j]` + γⱼ′βf(y)."""

    _fit: FamilyFit

    def __init__(
        self,
        model: Any,
        fit: FamilyFit,
        call: Call,
        tuning: Tuning | None,
        beta: Array,
        basis_names: tuple[str, ...],
    ) -> None:
        super().__init__(model, fit, call, tuning)
        self._beta, self._basis_names = beta, basis_names
        self._memo["inverse"] = fit.rule

    @property
    def families(self) -> pd.Series:
        names = np.array(["ising"] if self.model._is_ising else FAMILIES, object)
        return self._by_predictor(names[self.model._families], "family")

    @property
    def intercepts(self) -> pd.Series:
        """On the scale of the link: log-odds, log-mean, or the mean of a normal predictor."""
        return self._by_predictor(self._fit.intercepts, "intercept")

    @property
    def dispersions(self) -> pd.Series:
        """σⱼ² for a normal predictor, and 1 for the others."""
        return self._by_predictor(self._fit.dispersions, "dispersion")

    @property
    def separated(self) -> pd.Index:
        """The predictors whose slopes have no finite maximum, and were given a weak prior."""
        return self._schema.names[self._fit.separated]

    @property
    def interactions(self) -> pd.DataFrame | None:
        """The Ising model's θ."""
        theta, names = self._fit.interactions, self._schema.names
        return None if theta is None else pd.DataFrame(theta, names, names, copy=True)

    def dimension_test(self) -> pd.DataFrame:
        """Likelihood ratios with their large-sample χ² p-values, which are liberal unless n ≫ p."""
        return self._dimension_table(self.model._ladder())

    def _describe(self, summary: Summary) -> None:
        fit, measures = self._fit, self._likelihood_facts()
        facts = {
            "Basis": str(self.model.basis),
            "Directions": self._dimension_fact(),
            "Converged": self.converged,
        }
        facts |= {name.capitalize(): count for name, count in self.families.value_counts().items()}
        if fit.interactions is not None:
            measures = {"Log-pseudo-likelihood": self.llf}
            summary.notes.append(
                "A pseudo-likelihood gives no information criterion or likelihood ratio test."
            )
        summary.add_header("Generalised Principal Fitted Components", facts, measures)
        if self.ndir:
            self._add_beta(summary)
            variances = self._remember(
                "variances", lambda: self.model._data.moments(Detail.DIAGONAL).variances
            )
            columns = self._columns("Gamma", fit.gamma) | self._columns("direction", fit.directions)
            importance = np.linalg.norm(fit.directions, axis=1) * np.sqrt(variances)
            summary.add_by_predictor(
                "Loadings (Gamma) and the reduction's directions", columns, importance
            )
        if len(self.separated):
            summary.notes.append(
                f"The response separates {listed(self.separated)}. A weak normal prior keeps those "
                "slopes finite, so the fit gives no information criterion."
            )
