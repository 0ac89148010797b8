"""Any Δ. The directions are the canonical ones between x and the basis."""

import numpy as np

from ...data.dataset import Data
from ...inference.dimension import wilks_pvalue
from ...inference.influence import UnstructuredMetric
from ...inference.ladder import Simulation
from ...inference.references import chi_square, rao_f
from ...inference.structure import Test
from ...numerics.checks import ColumnError, TooLargeError, Unavailable, require_memory
from ...numerics.covariance import Covariance, covariance_root, maximum
from ...numerics.linalg import solve_upper, thin_svd
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from .base import ClosedForm
from .likelihood import EXACT, assemble, determined, mean_parameters

FOR_COLLINEAR = 'structure="shrunk", "factor", "diagonal" or "isotropic"'


class Unstructured(ClosedForm):
    name, detail, metric = "unstructured", Detail.ROOT, UnstructuredMetric

    def check(self, data: Data) -> None:
        require_room(data, self.name)

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        require_rows(m.n - data.ncovariates, data.p, m.whitener.shape[1], self.name)
        return unstructured(m, ndir)

    def dimension_pvalue(
        self, data: Data, draws: Simulation, fit: PFCFit, statistic: float
    ) -> float:
        return wilks_pvalue(data, fit, statistic)

    def predictor_test(
        self, data: Data, ndir: int, tested: Array, draws: Simulation | None
    ) -> Test:
        """Y ⊥ X₂ | X₁. With d = r the calibrated test is Wilks' exact one."""
        m = data.moments(Detail.ROOT)
        rest = m.of_columns(m.varies & ~tested)
        p1, p2, r = len(rest.mean), int((m.varies & tested).sum()), len(m.slopes)
        log_ratio = np.log1p(unstructured(m, ndir).eigenvalues).sum()
        if p1:
            log_ratio -= np.log1p(unstructured(rest, min(ndir, p1)).eigenvalues).sum()
        # If fewer than d predictors remain, the model without X₂ also loses directions.
        df = mean_parameters(p1 + p2, ndir, r) - mean_parameters(p1, min(ndir, p1), r) - p2
        statistic, shortfall = m.n * log_ratio, bool(draws) * (p1 + r + 1) / m.n
        if draws and df == ndir * p2:
            return Test(statistic, df, rao_f(log_ratio, p2, ndir, m.n - r - 1 - p1))
        return Test(statistic, df, chi_square(statistic * (1 - shortfall), df))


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
