"""The LASSO on data large enough to be searched by descent, dense and sparse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso
from sklearn.model_selection import TimeSeriesSplit

import pfcmodels as pm
from pfcmodels.fitting.linear import lasso_rows, lasso_sparse
from pfcmodels.numerics import descent, descent_steps
from tests.helpers import close


def factors(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + rng.normal(size=(n, p))
    y = 50 + x[:, :15] @ rng.normal(size=15) + 3 * rng.normal(size=n)
    return y, (x + 100 * rng.normal(size=p)) * rng.uniform(0.5, 3, p)


def counts(n, p, density=0.05, seed=0):
    """With an empty column, one that a single row fills, and a full one far from zero."""
    rng = np.random.default_rng(seed)
    x = rng.exponential(size=(n, p)) * (rng.random((n, p)) < density)
    x[:, -1], x[:, -2], x[:, 0] = 0.0, np.arange(n) == 7, 1e4 + rng.normal(size=n)
    return x[:, :15] @ rng.normal(size=15) + 0.5 * rng.normal(size=n), x


def smooth(n, p):
    """Spectra: broad peaks and next to no noise, on which descent stalls."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-(np.subtract.outer(np.linspace(0, 1, 12), np.linspace(0, 1, p)) ** 2) / 0.05)
    amounts = rng.normal(size=(n, 12))
    x = amounts @ peaks + 1e-4 * rng.normal(size=(n, p))
    return amounts[:, 5] + 0.05 * rng.normal(size=n), x


def assert_optimal(res, y, x, weights=None, standardize=True):
    w = np.ones(len(y)) if weights is None else weights
    z = x - np.average(x, 0, w)
    spreads = np.sqrt(np.average(z**2, 0, w))
    z = z / np.where(spreads > 0, spreads, 1) if standardize else z
    path = res.path
    for penalty, params in zip(path.index, path.to_numpy(), strict=True):
        residual = y - params[0] - x @ params[1:]
        pull, active = z.T @ (w * residual) / w.sum(), params[1:] != 0
        slack = 1e-8 * penalty + 1e-10 * y.std()
        assert abs(np.average(residual, 0, w)) < 1e-8 * y.std()
        assert np.abs(pull).max() <= penalty + slack
        assert np.abs(pull - penalty * np.sign(params[1:]))[active].max(initial=0) <= slack


def assert_near_the_exact_curve(res, exact):
    """`exact` was fitted on a given grid that starts with the default one."""
    ours, theirs = res.cv_curve, exact.cv_curve
    gaps, best = (
        np.abs(ours["error"] - theirs["error"].iloc[: len(ours)]),
        theirs.loc[exact.penalty],
    )
    # Where the curve is steep, the straight lines between solutions cut its corners.
    assert (gaps < np.maximum(ours["se"] / 4, 0.02 * ours["error"])).all()
    assert (gaps < ours["se"] / 4)[ours["error"] < best["error"] + 2 * best["se"]].all()
    assert theirs.loc[res.penalty, "error"] < best["error"] + best["se"] / 10


def whole_grid(res):
    grid = res.cv_curve.index.to_numpy()
    return np.append(grid, grid[-1] * (grid[1] / grid[0]) ** np.arange(1, 101 - len(grid)))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(150, 140), (130, 500), (500, 130)])
def test_the_search_finds_the_exact_curves_minimum_and_an_exact_path(shape, weighted, standardize):
    y, x = factors(*shape)
    x[:, -1], x[:, -2] = 3.0, np.arange(len(y)) == 7
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else None
    res = pm.LassoModel(y, x, None, standardize, weights=weights).fit(cv=5)
    assert_optimal(res, y, x, weights, standardize)
    exact = pm.LassoModel(y, x, whole_grid(res), standardize, weights=weights).fit(cv=5)
    assert_near_the_exact_curve(res, exact)


@pytest.mark.parametrize("count", [0, 3])
def test_the_preconditioner_solves_with_a_diagonal_plus_factors(count):
    rng = np.random.default_rng(0)
    loadings, unique, errors = rng.normal(size=(count, 9)), rng.uniform(1, 2, 9), rng.normal(size=9)
    descent_steps._precondition(loadings, 1 / unique, errors, found := np.empty(9))
    close((np.diag(unique) + loadings.T @ loadings) @ found, errors)


