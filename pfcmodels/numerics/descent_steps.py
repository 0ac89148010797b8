"""The steps of descent for the LASSO, compiled with Numba, on dense or sparse columns.

They minimise Σwᵢ(rᵢ − r̄)²/2 + λΣvⱼ|βⱼ|, with r = y − Xβ and r̄ = Σwᵢrᵢ. The columns are never
centred or copied: with μⱼ = Σwᵢxᵢⱼ, the pull on βⱼ is gⱼ = Σwᵢxᵢⱼrᵢ − μⱼr̄. So all folds can share
one matrix, each with zero weight on its held-out rows, whose residuals come free.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .compiling import compiled, in_place
from .record import Array, Matrix

_ROUND = 200
"""The most passes between two looks at the inactive columns, and at a pending Ctrl-C."""

_LEAST_UNIQUE = 0.01
"""Of a variance, beyond the factors. Theirs are of all the rows, and can exceed a fold's."""

_ROUNDING = 1e-13
"""A few hundred units in the last place of a correlation."""


class Tolerance(NamedTuple):
    """A pull may be off by the lesser of these shares. Zeros ask for rounding error."""

    of_spread: float = 0.0
    of_penalty: float = 0.0


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]]. `rows` is empty if every row is stored.

    Indices are unsigned, which spares Numba a test for negative ones in each loop.
    """

    values: Array
    rows: Array
    starts: Array

    @classmethod
    def of(cls, z: Matrix) -> "Columns":
        """From a C-ordered or CSR array with a row per predictor."""
        if sparse.issparse(z):
            return cls(z.data, z.indices.astype(np.uint32), z.indptr.astype(np.uint64))
        starts = z.shape[1] * np.arange(len(z) + 1)
        return cls(z.ravel(), np.empty(0, np.uint32), starts.astype(np.uint64))


class Problem(NamedTuple):
    """y and the columns have a spread near 1. A constant column has a variance of exactly 0."""

    y: Array
    weights: Array
    means: Array
    variances: Array
    costs: Array
    """v."""
    loadings: Array
    """p × k: the columns' covariances with the few factors that they share most."""


@in_place
def _dot(x: Columns, j: int, weights: Array, vector: Array) -> float:
    values, rows, start, stop = x.values, x.rows, x.starts[j], x.starts[j + 1]
    total = values.dtype.type(0)
    if len(rows):
        for i in range(start, stop):
            total += values[i] * weights[rows[i]] * vector[rows[i]]
    else:
        for i in range(stop - start):
            total += values[start + i] * weights[i] * vector[i]
    return total


@in_place
def _add(x: Columns, j: int, amount: float, vector: Array) -> None:
    values, rows, start, stop = x.values, x.rows, x.starts[j], x.starts[j + 1]
    factor = values.dtype.type(amount)
    if len(rows):
        for i in range(start, stop):
            vector[rows[i]] += factor * values[i]
    else:
        for i in range(stop - start):
            vector[i] += factor * values[start + i]


