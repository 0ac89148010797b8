from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

import pfcmodels as pm
from pfcmodels.data.dataset import Data
from pfcmodels.data.responses import Numbers
from pfcmodels.fitting.linear.pls import PLS
from pfcmodels.selection.folds import Folds, Plan
from tests.helpers import arrays, close
from validation.session import live_versions

SHAPES = {"tall": (90, 8, 3), "square": (40, 30, 2), "wide": (30, 90, 3), "many": (60, 5, 9)}


class Several(Numbers):
    """y numbers the rows of `values`."""

    values: np.ndarray

    def targets(self, y):
        return self.values[y.astype(int)]


def problem(n, p, q):
    rng = np.random.default_rng(n)
    x = 5 + (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * rng.uniform(0.5, 3, p)
    return x, 2 + (x[:, :3] @ rng.normal(size=(3, q)) + rng.normal(size=(n, q))) * np.arange(
        1, q + 1
    )


def fit(x, y, estimator, folds=None, weights=None):
    data = Data(x, np.arange(len(x), dtype=float), y[:, :0], weights, Several("y", y))
    estimator.check(data)
    return estimator.fit(data, Plan() if folds is None else Plan(Folds.from_labels(folds)))


@pytest.mark.skipif(live_versions("pls") is None, reason="R's pls is not installed")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_several_targets_agree_with_plsr(shape, standardize):
    from pfcmodels.r import as_r, robjects

    x, y = problem(*SHAPES[shape])
    folds = np.arange(len(x)) % 5
    plsr = robjects().r("""function(x, y, folds, scale) {
        fit <- pls::plsr(y ~ x, ncomp = 5, scale = scale, method = "kernelpls",
                         validation = "CV", segments = unname(split(seq_along(folds), folds)))
        list(aperm(coef(fit, ncomp = 1:5), c(1, 3, 2)), colSums(fit$validation$PRESS))
    }""")
    slopes, press = map(np.array, plsr(as_r(x), as_r(y), as_r(folds), standardize))
    slopes = slopes / (x.std(axis=0, ddof=1)[:, None, None] if standardize else 1)
    fitted = fit(x, y, PLS(np.arange(1, 6), standardize), folds)
    close(fitted.fit.reduction.path, slopes, 1e-10)
    close(fitted.fit.tuning.error, press / len(x), 1e-10)
    close(fitted.predictor().coefficients()[1:], slopes[:, press.argmin()], 1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_several_targets_agree_with_nipals(shape):
    x, y = problem(*SHAPES[shape])
    fitted = fit(x, y, PLS(3))
    other = PLSRegression(3, scale=False, tol=1e-26, max_iter=20_000).fit(x, y)
    close(fitted.predictor()(1.1 * x), other.predict(1.1 * x), 1e-7)
    shares = [
        np.square(loadings).sum(axis=0) * other.x_scores_.var(axis=0) / own.var(axis=0).sum()
        for loadings, own in ((other.x_loadings_, x), (other.y_loadings_, y))
    ]
    close(PLS(3).explained(fitted), np.transpose(shares), 1e-7)


@pytest.mark.parametrize("shape", SHAPES)
def test_weights_of_several_targets_equal_repeated_rows(shape):
    x, y = problem(*SHAPES[shape])
    folds, counts, pls = (
        np.arange(len(x)) % 4,
        1 + np.arange(len(x)) % 3,
        PLS(np.arange(1, 5), True),
    )
    weighted = fit(x, y, pls, folds, 1.0 * counts)
    repeated = fit(*(own.repeat(counts, axis=0) for own in (x, y)), pls, folds.repeat(counts))
    close(weighted.fit.tuning.error, repeated.fit.tuning.error)
    close(weighted.predictor().coefficients(), repeated.predictor().coefficients())


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-6])
def test_held_out_errors_keep_their_digits_however_close_the_fit(noise):
    rng, folds = np.random.default_rng(1), np.arange(103) % 4
    x = rng.normal(size=(103, 4)) + rng.normal(size=(103, 1))
    y = x @ rng.normal(size=(4, 2)) + noise * rng.normal(size=(103, 2))
    design, expected = np.c_[np.ones(103), x], 0.0
    for test in (folds == k for k in range(4)):
        slopes = np.linalg.lstsq(design[~test], y[~test], rcond=None)[0]
        expected += np.square(y[test] - design[test] @ slopes).sum() / 103
    close(fit(x, y, PLS(np.arange(1, 5)), folds).fit.tuning.error[-1], expected, 1e-8)


def test_components_beyond_the_rank_add_nothing():
    x, y = problem(50, 3, 2)
    fitted = fit(np.c_[x, x], y, replace(PLS(), ncomp=6))
    design = np.c_[np.ones(50), x]
    close(fitted.predictor()(np.c_[x, x]), design @ np.linalg.lstsq(design, y, rcond=None)[0])


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"ncomp": 3}], ids=str)
@pytest.mark.parametrize("shape", [(12_000, 6), (30, 40)], ids=["tall", "wide"])
def test_partitions_give_the_fit_in_memory(shape, options):
    y, x = arrays(*shape)
    x[:, 1], x[:, 2], weights = 1e4 + x[:, 1], 7.0, 1.0 + np.arange(len(y)) % 3
    res, expected = (
        pm.PLSModel(y, own, weights=weights, **options).fit()
        for own in (da.from_array(x, (len(y) // 3 - 1, -1)), x)
    )
    assert res.ncomp == expected.ncomp
    for name in ("params", "path", "importance", "explained_variance", "rsquared"):
        close(getattr(res, name), getattr(expected, name))
    if "ncomp" not in options:
        close(res.cv_curve, expected.cv_curve)
    assert "Components" in str(res.summary())
