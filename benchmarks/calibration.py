"""How often tests reject and intervals cover, by seeded simulation."""

from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pfcmodels as pm

CUBIC = pm.basis.poly(3)
STRUCTURES = ("isotropic", "diagonal", "unstructured")


def sample(rng, n, p, noise, signal=1.0, curve=0.0):
    """The first half of the predictors follow y with total strength `signal`; the rest |y|."""
    y, half = rng.normal(size=n), np.arange(p) < (p + 1) // 2
    errors = rng.normal(size=(n, p))
    if noise == "unstructured":
        errors = np.sqrt(0.5) * (errors + rng.normal(size=(n, 1)))
    if noise != "isotropic":
        errors *= np.geomspace(0.7, 1.4, p)
    slopes = half / np.sqrt(half.sum())
    return y, errors + signal * np.outer(y, slopes) + curve * np.outer(np.abs(y), ~half) / np.sqrt(
        p / 2
    )


def dimension(rng, structure, noise, p, ndir, effect=0.0, method="calibrated"):
    strength = 1 + p**0.25
    signal, curve = (strength, effect * strength) if ndir else (effect * strength / 4, 0.0)
    res = pm.PFCModel(*sample(rng, 100, p, noise, signal, curve), CUBIC, 1, structure).fit()
    return (
        res.dimension_test(method, 199, seed=int(rng.integers(2**31))).loc[ndir, "pvalue"] <= 0.05
    )


def structure(rng, null, wider, p, effect=0.0):
    y, x = sample(rng, 100, p, null)
    if wider == "diagonal":
        x *= np.geomspace(1, 1 + 0.4 * effect, p)
    else:
        x += effect * rng.normal(size=(100, 1)) / p**0.3
    return pm.PFCModel(y, x, CUBIC).fit().structure_test().loc[(null, wider), "pvalue"] <= 0.05


def predictor(rng, structure, p, effect=0.0):
    """The last two predictors are independent of everything, unless there is an effect."""
    y, x = sample(rng, 100, p - 2, structure, 3.0)
    extra = rng.normal(size=(100, 2)) + 0.3 * effect * y[:, None]
    res = pm.PFCModel(y, np.c_[x, extra], CUBIC, 1, structure).fit()
    return res.predictor_test([f"x{p - 1}", f"x{p}"])["pvalue"] <= 0.05


