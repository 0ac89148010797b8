"""Every public feature through each interface, on inputs that nothing was tuned on."""

import io
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pfcmodels as pm
from pfcmodels.estimators import PFCRegressor
from pfcmodels.numerics.checks import Unavailable

from .tables import seconds

SHAPES = [(150, 30), (120, 3000), (120, 30_000), (30_000, 40), (300_000, 40)]
OPTION_SHAPES = [(130, 280), (130, 2800), (6000, 25), (60_000, 25)]
PAPER = "isotropic"


def messy_frame(n, p):
    """As from read_csv: correlated columns with offsets, two factors, and 1% incomplete rows."""
    rng = np.random.default_rng(n * p)
    y = rng.gamma(4, size=n)
    x = (
        3
        + rng.normal(size=(n, p))
        + rng.normal(size=(n, 1))
        + np.outer(np.log(y), rng.normal(size=p))
    )
    x[rng.random(n) < 0.01, 0] = np.nan
    frame = (
        pd.DataFrame(x)
        .add_prefix("v")
        .assign(y=y, site=rng.choice(list("abcde"), n), lot=rng.choice(list("pq"), n))
    )
    return pd.read_csv(io.StringIO(frame.to_csv(index=False, float_format="%.5f")))


def features(frame, folder):
    model = pm.pfc("y ~ .", frame, structure=PAPER)
    res, y, x, row = model.fit(), model.endog, np.ascontiguousarray(model.exog), frame.iloc[[1]]
    plain, estimator, path = (
        pm.PFCModel(y, x, structure=PAPER).fit(),
        PFCRegressor(structure=PAPER).fit(x, y),
        Path(folder, "fit"),
    )
    cubic = pm.PFCModel(y, x, pm.basis.poly(3), 1, PAPER)
    curved = cubic.fit()
    return {
        "formula: build and fit": lambda: pm.pfc("y ~ .", frame, structure=PAPER).fit(),
        "formula: predict one row": lambda: res.predict(row),
        "formula: predict all rows": lambda: res.predict(frame),
        "formula: transform": lambda: res.transform(frame),
        "arrays: build and fit": lambda: pm.PFCModel(y, x, structure=PAPER).fit(),
        "arrays: predict one row": lambda: plain.predict(x[:1]),
        "arrays: predict all rows": lambda: plain.predict(x),
        "arrays: inverse prediction": lambda: curved.predict(x),
        "arrays: smooth prediction": lambda: curved.predict(x, "smooth"),
        "estimator: fit": lambda: PFCRegressor(structure=PAPER).fit(x, y),
        "estimator: predict one row": lambda: estimator.predict(x[:1]),
        "estimator: predict all rows": lambda: estimator.predict(x),
        "`summary()`": lambda: str(model.fit().summary()),
        "`dimension_test()`": lambda: cubic.fit().dimension_test(),
        "`structure_test()`": res.structure_test,
        "`screen()`": res.screen,
        "`bootstrap(100)`": lambda: res.bootstrap(100),
        "`get_prediction()`": lambda: model.fit().get_prediction(row),
        "threshold CV": model.fit_regularized,
        "Bayes fit": lambda: model.fit_regularized("bayes"),
        "shrunk CV": lambda: pm.PFCModel(y, x, structure="shrunk").fit(),
        "`fit_auto()`, linear": lambda: pm.PFCModel(y, x, features="linear").fit_auto(),
        "default fit": lambda: pm.PFCModel(y, x).fit(),
        "ridge CV": lambda: pm.RidgeModel(y, x).fit(),
        "LASSO CV": lambda: pm.LassoModel(y, x).fit(),
        "PLS CV": lambda: pm.PLSModel(y, x).fit(),
        "save, with rows": lambda: res.save(path),
        "load": lambda: pm.load(path),
    }


