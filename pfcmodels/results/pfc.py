"""Results of principal fitted components."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import plots
from ..fitting.pfc.automatic import Selection
from ..fitting.pfc.estimate import Settings, estimate
from ..fitting.pfc.likelihood import PFCFit
from ..fitting.pfc.threshold import loading_sizes
from ..inference.influence import StandardErrors
from ..inference.structure import quick_structure_pvalue
from ..prediction.links import Solution, build_rule
from ..prediction.rules import Rule
from .base import Call
from .pfc_inference import PFCInference
from .summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STRUCTURE_LEVEL = 0.01
"""The summary warns about Δ when the structure test's p-value is below this."""


class PFCResults(PFCInference):
    """A fitted `PFCModel`. Estimates are labelled pandas objects, whatever the input was."""

    _stored = (*PFCInference._stored, "settings", "_method", "_held_out", "_selection")
    _methods = ("linear", "inverse", "smooth")
    _fit: PFCFit

    def __init__(
        self,
        model: Any,
        solution: Solution,
        call: Call,
        beta: np.ndarray,
        basis_names: tuple[str, ...],
        selection: Selection | None,
    ) -> None:
        super().__init__(model, solution.fit, call, solution.tuning)
        self.settings, self._method, self._held_out = (
            solution.settings,
            solution.method,
            solution.held_out,
        )
        self._beta, self._basis_names, self._selection = beta, basis_names, selection
        if model._data.in_memory:
            # Now, so that predictions do not depend on what happens to the caller's array later.
            self._scores = self._project(model._data.x)

    @property
    def method(self) -> str:
        return self._method

    @property
    def structure(self) -> str:
        return self.settings.structure

    @property
    def beta(self) -> pd.DataFrame:
        """β̂, d × r, for the basis in `basis_values`. With cases() it holds the rows' scores."""
        return super().beta if self._basis_names else self.transform().T

    @property
    def sigma2(self) -> float:
        """σ̂², or the mean of Δ̂'s diagonal."""
        return float(self._fit.delta.variances[self._fit.varies].mean())

    @property
    def variances(self) -> pd.Series:
        """The diagonal of Δ̂."""
        return self._by_predictor(self._fit.delta.variances, "variance")

    @property
    def delta(self) -> pd.DataFrame:
        """Δ̂ as a p × p matrix, built when asked for."""
        return pd.DataFrame(
            self._fit.delta.matrix(), self._schema.names, self._schema.names, copy=False
        )

    @property
    def selected(self) -> pd.Index:
        """The predictors that a sparse fit kept, or whose `prob_active` is above one half."""
        inclusion = self._fit.inclusion
        return self._schema.names[self._fit.varies if inclusion is None else inclusion > 0.5]

    @property
    def prob_active(self) -> pd.Series | None:
        """For a Bayes fit, each predictor's posterior probability of a non-zero loading."""
        if self.settings.loadings != "bayes":
            return None
        return self._by_predictor(np.asarray(self._fit.inclusion), "prob_active")

    @property
    def threshold(self) -> float | None:
        return self.settings.threshold if self.settings.loadings == "threshold" else None

    @property
    def shrinkage(self) -> float | None:
        return self.settings.shrinkage if self.structure == "shrunk" else None

    @property
    def nfactors(self) -> int | None:
        return self.settings.nfactors if self.structure == "factor" else None

    @property
    def selection(self) -> pd.DataFrame | None:
        """The candidates of `fit_auto`, the chosen one first and the rest by their CV error."""
        selection = self._selection
        if selection is None:
            return None
        table = pd.DataFrame(map(_settings_row, selection.settings))
        table.insert(0, "basis", list(map(str, selection.bases)))
        chosen = table.index == selection.chosen
        table = table.assign(
            method=selection.methods,
            error=selection.error,
            se=selection.se,
            vote=selection.votes,
            chosen=chosen,
        )
        return table.sort_values(["chosen", "error"], ascending=[False, True], ignore_index=True)

    def plot_cv(self, ax: "Axes | None" = None) -> "Figure":
        """The CV error along the tuned parameter, or of `fit_auto`'s best candidates."""
        return (
            super().plot_cv(ax) if self._selection is None else plots.selection(self.selection, ax)
        )

    def plot_path(self, ax: "Axes | None" = None) -> "Figure":
        """The loadings of the first direction as the threshold falls."""
        if self.threshold is None:
            raise ValueError(
                'Only fit_regularized(method="threshold") has a path. Try plot_loadings.'
            )
        full = estimate(self.model._data, replace(self.settings, loadings="plain"))
        sizes = loading_sizes(full)
        grid = np.linspace(sizes.max(), 0, 200)
        gamma = full.gamma[:, 0] * np.sign(full.gamma[:, 0] @ self._fit.gamma[:, 0])
        shown = np.argsort(-sizes)[:500]
        values = gamma[shown] * (sizes[shown] >= grid[:, None])
        values /= np.linalg.norm(values, axis=1, keepdims=True)
        path = pd.DataFrame(values, pd.Index(grid, name="threshold"), self._schema.names[shown])
        return plots.path(path, self.threshold, "loading", ax)

    def _build_rule(self, method: str) -> Rule:
        solution = Solution(self._fit, self.settings, self._method, self._tuning, self._held_out)
        model = self.model
        return build_rule(
            method, solution, model._data, lambda: self._scores, lambda: model._plan(self._call)
        )

    def _detached(self) -> Any:
        detached = super()._detached()
        detached._held_out = None
        return detached

    def _describe(self, summary: Summary) -> None:
        fit, settings = self._fit, self.settings
        facts = {
            "Basis": str(self.model.basis),
            "Structure": self.structure,
            "Directions": self._dimension_fact(),
            "Prediction": self.method,
            "sigma^2": self.sigma2,
            "Threshold": self.threshold,
            "Shrinkage": self.shrinkage,
            "Factors": self.nfactors,
            "Selected": None if fit.inclusion is None else len(self.selected),
        }
        measures = self._likelihood_facts()
        if self._selection is not None:
            measures["CV Brier score" if self._schema.classes else "CV mean sq. error"] = (
                self._selection.error[self._selection.chosen]
            )
        kind = {"plain": "", "threshold": "Sparse ", "bayes": "Empirical-Bayes "}[settings.loadings]
        summary.add_header(
            f"{kind}Principal Fitted Components",
            {k: v for k, v in facts.items() if v is not None},
            measures,
        )
        if self.ndir:
            self._add_estimates(summary)
        if not settings.is_maximum_likelihood:
            summary.notes.append(
                "This is not a maximum likelihood fit. The log-likelihood is the normal "
                "log-density of the training rows at these estimates, and gives no information "
                "criterion."
            )
        if self._selection is not None:
            summary.notes.append(
                f"Chosen from {len(self._selection.error)} candidates (see `selection`), so the CV "
                "error is a little optimistic; compare() measures it fairly."
            )
        elif self.structure in ("isotropic", "diagonal"):
            self._add_structure_note(summary)

    def _add_estimates(self, summary: Summary) -> None:
        fit, reason = self._fit, self._why_no_errors()
        errors = StandardErrors(np.empty(0), np.nan) if reason else self._standard_errors()
        self._add_beta(summary, errors.beta)
        columns = self._columns("Gamma", fit.gamma, errors.gamma)
        importance, title = (
            np.linalg.norm(fit.gamma, axis=1),
            "Loadings (Gamma), here also the directions",
        )
        if self.structure != "isotropic":
            columns |= self._columns("direction", fit.directions, errors.directions)
            importance = np.linalg.norm(fit.directions, axis=1) * np.sqrt(fit.delta.variances)
            title = "Loadings (Gamma) and the reduction's directions"
        if self.prob_active is not None:
            columns["P(active)"] = self.prob_active.to_numpy().round(3)
        summary.add_by_predictor(title, columns, importance)
        if self.classes is None:
            self._add_coefficients(summary, "Linear prediction from the reduction", importance)
        elif reason:
            summary.notes.append(reason)
        if errors.gamma is not None:
            vague = np.isnan(errors.gamma).all(axis=0)
            summary.notes.append(
                "Standard errors are robust: they do not rely on the assumed structure."
                + (
                    f" The loadings of {self._axes[vague][0]} are mostly noise, and have none."
                    if vague.any()
                    else ""
                )
            )

    def _add_structure_note(self, summary: Summary) -> None:
        model, p = self.model, self._fit.varies.sum()
        testable = self._basis_names and p > 1 and min(self.nobs, 1000) > len(self._basis_names) + 4
        if testable and model._sample is not None and model._data.in_memory:
            self._remember("structure", lambda: quick_structure_pvalue(model._data, self.structure))
        if (pvalue := self._memo.get("structure", 1.0)) < _STRUCTURE_LEVEL:
            size = "< 0.001" if pvalue < 0.001 else f"= {pvalue:.3f}"
            wider = "unstructured" if 5 * p < self.nobs else "shrunk"
            summary.notes.append(
                f"The data reject the {self.structure} structure (p {size}). "
                f'Try structure="{wider}", or fit_auto().'
            )


def _settings_row(settings: Settings) -> dict[str, Any]:
    is_shrunk = settings.structure == "shrunk"
    return {
        "ndir": settings.ndir,
        "structure": settings.structure
        + (f"({settings.nfactors})" if settings.structure == "factor" else ""),
        "loadings": settings.loadings,
        "target": settings.target if is_shrunk else "",
        "shrinkage": settings.shrinkage if is_shrunk else np.nan,
        "sparsity": settings.sparsity,
    }
