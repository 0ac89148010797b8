import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneGroupOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)

import pfcmodels as pm
from tests.helpers import FITS, close, frame


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def classes(count, n=150):
    rows = frame(n, 3, seed=1)
    noisy = rows.y + np.random.default_rng(0).normal(0, 1.5, n)
    return rows.assign(y=pd.qcut(noisy, count, labels=list("abc"[:count])).astype(str))


@pytest.mark.parametrize("weighted", [False, True])
def test_numbers_match_scikit_learn(df, weighted):
    df = df.set_axis([f"row{k}" for k in range(80)])
    w = np.random.default_rng(0).uniform(0.2, 3, 80) if weighted else None
    cv, x = KFold(5, shuffle=True, random_state=0), df.drop(columns="y")
    held = pm.ols("y ~ . - x6", df, weights=w, adjust="x6").fit().cross_validate(cv)
    expected = cross_val_predict(LinearRegression(), x, df.y, cv=cv, params={"sample_weight": w})
    close(held.predictions, expected)
    close(held.resid, df.y - expected)
    assert held.predictions.index.equals(df.index)
    rmse = metrics.root_mean_squared_error(df.y, expected, sample_weight=w)
    spread = np.sqrt(np.cov(df.y, aweights=w, ddof=0) * 80 / 79)
    measures = {
        "rmse": rmse,
        "rsquared": metrics.r2_score(df.y, expected, sample_weight=w),
        "bias": np.average(expected - df.y, weights=w),
        "rpd": spread / rmse,
        "mae": metrics.mean_absolute_error(df.y, expected, sample_weight=w),
    }
    assert held.metrics.to_dict() == pytest.approx(measures)
    assert f"{spread / rmse:.4g}" in held.summary().as_text()
    close(held.plot().axes[0].collections[0].get_offsets(), np.c_[df.y, expected])


def test_tuning_is_nested():
    rows, labels = frame(60, 12, seed=3), np.arange(60) % 5
    x, chosen, expected = rows.drop(columns="y"), set(), np.empty(60)
    for train, test in LeaveOneGroupOut().split(x, groups=labels):
        grid, loss = {"n_components": [1, 2, 3, 4, 5, 6]}, "neg_mean_squared_error"
        search = GridSearchCV(PLSRegression(scale=False), grid, scoring=loss, cv=LeaveOneGroupOut())
        search.fit(x.iloc[train], rows.y.iloc[train], groups=labels[train])
        expected[test] = search.predict(x.iloc[test])
        chosen.add(search.best_params_["n_components"])
    assert len(chosen) > 1
    held = pm.pls("y ~ .", rows, ncomp=[1, 2, 3, 4, 5, 6]).fit(cv=labels).cross_validate()
    close(held.predictions, expected)
    assert list(held.folds) == list(labels)


@pytest.mark.parametrize("name", FITS)
def test_a_fold_is_the_same_call_without_its_rows(name, df):
    labels = np.arange(80) % 2
    if name == "lad":  # Its slices stay those of the whole model.
        df = df.assign(y=1.0 * (df.y > 3))
    held = FITS[name]("y ~ .", df).cross_validate(labels)
    alone = FITS[name]("y ~ .", df[labels == 0]).predict(df[labels == 1])
    close(held.predictions[labels == 1], alone, 1e-5)


def test_preprocessing_and_method_are_those_asked_for():
    rows, labels = pm.datasets.tecator().iloc[:80, 1:40].drop(columns="protein"), np.arange(80) % 2

    def fit(own):
        return pm.pfc("fat ~ .", own, structure="diagonal", preprocess=pm.spectra.msc()).fit()

    held = fit(rows).cross_validate(labels, method="inverse")
    close(held.predictions[labels == 1], fit(rows[::2]).predict(rows[1::2], "inverse"))


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    subject = np.arange(30).repeat(3)
    x, y = rng.normal(size=(30, 60))[subject] + rng.normal(0, 0.05, (90, 60)), rng.normal(size=30)
    grouped = pm.RidgeModel(y[subject], x, groups=subject).fit()
    held = grouped.cross_validate(5)
    assert held.folds.groupby(subject).nunique().max() == 1
    leaking = pm.RidgeModel(y[subject], x).fit().cross_validate(5)
    assert held.metrics["rsquared"] < 0.2 < 0.9 < leaking.metrics["rsquared"]
    with pytest.raises(ValueError, match="one group on both sides"):
        grouped.cross_validate(np.arange(90) % 3)


def test_counts_equal_repeated_rows(df):
    counts, labels = np.arange(80) % 3 + 1, np.arange(80) % 4
    counted = pm.ols("y ~ .", df, freq_weights=counts).fit().cross_validate(labels)
    repeated = pm.ols("y ~ .", df.loc[df.index.repeat(counts)]).fit()
    close(counted.metrics, repeated.cross_validate(labels.repeat(counts)).metrics)
    assert counted.nobs == counts.sum()


