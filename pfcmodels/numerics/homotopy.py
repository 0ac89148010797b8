"""The exact LASSO path, compiled with Numba. Imported only when a LASSO is fitted.

The minimiser of ‖y − z′b‖²/2 + λ‖b‖₁ is piecewise linear in λ. The path is followed from one
kink to the next, where a predictor joins or leaves, with a Cholesky factor of the active Gram
matrix. Between two penalties only predictors near the boundary are watched; all are checked on
arrival, and the stretch is walked again if one was missed.
"""

import numpy as np

from .checks import Unavailable
from .compiling import compiled, in_place
from .record import Array
from .threads import run_tasks

_BRIEF = 1e9
"""Up to this min(n, p)·np, a path takes seconds at most. Others can be stopped at each penalty."""


@in_place
def _dot(a: Array, b: Array, length: int) -> float:
    total = a.dtype.type(0)
    for i in range(length):
        total += a[i] * b[i]
    return total


@in_place
def _add(target: Array, factor: float, source: Array, length: int) -> None:
    for i in range(length):
        target[i] += factor * source[i]


@in_place
def _dots(z: Array, rows: Array, k: int, vector: Array, out: Array) -> None:
    """out ← z[rows[:k]]·vector. Four rows at once keep the memory bus busy."""
    for i in range(0, k - 3, 4):
        a, b, c, d = z[rows[i]], z[rows[i + 1]], z[rows[i + 2]], z[rows[i + 3]]
        s = t = u = v = 0.0
        for j in range(len(vector)):
            s, t = s + a[j] * vector[j], t + b[j] * vector[j]
            u, v = u + c[j] * vector[j], v + d[j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = s, t, u, v
    for i in range(k - k % 4, k):
        out[i] = _dot(z[rows[i]], vector, len(vector))


@in_place
def _combine(z: Array, rows: Array, k: int, factors: Array, out: Array) -> None:
    """out ← factors·z[rows[:k]], last row first: those are still in cache after `_dots`."""
    out[:] = 0.0
    for i in range(k - 4, -1, -4):
        a, b, c, d = z[rows[i]], z[rows[i + 1]], z[rows[i + 2]], z[rows[i + 3]]
        s, t, u, v = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(out)):
            out[j] += s * a[j] + t * b[j] + u * c[j] + v * d[j]
    for i in range(k % 4):
        _add(out, factors[i], z[rows[i]], len(out))


@in_place
def _forward(lower: Array, vector: Array, start: int, k: int) -> None:
    """vector ← L⁻¹·vector, for the leading k × k of L. Entries before `start` are done."""
    for i in range(start, k):
        vector[i] = (vector[i] - _dot(lower[i], vector, i)) / lower[i, i]


@in_place
def _backward(lower: Array, vector: Array, k: int) -> None:
    """vector ← L⁻ᵀ·vector."""
    for i in range(k - 1, -1, -1):
        vector[i] /= lower[i, i]
        _add(vector, -vector[i], lower[i], i)


@in_place
def _join(lower: Array, z: Array, active: Array, k: int, j: int) -> bool:
    """Extend the factor by predictor j, unless the active ones already span it."""
    m = z.shape[1]
    if k == len(lower):
        return False
    _dots(z, active, k, z[j], lower[k])
    _forward(lower, lower[k], 0, k)
    square = _dot(z[j], z[j], m)
    pivot = square - _dot(lower[k], lower[k], k)
    if pivot <= 1e-14 * square:
        return False
    lower[k, k], active[k] = np.sqrt(pivot), j
    return True


@in_place
def _leave(lower: Array, k: int, place: int, cosines: Array, sines: Array) -> None:
    """Delete a row of the factor, and restore the triangle by Givens rotations."""
    for i in range(place, k - 1):
        row, below = lower[i], lower[i + 1]
        for c in range(place):
            row[c] = below[c]
        carried = below[place]
        for c in range(place, i):
            row[c] = cosines[c] * carried + sines[c] * below[c + 1]
            carried = cosines[c] * below[c + 1] - sines[c] * carried
        row[i] = np.sqrt(carried**2 + below[i + 1] ** 2)
        cosines[i], sines[i] = carried / row[i], below[i + 1] / row[i]


