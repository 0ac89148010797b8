"""Basis functions f(y), evaluated and whitened."""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from ..numerics.checks import Unavailable, require_memory
from ..numerics.linalg import column_squares, weighted_mean
from ..numerics.record import Array, Record


class BasisValues(NamedTuple):
    """The centred basis is `white @ triangle`, and `white` has unit covariance."""

    white: Array
    triangle: Array


class Basis(Record):
    """A family of functions of the response."""

    needs_numbers: ClassVar[bool] = True

    def evaluate(self, y: Array, weights: Array | None) -> BasisValues:
        return whiten(self.columns(y, weights), weights)

    def columns(self, y: Array, weights: Array | None) -> Array:
        raise NotImplementedError

    def names(self, y: Array) -> list[str] | None:
        """Column labels, where there are better ones than f1, f2, …"""
        return None


class Linear(Basis):
    def __str__(self) -> str:
        return "linear"

    def evaluate(self, y: Array, weights: Array | None) -> BasisValues:
        white, scale = _standardise(y, weights)
        return BasisValues(white[:, None], np.array([[scale]]))


class Polynomial(Basis):
    degree: int

    def __str__(self) -> str:
        return f"poly({self.degree})"

    def evaluate(self, y: Array, weights: Array | None) -> BasisValues:
        """Arnoldi's recurrence, which never forms the ill-conditioned powers."""
        if self.degree >= len(y):
            raise _too_few_values(self, self.degree, y)
        share = 1 / len(y) if weights is None else weights / weights.sum()
        rows = np.ones((self.degree + 1, len(y)))
        rows[1] = _standardise(y, weights)[0]
        for k in range(2, self.degree + 1):
            row = rows[1] * rows[k - 1]
            for _ in range(2):
                row -= (rows[:k] @ (row * share)) @ rows[:k]
            length = np.sqrt(row @ (row * share))
            if length < 1e-9:  # Of a unit vector: the lower powers span this one.
                raise _too_few_values(self, self.degree, y)
            rows[k] = row / length
        return BasisValues(rows[1:].T, np.eye(self.degree))


class Spline(Basis):
    df: int

    def __str__(self) -> str:
        return f"spline({self.df})"

    def columns(self, y: Array, weights: Array | None) -> Array:
        _require_values(self, self.df, y)
        degree = min(3, self.df)
        return _b_splines(y, cut_points(y, weights, self.df - degree + 1), degree)


class Piecewise(Basis):
    degree: int
    count: int
    continuous: bool

    def __str__(self) -> str:
        jumps = "" if self.continuous else ", continuous=False"
        return f"piecewise({self.degree}, {self.count}{jumps})"

    def columns(self, y: Array, weights: Array | None) -> Array:
        repeats = self.degree + (not self.continuous)
        _require_values(self, self.degree + repeats * (self.count - 1), y)
        return _b_splines(y, np.repeat(cut_points(y, weights, self.count), repeats), self.degree)


class Fourier(Basis):
    order: int

    def __str__(self) -> str:
        return f"fourier({self.order})"

    def columns(self, y: Array, weights: Array | None) -> Array:
        # One mean gap is added to the period, so the least and greatest y do not coincide.
        distinct = _require_values(self, 2 * self.order, y)
        phase = 2 * np.pi * (y - y.min()) / np.ptp(y) * (distinct - 1) / distinct
        angles = phase[:, None] * np.arange(1, self.order + 1)
        return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(y), -1)

    def names(self, y: Array) -> list[str]:
        return [f"{wave}{k + 1}" for k in range(self.order) for wave in ("cos", "sin")]


class Slices(Basis):
    count: int

    def __str__(self) -> str:
        return f"slices({self.count})"

    def codes(self, y: Array, weights: Array | None) -> Array:
        _require_values(self, self.count - 1, y)
        return np.searchsorted(cut_points(y, weights, self.count), y)

    def columns(self, y: Array, weights: Array | None) -> Array:
        return indicators(self.codes(y, weights), self.count)[:, 1:]

    def names(self, y: Array) -> list[str]:
        return [f"slice{k}" for k in range(2, self.count + 1)]


