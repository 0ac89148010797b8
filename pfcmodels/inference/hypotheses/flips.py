"""The reference distribution of the robust tests: that of a sum of scores under random signs.

Independent units have scores u_g of mean zero, and K_gh = u_g·u_h. The statistic is the sum of K
over distinct units, 1′K₀1, where K₀ is K with a zero diagonal. Its mean is zero whatever the units'
variances. Given the scores up to sign, it is distributed as s′K₀s for random signs s, whose second
and third cumulants are 2·tr K₀² and 8·tr K₀³. A unit may stand for several independent `copies`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from ...numerics.linalg import column_squares, reciprocal
from ...numerics.record import Array
from .units import are_few

_UNBOUNDED = 1e6
"""A beta distribution that ends this many standard deviations above its mean is a gamma."""
_SYMMETRIC = 1e-3
"""The least skewness. Raising a negative one to this makes a test slightly conservative."""


class Flips(NamedTuple):
    """One test in numbers, or many in arrays."""

    observed: Any
    squares: Any
    """tr K₀²."""
    cubes: Any
    """tr K₀³."""
    largest: Any = np.inf
    """No choice of signs exceeds this. Without it, few units could never give a small p-value."""
    least: float = 0.0
    """The chance that all signs agree, below which no p-value lies."""

    def plus(self, other: "Flips") -> "Flips":
        """The sum of two independent statistics."""
        return Flips(*(own + added for own, added in zip(self, other, strict=True)))

    def pvalue(self) -> Any:
        """The tail of the beta distribution with these cumulants and this upper end.

        A beta on [−l, u] with mean 0 and variance 1 has α + β = lu − 1 and skewness
        2(u − l)/(lu + 1). Where the signs change nothing there is no evidence, and this gives 1.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            sd = np.sqrt(2 * self.squares)
            skewness = np.maximum(8 * self.cubes / sd**3, _SYMMETRIC)
            # Any distribution with this skewness reaches γ/2 + √(γ²/4 + 1), which is below γ + 1.
            upper = np.clip(self.largest / sd, skewness + 1, _UNBOUNDED)
            lower = (2 * upper - skewness) / (skewness * upper + 2)
            shape = (lower * upper - 1) / (lower + upper)
            to_go = np.clip((upper - self.observed / sd) / (lower + upper), 1e-16, 1)
            tail = betainc(shape * upper, shape * lower, to_go)
            return np.where(sd > 0, tail.clip(self.least, 1), 1.0)


def from_kernel(observed: float, kernel: Array, copies: Array) -> Flips:
    """From K itself, for few units."""
    own, roots = kernel.diagonal(), np.sqrt(copies)
    # Contrasts among the copies of unit g add the eigenvalue −K_gg, copies − 1 times.
    hollow = kernel * roots * roots[:, None] - np.diag(own)
    by_unit = np.square(hollow).sum(axis=1) + (copies - 1) * own**2
    cubes = np.vdot(hollow @ hollow, hollow) - (copies - 1) @ own**3
    # For any positive diagonal D, s′K₀s ≤ λmax(D^-½ K₀ D^-½)·tr D. This D is best for rank one.
    sizes = np.sqrt(by_unit.clip(0) / copies)
    scale = reciprocal(np.sqrt(sizes))
    largest = np.linalg.eigvalsh(hollow * scale * scale[:, None])[-1] * (copies @ sizes)
    return Flips(observed, by_unit.sum(), cubes, largest, 0.5 ** (copies.sum() - 1))


def from_scores(total: Array, scores: Array, copies: Array) -> Flips:
    """From the units' scores, a row each. `total` is their sum before any inflation."""
    sizes = column_squares(scores.T)
    observed = total @ total - copies @ sizes
    if are_few(copies, scores.shape[1]):
        return from_kernel(observed, scores @ scores.T, copies)
    second, fourth = ((scores.T * own) @ scores for own in (copies, copies * sizes))
    return Flips(observed, *traces(second, fourth, copies @ sizes**3))


def traces(second: Array, fourth: Array, sixth: Any) -> tuple[Any, Any]:
    """tr K₀² and tr K₀³ from Σuu′, Σ‖u‖²uu′ and Σ‖u‖⁶. Further axes hold separate tests."""
    if second.ndim == 2:
        squared = second @ second
    else:
        squared = np.einsum("ij...,jk...->ik...", second, second)
    cubes = (second * (squared - 3 * fourth)).sum(axis=(0, 1)) + 2 * sixth
    return np.trace(squared) - np.trace(fourth), cubes
