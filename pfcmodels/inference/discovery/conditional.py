"""A test for each predictor that it is unrelated to the response given all others, for any p.

The basis f is regressed on xⱼ and the other predictors. Those that a LASSO picks when it is
denied xⱼ are the controls, and are not penalised. The rest get the ridge penalty κ under which
they best predict xⱼ. That is the mixed model

    f = xⱼβ′ + controls·A + error,    Cov(error) ∝ V = I + X₋ⱼX₋ⱼ′/κ,

and β = 0 is tested by generalised least squares. The test has two chances to be right: the
controls may hold all that the others say about f, or the ridge all that they say about xⱼ. With
ample rows κ is negligible beside X′X, and the test is that of ordinary least squares.

Throughout, rows are multiplied by √(weight/n), and the columns of X and f have unit length.
"""

import numpy as np
from scipy.special import fdtrc, ndtri

from ...data.dataset import Data
from ...numerics.blocks import dense
from ...numerics.checks import Unavailable, require_memory
from ...numerics.linalg import column_squares, descending_eigh, thin_svd, unit_columns, whitener
from ...numerics.moments import Detail
from ...numerics.record import Array
from ...numerics.threads import one_blas_thread
from .random_effects import RandomEffects, Residuals

_RIDGES = np.geomspace(1e-6, 1e3, 28)
"""κ, from least squares to ignoring the other predictors."""
_NOISE_CONTROLS = 1 / 30
"""The LASSO may admit this many pure noise predictors per row. Each costs a degree of freedom,
which is little beside the bias from missing a real one."""
_TUNING_STEPS = 10
"""The LASSO's penalty mostly settles sooner, but it can cycle between two close values."""
_ROUNDING = 1e-12
"""A sum of squares below this share of the original is rounding error."""


def conditional_tests(data: Data) -> tuple[Array, Array]:
    """F statistics and p-values: NaN for a constant column, 0 and 1 for a redundant one."""
    (n, p), r = data.x.shape, data.f.shape[1]
    data.require_in_memory("select()")
    require_memory(
        (12.0 + 3 * r) * n * p + 6.0 * len(_RIDGES) * p,
        f"select() on {n:,} rows and {p:,} predictors",
        "Use a sample of the rows, or screen(), which tests each predictor alone.",
    )
    units, m = RandomEffects(data), data.moments(Detail.DIAGONAL)
    if units.number <= r or data.n <= units.fixed.shape[1] + r:
        raise Unavailable(
            f"There are too few independent rows or groups ({units.number:g}) to test {r} basis "
            "columns. Use more of them, a smaller basis or fewer covariates."
        )
    x = unit_columns((dense(data.x)[:, m.varies] - m.mean[m.varies]) * units.root)
    results, places = np.full((2, p), np.nan), np.flatnonzero(m.varies)
    with one_blas_thread():
        model = _MixedModel(x, data.f * units.root, units)
        lassos = [_Lasso(model, column, r) for column in model.f.T]
        picked = np.unique(np.concatenate([lasso.picked for lasso in lassos]))
        # Denying the LASSO a predictor that it did not pick changes nothing.
        others = np.setdiff1d(np.arange(len(places)), picked)
        results[:, places[others]] = model.test(others, picked)
        for j in picked:
            controls = np.unique(np.concatenate([lasso.without(j) for lasso in lassos]))
            results[:, places[[j]]] = model.test(np.array([j]), controls)
    return results[0], results[1]