def options(frame):
    """The default fit with each option, through a formula, arrays and the estimator."""
    frame, rng = frame.dropna(), np.random.default_rng(0)
    y, x = frame["y"].to_numpy(), np.ascontiguousarray(frame.filter(regex="^v"))
    groups, weights = np.arange(len(y)) // 3, rng.uniform(0.5, 2, len(y))
    gaps = np.where(rng.random(x.shape) < 0.05, np.nan, x)
    with_gaps = pd.DataFrame(gaps).add_prefix("v").assign(y=y)

    def three(frame=frame, x=x, **own):
        return (
            lambda: pm.pfc("y ~ .", frame, **own).fit(),
            lambda: pm.PFCModel(y, x, **own).fit(),
            lambda: PFCRegressor(**own).fit(x, y),
        )

    cases = {
        "no option": three(),
        "`groups`": (*three(groups=groups)[:2], lambda: PFCRegressor().fit(x, y, groups=groups)),
        "`weights`": (*three(weights=weights)[:2], lambda: PFCRegressor().fit(x, y, weights)),
        "`adjust`": (
            three(adjust=["v0", "v1", "v2"])[0],
            three(x=x[:, 3:], adjust=x[:, :3])[1],
            three(adjust=[0, 1, 2])[2],
        ),
        "`preprocess`": three(frame[["y", *frame.filter(regex="^v")]], preprocess=pm.spectra.snv()),
        '`missing="model"`': three(with_gaps, gaps, missing="model"),
        "`robust=True`": three(robust=True),
        '`features="additive"`': three(features="additive"),
        '`features="kernel"`': three(features="kernel"),
    }
    return {
        f"{name}: {interface}": call
        for name, calls in cases.items()
        for interface, call in zip(("formula", "arrays", "estimator"), calls, strict=True)
    }


def inference(frame):
    """Each with its default fit, since results keep what they have worked out."""
    plain = pm.pfc("y ~ .", frame)
    y, x = plain.endog, np.ascontiguousarray(plain.exog)
    models = {
        "formula": plain,
        "arrays, `groups`": pm.PFCModel(y, x, groups=np.arange(len(y)) // 3),
    }
    calls = {
        "`summary()`": lambda res: str(res.summary()),
        "`dimension_test()`": lambda res: res.dimension_test(),
        "`structure_test()`": lambda res: res.structure_test(),
        "`predictor_test()`": lambda res: res.predictor_test(list(res.mu.index[-3:])),
        "`screen()`": lambda res: res.screen(),
        "`select()`": lambda res: res.select(),
        "`wald_test_terms()`": lambda res: res.wald_test_terms(),
        "`cross_validate()`": lambda res: res.cross_validate(),
        "`get_prediction()`": lambda res: res.get_prediction().summary_frame(),
        "`get_influence()`": lambda res: res.get_influence().summary_frame(),
    }
    return {
        f"{name}: {interface}": lambda call=call, model=model: call(model.fit())
        for name, call in calls.items()
        for interface, model in models.items()
    }


def milliseconds(call):
    """A slow call is timed once. NaN if the data cannot give what it asks."""
    start = time.perf_counter()
    try:
        call()
    except Unavailable:
        return np.nan
    first = time.perf_counter() - start
    return 1e3 * (first if first > 0.1 else seconds(call, 0.05))


def timed(work, shapes):
    for call in work(messy_frame(60, 5)).values():
        call()  # Imports and compiled kernels are not what is timed.
    columns = {
        "{:,} × {:,}".format(*shape): {
            name: milliseconds(call) for name, call in work(messy_frame(*shape)).items()
        }
        for shape in shapes
    }
    return pd.DataFrame(columns).rename_axis("milliseconds").reset_index()


def tables():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
        yield "interfaces", timed(partial(features, folder=folder), SHAPES)
        yield "options", timed(options, OPTION_SHAPES)
        yield "inference", timed(inference, OPTION_SHAPES)
    imports = {
        name: seconds(lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True))
        for name in ("pfcmodels", "statsmodels.formula.api")
    }
    yield "import", pd.DataFrame(imports.items(), columns=["import, in a new process", "seconds"])
