"""Any Δ. The directions are the canonical ones between x and the basis."""

import numpy as np

from ...data.dataset import Data
from ...inference.errors.influence import UnstructuredMetric
from ...inference.hypotheses.dimension import rao_pvalue, unstructured_pvalue
from ...inference.hypotheses.predictors import (
    conditional_pvalue,
    conditional_rao_pvalue,
    conditional_ratio,
)
from ...inference.hypotheses.references import Test
from ...inference.ladder import Reference
from ...numerics.checks import ColumnError, TooLargeError, Unavailable, require_memory
from ...numerics.covariance import Covariance, covariance_root, maximum
from ...numerics.linalg import solve_upper, thin_svd
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from .base import ClosedForm
from .likelihood import EXACT, assemble, determined

FOR_COLLINEAR = 'structure="shrunk", "factor", "diagonal" or "isotropic"'


class Unstructured(ClosedForm):
    name, detail, metric = "unstructured", Detail.ROOT, UnstructuredMetric

    def check(self, data: Data) -> None:
        require_room(data, self.name)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        require_rows(m.n - data.ncovariates, data.p, m.whitener.shape[1], self.name)
        return unstructured(m, ndir)

    def dimension_pvalue(
        self, data: Data, reference: Reference, fit: PFCFit, statistic: float
    ) -> float:
        if reference.is_exact:
            return rao_pvalue(data, fit.ndir, statistic)
        return unstructured_pvalue(data, fit.ndir)

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, reference: Reference | None
    ) -> Test:
        """Y ⊥ X₂ | X₁."""
        ratio = conditional_ratio(data, unstructured, ndir, tested)
        if reference is None:
            return ratio
        if reference.is_exact:
            return ratio._replace(pvalue=conditional_rao_pvalue(data, ndir, tested, ratio))
        return ratio._replace(pvalue=conditional_pvalue(data, ndir, tested))


def require_room(data: Data, structure: str) -> None:
    """Refuse too few rows or too little memory before the pass that forms X′X."""
    p = data.x.shape[1]
    if p >= len(data.y):
        require_rows(data.n - data.ncovariates, data.p, data.f.shape[1], structure)
    alternative = 'Use structure="diagonal" or "isotropic".'
    require_memory(8.0 * p * p, f"An unstructured Δ for {p:,} predictors", alternative)
    data.moments(Detail.ROOT)


def require_rows(n: float, p: int, r: int, structure: str) -> None:
    if p > n - r - 1:
        raise Unavailable(
            f'structure="{structure}" needs p ≤ n − r − 1, but there are p = {p:,} predictors, '
            f"n = {n:,.10g} rows and r = {r} basis columns. Use {FOR_COLLINEAR}."
        )


def canonical(m: Moments, root: Array) -> tuple[Array, Array, Array]:
    """Whitened directions, correlations and basis axes of the canonical analysis of x and f."""
    whitened = solve_upper(root, m.active.slopes.T, transposed=True)
    vectors, correlations, axes = thin_svd(whitened)
    if 1 - correlations[0] ** 2 <= EXACT:
        weights = solve_upper(root, vectors[:, 0]) * np.sqrt(m.active.variances)
        raise determined(m, np.abs(weights).argmax())
    return vectors, correlations, axes.T


def unstructured(m: Moments, ndir: int) -> PFCFit:
    require_rows(m.n, len(m.active.mean), m.whitener.shape[1], "unstructured")
    root = covariance_root(m, f"use {FOR_COLLINEAR}")
    vectors, correlations, axes = (part[..., :ndir] for part in canonical(m, root))
    p, unexplained = len(root), 1 - correlations**2
    lifted = root.T @ vectors
    delta = Covariance(np.zeros(p), root.T - (lifted * (1 - np.sqrt(unexplained))) @ vectors.T)
    directions = solve_upper(root, vectors)
    llf = maximum(m.n, p, np.log(root.diagonal() ** 2).sum() + np.log(unexplained).sum())
    eigenvalues = correlations**2 / unexplained
    loadings = lifted * correlations
    return assemble(m, axes, loadings, directions, delta, eigenvalues, llf, p * (p + 1) // 2)


def unstructured_obstacle(data: Data) -> str | None:
    """Why an unstructured Δ will not do, if it will not. A predictor is given as {position}."""
    if 2 * data.p > data.n - data.ncovariates or data.p >= len(data.y) - data.f.shape[1]:
        return "the rows are too few"
    try:
        Unstructured().check(data)
        Unstructured().estimate(data, 1)
    except ColumnError as error:
        return f"predictor {{{error.column}}} is a linear function of others or of the response"
    except TooLargeError:
        return "an unstructured Delta would not fit in memory"
    return None
