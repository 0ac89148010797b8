"""Column sums and squares in one read of X, and scores, compiled with Numba for a large X.

With z = x − shift, the sums' kernels add w′z, f′z and w′z² to the three rows of `out`. All read
four lines of x at once, since one alone cannot keep the memory bus busy.
"""

import numpy as np

from .blocks import TILE, spans
from .compiling import compiled
from .record import Array
from .threads import map_threads

_PIECES = 8
"""Fixed, so that the rounding does not depend on the number of threads."""
_RUN = 16_384
"""Numbers read along a line before the next one. What they are added to then stays in cache."""
_SHORTEST_RUN = 128
"""Memory is slow to deliver fewer numbers in a row."""


def fused_sums(
    x: Array, w: Array, f: Array, shift: Array, with_scores: bool
) -> tuple[Array, Array | None]:
    """w′z, f′z and w′z² as rows, for a contiguous x; and z·z′f, if asked for and x is wide."""
    (n, p), (lines, by_rows) = x.shape, _lines(x)
    pieces = list(spans(max(n, p), -(-max(n, p) // _PIECES)))
    # Written now: pages that several threads touch first are slow to map.
    sums = np.full((len(pieces) if n > p else 1, 3, p), 0.0)
    scores = np.zeros((len(pieces), n)) if with_scores and n <= p else None

    def add(k: int) -> None:
        own, given = (pieces[k].start, pieces[k].stop), (lines, w, f, shift, sums[k % len(sums)])
        if scores is not None:
            width = max(TILE // n, _SHORTEST_RUN if by_rows else 4)
            _with_scores(*given, *own, width, by_rows, scores[k])
        else:
            kernel = _along_rows if by_rows else _along_columns
            kernel(*given, *((*own, 0, p) if n > p else (0, n, *own)))

    map_threads(add, range(len(pieces)), None, 4 * _RUN)
    return sums.sum(axis=0) if n > p else sums[0], None if scores is None else scores.sum(axis=0)


def fused_scores(x: Array, centre: Array, slopes: Array) -> Array:
    """(x − centre) @ slopes, for a contiguous x."""
    (n, p), (lines, by_rows) = x.shape, _lines(x)
    scores, slopes = np.empty(n), np.array(slopes)

    def add(rows: slice) -> None:
        scores[rows] = 0.0
        _add_scores(lines, centre, slopes, scores, rows.start, rows.stop, 0, p, by_rows)

    map_threads(add, spans(n, -(-n // _PIECES)), None, 4 * _RUN)
    return scores


def _lines(x: Array) -> tuple[Array, bool]:
    """x or its transpose, whichever is C-ordered; and whether it is x."""
    lines = (x if x.flags.c_contiguous else x.T).view()
    # Numba would compile again for an array that is read-only, as those of pandas are.
    lines.flags.writeable = False
    return lines, x.flags.c_contiguous


@compiled
def _with_scores(
    x: Array,
    w: Array,
    f: Array,
    shift: Array,
    out: Array,
    left: int,
    edge: int,
    width: int,
    by_rows: bool,
    scores: Array,
) -> None:
    """Whole columns, `width` at a time, which are still in cache when their f′z is known."""
    n = len(scores)
    for start in range(left, edge, width):
        stop = min(start + width, edge)
        if by_rows:
            _along_rows(x, w, f, shift, out, 0, n, start, stop)
        else:
            _along_columns(x, w, f, shift, out, 0, n, start, stop)
        _add_scores(x, shift, out[1], scores, 0, n, start, stop, by_rows)


@compiled
def _add_scores(
    x: Array,
    shift: Array,
    slopes: Array,
    out: Array,
    top: int,
    end: int,
    left: int,
    edge: int,
    by_rows: bool,
) -> None:
    """Add z·slopes, over those rows and columns. Unless `by_rows`, x is transposed."""
    if by_rows:
        s, b, gap = shift[left:edge], slopes[left:edge], -((top - end) // 4)
        for i in range(top, top + gap):
            i1, i2, i3 = _others(i, gap, end)
            x0, x1, x2, x3 = x[i, left:edge], x[i1, left:edge], x[i2, left:edge], x[i3, left:edge]
            t0 = t1 = t2 = t3 = 0.0
            for j in range(len(s)):
                t0, t1 = t0 + (x0[j] - s[j]) * b[j], t1 + (x1[j] - s[j]) * b[j]
                t2, t3 = t2 + (x2[j] - s[j]) * b[j], t3 + (x3[j] - s[j]) * b[j]
            for k, total in enumerate((t0, t1, t2, t3)):
                if i + k * gap < end:
                    out[i + k * gap] += total
        return
    gap = -((left - edge) // 4)
    for start in range(top, end, _RUN):
        run = slice(start, min(start + _RUN, end))
        own = out[run]
        for j in range(left, left + gap):
            j1, j2, j3 = _others(j, gap, edge)
            x0, x1, x2, x3 = x[j, run], x[j1, run], x[j2, run], x[j3, run]
            s0, s1, s2, s3 = shift[j], shift[j1], shift[j2], shift[j3]
            b0, b1 = slopes[j], slopes[j1] * (j + gap < edge)
            b2, b3 = slopes[j2] * (j + 2 * gap < edge), slopes[j3] * (j + 3 * gap < edge)
            for i in range(len(own)):
                own[i] += (
                    (x0[i] - s0) * b0 + (x1[i] - s1) * b1 + (x2[i] - s2) * b2 + (x3[i] - s3) * b3
                )


@compiled
def _others(first: int, gap: int, end: int) -> tuple[int, int, int]:
    """Three more lines, `gap` apart. Those beyond the end repeat the last, and are not added."""
    last = end - 1
    return min(first + gap, last), min(first + 2 * gap, last), min(first + 3 * gap, last)


@compiled
def _along_rows(
    x: Array, w: Array, f: Array, shift: Array, out: Array, top: int, end: int, left: int, edge: int
) -> None:
    gap = (end - top) // 4
    for start in range(left, edge, _RUN):
        run = slice(start, min(start + _RUN, edge))
        s, by_w, by_f, squares = shift[run], out[0, run], out[1, run], out[2, run]
        for i in range(top, top + gap):
            i1, i2, i3 = i + gap, i + 2 * gap, i + 3 * gap
            x0, x1, x2, x3 = x[i, run], x[i1, run], x[i2, run], x[i3, run]
            w0, w1, w2, w3, f0, f1, f2, f3 = w[i], w[i1], w[i2], w[i3], f[i], f[i1], f[i2], f[i3]
            for j in range(len(s)):
                z0, z1, z2, z3 = x0[j] - s[j], x1[j] - s[j], x2[j] - s[j], x3[j] - s[j]
                by_w[j] += w0 * z0 + w1 * z1 + w2 * z2 + w3 * z3
                by_f[j] += f0 * z0 + f1 * z1 + f2 * z2 + f3 * z3
                squares[j] += w0 * z0 * z0 + w1 * z1 * z1 + w2 * z2 * z2 + w3 * z3 * z3
        for i in range(top + 4 * gap, end):
            for j in range(len(s)):
                z = x[i, start + j] - s[j]
                by_w[j] += w[i] * z
                by_f[j] += f[i] * z
                squares[j] += w[i] * z * z


@compiled
def _along_columns(
    x: Array, w: Array, f: Array, shift: Array, out: Array, top: int, end: int, left: int, edge: int
) -> None:
    """x is transposed."""
    gap = -((left - edge) // 4)
    for start in range(top, end, _RUN):
        run = slice(start, min(start + _RUN, end))
        ws, fs = w[run], f[run]
        for j in range(left, left + gap):
            j1, j2, j3 = _others(j, gap, edge)
            x0, x1, x2, x3 = x[j, run], x[j1, run], x[j2, run], x[j3, run]
            s0, s1, s2, s3 = shift[j], shift[j1], shift[j2], shift[j3]
            t0 = t1 = t2 = t3 = (0.0, 0.0, 0.0)
            for i in range(len(ws)):
                t0, t1 = _plus(t0, x0[i] - s0, ws[i], fs[i]), _plus(t1, x1[i] - s1, ws[i], fs[i])
                t2, t3 = _plus(t2, x2[i] - s2, ws[i], fs[i]), _plus(t3, x3[i] - s3, ws[i], fs[i])
            for k, totals in enumerate((t0, t1, t2, t3)):
                if j + k * gap < edge:
                    for row in range(3):
                        out[row, j + k * gap] += totals[row]


@compiled
def _plus(totals: tuple[float, ...], z: float, w: float, f: float) -> tuple[float, ...]:
    return totals[0] + w * z, totals[1] + f * z, totals[2] + w * z * z
