"""PFC for exponential families: given y, predictor j has natural parameter μⱼ + γⱼ′βf(y)."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, cast

import numpy as np
from scipy.special import gammaln

from ...data.dataset import Data, FeatureMap
from ...data.densify import dense_matrix
from ...inference.hypotheses.family_dimension import exponential_pvalue
from ...inference.ladder import Ladder, Reference, only_robust
from ...numerics.checks import ColumnError, Unavailable, require_variation
from ...numerics.covariance import LOG_2PI
from ...numerics.linalg import (
    centred,
    descending_eigh,
    embed,
    fitted_axes,
    orthonormalise,
    reciprocal,
)
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...prediction.families import FamilyFit
from ...prediction.rules import InverseRule, Rule, support
from ..estimator import Fitted
from ..pfc.diagonal import Diagonal
from ..pfc.likelihood import mean_parameters, residual_variances
from ..reducer import BasisReducer

FAMILIES = ("bernoulli", "poisson", "normal")
_BERNOULLI, _POISSON, _NORMAL = range(len(FAMILIES))
PRIOR_PRECISION = 1 / 2.5**2
"""Of a normal prior on a separated predictor's slopes, per standard deviation of the basis."""


class Families(BasisReducer):
    codes: Array = field(kw_only=True)
    """Each predictor's position in FAMILIES."""
    title = "Generalised Principal Fitted Components"
    names: ClassVar[tuple[str, ...]] = FAMILIES

    def check(self, data: Data) -> None:
        data.require_in_memory(self.title).moments(Detail.DIAGONAL)
        raw_columns(data, self.codes)

    def adjustment(self, count: int) -> FeatureMap:
        raise Unavailable(
            "gpfc takes no covariates, since what a regression leaves of a binary or count "
            'predictor is neither. Use pfc(..., structure="diagonal", adjust=...).'
        )

    def estimate(self, data: Data, ndir: int) -> FamilyFit:
        return _fit_families(data, self.codes, ndir)

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        pvalue = partial(
            exponential_pvalue,
            data,
            bernoulli=self.codes == _BERNOULLI,
            poisson=self.codes == _POISSON,
        )
        return Ladder(
            partial(self.estimate, data), self.most(data), data.n, only_robust(reference, pvalue)
        )

    def rule(self, fitted: Fitted, method: str) -> Rule:
        own = cast(FamilyFit, fitted.fit.reduction).rule
        return own if method == "inverse" else super().rule(fitted, method)


@dataclass(frozen=True)
class _Columns:
    """p GLMs that share the design (1, f). Normal columns are standardised."""

    x: Array
    """p × n."""
    families: Array
    design: Array
    weights: Array
    precision: Array

    @cached_property
    def _members(self) -> list[Array | slice]:
        return [
            slice(None) if own.all() else np.flatnonzero(own) for own in self.families == np.c_[:3]
        ]

    @cached_property
    def normal(self) -> Array:
        return self.families == _NORMAL

    def cumulants(self, eta: Array) -> tuple[Array, Array, Array]:
        """b(η) and its two derivatives: the mean and the variance function."""
        b, mean, variance = np.empty((3, *eta.shape))
        bernoulli, poisson, normal = self._members
        own = eta[bernoulli]
        small = np.exp(-np.minimum(np.abs(own), 700))
        b[bernoulli] = np.maximum(own, 0) + np.log1p(small)
        mean[bernoulli] = np.where(own > 0, 1, small) / (1 + small)
        variance[bernoulli] = small / (1 + small) ** 2
        b[poisson] = mean[poisson] = variance[poisson] = np.exp(eta[poisson].clip(-700, 200))
        b[normal], mean[normal], variance[normal] = eta[normal] ** 2 / 2, eta[normal], 1.0
        return b, mean, variance

    def at(self, theta: Array) -> "_State":
        eta, n = theta @ self.design.T, self.weights.sum()
        b, mean, variance = self.cumulants(eta)
        residual, normal = self.x - mean, self.normal
        llf, dispersion = (self.x * eta - b) @ self.weights, np.ones(len(eta))
        dispersion[normal] = np.square(residual[normal]) @ self.weights / n
        llf[normal] = -n / 2 * (1 + LOG_2PI + np.log(dispersion[normal]))
        weighted, k = self.design * self.weights[:, None], theta.shape[1]
        pairs = (weighted[:, :, None] * self.design[:, None]).reshape(-1, k * k)
        ridge = self.precision[:, None] * (np.arange(k) > 0)
        hessian = (variance @ pairs / dispersion[:, None]).reshape(-1, k, k) + ridge[
            :, None
        ] * np.eye(k)
        gradient = residual @ weighted / dispersion[:, None] - ridge * theta
        return _State(
            theta, llf, llf - (ridge * theta**2).sum(axis=1) / 2, gradient, hessian, dispersion
        )


