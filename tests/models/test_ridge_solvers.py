"""Every route to a ridge or shrunk fit gives the same answer, within its memory."""

import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

import pfcmodels as pm
from pfcmodels.fitting.linear.ridge import Ridge
from pfcmodels.fitting.pfc import shrunk, shrunk_path, shrunk_targets
from pfcmodels.numerics import lanczos, ridge_solvers, spectrum
from pfcmodels.numerics.banded import Banded
from pfcmodels.numerics.lapack import Reflections, ridge_freedom
from pfcmodels.numerics.least_squares import LeastSquares, through
from pfcmodels.numerics.ridge_solvers import Factored, Iterative
from pfcmodels.numerics.spectrum import Grade, Spectrum
from pfcmodels.selection.folds import Plan
from tests.helpers import arrays, close, direct_llf

SHAPES = [(30, 12), (12, 30), (90, 60), (60, 90), (170, 160), (160, 400)]
PENALTIES = np.array([300.0, 10.0, 0.5])
SHRUNK = partial(pm.PFCModel, structure="shrunk")


def regression(n, p):
    rng = np.random.default_rng([n, p])
    z, f = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 3, rng.normal(size=(n, 2))
    slopes = [np.linalg.solve(z.T @ z + own * np.eye(p), z.T @ f) for own in PENALTIES]
    return z, f, np.stack(slopes, axis=1)


def least_squares(z, f):
    return LeastSquares(lambda single: (z.astype(np.float32) if single else z, f), z.shape, 2)