def test_rows_held_out_repeatedly_or_never(df):
    df.loc[3, "x1"] = np.nan
    res = pm.ols("y ~ .", df).fit()
    twice = res.cross_validate(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0))
    assert list(twice.predictions.index) == list(df.index.drop(3).repeat(2))
    assert twice.nobs == 79
    close(twice.metrics["rmse"], np.sqrt(np.mean(twice.resid**2)))
    later = res.cross_validate(TimeSeriesSplit(3, test_size=10))
    assert list(later.predictions.index) == list(range(50, 80))
    assert "49 of the 79 rows were never held out" in later.summary().as_text()


@pytest.mark.parametrize("count", [2, 3])
def test_classes_match_scikit_learn(count):
    rows, cv = classes(count), KFold(5, shuffle=True, random_state=0)
    held = pm.pfc("y ~ .", rows, structure="unstructured").fit().cross_validate(cv)
    lda, x = LinearDiscriminantAnalysis(solver="lsqr"), rows.drop(columns="y")
    expected = cross_val_predict(lda, x, rows.y, cv=cv, method="predict_proba")
    close(held.probabilities, expected, 1e-6)
    assert list(held.predictions) == list(cross_val_predict(lda, x, rows.y, cv=cv))
    close(held.confusion, metrics.confusion_matrix(rows.y, held.predictions))

    roc, calibration = held.plot().axes
    is_last = rows.y == rows.y.max()
    rates = metrics.roc_curve(is_last, expected[:, -1], drop_intermediate=False)[:2]
    close(roc.lines[-1].get_data(), rates)
    curve = calibration_curve(is_last, expected[:, -1], n_bins=10, strategy="quantile")
    close(calibration.lines[-1].get_data(), curve[::-1], 1e-6)
    assert held.plot(plt.subplots()[1], "calibration").axes[0].get_ylabel() == "observed share"
    last = held.summary().tables[2].data[-1]
    recalls = metrics.recall_score(is_last, held.predictions == rows.y.max(), average=None)
    close(np.float64(last[1:]), [*recalls[::-1], metrics.auc(*rates)], 1e-3)


@pytest.mark.parametrize(("model", "count"), [(pm.pfc, 2), (pm.pls, 3), (pm.lad, 2), (pm.gpfc, 3)])
def test_weighted_class_measures(model, count):
    rows, w = classes(count), np.random.default_rng(0).uniform(0.2, 3, 150)
    held = model("y ~ .", rows, weights=w).fit().cross_validate(3)
    labels, p = (rows.y, held.predictions), held.probabilities.to_numpy()
    ranked = (pd.get_dummies(rows.y), p)
    measures = {
        "accuracy": metrics.accuracy_score(*labels, sample_weight=w),
        "balanced_accuracy": metrics.balanced_accuracy_score(*labels, sample_weight=w),
        "auc": metrics.roc_auc_score(*ranked, sample_weight=w),
        "log_loss": metrics.log_loss(rows.y, p, sample_weight=w),
    }
    assert held.metrics.to_dict() == pytest.approx(measures)
    close(held.confusion, metrics.confusion_matrix(*labels, sample_weight=w / w.mean()))


def test_a_class_of_one_row():
    rows = classes(2)
    rows.loc[0, "y"] = "rare"
    held = pm.pfc("y ~ .", rows).fit().cross_validate(3)
    assert held.confusion.loc["rare", "rare"] == 0
    assert "All rows of rare fall in one fold" in held.summary().notes[1]
    with pytest.raises(ValueError, match="class 'rare' fall in one fold"):
        pm.pfc("y ~ .", rows[rows.y != "b"]).fit().cross_validate()


def test_names_stay_text():
    rows = classes(3).replace({"a": "<b>", "b": r"$\x{$", "c": "_c"})
    held = pm.pfc("y ~ .", rows).fit().cross_validate(3)
    assert "<b>" not in held._repr_html_()
    assert r"\$\textbackslash{}x\{\$" in held.summary().as_latex()
    figure = held.plot()
    figure.canvas.draw()
    assert len(figure.axes[0].get_legend().get_texts()) == 3


def test_refusals(df):
    res = pm.pfc("y ~ .", df).fit()
    with pytest.raises(ValueError, match="more folds than the 80 rows"):
        res.cross_validate(81)
    with pytest.raises(ValueError, match="method"):
        res.cross_validate(method="cubic")
    with pytest.raises(ValueError, match="needs a class response"):
        res.cross_validate().plot(kind="roc")
    with pytest.raises(ValueError, match="no probabilities"):
        pm.pfc("y ~ .", classes(2)).fit().cross_validate(method="linear")
    with pytest.raises(ValueError, match="without fold 1 of 2, which leaves 5 rows"):
        pm.pfc("y ~ .", df[:10], structure="unstructured").fit().cross_validate(2)
    res.remove_data()
    with pytest.raises(ValueError, match="needs the training rows"):
        res.cross_validate()
