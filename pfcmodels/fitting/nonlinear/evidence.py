"""Learn the kernel's weights, by the marginal likelihood of independent rows.

Each of the r columns of F is N(0, K), with K = k(X, X) + σ²·diag(1/precision). The log weights
are θ = θ₀ + Bη with η ~ N(0, I), and minimise

    tr(F′K⁻¹F)/2 + (r/2)·log|K| + η′η/2.

With α = K⁻¹f for a column f, and J the matrix whose columns are (∂K/∂θⱼ)α, the likelihood's terms
have gradient Σ[tr(K⁻¹∂K/∂θⱼ) − α′Jⱼ]/2 and curvature near ΣJ′K⁻¹J/2 (the "average information"
of variance components). Newton's method with that curvature needs about eight steps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...numerics.record import Array
from .coordinates import Coordinates, Inputs
from .kernel import Kernel, explicit

_MOST_STEPS = 20
"""Well above the eight or so that Newton's method usually takes."""
_ENOUGH = 0.3
"""A step that gains less log-likelihood than this ends the search."""
_LONGEST = 2.5
"""No log weight moves further in one step: the quadratic model holds no further."""
_MOST_COLUMNS = 24
"""Each column of F costs time and memory, and so many settle the weights that they all share."""


@dataclass(frozen=True)
class _Point:
    """The marginal likelihood and its derivatives at one kernel."""

    kernel: Kernel
    inputs: Inputs
    """Weighted."""
    f: Array
    precision: Array

    @cached_property
    def bumps(self) -> Array:
        return self.kernel.bumps(self.inputs.joint, self.inputs.joint)

    @cached_property
    def root(self) -> Array | None:
        """The lower Cholesky factor of K, unless rounding has left it without one."""
        features = explicit(self.inputs)
        matrix = features @ features.T
        matrix += self.bumps
        matrix.flat[:: len(matrix) + 1] += self.kernel.noise / self.precision
        root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        return None if failed else root

    @cached_property
    def duals(self) -> Array:
        return lapack.dpotrs(self.root, self.f, lower=True)[0]

    @cached_property
    def inverse(self) -> Array:
        triangle = lapack.dpotri(self.root, lower=True)[0]
        inverse = triangle + triangle.T
        np.fill_diagonal(inverse, triangle.diagonal())
        return inverse

    @property
    def loss(self) -> float:
        if self.root is None:
            return np.inf
        return (
            np.vdot(self.f, self.duals) / 2 + self.f.shape[1] * np.log(self.root.diagonal()).sum()
        )

    def moves(self, dual: Array) -> Array:
        """J, for one column of duals."""
        (z, c, u), dual = self.inputs, dual[:, None]
        # ∂K/∂log lⱼ is −bumps ∘ (uⱼ − uⱼ′)²/2. Expanding the square leaves matrix products.
        sums = self.bumps @ np.hstack([dual, u * dual, u**2 * dual])
        plain, first, second = np.hsplit(sums, [1, 1 + u.shape[1]])
        return np.hstack(
            [
                z * (dual.T @ z),
                (c * np.tensordot(dual.T, c, 1)).sum(axis=2),
                u * first - (u**2 * plain + second) / 2,
                plain,
                self.kernel.noise * dual / self.precision[:, None],
            ]
        )

    def traces(self) -> Array:
        """tr(K⁻¹∂K/∂θⱼ) for each log weight."""
        (z, c, u), product = self.inputs, self.inverse * self.bumps
        sums = product.sum(axis=1)
        return np.hstack(
            [
                (self.inverse @ z * z).sum(axis=0),
                (np.tensordot(self.inverse, c, 1) * c).sum(axis=(0, 2)),
                (product @ u * u).sum(axis=0) - sums @ u**2,
                sums.sum(),
                self.kernel.noise * (self.inverse.diagonal() / self.precision).sum(),
            ]
        )