def scattered(n, p, density=0.15):
    """Correlated sparse columns; one is empty, one nearly so, and one full and far from zero."""
    rng = np.random.default_rng([n, p])
    x = (rng.normal(size=(n, p)) + 1) * (rng.random((n, 5)) < density).repeat(p // 5, axis=1)
    x[:, 0], x[:, 1], x[:, 2] = 0, np.arange(n) == 3, 1e6 + rng.normal(size=n)
    return x[:, 3:] @ rng.normal(size=p - 3) + rng.normal(size=n), x


@pytest.mark.parametrize(("grade", "tolerance"), [(Grade.EXACT, 1e-10), (Grade.ROUGH, 3e-3)])
@pytest.mark.parametrize("band", [1, 7, 20])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_spectrum_matches_direct_solutions(shape, band, grade, tolerance, monkeypatch):
    monkeypatch.setattr(spectrum, "_BANDED", 0)
    monkeypatch.setattr(spectrum, "_BAND", band)
    z, f, slopes = regression(*shape)
    found, every = Spectrum(least_squares(z, f), 0.5, grade), slice(None)
    close(found.slopes(PENALTIES), slopes, tolerance)
    close(found.explained(PENALTIES, every), f.T @ z @ slopes.swapaxes(0, 1), tolerance)
    for rows in (z[:4] + 1, z + 1):
        close(through(*found.factors(rows, PENALTIES, every)), through(rows, slopes), tolerance)
    gram, n = z.T @ z, len(z)
    close(
        found.freedom(10.0),
        np.linalg.solve(gram + 10 * np.eye(len(gram)), gram).diagonal(),
        tolerance,
    )
    kernels = [np.eye(n) + z @ z.T / own for own in PENALTIES]
    deviances = [
        (n - 1) * np.log(np.vdot(f, np.linalg.solve(own, f))) + np.linalg.slogdet(own)[1]
        for own in kernels
    ]
    close(found.deviances(PENALTIES, every, np.vdot(f, f), n), deviances, tolerance)


@pytest.mark.parametrize("width", [2, 7, 49])
def test_a_band_matrix_has_the_eigenvalues_of_the_matrix_that_it_came_from(width):
    z = regression(60, 50)[0]
    values, banded = np.linalg.eigvalsh(z.T @ z), Banded(Reflections(z.T @ z, width).bands)
    close(banded.eigenvalues(), values)
    between = (values[1:] + values[:-1]) / 2
    assert list(map(banded.count_below, between)) == list(range(1, 50))
    assert banded.exceeds(0.99 * values[0])
    assert not banded.exceeds(1.01 * values[0])
    assert values[-1] <= banded.bound <= 2.001 * values[-1]


@pytest.mark.parametrize("shape", SHAPES)
def test_one_penalty_matches_direct_solutions(shape):
    z, f, slopes = regression(*shape)
    found, values = ridge_solvers.one_penalty(least_squares(z, f), 10.0), np.linalg.svd(z)[1] ** 2
    assert isinstance(found, Factored) == (min(shape) > 40)
    close(found.slopes(PENALTIES[[1]])[:, 0], slopes[:, 1])
    close(found.sums(10.0), [np.log1p(values / 10).sum(), (values / (values + 10)).sum()])


def test_the_freedom_of_many_rows_is_estimated_without_bias():
    z = regression(600, 700)[0] * np.geomspace(0.02, 3, 700)
    exact = (z * np.linalg.solve(z @ z.T + 100 * np.eye(600), z)).sum(axis=0)
    z = z.astype(np.float32)
    ratios = ridge_freedom(z @ z.T, 100.0, z) / exact
    assert abs(ratios.mean() - 1) < 0.02
    assert 0.05 < ratios.std() < 0.15


def test_a_large_search_does_not_depend_on_the_order_of_the_rows():
    y, x = arrays(700, 800)
    order = np.random.default_rng(0).permutation(700)
    first, second = (
        pm.PFCModel(y[rows], x[rows], pm.basis.poly(1), structure="shrunk", features="linear")
        .fit_auto(cv=5)
        .selection["error"]
        for rows in (slice(None), order)
    )
    close(first, second, 1e-4)


@pytest.mark.parametrize("noise", [1.0, 1e-4])
def test_nearly_square_folds_give_the_same_fit_in_single_precision(noise, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(240, 180)) + rng.normal(size=(240, 1))
    y = x @ rng.normal(size=180) / 13 + noise * rng.normal(size=240)
    expected = SHRUNK(y, x).fit(cv=4)
    monkeypatch.setattr(shrunk_targets, "MEDIUM", 10)
    res = SHRUNK(y, x).fit(cv=4)
    assert res.cv_curve.equals(expected.cv_curve) == (noise < 1)
    close(res.params, expected.params)


@pytest.mark.parametrize("kept", [0, 10**7])
@pytest.mark.parametrize("shape", SHAPES)
def test_lanczos_matches_direct_solutions(shape, kept, monkeypatch):
    monkeypatch.setattr(lanczos, "_MOST_KEPT", kept)
    z, f, slopes = regression(*shape)
    found = Iterative(least_squares(z, f), PENALTIES, 1000)
    close(found.slopes(PENALTIES), slopes, 1e-7)
    close(found.explained(PENALTIES, slice(None)), f.T @ z @ slopes.swapaxes(0, 1), 1e-7)


def test_lanczos_that_runs_out_of_steps_gives_way_to_a_decomposition(monkeypatch):
    monkeypatch.setattr(ridge_solvers, "LARGE", 10)
    z, f, slopes = regression(170, 160)
    problem = least_squares(z, f)
    assert Iterative(problem, PENALTIES, 40).floor > PENALTIES.min()
    close(ridge_solvers.solver(problem, PENALTIES).slopes(PENALTIES), slopes)


@pytest.mark.parametrize("model", [pm.RidgeModel, SHRUNK])
def test_dense_folds_that_stop_early_give_the_same_choice(model, monkeypatch):
    y, x = arrays(200, 2000)
    expected = model(y, x).fit(cv=4)
    monkeypatch.setattr(ridge_solvers, "LARGE", 10)
    res = model(y, x).fit(cv=4)
    assert not res.cv_curve.equals(expected.cv_curve)
    close(res.cv_curve["error"], expected.cv_curve["error"], 1e-4)
    close(res.params, expected.params, 1e-7)


@pytest.mark.parametrize("shared", [1, 300])
def test_wide_ridge_folds_are_in_single_precision_unless_collinear(shared, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(240, 190)) + shared * rng.normal(size=(240, 1))
    model = pm.RidgeModel(x[:, 0] - x[:, 1] + rng.normal(size=240), x, np.geomspace(9, 5e-4, 9))
    expected = model.fit(cv=4)
    monkeypatch.setattr(ridge_solvers, "MEDIUM", 10)
    res = model.fit(cv=4)
    assert res.cv_curve.equals(expected.cv_curve) == (shared > 1)
    np.testing.assert_allclose(res.cv_curve["error"], expected.cv_curve["error"], 1e-3)
    close(res.params, expected.params)


def test_a_search_with_little_noise_keeps_double_precision():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(160, 160)))[0]
    scores = rng.normal(size=(500, 160))
    x, y = scores * np.geomspace(1, 1e-5, 160) @ axes, scores[:, 100]
    res = pm.PFCModel(y[:400], x[:400], features="linear", robust=False).fit_auto()
    assert np.mean(np.square(res.predict(x[400:]) - y[400:])) < 1e-3


