"""Speed beside ldr, glmnet, pls and ikpls, in one process. Our times include building the model."""

import io
import time
import tracemalloc
from contextlib import redirect_stdout
from importlib.util import find_spec

import numpy as np
import pandas as pd

import pfcmodels as pm
from pfcmodels.r import as_r, robjects
from validation.data import groups
from validation.session import functions, live_versions

from .tables import seconds

SIZES = [(100, 25), (100, 400), (200, 2000), (5000, 100)]
CUBIC = pm.basis.poly(3)


def problem(n, p):
    """The paper's sparse design with β = 0.4."""
    rng = np.random.default_rng(n + p)
    y, x = rng.normal(size=n), rng.normal(size=(n, p))
    x[:, :10] += 0.4 * y[:, None]
    return y, x


def in_r(package, code, **values):
    """A call of R code on values that are already in R; None if the package is missing."""
    if live_versions(package) is None:
        return None
    r = robjects().r
    scope = r["new.env"](parent=functions())
    for name, value in values.items():
        scope[name] = as_r(value)
    return r["eval"](r["parse"](text=f"function() {{ {code}; NULL }}"), scope)


def side_by_side(*works):
    """Each one's median time. They take turns, so that a slow spell of the machine hits all."""
    rounds = []
    while len(rounds) < 5 and np.nansum(rounds) < 1:
        rounds.append([])
        for work in works:
            time.sleep(0.15)  # Lets the other side's BLAS threads go idle.
            rounds[-1].append(seconds(work, 0.15) if work else np.nan)
    return np.median(rounds, axis=0)


def row(case, shape, ours, peer_name, peer):
    times = side_by_side(ours, peer)
    size = "{:,} × {:,}".format(*shape)
    return [case, size, 1e3 * times[0], peer_name, 1e3 * times[1], times[1] / times[0]]


def ldr_call(y, x, structure, ndir=1):
    f = pm.PFCModel(y, x, CUBIC).fit().basis_values.to_numpy()
    return in_r(
        "ldr",
        f'runnable(ldr::pfc)(x, y, f, numdir = {ndir}, structure = "{structure}")',
        x=x,
        y=y,
        f=f,
    )


def pfc_rows():
    for shape in ((100, 400), (200, 2000)):
        y, x = problem(*shape)
        peer = ldr_call(y, x, "iso")
        df = pd.read_csv(
            io.StringIO(pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(index=False))
        )
        yield row(
            "isotropic, arrays",
            shape,
            lambda: pm.PFCModel(y, x, CUBIC, 1, "isotropic").fit(),
            "ldr",
            peer,
        )
        yield row(
            "isotropic, `y ~ .`",
            shape,
            lambda: pm.pfc("y ~ .", df, CUBIC, 1, "isotropic").fit(),
            "ldr",
            peer,
        )
    for name, short, shape in (
        ("diagonal", "aniso", (100, 400)),
        ("unstructured", "unstr", (5000, 100)),
    ):
        y, x = problem(*shape)
        yield row(
            f"{name}, arrays",
            shape,
            lambda: pm.PFCModel(y, x, CUBIC, 1, name).fit(),
            "ldr",
            ldr_call(y, x, short),
        )


def default_rows():
    y, x = problem(100, 400)
    fit = lambda: pm.PFCModel(y, x).fit()  # noqa: E731
    yield row(
        "default fit, the paper's data",
        x.shape,
        fit,
        "ldr",
        in_r(
            "ldr",
            'runnable(ldr::pfc)(x, y, f, numdir = 1, structure = "iso")',
            x=x,
            y=y,
            f=(y - y.mean())[:, None],
        ),
    )
    for shape in [*SIZES, (300, 100), (1000, 1000)]:
        y, x = problem(*shape)
        x += np.random.default_rng(0).normal(size=(len(y), 1))
        yield row(
            "default fit, correlated", shape, fit, "our ridge CV", lambda: pm.RidgeModel(y, x).fit()
        )


def inference_rows():
    y, x = problem(100, 2000)
    f = pm.PFCModel(y, x, CUBIC).fit().basis_values.to_numpy()
    peer = in_r("ldr", "colnames(x) <- seq_len(ncol(x)); screen.pfc(x, f, cutoff = 1)", x=x, f=f)
    yield row(
        "fit and `screen()`",
        x.shape,
        lambda: pm.PFCModel(y, x, CUBIC, 1, "isotropic").fit().screen(),
        "ldr",
        peer,
    )
    y, x = problem(100, 400)
    one = ldr_call(y, x, "iso")
    ten = one and (lambda: [one() for _ in range(10)])
    yield row(
        "1,000 bootstrap fits",
        x.shape,
        lambda: pm.PFCModel(y, x, CUBIC, 1, "isotropic").fit().bootstrap(1000),
        "ldr, 10 fits",
        ten,
    )


def family_rows():
    codes, x = groups(500, 20, 4)
    labels = pd.Categorical(codes)
    f = pm.PFCModel(labels, x).fit().basis_values.to_numpy()
    covariances = "Sigmas = unname(lapply(split.data.frame(x, g), cov)), ns = as.vector(table(g))"
    for name, model, code in (
        ("LAD", lambda: pm.LADModel(labels, x, 2), "lad)(x, factor(g), nslices = 4"),
        ("CORE", lambda: pm.COREModel(labels, x, 2), f"core)({covariances}"),
        (
            "envelope",
            lambda: pm.PFCModel(labels, x, None, 2, "envelope"),
            'pfc)(x, g, f, structure = "unstr2"',
        ),
    ):
        peer = in_r("ldr", f"set.seed(1); runnable(ldr::{code}, numdir = 2)", x=x, g=codes, f=f)
        yield row(f"{name}, d = 2", x.shape, lambda: model().fit(), "ldr", peer)


