"""Exact LASSO paths on sparse columns, which stay sparse."""

import numpy as np
from scipy import sparse

from ...numerics.blocks import TILE, spans
from ...numerics.checks import require_memory
from ...numerics.descent import Descent, Stalled, advance, pulls
from ...numerics.descent_steps import Problem, Tolerance
from ...numerics.homotopy import Homotopy
from ...numerics.linalg import reciprocal, triangular_root
from ...numerics.record import Array, Matrix
from ...numerics.threads import map_threads, run_tasks
from ...selection.curves import Tuning
from ...selection.validation import CrossValidation
from .lasso_rows import Units
from .lasso_search import DescentFold, row_folds


def first_penalty(descent: Descent) -> float:
    """The least that leaves no predictor, for a descent that has not begun."""
    own = descent.problem
    return np.abs(pulls([descent])[0] * reciprocal(own.costs) * (own.variances > 0)).max()


def exact_curve(cv: CrossValidation, units: Units, x: Matrix, grid: Array) -> Tuning:
    def losses(fold: DescentFold) -> Array:
        betas = exact_betas(fold.descent, grid)
        return fold.losses(np.array([fold.note(fold.descent.move_to(beta)) for beta in betas]))

    errors = map_threads(losses, row_folds(cv, units, x), cv.plan.n_jobs, x.nnz)
    return cv.curve("penalty", grid, errors)


def exact_betas(descent: Descent, penalties: Array) -> Array:
    """Penalties × p, to rounding error."""
    betas = np.zeros((len(penalties), len(descent.beta)))

    def step(g: int) -> None:
        advance([descent], penalties[g:], Tolerance())
        betas[g] = descent.beta

    try:
        run_tasks(step, range(len(penalties)), 1, "penalties")
    except Stalled:
        return _by_homotopy(descent, penalties, descent.watched | betas.any(axis=0))
    return betas


def _by_homotopy(descent: Descent, penalties: Array, chosen: Array) -> Array:
    """Follow the path on a dense copy of some columns, with more of them until none is missed."""
    own, z = descent.problem, descent.z
    while True:
        compact, costs = _compact(z[chosen], own, chosen), own.costs[chosen]
        path = Homotopy(compact[:-1] / costs[:, None], compact[-1], penalties).path()
        betas = np.zeros((len(penalties), len(chosen)))
        betas[:, chosen] = path / costs
        missed = np.zeros(len(chosen), bool)
        for penalty, beta in zip(penalties, betas, strict=True):
            missed |= np.abs(pulls([descent.move_to(beta)])[0]) > penalty * own.costs
        missed &= ~chosen & (own.variances > 0)
        if not missed.any():
            return betas
        chosen = chosen | missed


def _compact(z: Matrix, own: Problem, chosen: Array) -> Array:
    """Short rows whose products are the covariances of the chosen columns and then y."""
    count, n = z.shape[0] + 1, z.shape[1]
    require_memory(
        6.0 * count * min(count, n),
        f"The LASSO on {count - 1:,} collinear predictors",
        "Pass larger penalties.",
    )
    x, rows = sparse.csr_array(z.T), np.empty((0, count))
    for span in spans(n, max(count, 16 * TILE // count)):
        block = np.column_stack([x[span].toarray() - own.means[chosen], own.y[span]])
        rows = np.vstack([rows, block * np.sqrt(own.weights[span])[:, None]])
        rows = triangular_root(rows) if len(rows) > count else rows
    return np.ascontiguousarray(rows.T)