@compiled
def _walk(
    z: Array,
    lower: Array,
    active: Array,
    signs: Array,
    beta: Array,
    k: int,
    watched: Array,
    correlation: Array,
    penalty: float,
    target: float,
) -> int:
    """Follow the path down to `target`. Returns the new number of active predictors, or −1."""
    m = z.shape[1]
    state = np.zeros(len(z), np.int8)  # 0 free, 1 active, 2 spanned by the active ones
    state[active[:k]] = 1
    half, direction, spare = signs.copy(), np.empty(len(signs)), np.empty(len(signs))
    move, rate = np.empty(m), np.zeros(len(watched))
    _forward(lower, half, 0, k)
    for _ in range(50 * (len(watched) + 20)):
        direction[:k] = half[:k]
        _backward(lower, direction, k)
        _combine(z, active, k, direction, move)
        step, leaving, joining, side = penalty - target, -1, -1, 0.0
        for i in range(k):
            if signs[i] * direction[i] < 0 and -beta[i] / direction[i] < step:
                step, leaving = max(-beta[i] / direction[i], 0.0), i
        for w, j in enumerate(watched):
            if state[j] == 1:
                continue
            rate[w] = _dot(z[j], move, m)
            for sign in (1.0, -1.0):
                closing, gap = 1 - sign * rate[w], max(penalty - sign * correlation[j], 0.0)
                if state[j] == 0 and closing > 1e-10 and gap < step * closing:
                    step, leaving, joining, side = gap / closing, -1, j, sign
        _add(beta, step, direction, k)
        for w, j in enumerate(watched):
            correlation[j] -= step * rate[w]
        penalty -= step
        if leaving >= 0:
            for j in watched:
                state[j] = state[j] % 2
            state[active[leaving]] = 0
            correlation[active[leaving]] = signs[leaving] * penalty
            _leave(lower, k, leaving, direction, spare)
            k -= 1
            for i in range(leaving, k):
                active[i], signs[i], beta[i] = active[i + 1], signs[i + 1], beta[i + 1]
            half[leaving:k] = signs[leaving:k]
            _forward(lower, half, leaving, k)
        elif joining < 0:
            return k
        elif _join(lower, z, active, k, joining):
            state[joining], signs[k], half[k], beta[k] = 1, side, side, 0.0
            k += 1
            _forward(lower, half, k - 1, k)
        else:
            state[joining] = 2
    return -1


@compiled
def _residual(z: Array, y: Array, active: Array, beta: Array, k: int) -> Array:
    fitted = np.empty(len(y))
    _combine(z, active, k, beta, fitted)
    return y - fitted


@compiled
def _polish(
    z: Array,
    y: Array,
    lower: Array,
    active: Array,
    signs: Array,
    beta: Array,
    k: int,
    penalty: float,
) -> Array:
    """One Newton step, so that rounding error does not build up. Returns the residual."""
    residual, error = _residual(z, y, active, beta, k), np.empty(k)
    _dots(z, active, k, residual, error)
    _add(error, -penalty, signs, k)
    if k == 0 or np.abs(error).max() < 1e-13 * penalty:
        return residual
    _forward(lower, error, 0, k)
    _backward(lower, error, k)
    _add(beta, 1.0, error, k)
    return _residual(z, y, active, beta, k)


@in_place
def _survey(z: Array, y: Array, correlation: Array, lengths: Array, rough: Array) -> None:
    """Fill in each predictor's z′y, its length, and its unit vector in single precision."""
    m = len(y)
    for j in range(len(z)):
        correlation[j], lengths[j] = _dot(z[j], y, m), np.sqrt(_dot(z[j], z[j], m))
        inverse = 1 / lengths[j] if lengths[j] > 0 else 0.0
        for i in range(m):
            rough[j, i] = z[j, i] * inverse