class _Lasso:
    """The LASSO of one column of f, at a penalty that few noise predictors would pass.

    The penalty is a multiple of the standard error of xⱼ′e, where e is what least squares on the
    `firm` predictors leaves. The fit and that error are found in turn.
    """

    def __init__(self, model: "_MixedModel", target: Array, r: int) -> None:
        x, units = model.x, model.units
        self.model, self.target, self.along = model, target.copy(), model.axes.T @ target
        # When predictors are few, the 15% cap keeps the penalty above 1.44 standard errors.
        self.multiple = -ndtri(min(_NOISE_CONTROLS * units.n / (r * x.shape[1]), 0.15) / 2)
        self.firm = np.empty(0, int)
        self.picked, firm = self._fit(self.firm)
        for _ in range(_TUNING_STEPS):
            if (
                np.array_equal(firm, self.firm)
                or 2 * r * len(firm) > units.n - units.fixed.shape[1]
            ):
                break
            self.firm = firm
            self.picked, firm = self._fit(firm)

    def without(self, j: int) -> Array:
        """The predictors that are picked when xⱼ is not on offer, and its effect is noise."""
        return self._fit(self.firm[self.firm != j], j)[0] if j in self.picked else self.picked

    def _fit(self, firm: Array, denied: int | None = None) -> tuple[Array, Array]:
        """The predictors that pass the penalty, and those that pass it by a margin.

        Noise barely passes. Counted as firm, it would take multiple² mean squares from e, which
        would admit more noise, and so on. So the margin grows with multiple²; the divisor of 10
        came from simulations with 300 to 3,000 predictors.
        """
        from ...numerics.homotopy import Homotopy

        model, units = self.model, self.model.units
        q = model.span(firm)
        residual, df = self.target - q @ (q.T @ self.target), units.n - q.shape[1]
        # Below a ten-thousandth of f, the path would follow rounding error.
        error = max(np.linalg.norm(residual), 1e-4) / np.sqrt(df)
        candidates = model.compact.T.copy()
        if not units.simple:
            fit = Residuals(residual, residual @ residual, df, units.effects @ q)
            candidates /= np.sqrt(units.design_effect(model.x, 1.0, fit)[0])[:, None]
        if denied is not None:
            candidates[denied] = 0.0
        # Stops on the way let the solver ignore predictors that are far from entering.
        stops = self.multiple * error * np.array([8, 4, 2, 1.4, 1])
        if (path := Homotopy(candidates, self.along, stops).attempt(len(stops))) is None:
            raise Unavailable(
                "The LASSO path cannot be followed on predictors this collinear. "
                "Drop or average those that nearly repeat each other."
            )
        margin = error * self.multiple**2 / 10
        return np.flatnonzero(path[-1]), np.flatnonzero(np.abs(path[-1]) > margin)


