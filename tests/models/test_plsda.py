import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

import pfcmodels as pm
from tests.helpers import close

WINE = pm.datasets.wine()
X, Y = WINE.drop(columns="cultivar"), WINE.cultivar


def wide(n, seed, signal):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2 == 0
    return y, rng.normal(size=(n, 300)) + signal * np.outer(y, np.arange(300) < 20)


@pytest.mark.parametrize("standardize", [False, True])
def test_it_is_pls2_on_the_indicators_and_then_tempered_lda(standardize):
    res = pm.pls("cultivar ~ .", WINE, 4, standardize).fit()
    x = X / X.std() if standardize else X
    other = PLSRegression(4, scale=False, tol=1e-24, max_iter=5000).fit(x, pd.get_dummies(Y) * 1.0)
    close(np.c_[np.ones(178), X] @ res.params, other.predict(x), 1e-7)
    lda = LinearDiscriminantAnalysis(solver="lsqr").fit(other.transform(x), Y)
    evidence = lda.decision_function(other.transform(x)) - np.log(lda.priors_)
    expected = softmax(np.log(lda.priors_) + res._fit.estimator.sharpness * evidence, axis=1)
    close(res.predict_proba(), expected, 1e-4)
    assert (res.predict(WINE) == res.predict_proba(WINE).idxmax(axis=1)).all()
    shares = np.square(other.y_loadings_).sum(axis=0) * other.x_scores_.var(axis=0)
    close(res.importance, np.sqrt(13 * other.x_weights_**2 @ shares / shares.sum()), 1e-6)


@pytest.mark.parametrize(("signal", "most"), [(0.0, 0.75), (0.7, 0.6)])
def test_probabilities_are_not_overconfident_when_p_exceeds_n(signal, most):
    (y, x), (truth, new) = wide(60, 0, signal), wide(1000, 1, signal)
    res = pm.PLSModel(y, x, 3).fit()
    plain = LinearDiscriminantAnalysis().fit(res.transform(), y).predict_proba(res.transform(new))
    assert log_loss(truth, res.predict_proba(new)) < most < log_loss(truth, plain)


def test_counts_equal_repeated_rows():
    df = WINE.assign(count=1 + np.arange(178) % 3, fold=np.arange(178) % 5)
    formula = "cultivar ~ . - count - fold"
    counted = pm.pls(formula, df, standardize=True, freq_weights="count").fit(cv="fold")
    repeated = pm.pls(formula, df.loc[df.index.repeat(df["count"])], standardize=True)
    close(counted.predict_proba(df), repeated.fit(cv="fold").predict_proba(df))


def test_covariates_join_the_prediction():
    plain = pm.pls("cultivar ~ ash + magnesium", WINE).fit()
    res = pm.pls("cultivar ~ ash + magnesium", WINE, adjust="hue + proline + alcohol").fit()
    assert (res.predict(WINE) == Y).mean() > 0.9 > (plain.predict() == Y).mean()
    assert res.cv_curve["error"].min() < plain.cv_curve["error"].min() / 2


@pytest.mark.parametrize("remove_data", [False, True])
def test_summary_and_saving(remove_data, tmp_path):
    df = WINE.assign(cultivar="<b>" + Y.astype(str))
    res = pm.pls("cultivar ~ .", df).fit()
    assert res.ncomp == res.cv_curve["error"].idxmin()
    res.save(tmp_path / "fit", remove_data=remove_data)
    loaded = pm.load(tmp_path / "fit")
    close(loaded.predict_proba(df), res.predict_proba())
    assert loaded.summary().as_text() == res.summary().as_text()
    assert "&lt;b&gt;" in loaded.summary().as_html()
    with pytest.raises(ValueError, match="see params"):
        loaded.plot_path()


def test_a_predictor_that_is_the_class_and_a_copy_of_it():
    y = np.arange(30) % 2 == 0
    res = pm.PLSModel(y, np.c_[y, y] * 1.0, 2).fit()
    close(res.predict_proba()[True], y, 0.05)