def test_allowing_for_shared_factors_saves_passes(monkeypatch):
    (y, x), passes, one_round = factors(300, 280), [], descent.one_round
    monkeypatch.setattr(
        descent, "one_round", lambda *own: passes.append(one_round(*own)) or passes[-1]
    )
    pm.LassoModel(y, x).fit(cv=3, n_jobs=1)
    with_factors = sum(passes)
    monkeypatch.setattr(lasso_rows, "shared_factors", lambda z, _: np.empty((len(z), 0)))
    pm.LassoModel(y, x).fit(cv=3, n_jobs=1)
    assert with_factors < 0.7 * (sum(passes) - with_factors)


def test_the_search_stops_after_the_curve_has_turned_up():
    curve = (res := pm.LassoModel(*factors(200, 190)).fit()).cv_curve
    assert len(curve) < 80
    assert curve["error"].iloc[-1] > curve.loc[res.penalty].sum()
    assert res.path.index.equals(curve.index)


def test_the_search_takes_covariates_and_folds_that_are_no_partition():
    y, x = factors(260, 150)
    for options, cv in (({"adjust": x[:, 0]}, 5), ({}, TimeSeriesSplit(3, test_size=30))):
        res = pm.LassoModel(y, x[:, 1:], **options).fit(cv=cv)
        exact = pm.LassoModel(y, x[:, 1:], whole_grid(res), **options).fit(cv=cv)
        assert_near_the_exact_curve(res, exact)


def test_the_search_looks_past_a_rise_for_a_signal_in_a_small_difference():
    rng = np.random.default_rng(0)
    x, signal = rng.normal(size=(400, 150)), rng.normal(size=400)
    x[:, 1] = x[:, 0] + 0.03 * signal
    res = pm.LassoModel(signal + 0.2 * rng.normal(size=400), x).fit()
    error, se = res.cv_curve.to_numpy().T
    assert error.max() > error[0] + se[0]
    assert error.min() < error[0] / 5


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_grid_grows_while_the_error_falls(kind):
    _, x = counts(130, 2400, 0.3)
    y = x[:, 1:4].sum(axis=1) + 1e-3 * np.random.default_rng(0).normal(size=len(x))
    curve = pm.LassoModel(y, kind(x)).fit(cv=5).cv_curve
    assert len(curve) > 100
    assert curve["error"].min() < 1e-5


@pytest.mark.parametrize(("of_y", "of_x"), [(1e-30, 1e30), (1e30, 1e-30)])
def test_units_change_nothing(of_y, of_x):
    y, x = factors(150, 140)
    plain, scaled = pm.LassoModel(y, x).fit(), pm.LassoModel(y * of_y, x * of_x).fit()
    close(scaled.params.iloc[1:] * of_x / of_y, plain.params.iloc[1:])


def test_threads_change_nothing_in_the_search(monkeypatch):
    monkeypatch.setattr("pfcmodels.fitting.linear.lasso_search._WORTH_THREADS", 0)
    model = pm.LassoModel(*factors(150, 300))
    assert model.fit(n_jobs=1).cv_curve.equals(model.fit(n_jobs=2).cv_curve)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(200, 400), (600, 150), (90, 30), (3100, 100)])
def test_sparse_predictors_give_the_dense_fit(shape, weighted, standardize):
    y, x = counts(*shape, density=0.2)
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else None

    def fit(x, penalty=None):
        return pm.LassoModel(y, x, penalty, standardize, weights=weights).fit(cv=4)

    stored = sparse.csr_array(x)
    res, dense = fit(stored), fit(x)
    assert (stored.toarray() == x).all()
    assert_optimal(res, y, x, weights, standardize)
    close(res.penalty, dense.penalty)
    close(res.params, dense.params, 1e-7)
    close(fit(stored, res.penalty).params, dense.params, 1e-7)
    grid = res.cv_curve.index[::6]
    close(fit(stored, grid).cv_curve, fit(x, grid).cv_curve, 1e-7)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_sparse_predictors_of_any_type_match_scikit_learn(dtype):
    y, x = counts(400, 200)
    x = np.ceil(x[:, 1:]).astype(dtype)
    theirs = Lasso(0.01, tol=1e-14, max_iter=10_000).fit(x.astype(float), y)
    for own in (x, sparse.csc_matrix(x)):
        close(pm.LassoModel(y, own, 0.01, False).fit().params.iloc[1:], theirs.coef_, 1e-7)