class _MixedModel:
    """One SVD, X = UDV′, serves every κ and every predictor."""

    def __init__(self, x: Array, f: Array, units: RandomEffects) -> None:
        self.x, self.units = x, units
        self.axes, lengths, right = thin_svd(x)
        # DV′ holds the columns in the coordinates of U, in at most p rows.
        self.values, self.compact = lengths**2, lengths[:, None] * right
        # Far below the least eigenvalue that is not zero, a smaller κ only loses digits.
        grid = _RIDGES[1e-3 * self.values[self.values > _ROUNDING].min() < _RIDGES]
        left = grid[:, None] / (grid[:, None] + self.values)
        # With hⱼ = xⱼ′(I + XX′/κ)⁻¹xⱼ and sⱼ = 1 − hⱼ/κ, taking xⱼ out of X gives
        # xⱼ′V⁻¹xⱼ = hⱼ/sⱼ and |V| = sⱼ|I + XX′/κ|. These make the likelihood of xⱼ ~ N(0, τV).
        h = (left * self.values) @ np.square(right)
        s = 1 - h / grid[:, None]
        deviance = (units.n - units.fixed.shape[1]) * np.log(h / s) + np.log(s)
        self.ridges = grid[(deviance - np.log(left).sum(axis=1)[:, None]).argmin(axis=0)]
        # f on the principal axes of a ridge fit, so that the coding of the basis does not matter.
        fitted = (self.axes.T @ f) * np.sqrt(self.values / (1 + self.values))[:, None]
        self.f = f @ descending_eigh(fitted.T @ fitted)[1]

    def span(self, columns: Array) -> Array:
        """An orthonormal basis of the fixed effects and these columns, which are free of them."""
        own = self.compact[:, columns]
        return np.hstack([self.units.fixed, self.axes @ _extended(own[:, :0], own)])

    def test(self, columns: Array, controls: Array) -> Array:
        """F statistics above p-values, for columns that share their controls."""
        q, root = self.span(controls), self.units.root
        if len(controls):
            # If f is curved in the controls' index, a skewed predictor could stand in for the
            # curve. So the square and cube of the index are controls too.
            index = q @ (q.T @ self.f[:, :1]) / root
            square = root * index * index
            q = _extended(q, unit_columns(np.hstack([square, square * index])))
        f, x = (a - q @ (q.T @ a) for a in (self.f, self.x[:, columns]))
        results = np.array([np.zeros(len(columns)), np.ones(len(columns))])
        testable = (column_squares(x) > _ROUNDING) & (self.units.n > q.shape[1] + f.shape[1])
        for ridge in np.unique(self.ridges[columns[testable]]):
            these = testable & (self.ridges[columns] == ridge)
            results[:, these] = self._score_test(x[:, these], f, q, ridge)
        return results

    def _score_test(self, x: Array, f: Array, q: Array, ridge: float) -> Array:
        """The less significant of two tests of u = x′Pf: the model's own, and a sandwich.

        The first fails when variances are unequal. The second fails when a few rows or groups
        carry the predictor. x and f are residuals on the controls Q.

        P = A − AQ(Q′AQ)⁻¹Q′A with A = (I + XX′/κ)⁻¹. Leaving xⱼ in X changes neither β̂ nor the
        residuals; it only turns Var(u) = σ²h, where h = x′Px, into σ²h(1 − h/κ).
        """
        units, df = self.units, self.units.n - q.shape[1]
        fitted = self.values / (ridge + self.values)
        aq, af, ax = (a - self.axes @ (fitted[:, None] * (self.axes.T @ a)) for a in (q, f, x))
        controls = aq @ whitener(q.T @ aq)
        pf, px = af - controls @ (controls.T @ f), ax - controls @ (controls.T @ x)
        u, h, rss = x.T @ pf, (x * px).sum(axis=0), f.T @ pf

        variance, model_df = h * (1 - h / ridge), np.full(len(h), df)
        if not units.simple:
            absorbed = units.effects @ np.hstack([self.axes * np.sqrt(fitted), controls])
            fit = Residuals(pf, rss.trace(), df, absorbed)
            effect, model_df = units.design_effect(px, variance, fit)
            variance = variance * effect
        noise = (rss - u[:, :, None] * u[:, None, :] / h[:, None, None]) / (df - 1)
        by_model = _hotelling(u, variance[:, None, None] * noise, model_df - 1, h)

        sandwich = self._sandwich(px, unit_columns(x), f, q)
        by_sandwich = _hotelling(u, sandwich, np.full(len(h), min(units.number, df) - 1), h)
        return np.where(by_model[1] > by_sandwich[1], by_model, by_sandwich)

    def _sandwich(self, px: Array, x: Array, f: Array, q: Array) -> Array:
        """Σss′ for each predictor, where s sums Px times the residuals of f on Q and x over a unit.

        A row of leverage ℓ has its squared residual divided by (1 − ℓ)^δ, with δ = ℓ/ℓ̄ as in
        Cribari-Neto's HC4. δ is capped at 2.5: on multivariate t rows a cap of 4 cost a third of
        the power, and δ = 1 let the false discovery rate reach 0.17 for a nominal 0.1.
        """
        units = self.units
        leverage = ((column_squares(q.T)[:, None] + x * x) / units.counts[:, None]).clip(0, 0.99)
        power = np.minimum(leverage * units.n / (q.shape[1] + 1), 2.5)
        weights = px / (1 - leverage) ** (power / 2)
        s = np.stack([units.total @ (weights * (a[:, None] - x * (a @ x))) for a in f.T])
        return np.einsum("agj,bgj->jab", s, s) * units.number / (units.number - 1)


def _extended(q: Array, columns: Array) -> Array:
    """Orthonormal Q, followed by an orthonormal basis of what the columns add to it."""
    vectors, lengths, _ = thin_svd(columns - q @ (q.T @ columns))
    return np.hstack([q, vectors[:, lengths**2 > _ROUNDING]])


def _hotelling(u: Array, covariances: Array, df: Array, h: Array) -> Array:
    """The F statistic and p-value of each T² = u′C⁻¹u. The floor on C is for an exact fit."""
    r = u.shape[1]
    covariances = covariances + (_ROUNDING * h)[:, None, None] * np.eye(r)
    t2 = (u * np.linalg.solve(covariances, u[:, :, None])[:, :, 0]).sum(axis=1).clip(0)
    spare = np.maximum(df - r + 1, _ROUNDING)
    statistic = t2 * spare / (r * (spare + r - 1))
    return np.array([statistic, fdtrc(r, spare, statistic)])
