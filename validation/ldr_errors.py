"""ldr's errors. Each case proves our value by a route of its own, then shows that ldr's differs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import pfcmodels as pm

from . import data
from .checks import ITERATIVE, Case, Check, agree, r_is_wrong, same_span
from .ldr_cases import Ask, fitted, shift

TALL = data.SHAPES["n>p"]


def _density(res: pm.PFCResults) -> float:
    return data.pfc_density(res.model.exog, res.basis_values, res.gamma @ res.beta, res.delta)


def divisor(ask: Ask) -> Iterator[Check]:
    res, question = fitted("isotropic", TALL, "poly", 1)
    theirs = ask("ldr_pfc", **question)
    yield agree("llf is the density", res.llf, _density(res))
    yield r_is_wrong("loglik", theirs["loglik"], res.llf)


def diagonal_beta(ask: Ask) -> Iterator[Check]:
    """At d = r the slopes are those of least squares."""
    res, question = fitted("diagonal", TALL, "poly", 3)
    theirs, slopes = (
        ask("ldr_pfc", **question),
        np.linalg.lstsq(question["f"], question["x"], rcond=None)[0].T,
    )
    yield agree("Gamma beta is least squares", res.gamma @ res.beta, slopes)
    yield r_is_wrong("Gammahat Betahat", theirs["Gammahat"] @ theirs["Betahat"], slopes)


def diagonal_null(ask: Ask) -> Iterator[Check]:
    res, question = fitted("diagonal", TALL, "poly", 2)
    truth = sum(data.fitted_normal(column[:, None]) for column in question["x"].T)
    yield agree("llf at d = 0 is the density", res.dimension_test("chisq").loc[0, "llf"], truth)
    yield r_is_wrong("loglik at d = 0", ask("ldr_pfc", **question, test=True)["loglik"][0], truth)


def diagonal_units(ask: Ask) -> Iterator[Check]:
    """ldr's default stopping rule is absolute, so in small units it stops at once."""
    _, question = fitted("diagonal", TALL, "poly", 1)
    x, f = question["x"] * 1e-4, question["f"]
    res, slopes = pm.PFCModel(question["y"], x, f, 1, "diagonal").fit(), f.T @ x / len(x)

    def variances(axis: np.ndarray) -> np.ndarray:
        return x.var(axis=0) - (axis @ slopes) ** 2 / (axis @ axis)

    best = minimize(lambda axis: np.log(variances(axis)).sum(), [1, 0, 0], jac="3-point", tol=1e-11)
    yield agree("Delta is the numerical maximum", res.variances, variances(best.x), ITERATIVE)
    theirs = ask("ldr_pfc", **question | {"x": x}, eps=1e-3)
    yield r_is_wrong("Deltahat", theirs["Deltahat"].diagonal(), variances(best.x))


def overflow(ask: Ask) -> Iterator[Check]:
    y, x = data.regression(30, 60)
    res = pm.PFCModel(y, 1e3 * x, structure="diagonal").fit()
    theirs = ask("ldr_pfc", x=1e3 * x, y=y, f=res.basis_values, ndir=1, structure="aniso", eps=1)
    yield agree("llf is the density", res.llf, _density(res))
    yield r_is_wrong("loglik (infinite)", theirs["loglik"], res.llf)


def structure_test(ask: Ask) -> Iterator[Check]:
    (null, question), (wider, _) = (
        fitted(name, TALL, "poly", 1) for name in ("isotropic", "diagonal")
    )
    del question["structure"]
    truth, theirs = (
        2 * (_density(wider) - _density(null)),
        ask("ldr_structure_test", null="iso", wider="aniso", **question),
    )
    yield agree(
        "LR from densities",
        null.structure_test("chisq").loc[("isotropic", "diagonal"), "statistic"],
        truth,
    )
    yield r_is_wrong("Stat", theirs["Stat"], truth)
    yield agree("Stat less np log c", theirs["Stat"] - 2 * shift(*TALL), truth, ITERATIVE)


def dimension_test(ask: Ask) -> Iterator[Check]:
    """ldr tests against the fitted dimension, so its answer depends on `numdir`."""
    (res, question), (full, _) = (fitted("unstructured", TALL, "spline", ndir) for ndir in (2, 4))
    truth = 2 * (_density(full) - data.fitted_normal(question["x"]))
    yield agree("LR from densities", res.dimension_test("chisq").loc[0, "statistic"], truth)
    yield r_is_wrong("Stat", ask("ldr_dimension_test", **question)["Stat"][0], truth)


