"""The schema of format 2: a stable tag for each kind of record, and stable keys for its fields.

Tags and keys are in users' files, and never change. After renaming a field, write its entry as
"key=new_name". A new field needs a default, so that files without it still open.
"""

from typing import Any

from ..data import bases, spectra
from ..data.adjust import Adjust
from ..data.censored import Censored
from ..data.completion import Completion
from ..data.group_moments import Groups
from ..data.responses import Ordered, Simplex, SoftRange
from ..data.several import Several
from ..design import Encoder, Expression, Factor, Product, Sample, Schema
from ..fitting.derived import Derived
from ..fitting.estimator import Fit, Selection
from ..fitting.families.glm import Families
from ..fitting.families.ising import Ising
from ..fitting.groups import CORE, LAD, GroupFit
from ..fitting.linear.base import PathFit
from ..fitting.linear.lasso import Lasso
from ..fitting.linear.ols import OLS
from ..fitting.linear.pls import PLS
from ..fitting.linear.plsda import PLSDA
from ..fitting.linear.ridge import Ridge
from ..fitting.missing_predictors import GappyFit
from ..fitting.missing_responses import Filling
from ..fitting.nonlinear.coordinates import Columns, Principal
from ..fitting.nonlinear.estimator import Nonlinear
from ..fitting.nonlinear.kernel import Kernel, Surface
from ..fitting.nonlinear.power import Smearing
from ..fitting.nonlinear.recipes import Recipe
from ..fitting.nonlinear.reduction import NonlinearFit, Part
from ..fitting.outliers import Outliers
from ..fitting.pfc.automatic import Automatic
from ..fitting.pfc.bayes import Bayes
from ..fitting.pfc.components import Components
from ..fitting.pfc.diagonal import Diagonal
from ..fitting.pfc.envelope import Envelope
from ..fitting.pfc.factor import Factors
from ..fitting.pfc.isotropic import Isotropic
from ..fitting.pfc.shrunk import Shrunk
from ..fitting.pfc.suited import Suited
from ..fitting.pfc.threshold import Thresholded
from ..fitting.pfc.unstructured import Unstructured
from ..fitting.preprocessed import Preprocessed
from ..fitting.robust.estimator import Robust
from ..inference.errors.intervals import ErrorSizes
from ..inference.errors.standard_errors import StandardErrors
from ..inference.errors.widths import Widths
from ..numerics.covariance import Covariance, SparseCovariance
from ..prediction.domain import Domain, Subspace
from ..prediction.families import FamilyFit
from ..prediction.hazard import Hazard
from ..prediction.links import HeldOut
from ..prediction.reductions import PFCFit, Reduction
from ..prediction.rules import ExtendedRule, InverseRule, LinearRule, MappedRule
from ..prediction.smooth import SmoothRule
from ..prediction.spikes import Spikes
from ..prediction.watch import Watch
from ..selection.curves import Tuning
from ..selection.folds import Folds, Plan

_REDUCTION = "mean directions varies"
_LIKELIHOOD = f"{_REDUCTION} gamma llf nparams converged eigenvalues"
_GROUPED = "ndir cuts labels starts seed"

