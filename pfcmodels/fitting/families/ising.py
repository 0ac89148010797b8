"""Dependent binary predictors: logit P(xⱼ = 1 | rest, y) = μⱼ + γⱼ′βf(y) + Σθⱼₖxₖ.

The fit maximises the pseudo-likelihood under weak normal priors, which keep it finite under
separation and when p² exceeds n.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ...data.dataset import Data
from ...numerics.checks import require_memory, require_variation
from ...numerics.linalg import (
    centred,
    embed,
    fitted_axes,
    orthonormalise,
    reciprocal,
    softmax,
)
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...numerics.threads import one_blas_thread
from ...prediction.families import FamilyFit
from ...prediction.rules import InverseRule, support
from .glm import PRIOR_PRECISION, Families, raw_columns


class Ising(Families):
    names = ("ising",)

    def estimate(self, data: Data, ndir: int) -> FamilyFit:
        return _fit_ising(data, ndir)


def _fit_ising(data: Data, ndir: int) -> FamilyFit:
    m, weights = data.moments(Detail.DIAGONAL), data.frequencies[:, None]
    (r, p), level = m.active.slopes.shape, m.active.mean
    require_memory(20.0 * p * p, f"The Ising model of {p:,} predictors", 'Use family="bernoulli".')
    require_variation(m.max_ndir)
    x = raw_columns(data, np.zeros(len(m.mean), int)).T
    moves, f = x - level, centred(data.f, data.weights) @ m.whitener
    ndir, upper = min(ndir, m.max_ndir), np.triu_indices(p, 1)
    # The prior on θ tightens with p, so that a predictor's summed interactions stay moderate.
    precision = max(p / 10, PRIOR_PRECISION)
    ends = np.cumsum([p, p * ndir, r * ndir])
    # The axes act on every column, so they take smaller steps.
    pace = 1 / np.sqrt(p)

    def unpack(vector: Array) -> tuple[Array, Array, Array, Array]:
        intercepts, loadings, axes, pairs = np.split(vector, ends)
        theta = np.zeros((p, p))
        theta[upper] = pairs
        return intercepts, loadings.reshape(p, ndir), pace * axes.reshape(r, ndir), theta + theta.T

    def loss(vector: Array) -> tuple[float, Array]:
        intercepts, loadings, axes, theta = unpack(vector)
        slopes = loadings @ axes.T
        eta = intercepts + f @ slopes.T + moves @ theta
        excess = (expit(eta) - x) * weights
        by_slopes, by_theta = excess.T @ f + PRIOR_PRECISION * slopes, moves.T @ excess
        pairs = vector[ends[-1] :]
        prior = PRIOR_PRECISION * np.square(slopes).sum() + precision * pairs @ pairs
        gradient = [
            excess.sum(axis=0),
            (by_slopes @ axes).ravel(),
            pace * (by_slopes.T @ loadings).ravel(),
            (by_theta + by_theta.T)[upper] + precision * pairs,
        ]
        value = (weights * (np.logaddexp(0, eta) - x * eta)).sum() + prior / 2
        return value / data.n, np.concatenate(gradient) / data.n

    axes = fitted_axes(m.active.slopes / np.sqrt(m.active.variances))[1][:, :ndir]
    loadings = m.active.slopes.T @ axes / m.active.variances[:, None]
    start = np.concatenate(
        [logit(level), loadings.ravel(), axes.ravel() / pace, np.zeros(len(upper[0]))]
    )
    options = {"maxiter": 5000, "ftol": 1e-15, "gtol": 1e-8}
    with one_blas_thread():
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)

    intercepts, loadings, axes, theta = unpack(found.x)
    slopes = loadings @ axes.T
    eta = intercepts + f @ slopes.T + moves @ theta
    eigenvalues, axes = fitted_axes(slopes.T * np.sqrt(m.active.variances))
    loadings, axes = slopes @ axes[:, :ndir], axes[:, :ndir]
    gamma, triangle = orthonormalise(loadings)
    lengths = np.linalg.norm(loadings, axis=0)
    directions = loadings * reciprocal(lengths)
    rule = _balanced_rule(moves @ directions, f @ axes * lengths, data)
    return FamilyFit(
        mean=m.mean,
        directions=embed(directions, m.varies),
        varies=m.varies,
        gamma=embed(gamma, m.varies),
        llf=float((weights * (x * eta - np.logaddexp(0, eta))).sum()),
        nparams=None,
        converged=bool(np.abs(found.jac).max() < 1e-5),
        beta=triangle @ (m.whitener @ axes).T,
        eigenvalues=eigenvalues[:ndir],
        intercepts=embed(intercepts - level @ theta, m.varies),
        dispersions=m.varies * 1.0,
        separated=np.zeros(len(m.varies), bool),
        interactions=embed(embed(theta, m.varies).T, m.varies),
        rule=rule,
    )


def _balanced_rule(scores: Array, natural: Array, data: Data) -> InverseRule:
    """The inverse rule without the model's intractable normalising constants.

    They are estimated by requiring each response's posterior weights over the training rows to
    add up to its own count.
    """
    spread = scores.std(axis=0) + 1e-300
    points, counts, values = support(natural * spread, data)
    rows = data.spaced_rows(2000)
    shares, wanted = data.frequencies[rows] / data.frequencies[rows].sum(), counts / counts.sum()
    logits = scores[rows] @ (points / spread).T

    def imbalance(offsets: Array) -> tuple[float, Array]:
        shifted = logits + offsets
        posterior = softmax(shifted.copy())
        normaliser = shifted.max(axis=1) - np.log(posterior.max(axis=1))
        return shares @ normaliser - wanted @ offsets, shares @ posterior - wanted

    start = np.log(wanted) - np.square(points).sum(axis=1) / 4
    found = minimize(
        imbalance, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-7, "ftol": 1e-13}
    )
    return InverseRule(found.x, points / spread, values, None, counts)