@pytest.mark.parametrize("shape", [(80, 6), (40, 70)])
def test_ridge_fits_several_targets_with_one_penalty(shape):
    y, x = arrays(*shape)
    targets, grid, splits = np.c_[y, y**2 / 9], np.geomspace(10, 0.01, 6), list(KFold(4).split(x))
    model = pm.RidgeModel(y, x)
    data = replace(model.data)
    vars(data)["targets"] = targets
    fitted = Ridge(grid).fit(data, model.plan(splits, "min", 0, None))
    alone = [pm.RidgeModel(own, x, grid).fit(cv=splits) for own in targets.T]
    close(fitted.fit.tuning.error, sum(own.cv_curve["error"] for own in alone))
    paths = np.stack([own.path for own in alone], axis=2)
    close(fitted.predictor().coefficients(), paths[fitted.fit.tuning.index])
    close(
        Ridge(0.3).fit(data, Plan()).predictor()(x)[:, 1],
        pm.RidgeModel(targets[:, 1], x, 0.3).fit().predict(),
    )


@pytest.mark.parametrize("route", ["gram", "iterative"])
@pytest.mark.parametrize("shape", [(200, 60), (60, 200)])
@pytest.mark.parametrize("model", [pm.RidgeModel, SHRUNK, partial(SHRUNK, basis=pm.basis.poly(2))])
def test_sparse_input_gives_the_dense_fit(model, shape, route, monkeypatch):
    y, x = scattered(*shape)
    weights = np.arange(len(y)) % 3 + 1
    expected = model(y, x, weights=weights).fit(cv=4)
    if route == "iterative":
        monkeypatch.setattr(ridge_solvers, "LARGEST_GRAM", 0)
    res = model(y, sparse.csr_array(x), weights=weights).fit(cv=4)
    close(res.cv_curve, expected.cv_curve, 1e-6)
    close(res.predict(x), expected.predict(x), 1e-6)
    if model is not pm.RidgeModel:
        res = pickle.loads(pickle.dumps(res))
        for name in ("delta", "variances", "eigenvalues", "directions"):
            close(getattr(res, name), getattr(expected, name), 1e-7)
        assert res.llf == pytest.approx(expected.llf if route == "gram" else np.nan, nan_ok=True)


def test_a_sparse_fit_without_its_data_keeps_no_rows():
    y, x = scattered(60, 200)
    res = SHRUNK(y, sparse.csr_array(x)).fit(cv=4)
    variances = res.variances
    res.remove_data()
    close(res.variances, variances)
    with pytest.raises(ValueError, match="Only the diagonal"):
        _ = res.delta


@pytest.mark.parametrize("shape", [(130, 50), (50, 130)])
def test_the_shrunk_likelihood_beyond_the_smallest_sizes(shape):
    y, x = arrays(*shape)
    res = SHRUNK(y, x, pm.basis.poly(2), 1).fit(shrinkage=0.2)
    close(res.llf, direct_llf(x, res))