@in_place
def _inner(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@in_place
def _slack(variance: float, bound: float, tolerance: Tolerance) -> float:
    """By how much a pull may miss its optimality condition."""
    spread = np.sqrt(variance)
    return max(min(tolerance.of_spread * spread, tolerance.of_penalty * bound), _ROUNDING * spread)


@in_place
def _shuffle(order: Array, seed: int) -> None:
    """In a fixed order, descent crawls when the columns share a factor; in a random one, not."""
    state = np.uint64(seed)
    for i in range(len(order) - 1, 0, -1):
        # Knuth's 64-bit congruential generator. Its high bits are scaled to 0, …, i.
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        k = ((state >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        order[i], order[k] = order[k], order[i]


@in_place
def _sweep(
    x: Columns,
    own: Problem,
    beta: Array,
    residual: Array,
    order: Array,
    penalty: float,
    tolerance: Tolerance,
) -> bool:
    """Minimise along each coordinate in turn. Returns whether all were already near enough."""
    _, weights, means, variances, costs, _ = own
    level, settled = _inner(weights, residual), True
    for j in order:
        variance, bound = variances[j], penalty * costs[j]
        # βⱼ ← soft(aⱼβⱼ + gⱼ, λvⱼ)/aⱼ, with aⱼ the variance.
        free = variance * beta[j] + _dot(x, j, weights, residual) - means[j] * level
        excess = abs(free) - bound
        if beta[j] == 0 and excess <= _ROUNDING * variance / 2:
            continue
        step = np.copysign(max(excess, 0.0), free) / variance - beta[j]
        beta[j] += step
        level -= step * means[j]
        _add(x, j, -step, residual)
        if settled and abs(step) * variance > _slack(variance, bound, tolerance):
            settled = False
    return settled


@in_place
def _error(
    x: Columns, own: Problem, j: int, beta: Array, residual: Array, level: float, penalty: float
) -> float:
    """gⱼ − λvⱼ·sign(βⱼ), which is 0 at the optimum if βⱼ is not."""
    pull = _dot(x, j, own.weights, residual) - own.means[j] * level
    return pull - np.copysign(penalty * own.costs[j], beta[j])


@in_place
def _slide(
    x: Columns,
    own: Problem,
    beta: Array,
    residual: Array,
    active: Array,
    penalty: float,
    direction: Array,
    move: Array,
    slope: float,
) -> None:
    """Minimise along `direction`, from which each coefficient drops out as it reaches zero."""
    weights, move[:] = own.weights, 0.0
    for i, j in enumerate(active):
        if direction[i]:
            _add(x, j, direction[i], move)
    while slope > 0:
        level, curvature, leaving = 0.0, 0.0, -1
        for i, j in enumerate(active):
            level += direction[i] * own.means[j]
        for i in range(len(move)):
            curvature += weights[i] * (move[i] - level) ** 2
        step = slope / curvature
        for i, j in enumerate(active):
            if beta[j] * direction[i] < 0 and abs(beta[j]) <= step * abs(direction[i]):
                step, leaving = -beta[j] / direction[i], i
        if not step < np.inf:
            return
        for i in range(len(move)):
            residual[i] -= step * move[i]
        if leaving >= 0:
            error = _error(
                x, own, active[leaving], beta, residual, _inner(weights, residual), penalty
            )
            slope -= step * curvature + error * direction[leaving]
        for i, j in enumerate(active):
            beta[j] += step * direction[i]
        if leaving < 0:
            return
        _add(x, active[leaving], -direction[leaving], move)
        beta[active[leaving]] = direction[leaving] = 0.0


@compiled
def _precondition(loadings: Array, precision: Array, errors: Array, out: Array) -> None:
    """out ← (D + LL′)⁻¹·errors, given L′ and the diagonal of D⁻¹.

    By Woodbury's identity that is D⁻¹(errors − Lu), with (I + L′D⁻¹L)u = L′D⁻¹·errors.
    """
    k, count = loadings.shape
    system = np.eye(k, k + 1)
    for a in range(k):
        for i in range(count):
            out[i] = precision[i] * loadings[a, i]
        for b in range(a, k):
            system[a, b] += _inner(out, loadings[b])
        system[a, k] = _inner(out, errors)
    for a in range(k):
        for b in range(a + 1, k):
            for c in range(b, k + 1):
                system[b, c] -= system[a, b] * system[a, c] / system[a, a]
    for i in range(count):
        out[i] = precision[i] * errors[i]
    for a in range(k - 1, -1, -1):
        u = (system[a, k] - _inner(system[a, a + 1 : k], system[a + 1 :, k])) / system[a, a]
        system[a, k] = u
        for i in range(count):
            out[i] -= u * precision[i] * loadings[a, i]


@compiled
def _conjugate(
    x: Columns,
    own: Problem,
    beta: Array,
    residual: Array,
    penalty: float,
    tolerance: Tolerance,
    most: int,
) -> int:
    """Conjugate gradients on the active coefficients, with their signs held. Returns its passes.

    They take the columns' covariance to be roughly that of the factors, plus a diagonal.
    """
    active, move, before = np.flatnonzero(beta), np.empty_like(residual), np.inf
    k, length = own.loadings.shape[1], len(active)
    errors, steepest, direction = np.zeros(length), np.zeros(length), np.zeros(length)
    loadings, precision = np.empty((k, length)), np.empty(length)
    for i, j in enumerate(active):
        for a in range(k):
            loadings[a, i] = own.loadings[j, a]
        unique = own.variances[j] - _inner(own.loadings[j], own.loadings[j])
        precision[i] = 1 / max(unique, _LEAST_UNIQUE * own.variances[j])
    for count in range(most):
        level, settled = _inner(own.weights, residual), True
        for i, j in enumerate(active):
            if beta[j] == 0:
                errors[i] = precision[i] = direction[i] = 0.0
                continue
            errors[i] = _error(x, own, j, beta, residual, level, penalty)
            # With room to spare, so that the sweep that follows finds nothing to do.
            slack = _slack(own.variances[j], penalty * own.costs[j], tolerance)
            settled &= 2 * abs(errors[i]) <= slack
        if settled:
            return count
        overlap = _inner(errors, steepest)
        _precondition(loadings, precision, errors, steepest)
        size = _inner(errors, steepest)
        # Polak and Ribière's share of the last direction falls to 0 after a change of course.
        share, before = max((size - overlap) / before, 0.0), size
        for i in range(length):
            direction[i] = steepest[i] + share * direction[i]
        slope = _inner(errors, direction)
        _slide(x, own, beta, residual, active, penalty, direction, move, slope)
    return most


@compiled
def one_round(
    x: Columns,
    own: Problem,
    beta: Array,
    residual: Array,
    watched: Array,
    penalty: float,
    tolerance: Tolerance,
    passes: int,
) -> int:
    """One pass over the watched columns, more over the active. Returns how many; 0 if settled."""
    order = np.flatnonzero(watched)
    _shuffle(order, passes)
    if _sweep(x, own, beta, residual, order, penalty, tolerance):
        return 0
    return 1 + _conjugate(x, own, beta, residual, penalty, tolerance, min(passes + 4, _ROUND))


@in_place
def extrapolate(
    x: Columns, y: Array, beta: Array, earlier: Array, residual: Array, ratio: float
) -> None:
    """Go on along the path's last chord, but not through zero, and form the residual afresh."""
    for i in range(len(y)):
        residual[i] = y[i]
    for j in range(len(beta)):
        now, ahead = beta[j], beta[j] + ratio * (beta[j] - earlier[j])
        earlier[j], beta[j] = now, ahead if ahead * now > 0 else 0.0
        if beta[j] != 0:
            _add(x, j, -beta[j], residual)


@in_place
def review(
    own: Problem,
    beta: Array,
    products: Array,
    watched: Array,
    penalty: float,
    floor: float,
    tolerance: Tolerance,
) -> bool:
    """Watch the columns whose pull passes `floor`. Returns whether one should have been active."""
    variances, costs = own.variances, own.costs
    missed = False
    for j in range(len(beta)):
        pull, bound = abs(products[j]), penalty * costs[j]
        is_near = beta[j] != 0 or (pull >= floor * costs[j] and variances[j] > 0)
        if is_near and not watched[j]:
            missed |= pull - bound > _slack(variances[j], bound, tolerance)
        watched[j] = is_near
    return missed
