"""Inputs that could give a wrong answer without a sound, or a raw error."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.model_selection import KFold, PredefinedSplit
from threadpoolctl import threadpool_info, threadpool_limits

import pfcmodels as pm
from pfcmodels.estimators import PFCClassifier
from pfcmodels.fitting.linear.ridge import Ridge
from pfcmodels.numerics import blocks, threads
from tests.helpers import FITS, arrays, close, frame


@pytest.mark.parametrize("name", FITS)
def test_row_totals_of_proportions_are_a_constant(name, df):
    shares = np.random.default_rng(0).dirichlet(np.ones(40), 80)
    total = shares.sum(axis=1)
    assert np.ptp(total) > 0
    res = FITS[name]("y ~ .", df.assign(total=total))
    assert list(res.constant) == ["total"]
    close(res.params.drop("total"), FITS[name]("y ~ .", df).params, 1e-5)


@pytest.mark.parametrize("name", ["default", "isotropic", "ridge", "pls", "lad"])
@pytest.mark.parametrize("scale", [1e120, 1e-170])
def test_scales_beyond_a_float_are_refused(name, scale, df):
    with pytest.raises(ValueError, match=r"'x3' is too.*Rescale"):
        FITS[name]("y ~ .", df.assign(x3=df.x3 * scale))
    with pytest.raises(ValueError, match=r"'y' is too.*Rescale"):
        FITS[name]("y ~ .", df.assign(y=df.y * scale))


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("scale", [1e55, 1e-55])
def test_scales_within_the_limit_give_the_same_fit(name, scale, df):
    close(
        FITS[name]("y ~ .", df * scale).predict() / scale, FITS[name]("y ~ .", df).predict(), 1e-5
    )


def test_copies_of_a_row_share_a_fold():
    rng = np.random.default_rng(0)
    once = pd.DataFrame(rng.normal(size=(540, 101))).add_prefix("x").rename(columns={"x0": "y"})
    twice, new = pd.concat([once.head(40)] * 2), once.tail(500)
    assert pm.compare("y ~ .", twice, ["ridge", "pls"]).table["error"].min() > 0.7 * twice.y.var()
    limits = pm.ridge("y ~ .", twice).fit().get_prediction(new).conf_int(obs=True)
    assert new.y.between(limits[:, 0], limits[:, 1]).mean() > 0.88


def test_rows_that_agree_by_chance_are_separate_observations():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.integers(2, size=(600, 2)), columns=["a", "b"])
    df = x.assign(y=rng.random(600) < 0.25 + 0.5 * x.a)
    assert pm.compare("y ~ .", df, "pfc").table["error"].item() < 0.3
    table = df.value_counts().reset_index()
    close(pm.pfc("y ~ .", table, freq_weights="count").fit().bse, pm.pfc("y ~ .", df).fit().bse)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["default", "shrunk", "factor", "auto"])
def test_a_distant_class_of_one_row_is_predicted(name, seed):
    rng, codes = np.random.default_rng(seed), np.repeat([0, 1, 2], [20, 20, 1])
    x = (
        rng.normal(size=(41, 5))
        + np.array([[0, 0, 0, 0, 0], [3, 0, 0, 0, 0], [0, 10, 0, 0, 0]])[codes]
    )
    df = pd.DataFrame(x).add_prefix("x").assign(y=np.array(list("abc"))[codes])
    res = FITS[name]("y ~ .", df)
    assert res.predict(df.tail(1).assign(x4=0.0)).item() == "c"
    assert (res.predict() == df.y).mean() > 0.85


def test_the_linear_rule_of_a_shrunk_fit_to_classes_regresses_on_the_reduction():
    wine = pm.datasets.wine()
    res = pm.pfc("cultivar ~ .", wine, structure="shrunk").fit(shrinkage=0.999)
    design = np.c_[np.ones(178), res.transform()]
    fitted = design @ np.linalg.lstsq(design, pd.get_dummies(wine.cultivar) * 1.0, rcond=None)[0]
    close(np.c_[np.ones(178), res.model.exog] @ res.params, fitted)


def test_one_positive_case_gives_a_fit_or_names_the_class():
    df = frame(60).assign(y=np.where(np.arange(60) == 7, "ill", "well"))
    for name in ("default", "threshold", "bayes", "shrunk", "auto"):
        assert (FITS[name]("y ~ .", df).predict() == df.y).mean() > 0.9
    with pytest.raises(ValueError, match="class 'ill'"):
        pm.compare("y ~ .", df)


@pytest.mark.parametrize("option", ["basis", "ndir", "structure", "penalty", "weights"])
def test_a_models_options_cannot_be_reassigned(option, df):
    with pytest.raises(AttributeError, match="new model"):
        setattr(pm.pfc("y ~ .", df), option, pm.basis.poly(3))


@pytest.mark.parametrize("model", [pm.PFCModel, pm.OLSModel, pm.RidgeModel])
def test_an_array_changed_after_the_fit_is_noticed(model):
    y, x = arrays()
    res, before = model(y, x).fit(), x[40, 2]
    x[40, 2] += 1
    for ask in (res.summary, res.get_prediction, lambda: res.bse):
        with pytest.raises(ValueError, match="has changed"):
            ask()
    x[40, 2] = before
    close(res.importance, model(y, x.copy()).fit().importance)
    x *= 2
    with pytest.raises(ValueError, match="has changed"):
        res.model.fit()


@pytest.mark.parametrize("error", [np.linalg.LinAlgError, ValueError])
def test_compare_raises_a_failure_that_is_not_a_refusal(error, df, monkeypatch):
    def fail(*_):
        raise error("broken")

    monkeypatch.setattr(Ridge, "path", fail)
    with pytest.raises(error, match="broken"):
        pm.compare("y ~ .", df, ["ols", "ridge"])


def test_every_way_to_give_folds(df):
    labels, pairs = np.arange(80) // 20, tuple(KFold(4).split(df))
    model = pm.ridge("y ~ . - site", df.assign(site=labels))
    for cv in (pairs, [list(own) for own in pairs], PredefinedSplit(labels), "site"):
        close(model.fit(cv=cv).cv_curve, model.fit(cv=labels).cv_curve)
    close(model.fit(cv="loo").cv_curve, model.fit(cv=np.arange(80)).cv_curve)
    some = pm.ridge("y ~ .", df, weights=np.arange(80) != 5)
    close(some.fit(cv=PredefinedSplit(labels)).cv_curve, some.fit(cv=labels).cv_curve)


def test_statsmodels_habits(df):
    res = pm.pfc("y ~ .", df.rename(columns={"x1": "=1+1", "x2": "<b>"})).fit()
    close(res.predict(exog=res.model.exog[:3]), res.predict().head(3))
    prediction = res.get_prediction()
    close(prediction.conf_int()[:, 0], prediction.summary_frame()["mean_ci_lower"])
    summary = res.summary()
    summary.add_extra_txt(["A note of mine."])
    assert "A note of mine." in summary.as_text()
    assert "\n'=1+1," in summary.as_csv()
    assert ",'-" not in summary.as_csv()
    assert "&lt;b&gt;" in summary.tables[2].as_html()


def test_ensembles_take_the_classifier():
    wine = pm.datasets.wine()
    x, y = wine.drop(columns="cultivar"), wine.cultivar
    linear = PFCClassifier(method="linear")
    assert not hasattr(linear, "predict_proba")
    for ensemble in (
        AdaBoostClassifier(PFCClassifier(), n_estimators=3),
        StackingClassifier([("pfc", linear)]),
    ):
        assert ensemble.fit(x.iloc[:, :3], y).score(x.iloc[:, :3], y) > 0.7


@pytest.mark.parametrize("model", [pm.lad, pm.gpfc])
def test_n_jobs_is_honoured(model, df, monkeypatch):
    pools, real = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda k: pools.append(k) or real(k))
    model("y ~ x1 + x2", df, ndir="cv").fit(cv=2, n_jobs=2)
    with joblib.parallel_config(n_jobs=1):
        pm.RidgeModel(*arrays(100, 300)).fit()
    assert pools[0] == 2
    assert set(pools[1:]) == {1}


def test_intervals_under_the_multiprocessing_back_end(df):
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        table = pm.pfc("y ~ .", df).fit().get_prediction().summary_frame()
    close(table, pm.pfc("y ~ .", df).fit().get_prediction().summary_frame())


def test_a_limit_that_is_lifted_during_a_fit_stays_lifted():
    with threadpool_limits(2, "blas"):
        before, other = threadpool_info(), threadpool_limits(1, "blas")
        with threads.one_blas_thread():
            other.restore_original_limits()
        assert threadpool_info() == before


def test_a_long_pass_over_the_rows_has_a_bar(monkeypatch):
    labels = []
    monkeypatch.setattr(blocks, "progress", lambda label, items: labels.append(label) or items)
    pm.PFCModel(*arrays(300, 20), structure="unstructured").fit().summary()
    assert not labels
    monkeypatch.setattr(blocks, "_WORTH_A_BAR", 1000)
    pm.PFCModel(*arrays(300, 20), structure="unstructured").fit().summary()
    assert len(labels) >= 2


def test_a_very_large_search_has_five_folds_unless_told(monkeypatch):
    model = pm.PFCModel(*arrays(60, 50), features="linear")
    five, ten = (model.fit_auto(cv=count).selection for count in (5, 10))
    assert model.fit_auto().selection.equals(ten)
    monkeypatch.setattr("pfcmodels.fitting.pfc.automatic._COSTLY", 49)
    assert model.fit_auto().selection.equals(five)
    assert model.fit_auto(cv=10).selection.equals(ten)


def test_progress_without_a_console(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert threads.progress("folds").disable
    assert threads.run_tasks(abs, [-1, 2], None, "folds") == [1, 2]


def test_the_lasso_compiles_without_a_cache_and_can_be_interrupted():
    script = """
import signal, numpy as np, pfcmodels as pm
from numba.core.caching import CacheImpl
CacheImpl._locator_classes = []
x = np.random.default_rng(0).normal(size=(700, 701))
assert len(pm.LassoModel(x[:30, 0], x[:30, 1:4], 0.0).fit().selected) == 3
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    while True:
        pm.LassoModel(x[:, 0], x[:, 1:], 1e-6).fit()
except KeyboardInterrupt:
    print("interrupted")
"""
    assert (
        b"interrupted" in subprocess.run([sys.executable, "-c", script], capture_output=True).stdout
    )
