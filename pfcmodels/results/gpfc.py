"""Results of generalised PFC."""

from typing import cast

import numpy as np
import pandas as pd

from ..fitting.families.glm import Families
from ..prediction.families import FamilyFit
from .likelihood import BasisResults
from .summary import Summary, listed


class GPFCResults(BasisResults, tag="results.gpfc"):
    """A fitted `GPFCModel`. Predictor j has natural parameter `intercepts[j]` + γⱼ′βf(y)."""

    @property
    def _reduction(self) -> FamilyFit:
        return cast(FamilyFit, self._fit.reduction)

    @property
    def families(self) -> pd.Series:
        """Each predictor's family."""
        own = cast(Families, self._fit.estimator)
        return self._by_predictor(np.array(own.names, object)[own.codes], "family")

    @property
    def intercepts(self) -> pd.Series:
        """On the scale of the link: log-odds, log-mean, or the mean of a normal predictor."""
        return self._by_predictor(self._reduction.intercepts, "intercept")

    @property
    def dispersions(self) -> pd.Series:
        """σⱼ² for a normal predictor, and 1 for the others."""
        return self._by_predictor(self._reduction.dispersions, "dispersion")

    @property
    def separated(self) -> pd.Index:
        """The predictors whose slopes have no finite maximum, and were given a weak prior."""
        return self._schema.names[self._reduction.separated]

    @property
    def interactions(self) -> pd.DataFrame | None:
        """The Ising model's θ."""
        theta, names = self._reduction.interactions, self._schema.names
        return None if theta is None else pd.DataFrame(theta, names, names, copy=True)

    def _describe(self, summary: Summary) -> None:
        fit, measures = self._reduction, self._likelihood_facts()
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
        self._add_header(summary, facts, measures)
        if self.ndir:
            self._add_beta(summary)
            columns = self._columns("Gamma", fit.gamma) | self._columns("direction", fit.directions)
            summary.add_by_predictor("Loadings (Gamma) and the reduction's directions", columns)
            self._note_errors(summary)
        if len(self.separated):
            summary.notes.append(
                f"The response separates {listed(self.separated)}. A weak normal prior keeps those "
                "slopes finite, so the fit gives no information criterion."
            )