RECORDS: dict[str, tuple[type, str]] = {
    "basis.linear": (bases.Linear, ""),
    "basis.polynomial": (bases.Polynomial, "degree"),
    "basis.spline": (bases.Spline, "df"),
    "basis.piecewise": (bases.Piecewise, "degree count continuous"),
    "basis.fourier": (bases.Fourier, "order"),
    "basis.slices": (bases.Slices, "count"),
    "basis.categorical": (bases.Categorical, ""),
    "basis.cuts": (bases.Cuts, "points"),
    "basis.cases": (bases.Cases, ""),
    "basis.given": (bases.Given, ""),
    "design.schema": (
        Schema,
        "response classes width encoder formula dropped covariates row_options missing_cells "
        "special",
    ),
    "design.sample": (
        Sample,
        "schema x y weights source_index rows basis_columns counts groups outcomes",
    ),
    "design.encoder": (Encoder, "names columns column_places factors products"),
    "design.factor": (Factor, "expression levels width numeric_inputs rowwise"),
    "design.product": (Product, "factors contrasts term"),
    "design.expression": (Expression, "name code variables constants modules one_by_one"),
    "response.ordered": (Ordered, "name labels levels"),
    "response.several": (Several, "name labels spreads is_filled outcomes values"),
    "response.censored": (Censored, "name events outcomes values"),
    "step.adjust": (Adjust, "count given centre white slopes explained level"),
    "estimator.suited": (Suited, "ndir"),
    "estimator.isotropic": (Isotropic, "ndir"),
    "estimator.diagonal": (Diagonal, "ndir"),
    "estimator.unstructured": (Unstructured, "ndir"),
    "estimator.envelope": (Envelope, "ndir starts seed"),
    "estimator.components": (Components, "ndir"),
    "estimator.shrunk": (Shrunk, "ndir shrinkage target sparsity has_stand_in"),
    "estimator.factor": (Factors, "ndir nfactors"),
    "estimator.threshold": (Thresholded, "ndir plain threshold"),
    "estimator.bayes": (Bayes, "ndir plain"),
    "estimator.automatic": (Automatic, "ndir given keeps_basis"),
    "estimator.nonlinear": (Nonlinear, "ndir features searches preprocesses linear"),
    "estimator.recipe": (Recipe, "inputs steps transforms ndir"),
    "estimator.preprocessed": (Preprocessed, "steps inner"),
    "estimator.filling": (Filling, "inner"),
    "estimator.robust": (Robust, "inner is_optional"),
    "estimator.lad": (LAD, _GROUPED),
    "estimator.core": (CORE, _GROUPED),
    "estimator.families": (Families, "ndir codes"),
    "estimator.ising": (Ising, "ndir codes"),
    "estimator.ols": (OLS, ""),
    "estimator.ridge": (Ridge, "penalty standardize"),
    "estimator.lasso": (Lasso, "penalty standardize"),
    "estimator.pls": (PLS, "ncomp standardize"),
    "estimator.plsda": (PLSDA, "ncomp standardize sharpness"),
    "fit": (
        Fit,
        "estimator reduction method steps tuning held_out selection beta basis_names reason floor "
        "outliers filled",
    ),
    "fit.pfc": (PFCFit, f"{_LIKELIHOOD} beta delta inclusion noise is_concealed"),
    "fit.gaps": (GappyFit, f"{_LIKELIHOOD} beta delta inclusion noise is_concealed filled_signal"),
    "fit.reduction": (Reduction, _REDUCTION),
    "fit.nonlinear": (
        NonlinearFit,
        f"{_LIKELIHOOD} beta delta inclusion noise is_concealed "
        "parts shares axes gradient steepness",
    ),
    "nonlinear.part": (Part, "steps scorer link to_basis"),
    "nonlinear.surface": (Surface, "coordinates kernel coefficients landmarks duals"),
    "nonlinear.kernel": (Kernel, "straight curves joint height noise"),
    "nonlinear.columns": (Columns, "kept mean scale quantiles ranks is_curved joint"),
    "nonlinear.principal": (Principal, "mean axes shares"),
    "step.completion": (Completion, "count centre scale axes variances ridge inflation"),
    "step.snv": (spectra.SNV, ""),
    "step.msc": (spectra.MSC, "reference"),
    "step.savgol": (spectra.SavitzkyGolay, "window order deriv"),
    "fit.outliers": (Outliers, "rows in_predictors scores is_chosen"),
    "fit.groups": (GroupFit, f"{_LIKELIHOOD} groups"),
    "fit.families": (
        FamilyFit,
        f"{_LIKELIHOOD} beta intercepts dispersions separated interactions rule",
    ),
    "fit.path": (PathFit, f"{_REDUCTION} on_scores path grid chosen"),
    "moments.covariance": (Covariance, "diagonal factor"),
    "moments.sparse_covariance": (SparseCovariance, "diagonal factor less"),
    "moments.groups": (Groups, "counts gaps roots mean varies"),
    "rule.linear": (LinearRule, "intercept slopes"),
    "rule.inverse": (InverseRule, "offsets slopes values curvatures counts"),
    "rule.extended": (ExtendedRule, "inner slopes ends"),
    "rule.mapped": (MappedRule, "matrix inner"),
    "rule.smooth": (SmoothRule, "prior level frame box knots coefficients bounds"),
    "rule.smearing": (Smearing, "power origin unit level spread errors low high"),
    "bounds.range": (SoftRange, "low high margin"),
    "bounds.simplex": (Simplex, ""),
    "cv.plan": (Plan, "cv rule seed n_jobs"),
    "cv.folds": (Folds, "train test"),
    "cv.curve": (Tuning, "name grid error se rule"),
    "cv.held_out": (HeldOut, "rows predicted"),
    "cv.candidates": (Selection, "bases estimators methods error se votes chosen"),
    "inference.errors": (
        StandardErrors,
        "params df gamma beta directions standardized gamma_beta reason",
    ),
    "inference.intervals": (ErrorSizes, "sizes levels mean_square df mean_variance widths local"),
    "inference.widths": (Widths, "grid scales"),
    "inference.hazard": (Hazard, "centre slope times cumulative"),
    "domain": (Domain, "subspace limits spikes"),
    "domain.spikes": (Spikes, "columns mean scale"),
    "domain.subspace": (Subspace, "columns mean spreads axes variances"),
    "domain.watch": (Watch, "columns centre white on_scores rejects_blank"),
    "derived": (
        Derived,
        "rules intervals errors covariance training_error score spreads score_spreads explained "
        "importance activity misfit gap_variance domain watch hazards scores censoring",
    ),
}
_TAGS = {cls: tag for tag, (cls, _) in RECORDS.items()}
_WHOLES: dict[str, Any] = {}


def register(cls: type, tag: str) -> None:
    """For models and results, whose keys are those of their own `__getstate__`."""
    _WHOLES[tag], _TAGS[cls] = cls, tag


def tag_of(value: Any) -> str | None:
    """A user's subclass is saved as the class of this package that it extends."""
    return next((_TAGS[cls] for cls in type(value).__mro__ if cls in _TAGS), None)


def _names(tag: str) -> dict[str, str]:
    return {own.partition("=")[0]: own.rpartition("=")[2] for own in RECORDS[tag][1].split()}


def state_of(value: Any, tag: str) -> dict[str, Any]:
    if tag in _WHOLES:
        return value.__getstate__()
    return {key: getattr(value, name) for key, name in _names(tag).items()}


def build(tag: str, state: dict[str, Any]) -> Any:
    if tag in _WHOLES:
        whole = object.__new__(_WHOLES[tag])
        whole.__setstate__(state)
        return whole
    names = _names(tag)
    return RECORDS[tag][0](**{names[key]: value for key, value in state.items()})
