"""patsy's stateful transforms, learned as plain numbers that can be saved.

Each learner takes the weights and the user's arguments. It returns the name of a stateless
function in STATELESS and the keywords that make that function repeat the transform.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import patsy
from scipy.interpolate import BSpline

from ...numerics.linalg import weighted_mean
from ...numerics.record import Array

Learned = tuple[str, dict[str, Any]]


def _center(weights: Array | None, x: Any) -> Learned:
    return "_affine", {"shift": weighted_mean(np.asarray(x, float), weights), "scale": 1.0}


def _standardize(
    weights: Array | None, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Learned:
    x = np.asarray(x, float)
    n, mean = len(x) if weights is None else weights.sum(), weighted_mean(x, weights)
    scale = np.sqrt(weighted_mean((x - mean) ** 2, weights) * n / (n - ddof))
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
        knots = _quantiles(x, weights, levels)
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


def _quantiles(x: Array, weights: Array | None, levels: Array) -> Array:
    """np.quantile of x with each value repeated by its weight."""
    order = np.argsort(x)
    below = np.cumsum(np.ones(len(x)) if weights is None else weights[order])
    floor, fraction = np.divmod((below[-1] - 1) * levels, 1)
    low, high = x[order][np.searchsorted(below[:-1], [floor, floor + 1], side="right")]
    return low + fraction * (high - low)


def _affine(x: Any, shift: Any, scale: Any) -> Any:
    return (x - shift) / scale


def _b_spline(x: Any, knots: Array, degree: int, first: int) -> Array:
    """Beyond the boundary knots the end pieces continue, as in R."""
    basis = BSpline.design_matrix(np.asarray(x, float), knots, degree, extrapolate=True)
    return basis.toarray()[:, first:]


LEARNERS: dict[Any, Callable[..., Learned]] = {
    patsy.center: _center,
    patsy.standardize: _standardize,
    patsy.bs: _bs,
    patsy.cr: _cubic("cr"),
    patsy.cc: _cubic("cc"),
    patsy.te: _te,
}
STATELESS: dict[str, Any] = {
    "_affine": _affine,
    "_b_spline": _b_spline,
    "_cr": patsy.cr,
    "_cc": patsy.cc,
    "_te": patsy.te,
}