@dataclass(frozen=True)
class _State:
    theta: Array
    """p × (1 + r): μ, then Γβ."""
    llf: Array
    objective: Array
    gradient: Array
    hessian: Array
    dispersion: Array


def check_range(x: Array, families: Array) -> None:
    """x is p × n."""
    whole = np.where(
        (families == _BERNOULLI)[:, None], (x == 0) | (x == 1), (x >= 0) & (x == np.floor(x))
    )
    outside = ~whole & (families != _NORMAL)[:, None]
    if outside.any():
        j, i = np.unravel_index(outside.argmax(), x.shape)
        allowed = ("0 or 1", "a whole number ≥ 0")[families[j]]
        raise ColumnError(
            f"Predictor {{column}} holds {x[j, i]:g}, but its family needs {allowed}. "
            "Recode it, or give it another family.",
            j,
        )


def _fit_families(data: Data, families: Array, ndir: int) -> FamilyFit:
    m = data.moments(Detail.DIAGONAL)
    require_variation(m.max_ndir)
    columns, scale = _columns(data, families)
    normal, (p, r) = columns.normal, m.active.slopes.T.shape
    ndir = min(ndir, m.max_ndir)
    start = np.zeros((p, r + 1))
    level = m.active.mean
    start[~normal, 0] = np.log(
        level[~normal] / np.where(families[m.varies] == _BERNOULLI, 1 - level, 1)[~normal]
    )

    free, settled = _fit_columns(columns, columns.at(start), np.eye(r), 30)
    if not settled.all():
        columns = replace(columns, precision=PRIOR_PRECISION * ~settled)
        restart = np.where(settled[:, None], free.theta, start)
        free = _fit_columns(columns, columns.at(restart), np.eye(r), 100)[0]
    state, converged = free, True
    if ndir < min(p, r):
        axes = fitted_axes(np.sqrt(free.hessian[:, 0, 0]) * free.theta[:, 1:].T)[1][:, :ndir]
        if normal.all():
            axes = np.linalg.qr(m.whitener.T @ Diagonal().from_moments(m, ndir).beta.T)[0]
        state, converged = _fit_reduced(columns, start, axes)

    slopes, dispersion = state.theta[:, 1:], state.dispersion
    information = state.hessian[:, 0, 0] / data.n
    eigenvalues, axes = descending_eigh((slopes.T * information) @ slopes)
    loadings, axes = slopes @ axes[:, :ndir], axes[:, :ndir]
    constant = (
        -data.n * np.log(scale).sum()
        - (gammaln(columns.x[families[m.varies] == _POISSON] + 1) @ columns.weights).sum()
    )
    exact = bool(settled.all())
    gamma, triangle = orthonormalise(loadings * scale[:, None])
    directions = loadings / (scale * dispersion)[:, None]
    lengths = np.linalg.norm(directions, axis=0)

    # Inverse prediction weighs each response by the likelihood of x at it.
    sharpness = np.sqrt(eigenvalues[:ndir].clip(1e-300))
    points, counts, values = support(columns.design[:, 1:] @ axes * sharpness, data)
    signal = loadings @ (points / sharpness).T
    cumulant = columns.cumulants(state.theta[:, :1] + signal)[0]
    offsets = (
        np.log(counts)
        + (np.where(normal, 0, level) / dispersion) @ signal
        - (1 / dispersion) @ cumulant
    )
    return FamilyFit(
        mean=m.mean,
        directions=embed(directions * reciprocal(lengths), m.varies),
        varies=m.varies,
        gamma=embed(gamma, m.varies),
        llf=float(state.llf.sum() + constant),
        nparams=mean_parameters(p, ndir, r) + int(normal.sum()) if exact else None,
        converged=converged,
        beta=triangle @ (m.whitener @ axes).T,
        eigenvalues=eigenvalues[:ndir],
        intercepts=embed(state.theta[:, 0] * scale + level * normal, m.varies),
        dispersions=embed(dispersion * scale**2, m.varies),
        separated=embed(~settled, m.varies),
        interactions=None,
        rule=InverseRule(offsets, points / sharpness * lengths, values, None, counts),
    )


def raw_columns(data: Data, families: Array) -> Array:
    """The columns that vary, p × n, once every column is known to be in its family's range."""
    x = np.array(dense_matrix(data).T, float, order="C")
    check_range(x, families)
    return x[data.moments().varies]