def learn_kernel(
    coordinates: Coordinates, x: Array, f: Array, precision: Array
) -> tuple[Kernel, Array]:
    """The most probable kernel, and each row's leverage h on it.

    A row helped to choose the weights, so its error when it is left out of the ridge regression
    alone is too small. Leaving it out of the weights too would, to first order, multiply that
    error by 1 + h, with h = g′H⁻¹g/v. Here H is the curvature, and g and v are the gradient in η
    and the variance of the row's leave-one-out prediction: g ≈ (K⁻¹JB)ᵢ/K⁻¹ᵢᵢ and v = 1/K⁻¹ᵢᵢ.
    """
    inputs, f = coordinates(x), _narrowed(f)
    centre, spread = _prior(coordinates, inputs)

    def at(eta: Array) -> _Point:
        kernel = Kernel.from_logarithms(centre + spread @ eta, inputs)
        return _Point(kernel, kernel.weighted(inputs), f, precision)

    eta, gain = np.zeros(spread.shape[1]), np.inf
    point = at(eta)
    for count in range(_MOST_STEPS + 1):
        moves = [point.moves(dual) @ spread for dual in point.duals.T]
        white = [lapack.dtrtrs(point.root, own, lower=True)[0] for own in moves]
        design = np.vstack(white) / np.sqrt(2)
        if gain < _ENOUGH or count == _MOST_STEPS:
            break
        fitted = sum(dual @ own for dual, own in zip(point.duals.T, moves, strict=True))
        step = -_newton(design, eta + (f.shape[1] * point.traces() @ spread - fitted) / 2)
        step /= max(np.abs(spread @ step).max() / _LONGEST, 1)
        for length in (1, 1 / 3, 1 / 9, 1 / 27):
            tried = eta + length * step
            gain = point.loss - (new := at(tried)).loss + (eta @ eta - tried @ tried) / 2
            if gain > 0:
                eta, point = tried, new
                break

    pulls = np.vstack([point.inverse @ own for own in moves]).T
    squares = (pulls * _newton(design, pulls)).sum(axis=0).reshape(f.shape[1], -1)
    return point.kernel, squares.mean(axis=0) / point.inverse.diagonal()


def _narrowed(f: Array) -> Array:
    """Orthonormal mixtures of the columns, at random, but the same however those were rotated."""
    if f.shape[1] <= _MOST_COLUMNS:
        return f
    probes = np.random.default_rng(0).normal(size=(len(f), _MOST_COLUMNS))
    return f @ np.linalg.qr(f.T @ probes)[0]


def _newton(design: Array, vectors: Array) -> Array:
    """(I + A′A)⁻¹·vectors for the design A, through the smaller of A′A and AA′."""
    n, m = design.shape
    if m <= n:
        return np.linalg.solve(np.eye(m) + design.T @ design, vectors)
    return vectors - design.T @ np.linalg.solve(np.eye(n) + design @ design.T, design @ vectors)


def _prior(coordinates: Coordinates, inputs: Inputs) -> tuple[Array, sparse.csr_array]:
    """θ₀ and B, for columns of F with unit variance.

    Within a part, a log weight is a common level, plus a common slope on the coordinate's log
    size, plus its own scatter. A slope of 1 on principal components is ridge regression and a
    slope of 0 is least squares; the prior lies between.
    """
    centres, spreads = [], []
    # The linear and additive parts start with these variances, and the joint part with a length
    # scale like the distance between two rows.
    for own, total in zip(inputs, (0.2, 0.1, 1.0), strict=True):
        if count := own.shape[1]:
            sizes = coordinates.sizes[:count]
            centres.append(np.log(total) + 0.7 * sizes - np.log(np.exp(0.7 * sizes).sum()))
            trend = sizes - np.average(sizes, weights=np.exp(sizes / 2))
            common = np.column_stack([np.full(count, 1.5), 0.3 * trend])
            spreads.append(sparse.hstack([common, coordinates.scatter * sparse.identity(count)]))
    # Then the joint part's height, and the noise, of which least is known beforehand.
    centre = np.hstack([*centres, np.log([1.0, 0.15])])
    return centre, sparse.csr_array(sparse.block_diag([*spreads, np.diag([1.5, 3.0])]))
