"""Δ = (1 − α)Σres + αT, for a diagonal target T."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from ...data.dataset import Data
from ...inference.hypotheses.references import Test
from ...inference.ladder import Ladder, Reference
from ...numerics.checks import Unavailable, check_number
from ...numerics.covariance import LOG_2PI, Covariance, SparseCovariance
from ...numerics.linalg import column_squares, descending_eigh, embed, pivoted_root
from ...numerics.moments import Moments
from ...numerics.record import Array
from ...numerics.ridge_solvers import LARGEST_GRAM, one_penalty
from ...numerics.threads import cores_for_folds
from ...prediction.reductions import PFCFit
from ...prediction.rules import Rule, least_squares_rule
from ...selection.compact import Training, residual_rows
from ...selection.folds import Plan
from ...selection.training_sets import whole_training
from ...selection.validation import CrossValidation, read_ahead
from ..estimator import Fit, Fitted
from .base import Candidate, ClosedForm, PFCEstimator, Tuned
from .diagonal import Diagonal
from .likelihood import assemble
from .shrunk_path import ShrunkPath, shrunk_paths
from .shrunk_targets import PENALTIES, Scaled, scaling, with_response
from .unstructured import Unstructured, unstructured_obstacle


class Shrunk(Tuned):
    shrinkage: float | None = None
    target: str = "residual"
    """The diagonal that Δ is pulled toward; or "total", or "identity"."""
    sparsity: int = 0
    """How many relevance updates the target has had."""
    has_stand_in: bool = False
    """Whether a likelihood fit answers for it in tests, since the user asked for no structure."""
    name, parameter, trusts_its_scale = "shrunk", "shrinkage", True

    def facts(self) -> dict[str, Any]:
        return {"Shrinkage": self.shrinkage}

    def row(self) -> dict[str, Any]:
        return super().row() | {key: vars(self)[key] for key in ("target", "shrinkage", "sparsity")}

    def check(self, data: Data) -> None:
        if not data.in_memory:
            read_ahead(data, with_response(data), rows=True)
        with cores_for_folds(data.size):
            super().check(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        with cores_for_folds(data.size):
            return super().fit(data, plan)

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        return (stand_in(data).ladder if self.has_stand_in else super().ladder)(data, reference)

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, reference: Reference | None
    ) -> Test:
        test = stand_in(data).predictor_test if self.has_stand_in else super().predictor_test
        return test(data, ndir, tested, reference)

    def candidates(self, cv: CrossValidation, ndirs: Sequence[int]) -> list[list[Candidate]]:
        penalties, given = cv.data.p * PENALTIES, self.shrinkage
        if given is not None:
            if check_number("shrinkage", given, 0, 1) in (0, 1):
                limit = "diagonal" if given else "unstructured"
                raise Unavailable(f'shrinkage={given} is structure="{limit}". Use that.')
            penalties = np.array([given / (1 - given)])
        (path,) = shrunk_paths(cv, {self.target: (self.sparsity,)}, penalties)
        return [[self.on_path(path, k, d) for k in range(len(path.penalties))] for d in ndirs]

    def on_path(self, path: ShrunkPath, k: int, ndir: int) -> Candidate:
        shrinkage = self.shrinkage or float(path.penalties[k] / (1 + path.penalties[k]))
        estimator = Shrunk(ndir, shrinkage, path.target, path.sparsity, self.has_stand_in)
        return Candidate(estimator, path.at(k), path.axes[k, :ndir], path.precision)

    def scaled(self, training: Training, r: int) -> Scaled:
        return scaling(training, r, self.target, self.sparsity)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        """With S = Σ + κT, Δ = (1 − α)(S − C′C), so Woodbury's identity gives all from S.

        If CS⁻¹C′ has eigenvalues ρ and eigenvectors A, then CΔ⁻¹C′ has λ = ρ/((1 − α)(1 − ρ))
        with the same A, the directions are S⁻¹C′A, and |Δ| = (1 − α)ᵖ|S|·Π(1 − ρ).
        """
        r, alpha = data.f.shape[1], cast(float, self.shrinkage)
        training, kappa = whole_training(data, with_response(data)), alpha / (1 - alpha)
        scaled = self.scaled(training, r)
        problem, count, penalty = scaled.problem, len(scaled.kept), np.array([kappa])
        kept, ndir = np.zeros(len(m.mean), bool), min(ndir, count)
        kept[scaled.kept] = True
        ridge = one_penalty(problem, kappa)
        solved = ridge.slopes(penalty, slice(r))[:, 0] @ m.whitener
        f = problem.f[:, :r] @ m.whitener
        fitted = problem.z @ solved
        rho, axes = descending_eigh(f.T @ fitted)
        solved, f, fitted = solved @ axes, f @ axes, fitted @ axes
        # 1 − ρ as a sum of positive terms, since ρ can be 1 to sixteen digits.
        left = (1 - column_squares(f)).clip(0) + column_squares(f - fitted)
        left += kappa * column_squares(solved)
        eigenvalues = rho / ((1 - alpha) * left)
        directions = embed(solved[:, :ndir] * scaled.scale[:, None], kept)

        diagonal = training.variances.copy()
        diagonal[kept] = alpha / scaled.scale**2
        growth, freedom = ridge.sums(kappa)
        logdet = np.log(diagonal[m.varies]).sum() + growth + np.log(left).sum()
        # tr(Δ⁻¹Σ) less the fitted part. A predictor that was dropped adds 1.
        trace = freedom + (column_squares(fitted) / left).sum()
        distance = trace / (1 - alpha) - eigenvalues[:ndir].sum() + data.p - count
        llf = float(-m.n / 2 * (data.p * LOG_2PI + logdet + distance))
        loadings = m.slopes.T @ axes[:, :ndir] * kept[:, None]
        parts = (axes[:, :ndir], loadings[m.varies], directions[m.varies])
        fit = assemble(
            m, *parts, Covariance.independent(diagonal[m.varies]), eigenvalues, llf, None
        )
        delta = _with_residuals(diagonal, np.sqrt(1 - alpha) * kept, training, m)
        # This noise makes the predictions those of the ridge regression that was cross-validated.
        noise = delta.between(fit.directions) / (1 - alpha)
        # Nothing smaller than the rows holds so large a Δ, and no fit of tall data keeps its rows.
        is_concealed = isinstance(delta, SparseCovariance) and data.p < len(data.y)
        return replace(
            fit,
            directions=fit.directions * kept[:, None],
            inclusion=kept if self.sparsity else None,
            noise=noise,
            delta=Covariance.independent(delta.variances) if is_concealed else delta,
            is_concealed=is_concealed,
        )

    def linear_rule(self, fitted: Fitted, fit: PFCFit) -> Rule:
        """An α that was tuned for the inverse rule, which rescales the scores, sets no slope."""
        if "inverse" in (fitted.fit.method, fitted.data.response.plain_rule):
            return least_squares_rule(fitted.scores, fitted.data)
        return super().linear_rule(fitted, fit)


class _Searched(Shrunk):
    """For the very rows whose relevance updates a search has already made."""

    precision: Array = field(kw_only=True)

    def scaled(self, training: Training, r: int) -> Scaled:
        return Scaled.of(training, self.precision, densely=True)

    def finish(self, fit: Fit, data: Data) -> Fit:
        """A refit to other rows must make its own."""
        own = {key: value for key, value in vars(fit.estimator).items() if key != "precision"}
        return replace(super().finish(fit, data), estimator=Shrunk(**own))


def with_known_target(candidate: Candidate) -> PFCEstimator:
    """Its estimator, for the rows that were searched."""
    if candidate.precision is None:
        return candidate.estimator
    return _Searched(**vars(candidate.estimator), precision=candidate.precision)


def _with_residuals(diagonal: Array, scale: Array, training: Training, m: Moments) -> Covariance:
    """diag(diagonal) + Σres, with the rows and columns of Σres times `scale`."""
    if training.sparse_rows is None:
        return Covariance(diagonal, residual_rows(training, len(m.cross)).T * scale[:, None])
    rows, slopes = training.sparse_rows[0] * scale, m.slopes * scale
    if training.data.p < len(rows) and len(scale) <= LARGEST_GRAM:
        return Covariance(diagonal, pivoted_root(rows.T @ rows - slopes.T @ slopes).T)
    less = np.column_stack([rows.right, slopes.T])
    return SparseCovariance(diagonal, cast(Array, sparse.csr_array(rows.stored.T)), less)


def stand_in(data: Data) -> ClosedForm:
    """The most general likelihood fit that the data allow."""
    return Diagonal() if unstructured_obstacle(data) else Unstructured()
