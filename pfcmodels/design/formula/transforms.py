"""The stateful transforms of patsy and R, learned as plain numbers that can be saved.

Each learner takes the weights and the user's arguments. It returns the name of a stateless
function in STATELESS and the keywords that make that function repeat the transform.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import patsy
from scipy.interpolate import BSpline

from ...numerics.checks import check_count
from ...numerics.linalg import weighted_mean
from ...numerics.record import Array
from .statistics import quantiles, variance

Learned = tuple[str, dict[str, Any]]


def _center(weights: Array | None, x: Any) -> Learned:
    return "_affine", {"shift": weighted_mean(np.asarray(x, float), weights), "scale": 1.0}


def _standardize(
    weights: Array | None, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Learned:
    x = np.asarray(x, float)
    mean, scale = weighted_mean(x, weights), np.sqrt(variance(x, weights, ddof))
    return "_affine", {
        "shift": mean if center else 0.0,
        "scale": np.where(scale > 0, scale, 1.0) if rescale else 1.0,
    }


def _bs(
    weights: Array | None,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Learned:
    x = np.asarray(x, float)
    width = patsy.bs(x, df, knots, degree, include_intercept, lower_bound, upper_bound).shape[1]
    if knots is None:
        levels = np.linspace(0, 1, width - degree - include_intercept + 2)[1:-1]
        knots = quantiles(x, weights, levels)
    low = x.min() if lower_bound is None else lower_bound
    high = x.max() if upper_bound is None else upper_bound
    padded = np.sort(np.concatenate([[low, high] * (degree + 1), knots]))
    return "_b_spline", {"knots": padded, "degree": degree, "first": int(not include_intercept)}


def _cubic(name: str) -> Callable[..., Learned]:
    spline = getattr(patsy, name)

    def learn(
        weights: Array | None,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> Learned:
        x = np.asarray(x, float)
        width = spline(x, df, knots, lower_bound, upper_bound, constraints).shape[1]
        low = x.min() if lower_bound is None else lower_bound
        high = x.max() if upper_bound is None else upper_bound
        if knots is None:
            removed = 0 if constraints is None else len(np.atleast_2d(constraints))
            levels = np.linspace(0, 1, width + removed + (name == "cc"))[1:-1]
            knots = np.quantile(np.unique(x[(low <= x) & (x <= high)]), levels)
        keywords = {"knots": np.asarray(knots), "lower_bound": low, "upper_bound": high}
        if isinstance(constraints, str):
            constraints = weighted_mean(spline(x, **keywords), weights)
        return f"_{name}", {**keywords, "constraints": constraints}

    return learn


def _te(weights: Array | None, *margins: Any, constraints: Any = None) -> Learned:
    if isinstance(constraints, str) and constraints == "center":
        constraints = weighted_mean(np.asarray(patsy.te(*margins)), weights)
    return "_te", {"constraints": constraints}


def _scale(weights: Array | None, x: Any, center: Any = True, scale: Any = True) -> Learned:
    x, shift = np.asarray(x, float), center
    n = len(x) if weights is None else weights.sum()
    if isinstance(center, bool):
        shift = weighted_mean(x, weights) if center else 0.0
    if isinstance(scale, bool):
        scale = np.sqrt(weighted_mean((x - shift) ** 2, weights) * n / (n - 1)) if scale else 1.0
    return "_affine", {"shift": shift, "scale": np.where(scale == 0, 1.0, scale)}


def _poly(weights: Array | None, x: Any, degree: int = 1, raw: bool = False) -> Learned:
    """The three-term recurrence of the polynomials that are orthonormal on these rows."""
    x, degree = np.asarray(x, float), check_count("degree", degree)
    if raw:
        return "_powers", {"degree": degree}
    if len(np.unique(x)) <= degree:
        raise ValueError(f"degree {degree} needs more than {degree} distinct values. Lower it.")
    weights = np.ones(len(x)) if weights is None else weights
    shift, centres, norms = weighted_mean(x, weights), [], [np.sqrt(weights.sum())]
    x, before, last = x - shift, np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        centres.append(weights @ (x * last**2))
        following = (x - centres[-1]) * last - norms[-1] * before
        norms.append(np.sqrt(weights @ following**2))
        before, last = last, following / norms[-1]
    return "_orthogonal", {"shift": shift, "centres": np.array(centres), "norms": np.array(norms)}


def _ns(
    weights: Array | None,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Learned:
    """Cubic B-splines, rotated as in R onto those with no curvature at the boundary knots."""
    x, first = np.asarray(x, float), int(not intercept)
    low, high = (x.min(), x.max()) if boundary_knots is None else sorted(boundary_knots)
    if knots is None:
        count = 0 if df is None else check_count("df", df, 2 - first) - 2 + first
        inside, levels = (low <= x) & (x <= high), np.linspace(0, 1, count + 2)[1:-1]
        knots = quantiles(x[inside], None if weights is None else weights[inside], levels)
    if not (low < np.min(knots, initial=high) and np.max(knots, initial=low) < high):
        raise ValueError("a knot is not inside the boundary knots. Lower df, or give other knots.")
    padded = np.sort(np.r_[[low, high] * 4, knots]).astype(float)
    curvature = BSpline(padded, np.eye(len(padded) - 4)[:, first:], 3)([low, high], 2)
    rotation = np.linalg.qr(curvature.T, "complete")[0][:, 2:]
    return "_natural", {"knots": padded, "coefficients": np.pad(rotation, [(first, 0), (0, 0)])}


def _applied(learner: Callable[..., Learned]) -> Callable[..., Any]:
    """The transform as a plain function, for where it is not frozen, as inside a lambda."""

    def transform(x: Any, *arguments: Any, **keywords: Any) -> Any:
        name, learned = learner(None, x, *arguments, **keywords)
        return STATELESS[name](x, **learned)

    return transform


def _powers(x: Any, degree: int) -> Array:
    return np.asarray(x, float)[:, None] ** np.arange(1, degree + 1)


def _orthogonal(x: Any, shift: float, centres: Array, norms: Array) -> Array:
    x = np.asarray(x, float) - shift
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k, centre in enumerate(centres):
        columns.append(((x - centre) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])


def _natural(x: Any, knots: Array, coefficients: Array) -> Array:
    """Linear beyond the boundary knots."""
    x, spline = np.asarray(x, float), BSpline(knots, coefficients, 3)
    nearest = np.clip(x, knots[0], knots[-1])
    return spline(nearest) + (x - nearest)[:, None] * spline(nearest, 1)


def _affine(x: Any, shift: Any, scale: Any) -> Any:
    return (x - shift) / scale


def _b_spline(x: Any, knots: Array, degree: int, first: int) -> Array:
    """Beyond the boundary knots the end pieces continue, as in R."""
    basis = BSpline.design_matrix(np.asarray(x, float), knots, degree, extrapolate=True)
    return basis.toarray()[:, first:]


poly, ns, scale = _applied(_poly), _applied(_ns), _applied(_scale)
LEARNERS: dict[Any, Callable[..., Learned]] = {
    patsy.center: _center,
    patsy.standardize: _standardize,
    patsy.bs: _bs,
    patsy.cr: _cubic("cr"),
    patsy.cc: _cubic("cc"),
    patsy.te: _te,
    poly: _poly,
    ns: _ns,
    scale: _scale,
}
STATELESS: dict[str, Any] = {
    "_affine": _affine,
    "_b_spline": _b_spline,
    "_powers": _powers,
    "_orthogonal": _orthogonal,
    "_natural": _natural,
    "_cr": patsy.cr,
    "_cc": patsy.cc,
    "_te": patsy.te,
}