def screening(rng, p, effect=0.0):
    table = (
        pm.PFCModel(*sample(rng, 100, p, "unstructured", 0.3 * effect * np.sqrt(p / 2)), CUBIC)
        .fit()
        .screen()
    )
    return (table["pvalue"][: p // 2] <= 0.05).mean()


def family(rng, name, p, effect=0.0):
    """One direction is real in each model; the effect adds a second."""
    y, codes, x = rng.normal(size=300), np.arange(300) % 3, rng.normal(size=(300, p))
    if name == "envelope":
        x *= np.geomspace(0.5, 3, p)
        x[:, :2] += np.c_[y, 0.3 * effect * np.abs(y)]
        return (
            pm.PFCModel(y, x, CUBIC, 1, name).fit(starts=4).dimension_test().loc[1, "pvalue"]
            <= 0.05
        )
    x[:, :2] *= np.array([2.5, 1 + 0.4 * effect]) ** np.c_[codes, codes[::-1]]
    model = pm.LADModel if name == "LAD" else pm.COREModel
    return (
        model(pd.Categorical(codes), x, 1).fit(starts=4).dimension_test(max_ndir=1).loc[1, "pvalue"]
        <= 0.05
    )


def population(structure, noise, basis):
    """What each estimator converges to, also under a wrong structure, from two million rows."""
    return pm.PFCModel(
        *sample(np.random.default_rng(0), 2_000_000, 10, noise), basis, 1, structure
    ).fit()


def confidence(rng, structure, noise, basis, truth):
    res = pm.PFCModel(*sample(rng, 200, 10, noise), basis, 1, structure).fit()
    limits = res.conf_int().to_numpy()
    covered = [((limits[:, 0] <= truth["params"]) & (truth["params"] <= limits[:, 1])).mean()]
    for name in ("gamma", "beta", "directions"):
        covered.append(
            (np.abs(getattr(res, name) - truth[name]) <= 1.96 * getattr(res, f"{name}_se")).mean(
                axis=None
            )
        )
    return covered


def bootstrap(rng, structure, noise, truth):
    limits = (
        pm.PFCModel(*sample(rng, 200, 10, noise), structure=structure)
        .fit()
        .bootstrap(199)
        .conf_int()
    )
    return (
        (limits["lower"] <= truth["gamma"][:, 0]) & (truth["gamma"][:, 0] <= limits["upper"])
    ).mean()


FITS = {
    "linear": lambda y, x: pm.PFCModel(y, x, structure="isotropic").fit().get_prediction,
    "inverse": lambda y, x: pm.PFCModel(y, x, CUBIC, 1, "isotropic").fit().get_prediction,
    "smooth": lambda y, x: partial(
        pm.PFCModel(y, x, structure="isotropic").fit().get_prediction, method="smooth"
    ),
    "threshold": lambda y, x: (
        pm.PFCModel(y, x, structure="isotropic").fit_regularized().get_prediction
    ),
    "Bayes": lambda y, x: (
        pm.PFCModel(y, x, structure="isotropic").fit_regularized("bayes").get_prediction
    ),
    "shrunk": lambda y, x: pm.PFCModel(y, x, structure="shrunk").fit(n_jobs=1).get_prediction,
    "fit_auto": lambda y, x: pm.PFCModel(y, x).fit_auto(n_jobs=1).get_prediction,
    "LASSO": lambda y, x: pm.LassoModel(y, x).fit(n_jobs=1).get_prediction,
}


def prediction(rng, name, n, p, noise):
    y, x = sample(rng, n + 500, p, noise, 2.0)
    limits = FITS[name](y[:n], x[:n])(x[n:]).conf_int(obs=True)
    return ((limits["lower"] <= y[n:]) & (y[n:] <= limits["upper"])).mean()


def rate(trial, replications, *arguments, **options):
    """The mean outcome, in percent."""
    return 100 * np.mean(
        [trial(np.random.default_rng([7, k]), *arguments, **options) for k in range(replications)],
        axis=0,
    )


def limit(structure, noise, basis):
    res = population(structure, noise, basis)
    return {
        name: getattr(res, name).to_numpy() for name in ("params", "gamma", "beta", "directions")
    }


def _tests():
    for name in STRUCTURES:
        sizes = (5, 30, 80) if name == "unstructured" else (5, 80, 400)
        for ndir in (0, 1):
            yield (
                f"d = {ndir}, {name}",
                sizes,
                partial(dimension, structure=name, noise=name, ndir=ndir),
            )
        yield f"two predictors, {name}", sizes, partial(predictor, structure=name)
    wide = (5, 80, 400)
    yield (
        "d = 0, isotropic fit to correlated errors",
        wide,
        partial(dimension, structure="isotropic", noise="unstructured", ndir=0),
    )
    for null, wider in (
        ("isotropic", "diagonal"),
        ("isotropic", "unstructured"),
        ("diagonal", "unstructured"),
    ):
        yield f"{null} against {wider}", wide, partial(structure, null=null, wider=wider)
    yield "`screen()`, unadjusted", wide, screening
    for name in ("LAD", "CORE", "envelope"):
        yield f"d = 1, {name} (n = 300)", (4, 10, 20), partial(family, name=name)


def _test_row(label, sizes, trial):
    runs = 1000 if "300" in label else 2000
    levels, powers = (
        [rate(trial, count, p=p, effect=effect) for p in sizes]
        for effect, count in ((0, runs), (1, 200))
    )
    return [
        label,
        ", ".join(map(str, sizes)),
        *(", ".join(f"{value:.1f}" for value in own) for own in (levels, powers)),
    ]


def _confidence_row(name, noise, basis):
    truth = limit(name, noise, basis)
    resampled = np.nan if basis else rate(bootstrap, 200, name, noise, truth)
    label = "correlated" if noise == "unstructured" else "independent"
    return [
        name,
        label,
        str(basis or "linear"),
        *rate(confidence, 1000, name, noise, basis, truth),
        resampled,
    ]


def _prediction_row(name, n, p, noise):
    return rate(prediction, 40 if name == "fit_auto" else 100, name, n, p, noise)


def tables():
    with Parallel(-1) as parallel:
        rows = parallel(delayed(_test_row)(*test) for test in _tests())
        yield (
            "test levels",
            pd.DataFrame(
                rows, columns=["null hypothesis", "p", "rejected when true (%)", "power (%)"]
            ),
        )
        noises = ("isotropic", "unstructured")
        rows = parallel(
            delayed(_confidence_row)(name, noise, basis)
            for name in STRUCTURES
            for noise in noises
            for basis in (None, CUBIC)
        )
        yield (
            "confidence",
            pd.DataFrame(
                rows,
                columns=[
                    "structure",
                    "errors",
                    "basis",
                    "params",
                    "gamma",
                    "beta",
                    "directions",
                    "gamma, bootstrap",
                ],
            ),
        )
        designs = {
            f"{n} × {p}, {label}": (n, p, noise)
            for n, p in ((200, 10), (100, 400))
            for label, noise in zip(("independent", "correlated"), noises, strict=True)
        }
        cells = parallel(
            delayed(_prediction_row)(name, *design) for name in FITS for design in designs.values()
        )
        yield (
            "prediction intervals",
            pd.DataFrame(
                np.reshape(cells, (len(FITS), -1)), pd.Index(FITS, name="fit"), list(designs)
            ).reset_index(),
        )