def test_sparse_predictors_that_repeat_each_other_reach_an_optimum():
    y, x = counts(150, 3000, 0.01)
    grid = np.geomspace(1, 1e-4, 30)
    assert_optimal(pm.LassoModel(y, sparse.csr_array(x), grid).fit(cv=2), y, x)


def test_collinear_predictors_fall_back_on_exact_paths(monkeypatch):
    y, x = smooth(140, 130)
    res = pm.LassoModel(y, x).fit(cv=3)
    assert_near_the_exact_curve(res, pm.LassoModel(y, x, whole_grid(res)).fit(cv=3))
    calls, follow = [], lasso_sparse.Homotopy
    monkeypatch.setattr(lasso_sparse, "Homotopy", lambda *a: calls.append(1) or follow(*a))
    monkeypatch.setattr("pfcmodels.numerics.descent._PATIENCE", 2)
    stored = pm.LassoModel(y, sparse.csr_array(x)).fit(cv=3)
    assert calls
    assert_optimal(stored, y, x)
    close(stored.fittedvalues, res.fittedvalues, 1e-6)


@pytest.mark.parametrize(("n", "p"), [(3000, 20_000), (150_000, 100)])
def test_sparse_predictors_are_not_made_dense(n, p):
    rng = np.random.default_rng(0)
    x = sparse.csr_array(
        (rng.normal(size=60_000), rng.integers([[n], [p]], size=(2, 60_000))), (n, p)
    )
    model = pm.LassoModel(x[:, :50].sum(axis=1) + 0.1 * rng.normal(size=n), x)
    model.fit(cv=3)  # Compiling has memory of its own.
    tracemalloc.start()
    try:
        model.fit(cv=3)
        assert tracemalloc.get_traced_memory()[1] < 8 * n * p / 4
    finally:
        tracemalloc.stop()


def test_a_factor_with_many_levels():
    rng = np.random.default_rng(0)
    codes, x = rng.permutation(1200) % 300, rng.normal(size=1200)
    y = x + rng.normal(size=300)[codes] + 0.5 * rng.normal(size=1200)
    res = pm.lasso("y ~ x + g", pd.DataFrame({"y": y, "x": x, "g": pd.Categorical(codes)})).fit()
    columns = {f"g[T.{k}]": 1.0 * (codes == k) for k in range(1, 300)} | {"x": x}
    assert_optimal(res, y, pd.DataFrame(columns)[res.params.index[1:]].to_numpy())
    assert res.cv_curve["error"].min() < 0.45


@pytest.mark.parametrize("p", [20, 130])
def test_dask_gives_the_fit_in_memory(p):
    da = pytest.importorskip("dask.array")
    y, x = factors(700, p)
    ours = pm.LassoModel(da.from_array(y, 250), da.from_array(x, (250, p))).fit()
    theirs = pm.LassoModel(y, x).fit()
    close(ours.params, theirs.params, 1e-7)
    close(ours.cv_curve, theirs.cv_curve, 1e-3)


def test_no_penalty_on_sparse_predictors_is_least_squares():
    y, x = counts(600, 150)
    res = pm.LassoModel(y, sparse.csr_array(x), 0).fit()
    close(res.fittedvalues, pm.OLSModel(y, x[:, :-1]).fit().fittedvalues)


def test_the_search_takes_single_rows_as_folds_and_its_fit_can_be_saved(tmp_path):
    y, x = factors(80, 75)
    res = pm.LassoModel(y, x).fit(cv=80)
    assert_near_the_exact_curve(res, pm.LassoModel(y, x, res.cv_curve.index).fit(cv=80))
    res.save(tmp_path / "fit.pfc")
    assert pm.load(tmp_path / "fit.pfc").path.equals(res.path)