class Categorical(Basis):
    needs_numbers = False

    def __str__(self) -> str:
        return "categorical()"

    def columns(self, y: Array, weights: Array | None) -> Array:
        values, codes = np.unique(y, return_inverse=True)
        return indicators(codes, len(values))[:, 1:]

    def names(self, y: Array) -> list[str]:
        return [f"{value:.12g}" for value in np.unique(y)[1:]]


class Cuts(Basis):
    """Indicators of the slices between given cuts, less the first."""

    points: Array

    def columns(self, y: Array, weights: Array | None) -> Array:
        return Categorical().columns(np.searchsorted(self.points, y), weights)


class Cases(Basis):
    """One indicator per row. It is never evaluated: it asks for `fitting.pfc.components`."""

    needs_numbers = False

    def __str__(self) -> str:
        return "cases()"


class Given(Basis):
    """Columns that the user computed. The sample holds them, row for row."""

    needs_numbers = False

    def __str__(self) -> str:
        return "given"


def indicators(codes: Array, count: int) -> Array:
    require_memory(
        4.0 * len(codes) * count,
        f"A basis of {count:,} indicators for {len(codes):,} rows",
        "Use fewer classes, or basis=pm.basis.slices(10) for a numeric response.",
    )
    return (codes[:, None] == np.arange(count)).astype(float)


def cut_points(y: Array, weights: Array | None, count: int) -> Array:
    """Cuts between distinct values that make `count` non-empty slices of nearly equal weight."""
    values, codes = np.unique(y, return_inverse=True)
    below = np.cumsum(np.bincount(codes, weights))
    steps = np.arange(1, count)
    nearest = np.searchsorted((below[:-1] + below[1:]) * count / 2, below[-1] * steps)
    # Heavy ties would put two cuts in one gap; move such cuts apart.
    gaps = np.minimum(np.maximum.accumulate(nearest - steps + 1).clip(0), len(values) - count)
    gaps += steps - 1
    middle = values[gaps] + (values[gaps + 1] - values[gaps]) / 2
    return np.where(middle < values[gaps + 1], middle, values[gaps])


def whiten(columns: Array, weights: Array | None) -> BasisValues:
    values = columns - columns[0]
    values -= weighted_mean(values, weights)
    roots = np.sqrt(1 / len(values) if weights is None else weights[:, None] / weights.sum())
    orthogonal, triangle = np.linalg.qr(values * roots)
    n, r = columns.shape
    if r >= n or (triangle.diagonal() ** 2 <= 1e-20 * column_squares(triangle)).any():
        raise Unavailable(
            f"The {r} basis columns are constant or collinear on this response. Leave out any "
            "constant column, or use a smaller basis; pm.basis.poly gives well-conditioned powers."
        )
    return BasisValues(orthogonal / roots, triangle)


def independent_columns(columns: Array) -> Array:
    """The positions of the centred columns that are no combination of those before them."""
    rest, kept = np.asarray(np.linalg.qr(columns, mode="r")), []
    for k, size in enumerate(column_squares(rest)):
        # What is left below a millionth of its length is the rounding of single precision.
        if (left := rest[:, k] @ rest[:, k]) > 1e-12 * size:
            kept.append(k)
            rest = rest - np.outer(rest[:, k], rest[:, k] @ rest / left)
    return np.array(kept, int)


def _standardise(y: Array, weights: Array | None) -> tuple[Array, float]:
    values = np.subtract(y, y[0], dtype=float)
    n = len(y) if weights is None else weights.sum()
    values -= (values.sum() if weights is None else weights @ values) / n
    # Not by BLAS, whose threads would still be spinning during the pass over x.
    squares = np.einsum("i,i", values, values if weights is None else values * weights)
    values /= (scale := float(np.sqrt(squares / n)))
    return values, scale


def _b_splines(y: Array, knots: Array, degree: int) -> Array:
    ends = np.ones(degree + 1)
    padded = np.concatenate([y.min() * ends, knots, y.max() * ends])
    return BSpline.design_matrix(y, padded, degree).toarray()[:, 1:]


def _require_values(basis: Basis, width: int, y: Array) -> int:
    distinct = len(np.unique(y))
    if distinct <= width:
        raise _too_few_values(basis, width, y)
    return distinct


def _too_few_values(basis: Basis, width: int, y: Array) -> Unavailable:
    return Unavailable(
        f"The basis {basis} has {width} columns and needs {width + 1} distinct values of the "
        f"response, which has {len(np.unique(y))}. Use a smaller basis."
    )