def raw_powers(ask: Ask) -> Iterator[Check]:
    y, x = data.regression(*TALL)
    res = pm.PFCModel(100 * y, x, pm.basis.poly(4), 1, "unstructured").fit()
    powers = ((y[:, None] - y.mean()) / y.std()) ** np.arange(1, 5)
    yield same_span("basis is the quartics", res.basis_values, powers - powers.mean(axis=0))
    yield agree("llf is the density", res.llf, _density(res))
    yield r_is_wrong(
        "loglik (singular)", ask("ldr_raw_polynomial", x=x, y=100 * y, degree=4)["loglik"], res.llf
    )


def _basis(y: np.ndarray, basis: pm.basis.Basis) -> np.ndarray:
    return pm.PFCModel(y, data.regression(len(y), 6)[1], basis).fit().basis_values.to_numpy()


def fourier(ask: Ask) -> Iterator[Check]:
    y = np.arange(12.0)
    waves = np.c_[np.cos(2 * np.pi * y / 12), np.sin(2 * np.pi * y / 12)]
    yield agree("one period over integer y", _basis(y, pm.basis.fourier(1)), waves)
    yield r_is_wrong(
        "bf (all zero)",
        ask("ldr_basis", y=y, case="fourier", degree=1)["f"].std(axis=0),
        waves.std(axis=0),
    )


def piecewise(ask: Ask) -> Iterator[Check]:
    """On a fine grid, a continuous basis has no step that is large beside its range."""
    y = np.linspace(0, 1, 300)
    hinges = np.c_[y, np.maximum(y - y[99:101].mean(), 0), np.maximum(y - y[199:201].mean(), 0)]
    yield same_span(
        "basis is the joined lines",
        _basis(y, pm.basis.piecewise(1, 3)),
        hinges - hinges.mean(axis=0),
    )
    theirs = ask("ldr_basis", y=y, case="pcont", degree=1, nslices=3)["f"]
    steps = np.abs(np.diff(theirs, axis=0)).max(axis=0) / np.ptp(theirs, axis=0)
    yield r_is_wrong("columns of bf that jump", (steps > 0.5).sum(), 0)


def slices(ask: Ask) -> Iterator[Check]:
    for label, y, truth in (
        ("distinct", np.arange(60.0), [20, 20, 20]),
        ("tied", np.repeat([1.0, 2, 3, 4], [12, 2, 2, 2]), [12, 2, 4]),
    ):
        ours = np.unique(_basis(y, pm.basis.slices(3)).round(9) @ [1, 2], return_counts=True)[1]
        theirs = np.bincount(ask("ldr_slices", y=y, count=3)["codes"].astype(int), minlength=4)[1:]
        yield agree(f"slice sizes, {label} y", ours, truth)
        yield r_is_wrong(f"slice sizes, {label} y", theirs, truth)


def lad_outputs(ask: Ask) -> Iterator[Check]:
    codes, x = data.groups(90, 5, 3)
    res, theirs = (
        pm.LADModel(pd.Categorical(codes), x, 1).fit(),
        ask("ldr_lad", x=x, groups=codes, ndir=1),
    )
    yield agree("llf is the density", res.llf, data.lad_density(x, codes, res.gamma.to_numpy()))
    yield r_is_wrong("numdir without nslices", theirs["numdir"], res.ndir)
    # Along Γ the model leaves each group's covariance free, so Γ′ΔΓ is the pooled covariance.
    gamma, within = (
        theirs["Gammahat"],
        x - pd.DataFrame(x).groupby(codes).transform("mean").to_numpy(),
    )
    ours = sum(res.covariances[code] * size for code, size in res.counts.items()) / 90
    yield agree(
        "pooled covariance of the reduction", ours, np.var(within @ res.directions.to_numpy())
    )
    yield r_is_wrong(
        "Deltahat along Gammahat",
        gamma.T @ theirs["Deltahat"] @ gamma,
        np.cov((within @ gamma).T, ddof=3),
    )


def envelope_ladder(ask: Ask) -> Iterator[Check]:
    """Asked to test dimensions, ldr reports wrong log-likelihoods below `numdir`."""
    (res, question), (lower, _) = (fitted("envelope", TALL, "poly", ndir) for ndir in (2, 1))
    truth, theirs = (
        [data.fitted_normal(question["x"]), _density(lower)],
        ask("ldr_pfc", **question, test=True),
    )
    yield agree("llf at d = 0, 1 is the density", res.dimension_test("chisq")["llf"][:2], truth)
    for ndir in (0, 1):
        yield r_is_wrong(
            f"loglik at d = {ndir}", theirs["loglik"][ndir] + shift(*TALL), truth[ndir]
        )


CASES = [
    Case("ldr", f"error: {function.__name__.replace('_', ' ')}", function)
    for function in (
        divisor,
        diagonal_beta,
        diagonal_null,
        diagonal_units,
        overflow,
        structure_test,
        dimension_test,
        raw_powers,
        fourier,
        piecewise,
        slices,
        lad_outputs,
        envelope_ladder,
    )
]