def glmnet_grid(y, x, alpha):
    """The grid that glmnet chooses for itself, which stops early once the fit saturates."""
    if live_versions("glmnet") is None:
        return np.geomspace(1, 0.01, 100)
    return np.array(robjects().r["glmnet"](as_r(x), as_r(y), alpha=alpha).rx2("lambda"))


def ikpls_call(y, x, folds):
    """The fastest of ikpls's algorithms for this shape."""
    if find_spec("ikpls") is None:
        return None
    from ikpls.fast_cross_validation.numpy import PLS as FastPLS
    from ikpls.numpy import PLS

    def call(model, algorithm):
        pls = model(algorithm=algorithm, center_X=True, center_Y=True, scale_X=False, scale_Y=False)

        def work():
            with redirect_stdout(io.StringIO()):
                pls.cross_validate(
                    x,
                    y,
                    10,
                    folds,
                    lambda truth, guess: ((guess - truth) ** 2).mean(axis=1),
                    n_jobs=1,
                    verbose=0,
                )

        return work

    return min(
        (call(model, algorithm) for model in (PLS, FastPLS) for algorithm in (1, 2)),
        key=lambda work: seconds(work, 0.1),
    )


def tuned_rows():
    for shape in SIZES:
        y, x = problem(*shape)
        folds = np.arange(len(y)) % 10 + 1
        for name, model, alpha in (("LASSO", pm.LassoModel, 1), ("ridge", pm.RidgeModel, 0)):
            grid = glmnet_grid(y, x, alpha)
            peer = in_r(
                "glmnet",
                f"cv.glmnet(x, y, alpha = {alpha}, lambda = grid, foldid = folds)",
                x=x,
                y=y,
                grid=grid,
                folds=folds,
            )
            penalties = grid / (1 if alpha else y.std())
            yield row(
                f"{name} CV", shape, lambda: model(y, x, penalties).fit(cv=folds), "cv.glmnet", peer
            )
        code = 'plsr(y ~ x, ncomp = 10, validation = "CV", '
        code += "segments = unname(split(seq_along(y), folds)))"
        for name, peer in (
            ("plsr", in_r("pls", code, x=x, y=y, folds=folds)),
            ("ikpls", ikpls_call(y, x, folds)),
        ):
            yield row(
                "PLS CV, 10 components",
                shape,
                lambda: pm.PLSModel(y, x, range(1, 11)).fit(cv=folds),
                name,
                peer,
            )
        if shape == (100, 400):
            peer = in_r("glmnet", "cv.glmnet(x, y, foldid = folds)", x=x, y=y, folds=folds)
            yield row(
                "sparse PFC CV",
                shape,
                lambda: pm.PFCModel(y, x, structure="isotropic").fit_regularized(cv=folds),
                "cv.glmnet LASSO",
                peer,
            )
        if shape in ((100, 400), (200, 2000)):
            peer = in_r(
                "glmnet",
                "for (a in 0:1) cv.glmnet(x, y, alpha = a, foldid = folds)",
                x=x,
                y=y,
                folds=folds,
            )
            yield row(
                "`fit_auto()`",
                shape,
                lambda: pm.PFCModel(y, x).fit_auto(cv=folds),
                "cv.glmnet, both",
                peer,
            )


def one_pass_rows():
    for shape in ((500, 100_000), (500_000, 100)):
        y, x = problem(*shape)
        for layout in "CF":
            x = np.asarray(x, order=layout)
            product, fit = side_by_side(
                lambda: y @ x, lambda: pm.PFCModel(y, x, structure="isotropic").fit().params
            )
            tracemalloc.start()
            pm.PFCModel(y, x, structure="isotropic").fit().params.sum()
            share = 100 * tracemalloc.get_traced_memory()[1] / x.nbytes
            tracemalloc.stop()
            yield [
                "{:,} × {:,}".format(*shape),
                layout,
                1e3 * fit,
                1e3 * product,
                fit / product,
                share,
            ]


def other_rows():
    y, x = problem(100, 400)
    yield [
        "fit and `summary()` as text",
        "100 × 400",
        1e3 * seconds(lambda: str(pm.PFCModel(y, x, structure="isotropic").fit().summary())),
    ]
    y, x = problem(200, 1000)
    yield [
        "`gpfc`, binary, cubic basis, d = 1",
        "200 × 1,000",
        1e3 * seconds(lambda: pm.GPFCModel(y, x > 0, CUBIC, 1).fit()),
    ]
    codes, x = groups(2000, 100, 4)
    labels = pd.Categorical(codes)
    for name, model in (
        ("LAD", pm.LADModel(labels, x, 2)),
        ("CORE", pm.COREModel(labels, x, 2)),
        ("envelope", pm.PFCModel(labels, x, None, 2, "envelope")),
    ):
        yield [f"{name}, d = 2", "2,000 × 100", 1e3 * seconds(model.fit)]


def tables():
    columns = ["n × p", "layout", "fit (ms)", "`y @ X` (ms)", "ratio", "extra memory (% of X)"]
    yield "one pass", pd.DataFrame(one_pass_rows(), columns=columns)
    rows = [*pfc_rows(), *default_rows(), *inference_rows(), *family_rows(), *tuned_rows()]
    yield (
        "peers",
        pd.DataFrame(
            rows, columns=["case", "n × p", "ours (ms)", "peer", "peer (ms)", "times faster"]
        ),
    )
    yield "time limits", pd.DataFrame(other_rows(), columns=["case", "n × p", "ms"])
