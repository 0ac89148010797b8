import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pfcmodels as pm
from pfcmodels.estimators import PFC, PFCClassifier, PFCRegressor
from tests.helpers import close


@parametrize_with_checks([PFC(), PFCRegressor(), PFCClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("regularization", [None, "threshold", "bayes", "auto"])
def test_regressor_equals_the_model(df, regularization):
    x, model = df.drop(columns="y"), pm.pfc("y ~ .", df)
    res = (
        model.fit()
        if regularization is None
        else model.fit_auto()
        if regularization == "auto"
        else model.fit_regularized(regularization)
    )
    estimator = PFCRegressor(regularization=regularization).fit(x, df.y)
    close(estimator.predict(x), res.fittedvalues)
    close([estimator.intercept_, *estimator.coef_], res.params)
    assert list(estimator.results_.gamma.index) == list(x.columns)


def test_pipeline_search_and_feature_names():
    wine = pm.datasets.wine()
    x, y = wine.drop(columns="cultivar"), wine.cultivar
    pipeline = make_pipeline(StandardScaler(), PFC(), LogisticRegression()).set_output(
        transform="pandas"
    )
    search = GridSearchCV(
        pipeline, {"pfc__ndir": [1, 2], "pfc__structure": ["isotropic", "unstructured"]}
    ).fit(x, y)
    assert search.best_params_["pfc__ndir"] == 2
    assert list(search.best_estimator_[:2].transform(x).columns) == ["pfc0", "pfc1"]
    classifier = PFCClassifier(structure="shrunk").fit(x, y)
    assert np.array_equal(
        classifier.classes_[classifier.predict_proba(x).argmax(axis=1)], classifier.predict(x)
    )


def test_features_and_preprocess_reach_the_model():
    meat = pm.datasets.tecator().iloc[:60]
    x, y = meat.drop(columns=["fat", "water", "protein"]), meat.fat
    options = {"features": "kernel", "preprocess": [pm.spectra.snv()]}
    res = pm.PFCModel(y, x, **options).fit(cv=3)
    close(clone(PFCRegressor(cv=3, **options)).fit(x, y).predict(x), res.fittedvalues)
    close(PFC(cv=3, **options).fit_transform(x, y), res.transform())
    with pytest.raises(ValueError, match="is for linear fits"):
        PFCRegressor(regularization="bayes", **options).fit(x, y)


def test_a_kernel_classifier_separates_a_ring():
    x = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    inside = np.hypot(*x.T) < 1.5
    classifier = PFCClassifier(features="kernel", cv=3).fit(x[:150], inside[:150])
    assert classifier.score(x[150:], inside[150:]) > 0.9


def test_an_estimator_pickled_without_the_newer_options_still_works(df):
    x = df.drop(columns="y")
    old = PFCRegressor().fit(x, df.y)
    expected = old.predict(x)
    del old.adjust, old.features, old.preprocess
    loaded = pickle.loads(pickle.dumps(old))
    close(loaded.predict(x), expected)
    close(clone(loaded).fit(x, df.y).predict(x), expected)


def test_a_tuning_value_of_another_fit_is_named():
    x = np.random.default_rng(0).normal(size=(30, 3))
    with pytest.raises(ValueError, match="shrinkage needs regularization=None"):
        PFCRegressor(regularization="auto", shrinkage=0.5).fit(x, x[:, 0])
