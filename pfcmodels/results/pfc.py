"""Results of principal fitted components."""

import re
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from ..fitting.derived import DataRemovedError
from ..fitting.missing_predictors import GappyFit
from ..fitting.nonlinear.reduction import NonlinearFit
from ..fitting.pfc.base import PFCEstimator
from ..fitting.pfc.bayes import Bayes
from ..fitting.pfc.isotropic import Isotropic
from ..fitting.pfc.suited import stated
from ..fitting.pfc.threshold import Thresholded, loading_sizes
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.linalg import unit_columns
from ..numerics.record import Array
from ..plots.canvas import plot
from ..plots.tuning import draw_path, draw_selection
from ..prediction.reductions import PFCFit, Reduction
from .outliers import describe_outliers, outlier_table
from .pfc_inference import PFCInference
from .summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STRUCTURE_LEVEL = 0.01
"""The summary warns about Δ when the structure test's p-value is below this."""


class PFCResults(PFCInference, tag="results.pfc"):
    """A fitted `PFCModel`. Estimates are labelled pandas objects, whatever the input was."""

    @property
    def _reduction(self) -> PFCFit:
        return cast(PFCFit, self._fit.reduction)

    @property
    def structure(self) -> str:
        """The form of Δ that was fitted."""
        return self.settings.structure

    @property
    def sigma2(self) -> float:
        """σ̂², or the mean of Δ̂'s diagonal."""
        return float(self._reduction.delta.variances[self._reduction.varies].mean())

    @property
    def variances(self) -> pd.Series:
        """The diagonal of Δ̂."""
        return self._by_predictor(self._reduction.delta.variances, "variance")

    @property
    def delta(self) -> pd.DataFrame:
        """Δ̂ as a p × p matrix, built when asked for."""
        if self._reduction.is_concealed:
            raise DataRemovedError(
                "Only the diagonal of this Δ is kept, in `variances`: the rest could rebuild the "
                "training rows. Ask for it before remove_data(). A shrunk fit to over 6,000 sparse "
                "predictors, and more rows, never has it."
            )
        names = self._schema.names
        return pd.DataFrame(self._reduction.delta.matrix(), names, names, copy=False)

    @property
    def selected(self) -> pd.Index:
        """The predictors that a sparse fit kept, or whose `prob_active` is above one half."""
        return self._schema.names[self._activity() > 0.5]

    @property
    def prob_active(self) -> pd.Series | None:
        """For a Bayes fit, the posterior probability that each predictor's loading is not zero.

        It concerns each predictor alone, and allows for their correlation. For the predictors that
        matter given the others, see `select`.
        """
        is_bayes = isinstance(self.settings, Bayes)
        return self._by_predictor(self._activity(), "prob_active") if is_bayes else None

    @property
    def threshold(self) -> float | None:
        """For a thresholded fit, the least norm that a row of Γ̂ needed to be kept."""
        return self.settings.facts().get("Threshold")

    @property
    def shrinkage(self) -> float | None:
        """For a shrunk Δ, the weight α of its diagonal target."""
        return self.settings.facts().get("Shrinkage")

    @property
    def nfactors(self) -> int | None:
        """For a factor Δ, the number of factors."""
        return self.settings.facts().get("Factors")

    @property
    def selection(self) -> pd.DataFrame | None:
        """The candidates of `fit_auto`, the chosen one first and the rest by their CV error."""
        if (selection := self._fit.selection) is None:
            return None
        table = pd.DataFrame(cast(PFCEstimator, own).row() for own in selection.estimators)
        table.insert(0, "basis", list(map(str, selection.bases)))
        table = table.assign(
            method=selection.methods,
            error=selection.error,
            se=selection.se,
            vote=selection.votes,
            chosen=table.index == selection.chosen,
        )
        return table.sort_values(["chosen", "error"], ascending=[False, True], ignore_index=True)

    @property
    def robust(self) -> bool:
        """Whether the fit resists gross errors, because it was asked to or `fit_auto` chose to."""
        return self._fit.outliers is not None

    @property
    def outliers(self) -> pd.DataFrame:
        """The training rows that a robust fit gave no weight, by label and worst first.

        `where` is "predictors" or "response". `score` is how far out the row is: about 1 for an
        ordinary row, and over 4 here. After `remove_data`, positions stand for the labels.
        """
        labels = self.model.sample.index if self.model.has_rows else None
        return outlier_table(self._fit.outliers, labels)

    @plot
    def plot_cv(self, ax: "Axes | None" = None) -> "Figure":
        """The CV error along the tuned parameter, or of `fit_auto`'s best candidates."""
        return super().plot_cv(ax) if self.selection is None else draw_selection(self.selection, ax)

    @plot
    def plot_path(self, ax: "Axes | None" = None) -> "Figure":
        """The loadings of the first direction as the threshold falls."""
        if not isinstance(self.settings, Thresholded):
            raise ValueError(
                'Only fit_regularized(method="threshold") has a path. Try plot_loadings.'
            )
        full = self.settings.plain.estimate(self._fitted.data, self.ndir)
        sizes = loading_sizes(full)
        grid, shown = np.linspace(sizes.max(), 0, 200), np.argsort(-sizes)[:500]
        gamma = full.gamma[:, 0] * np.sign(full.gamma[:, 0] @ self._reduction.gamma[:, 0])
        values = unit_columns(gamma[shown, None] * (sizes[shown, None] >= grid)).T
        path = pd.DataFrame(values, pd.Index(grid, name="threshold"), self._schema.names[shown])
        return draw_path(path, self.threshold or 0.0, "loading", ax)

    @property
    def _is_regularised(self) -> bool:
        return self._reduction.nparams is None

    def _activity(self) -> Array:
        if self._derived.activity is None:
            self._derived.activity = self.settings.activity(self._checked().data, self._reduction)
        return self._derived.activity

    def _misfit(self) -> float:
        if self._derived.misfit is None:
            data = self._checked().data
            self._derived.misfit = (
                1.0 if data.has_gaps or self._fit.filled is not None else self.settings.misfit(data)
            )
        return self._derived.misfit

    def _concealed(self) -> Reduction:
        reduction = super()._concealed()
        if isinstance(reduction, NonlinearFit):
            reduction.require_no_row(self._checked().data.x)
        return reduction

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        self._misfit()
        self._activity()

    def _describe(self, summary: Summary) -> None:
        fit, selection, measures = self._reduction, self._fit.selection, self._likelihood_facts()
        is_sparse = fit.inclusion is not None or self.prob_active is not None
        facts = {
            "Basis": str(self.model.basis),
            "Structure": self.structure,
            "Directions": self._dimension_fact(),
            "Prediction": self.method,
            "sigma^2": self.sigma2,
            **self.settings.facts(),
            "Selected": len(self.selected) if is_sparse else None,
        }
        if selection is not None:
            measures[f"CV {self._response.loss_name}"] = selection.error[selection.chosen]
        if reason := self._fit.reason:
            reason = re.sub(r"\{(\d+)\}", lambda own: repr(self._schema.names[int(own[1])]), reason)
            summary.lead = (f"Delta was chosen to be {self.structure}: {reason}.",)
        self._add_header(summary, facts, measures)
        if found := self._fit.outliers:
            describe_outliers(summary, self.outliers, found.is_chosen, self.model.has_rows)
        if self.ndir:
            self._add_estimates(summary)
        if self._schema.missing_cells:
            summary.notes.append(
                "Missing cells enter by their means given the row's other predictors, which gives "
                "no log-likelihood or tests. "
                + (
                    "For Gamma, beta and Delta they are also given the response."
                    if isinstance(fit, GappyFit)
                    else "It shrinks Gamma*beta and Delta a little."
                )
            )
        elif fit.nparams is None and self._fit.filled is None:
            summary.notes.append(
                "This is not a maximum likelihood fit. The log-likelihood is the normal "
                "log-density of the training rows at these estimates, and gives no information "
                "criterion."
            )
        if isinstance(fit, NonlinearFit):
            summary.notes.append(
                "The reduction is not linear. Directions, coefficients and importance come from "
                "its average gradients. Gamma, beta and the log-likelihood describe the "
                "predictors' regression on the basis, along their covariance with the reduction."
            )
        if selection is not None:
            summary.notes.append(
                f"Chosen from {len(selection.error)} candidates (see `selection`), so the CV "
                "error is a little optimistic; compare() measures it fairly."
            )
        elif not self._fit.reason and (pvalue := self._misfit()) < _STRUCTURE_LEVEL:
            summary.notes.append(
                f"The data reject the {self.structure} structure ({stated(pvalue)}). "
                'Try fit() with structure="auto", or fit_auto().'
            )

    def _add_estimates(self, summary: Summary) -> None:
        fit, errors = self._reduction, self._errors()
        self._add_beta(summary, errors.beta)
        columns = self._columns("Gamma", fit.gamma, errors.gamma)
        if (
            self.ndir == 1 == len(self._fit.basis_names)
            and len(columns) == 1
            and errors.gamma_beta is not None
        ):
            columns |= self._columns("Gamma*beta", self.gamma_beta.to_numpy(), errors.gamma_beta)
        title = "Loadings (Gamma), here also the directions"
        if self.structure != Isotropic.name or isinstance(fit, GappyFit):
            directions = self.standardized_directions
            title = "Loadings (Gamma) and standardized directions"
            if directions.isna().all(axis=None):
                directions, title = self.directions, "Loadings (Gamma) and directions"
            columns |= self._columns("direction", directions.to_numpy(), errors.standardized)
        if self.prob_active is not None:
            columns["P(active)"] = self.prob_active.to_numpy().round(3)
        summary.add_by_predictor(title, columns)
        if self.classes is None:
            self._add_coefficients(
                summary,
                "Average slopes of the prediction"
                if isinstance(fit, NonlinearFit)
                else "Linear prediction from the reduction",
            )
            if self.method != "linear":
                summary.notes.append(
                    f"predict() and R-squared use the {self.method} rule. The coefficients are "
                    'those of another rule, method="linear".'
                )
        self._describe_errors(summary, errors)

    def _describe_errors(self, summary: Summary, errors: StandardErrors) -> None:
        has_some = errors.gamma is not None or errors.gamma_beta is not None
        self._note_errors(summary, " for the directions or the coefficients" * has_some)
        if not has_some:
            return
        which = "The other standard errors" if errors.reason else "Standard errors"
        note = f"{which} are robust: they do not rely on the structure."
        if errors.gamma is not None:
            for name in self._axes[np.isnan(errors.gamma).all(axis=0)][:1]:
                note += f" The loadings of {name} are mostly noise, and have none."
        elif len(self._fit.basis_names) == 1:
            note += " Gamma has none, but Gamma*beta has them at any p."
        if len(self._fit.basis_names) > 2 or self.ndir > 1:
            names = {
                "gamma": "gamma_se",
                "beta": "beta_se",
                "standardized": "standardized_directions_se",
                "gamma_beta": "gamma_beta_se",
            }
            held = (name for key, name in names.items() if getattr(errors, key) is not None)
            note += f" Those that the tables have no room for are in {', '.join(held)}."
        summary.notes.append(note)
