"""Fits that resist gross errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pfcmodels as pm
from pfcmodels.estimators import PFCClassifier, PFCRegressor
from pfcmodels.fitting.robust import estimator
from pfcmodels.fitting.robust.pilot import Pilot

IN_Y, IN_X = [3, 40], [11, 12, 57]
BAD = sorted(IN_Y + IN_X)


def clean(n=100, p=6, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    x = np.outer(y, np.linspace(0.5, 1.5, p)) + rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return x + 20, y + 10


def spoiled(n=100, p=6, seed=0):
    x, y = clean(n, p, seed)
    y[IN_Y] *= [10, -1]
    x[11, 2] *= 10
    x[[12, 57]] = 0
    return x, y


def found(fit):
    return sorted(fit.outliers.index)


def frame(x, y):
    index = [f"s{k}" for k in range(len(y))]
    return pd.DataFrame(x, index).add_prefix("x").assign(y=y)


@pytest.mark.parametrize("p", [4, 50])
def test_the_pilot_equals_ridge_refitted_without_each_unit(p):
    rng = np.random.default_rng(0)
    z, trusted, units = rng.normal(size=(30, p)), np.arange(25), np.arange(30) ** 2 // 40
    expected = []
    for row in range(30):
        own = z[trusted[(units[trusted] != units[row]) | (row >= 25)]]
        gap, own = z[row] - own.mean(axis=0), own - own.mean(axis=0)
        expected.append(gap @ np.linalg.solve(own.T @ own + 2.5 * np.eye(p), gap) + 1 / len(own))
    assert_allclose(Pilot(z, trusted, units).leverages(0.1, np.arange(30)), expected)


@pytest.mark.parametrize(
    ("p", "method", "options"),
    [
        (6, "fit", {}),
        (6, "fit", {"basis": pm.basis.spline(4)}),
        (6, "fit", {"basis": pm.basis.cases(), "ndir": 1}),
        (6, "fit", {"features": "kernel"}),
        (6, "fit_regularized", {}),
        (6, "fit_auto", {}),
        (150, "fit", {}),
        (150, "fit", {"preprocess": pm.spectra.msc()}),
    ],
)
def test_it_is_the_plain_fit_to_the_sound_rows(p, method, options):
    x, y = spoiled(p=p)
    fit = getattr(pm.PFCModel(y, x, robust=True, **options), method)()
    rest = pm.PFCModel(np.delete(y, BAD), np.delete(x, BAD, 0), robust=False, **options)
    plain = getattr(rest, method)()
    assert found(fit) == BAD
    assert sorted(fit.outliers.query("where == 'response'").index) == IN_Y
    assert fit.nobs == 95
    assert_allclose(fit.fittedvalues, plain.predict(x), rtol=1e-6)
    assert_allclose(fit.predict(), fit.fittedvalues)
    assert fit.rsquared == pytest.approx(plain.rsquared)


@pytest.mark.parametrize("name", ["weights", "freq_weights", "groups", "adjust", "basis"])
def test_designs_lose_the_same_rows(name, tmp_path):
    (x, y), rng = spoiled(), np.random.default_rng(1)
    values = {"groups": np.arange(100) // 2, "adjust": rng.normal(size=(100, 1)), "basis": y}.get(
        name, rng.integers(1, 4, 100)
    )
    fit = pm.PFCModel(y, x, robust=True, **{name: values}).fit()
    rest = (np.delete(own, BAD, 0) for own in (y, x))
    plain = pm.PFCModel(*rest, **{name: np.delete(values, BAD, 0)}).fit()
    fit.save(tmp_path / "fit")
    for own in (fit, pm.load(tmp_path / "fit")):
        assert found(own) == BAD
        assert own.nobs == plain.nobs
        assert_allclose(own.params, plain.params)
        assert_allclose(own.bse, plain.bse)
        assert own.bootstrap(4).nfailed == 0
        assert len(own.get_prediction().summary_frame()) == 100


def test_given_folds_keep_their_rows():
    (x, y), folds = spoiled(p=150), np.arange(100) % 2
    fit = pm.PFCModel(y, x, robust=True).fit(cv=folds)
    plain = pm.PFCModel(np.delete(y, BAD), np.delete(x, BAD, 0)).fit(cv=np.delete(folds, BAD))
    assert_allclose(fit.cv_curve, plain.cv_curve)
    assert np.isfinite(fit.get_prediction(x[:2]).conf_int(obs=True)).all(axis=None)
    with pytest.raises(ValueError, match="fewer than two folds"):
        pm.PFCModel(y, x, robust=True).fit(cv=np.isin(np.arange(100), BAD))


def test_replicates_do_not_hide_a_wrong_response():
    x, y = clean(40, 150)
    y[7] += 8
    x = x.repeat(3, axis=0) + 0.01 * np.random.default_rng(1).normal(size=(120, 150))
    fit = pm.PFCModel(y.repeat(3), x, robust=True, groups=np.arange(120) // 3).fit()
    assert found(fit) == [21, 22, 23]


def test_a_count_equals_a_repeated_row():
    (x, y), counts = spoiled(), np.arange(100) % 3 + 1
    counted = pm.PFCModel(y, x, robust=True, freq_weights=counts).fit()
    repeated = pm.PFCModel(y.repeat(counts), x.repeat(counts, axis=0), robust=True).fit()
    assert_allclose(counted.params, repeated.params)


@pytest.mark.parametrize("n", [100, 1500])
def test_units_and_row_order_change_nothing(n):
    (x, y), order = spoiled(n), np.random.default_rng(2).permutation(n)
    fit = pm.pfc("y ~ .", frame(x, y), robust=True).fit()
    other = frame(x * np.geomspace(1e-9, 1e9, 6), y * 1e-7).iloc[order]
    pd.testing.assert_frame_equal(pm.pfc("y ~ .", other, robust=True).fit().outliers, fit.outliers)
    assert {f"s{k}" for k in BAD} <= set(fit.outliers.index)


def test_classes_lose_wrong_labels_and_keep_a_small_far_class():
    rng, y = np.random.default_rng(0), np.repeat(["a", "b", "c"], [50, 50, 4])
    x = rng.normal(size=(104, 8)) + np.repeat([0, 4, 0], [50, 50, 4])[:, None]
    x[100:, 0] += 60
    y[[5, 70]], x[20, 3] = ["b", "a"], 200
    fit = pm.PFCModel(y, x, robust=True).fit()
    assert fit.outliers["where"].to_dict() == {5: "response", 70: "response", 20: "predictors"}
    assert fit.fittedvalues[[5, 70, 101]].tolist() == ["a", "b", "c"]
    assert found(PFCClassifier(robust=True).fit(x, y).results_) == [5, 20, 70]


def test_a_dead_spectrum_is_found():
    data = pm.datasets.tecator().drop(columns=["water", "protein"])
    data.loc[data.index[[4, 9]], data.columns != "fat"] = 0.0
    table = pm.pfc("fat ~ .", data, robust=True).fit().outliers
    assert set(table.query("where == 'predictors'").index) == set(data.index[[4, 9]])


def test_fit_auto_chooses_it_and_says_so():
    data, (x, y) = frame(*spoiled()), clean(500, seed=1)
    fit, plain = (pm.pfc("y ~ .", data, robust=own).fit_auto() for own in (None, False))
    assert fit.robust
    assert not plain.robust
    assert plain.outliers.empty
    assert not pm.pfc("y ~ .", data).fit().robust
    errors = [np.mean((own.predict(frame(x, y)) - y) ** 2) for own in (fit, plain)]
    assert errors[0] < errors[1] / 2
    text = " ".join(str(fit.summary()).split())
    assert "fit_auto chose a robust fit" in text
    assert "in the response, s3, s40" in text


@pytest.mark.parametrize("kind", ["skewed", "indicators", "tails", "extreme", "curved", "zeros"])
def test_fit_auto_leaves_hard_but_clean_data_alone(kind):
    rng = np.random.default_rng(3)
    x, noise = rng.normal(size=(150, 5)), rng.normal(size=150)
    if kind == "indicators":
        x[:, :3] = rng.random((150, 3)) < 0.03
    x[0] *= 5 if kind == "extreme" else 1
    signal = 3 * x[:, 0] + x[:, 1] + x[:, 4]
    y = {
        "skewed": np.exp((signal + noise) / 3),
        "tails": signal + rng.standard_t(4, 150),
        "curved": x[:, 0] * x[:, 1] + x[:, 2] ** 2 + noise / 5,
        "zeros": (signal + noise - 3).clip(0),
    }.get(kind, signal + noise)
    fit, plain = (pm.PFCModel(y, x, robust=own).fit_auto() for own in (None, False))
    assert not fit.robust
    assert_array_equal(fit.fittedvalues, plain.fittedvalues)


def test_folds_and_resamples_search_again(monkeypatch):
    x, y = spoiled()
    fit, sizes, search = pm.PFCModel(y, x, robust=True).fit(), [], estimator.find_outliers
    monkeypatch.setattr(estimator, "find_outliers", lambda own: sizes.append(own.n) or search(own))
    fit.get_prediction(x[:1])
    assert sizes == [90] * 10
    draws = fit.bootstrap(20, n_jobs=1)
    assert sizes[10:] == [100] * 20
    assert draws.angles.median() < 45


def test_intervals_are_those_of_clean_data():
    (x, y), (new_x, new_y) = spoiled(300), clean(4000, seed=1)
    y[100:112] += 30
    limits = pm.PFCModel(y, x, robust=True).fit().get_prediction(new_x).conf_int(obs=True)
    assert 0.92 < np.mean((limits["lower"] < new_y) & (new_y < limits["upper"])) < 0.98


def test_results_outlive_their_rows(tmp_path):
    data = frame(*spoiled())
    fit = pm.pfc("y ~ .", data, features="linear").fit_auto()
    fit.save(tmp_path / "whole")
    fit.save(tmp_path / "slim", remove_data=True)
    whole, slim = pm.load(tmp_path / "whole"), pm.load(tmp_path / "slim")
    pd.testing.assert_frame_equal(whole.outliers, fit.outliers)
    assert found(slim) == BAD
    assert "at position 3, 40" in " ".join(str(slim.summary()).split())
    for own in (whole, slim):
        assert_allclose(*(k.get_prediction(data[:3]).conf_int(obs=True) for k in (own, fit)))


def test_tables_and_plots_of_the_rows():
    fit = pm.pfc("y ~ .", frame(*spoiled()), robust=True).fit()
    assert fit.resid.abs().nlargest(1).index[0] == "s3"
    assert set(fit.resid.index) - set(fit.basis_values.index) == set(fit.outliers.index)
    for name in ("summary", "diagnostics", "inverse_response"):
        assert getattr(fit, f"plot_{name}")().axes


def test_sparse_input_and_scikit_learn():
    x, y = spoiled()
    expected = pm.PFCModel(y, x, robust=True).fit().predict(x)
    assert_allclose(PFCRegressor(robust=True).fit(sparse.csr_array(x), y).predict(x), expected)


def test_refusals():
    x, y = clean()
    with pytest.raises(ValueError, match="robust='yes' must be True or False"):
        pm.PFCModel(y, x, robust="yes")
    array = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match=r"robust=True needs all rows in memory.*compute"):
        pm.PFCModel(array.from_array(y, 50), array.from_array(x, (50, 6)), robust=True)


def test_influence_covers_the_outliers():
    x, y = spoiled()
    table = pm.PFCModel(y, x, robust=True).fit().get_influence().summary_frame()
    plain = pm.PFCModel(np.delete(y, BAD), np.delete(x, BAD, 0)).fit()
    assert table["outside"][IN_X].all()
    assert_allclose(table["t2"].drop(BAD), plain.get_influence().t2)


@pytest.mark.parametrize("p", [6, 150])
def test_missing_cells_are_filled_for_the_search(p):
    x, y = spoiled(p=p)
    gaps = np.random.default_rng(1).random(x.shape) < 0.05
    gaps[11, 2], x[gaps] = False, np.nan
    x[11, 2] = 200
    fit = pm.PFCModel(y, x, robust=True, missing="model").fit()
    plain = pm.PFCModel(np.delete(y, BAD), np.delete(x, BAD, 0), missing="model").fit()
    assert found(fit) == BAD
    assert_allclose(fit.fittedvalues, plain.predict(x), rtol=1e-6)
    assert fit.bootstrap(3).nfailed == 0


def test_fit_auto_finds_slipped_decimals_in_a_skewed_response():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4))
    y = np.exp(0.6 * x[:, 0] + 0.45 * rng.normal(size=200))
    assert not pm.PFCModel(y, x, features="linear").fit_auto(cv=3).robust
    y[rows := np.argsort(x[:, 0])[[150, 170, 190]]] *= 10
    assert set(rows) >= set(found(pm.PFCModel(y, x, features="linear").fit_auto(cv=3))) != set()


def test_wrong_labels_are_found_beside_a_class_that_lies_between_two_others():
    y = np.repeat(["a", "b", "c"], 40)
    x = np.random.default_rng(0).normal(size=(120, 4)) + np.repeat([0, 5, 10], 40)[:, None]
    y[[3, 45, 50, 90]] = ["b", "a", "c", "b"]
    assert found(pm.PFCModel(y, x, features="linear").fit_auto(cv=3)) == [3, 45, 50, 90]


def test_errors_are_found_among_more_rows_than_the_pilot_sees():
    x, y = clean(3000, 8)
    y[::200] += 15
    x[7::200, 1] -= 25
    assert found(pm.PFCModel(y, x, robust=True).fit()) == sorted(np.r_[:3000:200, 7:3000:200])