@pytest.mark.parametrize("shape", [(4000, 2500), (1500, 8000)])
@pytest.mark.parametrize("model", [pm.RidgeModel, pm.PFCModel])
def test_large_sparse_input_stays_sparse(model, shape, monkeypatch):
    for module in (ridge_solvers, shrunk):
        monkeypatch.setattr(module, "LARGEST_GRAM", 1000)
    (n, p), rng = shape, np.random.default_rng(0)
    topics = sparse.random(n, 100, density=0.02, format="csr", random_state=0)
    x = sparse.csr_array(sparse.kron(topics, np.ones((1, p // 100)), format="csr"))
    x.data += rng.normal(scale=0.3, size=x.nnz)
    y = topics @ rng.normal(size=100) + 0.1 * rng.normal(size=n)
    tracemalloc.start()
    res = model(y, x).fit(cv=3, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 8 * n * p
    assert getattr(res, "structure", "shrunk") == "shrunk"
    assert res.cv_curve["error"].min() < 0.1 * y.var()


def test_a_level_seen_only_in_held_out_rows_is_left_out_of_that_fold():
    rng = np.random.default_rng(0)
    x = pd.get_dummies(rng.integers(70, size=200), dtype=float).to_numpy()
    y, splits = x @ rng.normal(size=x.shape[1]) + rng.normal(size=200), list(KFold(5).split(x))
    assert (x.sum(axis=0) == 1).any()
    errors = [pm.RidgeModel(y[a], x[a], 0.1).fit().predict(x[b]) - y[b] for a, b in splits]
    curve = pm.RidgeModel(y, x, [0.1, 1.0]).fit(cv=splits).cv_curve
    close(curve.loc[0.1, "error"], np.mean(np.square(errors)))


def test_the_searchs_own_target_gives_the_fit_that_its_estimator_gives_alone():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 60))
    res = pm.PFCModel(x[:, 0] + rng.normal(size=80) / 4, x, None, None, "shrunk").fit_auto()
    estimator = res.settings
    assert type(estimator) is shrunk.Shrunk
    assert estimator.sparsity
    close(np.abs(estimator.estimate(res.model.data, res.ndir).directions), res.directions.abs())


def test_a_hopeless_independent_fit_is_left_out_and_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 40)) + 3 * rng.normal(size=(90, 1))
    model = pm.PFCModel(x[:, 0] - x[:, 1] + rng.normal(size=90) / 4, x, features="linear")
    res = model.fit_auto()
    monkeypatch.setattr("pfcmodels.fitting.pfc.automatic._is_hopeless", lambda *_: False)
    every = model.fit_auto()
    assert "bayes" in set(every.selection["loadings"]) - set(res.selection["loadings"])
    close(res.params, every.params)


def test_folds_square_their_rows_at_the_same_time():
    (z, f, _), both = regression(12, 30), threading.Barrier(2, timeout=20)

    def rows(_):
        both.wait()
        return z, f

    with ThreadPoolExecutor(2) as pool:
        for gram in pool.map(lambda _: LeastSquares(rows, z.shape, 2).gram, range(2)):
            close(gram, z @ z.T)


def test_paths_that_are_made_as_needed_give_the_same_search(monkeypatch):
    y, x = arrays(150, 5)
    model = pm.PFCModel(pd.qcut(y, 7).as_unordered(), x, features="linear")
    expected = model.fit_auto().selection["error"]
    monkeypatch.setattr(shrunk_path, "_MOST_HELD", 3000)
    close(model.fit_auto().selection["error"], expected)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce this limit.")
def test_many_classes_fit_under_a_memory_cap():
    code = """
import resource, numpy as np, pandas as pd, psutil, pfcmodels as pm
rng = np.random.default_rng(0)
y = np.arange(1200) % 120
x = rng.normal(size=(120, 10))[y] + rng.normal(size=(1200, 10)) / 3
pm.PFCModel(pd.Categorical(y % 2), x, features="linear").fit_auto(n_jobs=1)
cap = psutil.Process().memory_info().vms + 250 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
res = pm.PFCModel(pd.Categorical(y), x, features="linear").fit_auto(cv=3, n_jobs=1)
assert np.mean(res.predict(x) == y) > 0.9
"""
    subprocess.run([sys.executable, "-c", code], check=True)
