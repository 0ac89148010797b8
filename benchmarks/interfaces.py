"""Every public feature through each interface, on inputs that nothing was tuned on."""

import io
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pfcmodels as pm
from pfcmodels.estimators import PFCRegressor

from .tables import seconds

SHAPES = [(150, 30), (120, 3000), (120, 30_000), (30_000, 40), (300_000, 40)]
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
    curved, groups = cubic.fit(), np.arange(len(y)) // 3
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
        "`fit_auto()`": lambda: pm.PFCModel(y, x).fit_auto(),
        "default fit": lambda: pm.PFCModel(y, x).fit(),
        "default fit, groups": lambda: pm.PFCModel(y, x, groups=groups).fit(),
        "default fit, 3 covariates": lambda: pm.PFCModel(y, x[:, :-3], adjust=x[:, -3:]).fit(),
        "`summary()`, groups": lambda: str(pm.PFCModel(y, x, groups=groups).fit().summary()),
        "ridge CV": lambda: pm.RidgeModel(y, x).fit(),
        "LASSO CV": lambda: pm.LassoModel(y, x).fit(),
        "PLS CV": lambda: pm.PLSModel(y, x).fit(),
        "save, with rows": lambda: res.save(path),
        "load": lambda: pm.load(path),
    }


def tables():
    columns = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
        for shape in SHAPES:
            work = features(messy_frame(*shape), folder)
            columns["{:,} × {:,}".format(*shape)] = {
                name: 1e3 * seconds(call, 0.1) for name, call in work.items()
            }
    yield "interfaces", pd.DataFrame(columns).rename_axis("milliseconds").reset_index()
    imports = {
        name: seconds(lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True))
        for name in ("pfcmodels", "statsmodels.formula.api")
    }
    yield "import", pd.DataFrame(imports.items(), columns=["import, in a new process", "seconds"])