@compiled
def _follow(
    z: Array,
    y: Array,
    state: tuple[Array, ...],
    k: int,
    top: float,
    penalties: Array,
    start: int,
    stop: int,
    path: Array,
) -> int:
    """Fill those rows of `path`. Returns the new number of active predictors, or −1.

    It returns no array: Numba runs Python to wrap one, and there a pending Ctrl-C becomes a
    SystemError.
    """
    (p, m), (lower, active, signs, beta, correlation, lengths, rough) = z.shape, state
    penalty = min(top, penalties[start - 1]) if start else top
    for g in range(start, stop):
        target = penalties[g]
        if target >= penalty:
            path[g] = path[max(g - 1, 0)]
            continue
        watch = np.abs(correlation) >= target - 2 * (penalty - target)
        watch[active[:k]] = True
        saved = k, active.copy(), signs.copy(), beta.copy()
        next_gap = target - penalties[min(g + 1, len(penalties) - 1)]
        while True:
            watched = np.flatnonzero(watch)
            k = _walk(
                z, lower, active, signs, beta, k, watched, correlation.copy(), penalty, target
            )
            if k < 0:
                return -1
            residual = _polish(z, y, lower, active, signs, beta, k, target)
            length = np.sqrt(_dot(residual, residual, m)) + 1e-300
            unit, arrived, missed = (residual / length).astype(np.float32), np.empty(p), False
            for j in range(p):
                arrived[j] = _dot(rough[j], unit, m) * lengths[j] * length
                if abs(arrived[j]) + 1e-4 * lengths[j] * length >= target - 3 * next_gap:
                    arrived[j] = _dot(z[j], residual, m)
                if abs(arrived[j]) > target and not watch[j]:
                    watch[j] = missed = True
            if not missed:
                break
            k, active[:], signs[:], beta[:] = saved
            for i in range(k):
                _join(lower, z, active, i, active[i])
            restored = _residual(z, y, active, beta, k)
            for row in np.flatnonzero(watch):
                correlation[row] = _dot(z[row], restored, m)
        correlation[:], penalty = arrived, target
        for i in range(k):
            path[g, active[i]] = beta[i] if signs[i] * beta[i] > 0 else 0.0
    return k


class Homotopy:
    """The path down a grid of penalties, as far as it is asked for. z has a row per predictor."""

    def __init__(self, z: Array, y: Array, penalties: Array) -> None:
        p, size = len(z), min(z.shape)
        self._problem, self._penalties = (z, np.ascontiguousarray(y)), penalties
        # The check of all predictors is bound by memory, so it reads single precision first.
        correlation, lengths, rough = np.empty(p), np.empty(p), np.empty(z.shape, np.float32)
        _survey(*self._problem, correlation, lengths, rough)
        factor = np.zeros((size, size)), np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
        self._state, self._top = (*factor, correlation, lengths, rough), np.abs(correlation).max()
        self._path, self._is_brief = np.zeros((len(penalties), p)), size * z.size < _BRIEF
        self._done = self._active = 0

    def follow(self, stop: int) -> None:
        """On to so many penalties."""
        if self._active >= 0 and stop > self._done:
            own = (self._active, self._top, self._penalties, self._done, stop, self._path)
            self._active, self._done = _follow(*self._problem, self._state, *own), stop

    def attempt(self, stop: int) -> Array | None:
        """stop × p coefficients; None if the path cannot be followed so far."""
        if not self._is_brief:
            run_tasks(self.follow, range(self._done + 1, stop + 1), 1, "penalties")
        self.follow(stop)
        return None if self._active < 0 else self._path[:stop]

    def path(self, stop: int | None = None) -> Array:
        """The same for the user's LASSO, by default for the whole grid."""
        stop = stop or len(self._penalties)
        if (path := self.attempt(stop)) is None:
            raise Unavailable(
                f"The LASSO path cannot be followed down to a penalty of "
                f"{self._penalties[stop - 1]:.3g} on predictors this collinear. Pass larger "
                "penalties."
            )
        return path