def _columns(data: Data, families: Array) -> tuple[_Columns, Array]:
    m, x = data.moments(Detail.DIAGONAL), raw_columns(data, families)
    normal = families[m.varies] == _NORMAL
    if normal.any():
        residual_variances(replace(m, varies=embed(normal, m.varies)))
    scale = np.where(normal, np.sqrt(m.active.variances), 1.0)
    x[normal] = (x[normal] - m.active.mean[normal, None]) / scale[normal, None]
    f = centred(data.f, data.weights) @ m.whitener
    design = np.hstack([np.ones((len(f), 1)), f])
    return _Columns(x, families[m.varies], design, data.frequencies, np.zeros(len(x))), scale


def _with_intercept(axes: Array) -> Array:
    lifted = np.zeros((len(axes) + 1, axes.shape[1] + 1))
    lifted[0, 0], lifted[1:, 1:] = 1.0, axes
    return lifted


def _solve(hessians: Array, gradients: Array) -> Array:
    """Newton steps. The slight ridge keeps a separated column's vanishing Hessian solvable."""
    ridge = 1e-13 * np.trace(hessians, axis1=1, axis2=2)[:, None, None] + 1e-100
    return np.linalg.solve(hessians + ridge * np.eye(hessians.shape[1]), gradients)


def _fit_columns(columns: _Columns, state: _State, axes: Array, steps: int) -> tuple[_State, Array]:
    """Newton's method for all p GLMs on f·axes at once. A separated column never settles."""
    lifted = _with_intercept(axes)
    for _ in range(steps):
        step = _solve(lifted.T @ state.hessian @ lifted, (state.gradient @ lifted)[..., None])[
            ..., 0
        ]
        settled = np.abs(step).max(axis=1) < 1e-8
        step = step @ lifted.T
        for _ in range(40):
            trial = columns.at(state.theta + step)
            worse = trial.objective < state.objective - 1e-12 * (np.abs(state.objective) + 1)
            if not worse.any():
                break
            step[worse] /= 2
        state = trial
        if settled.all():
            break
    curvature = np.linalg.eigvalsh(lifted.T @ state.hessian @ lifted)[:, 0]
    return state, settled & (curvature > 1e-9)


def _fit_reduced(columns: _Columns, start: Array, axes: Array) -> tuple[_State, bool]:
    """Scoring steps for the axes that allow for how the p GLMs will follow them."""
    r, ndir = axes.shape
    state = _fit_columns(columns, columns.at(start), axes, 100)[0]
    for _ in range(500 if ndir else 0):
        outside = np.linalg.qr(axes, mode="complete")[0][:, ndir:]
        inner, outer = _with_intercept(axes), _with_intercept(outside)[:, 1:]
        loadings, mixed = state.theta[:, 1:] @ axes, inner.T @ state.hessian @ outer
        pull = state.gradient @ outer
        # Second derivatives between each column's own parameters and the turn of the axes.
        coupling = mixed[..., None] * loadings[:, None, None]
        exact = coupling.copy()
        exact[:, 1:] -= pull[:, None, :, None] * np.eye(ndir)[:, None]
        size, own = (r - ndir) * ndir, inner.T @ state.hessian @ inner
        direct = np.einsum(
            "jab,jk,jl->akbl", outer.T @ state.hessian @ outer, loadings, loadings, optimize=True
        )
        for cross in (exact.reshape(len(own), -1, size), coupling.reshape(len(own), -1, size)):
            follow = _solve(own, cross)
            information = direct.reshape(size, size) - np.tensordot(cross, follow, ((0, 1), (0, 1)))
            if np.linalg.eigvalsh(information)[0] > 0:
                break  # Newton's step where it climbs, Fisher scoring elsewhere.
        turn = np.linalg.lstsq(information, (pull.T @ loadings).ravel(), rcond=None)[0]
        if np.abs(turn).max() < 1e-9:
            return state, True
        turn /= max(1.0, np.linalg.norm(turn))
        for _ in range(20):
            turned = axes + outside @ turn.reshape(-1, ndir)
            guess = (state.theta @ inner - follow @ turn) @ _with_intercept(turned).T
            turned = np.linalg.qr(turned)[0]
            trial = _fit_columns(columns, columns.at(guess), turned, 50)[0]
            if (
                trial.objective.sum()
                >= state.objective.sum() - 1e-12 * np.abs(state.objective).sum()
            ):
                break
            turn /= 2
        state, axes = trial, turned
    return state, not ndir
