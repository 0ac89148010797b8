import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pfcmodels as pm
from tests.helpers import close, frame

LABELS = np.arange(80) % 4
FOLDS = PredefinedSplit(LABELS)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 80)
WEIGHTS /= WEIGHTS.mean()


def classes(count, p=6):
    """With labels whose order is not the alphabet's."""
    df = frame(80, p)
    return df.assign(y=pd.qcut(df.y, count, labels=list("zam")[:count]).cat.as_unordered())


def test_rivals_are_cloned_and_fitted_in_each_fold():
    df, scaled = frame(), make_column_transformer((StandardScaler(), ["x1", "x3"]))
    rivals = [make_pipeline(scaled, Ridge(5)), Ridge(50), ExtraTreesRegressor(5)]
    losses = pm.compare("y ~ .", df, ["ols", *rivals], cv=LABELS, seed=3).losses
    assert list(losses) == ["ols", "Ridge", "Ridge 2", "ExtraTreesRegressor"]
    assert not hasattr(rivals[1], "coef_")
    rivals[2].set_params(random_state=3)
    for label, rival in zip(losses.columns[1:], rivals, strict=True):
        predicted = cross_val_predict(rival, df.drop(columns="y"), df.y, cv=FOLDS)
        close(losses[label], (predicted - df.y) ** 2)


@pytest.mark.parametrize("kind", ["weights", "freq_weights"])
def test_rivals_get_factors_covariates_and_weights(kind):
    df = frame().assign(g=list("abcde") * 16, w=np.ceil(WEIGHTS * 2))
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    search = GridSearchCV(LinearRegression(), {"fit_intercept": [True]}, cv=2)
    methods = {"ours": "ols", "pipeline": pipeline, "search": search}
    losses = pm.compare("y ~ .", df, methods, cv=LABELS, adjust="x1", **{kind: "w"}).losses
    close(losses["pipeline"], losses["ours"])
    close(losses["search"], losses["ours"])


def test_every_method_gets_the_preprocessing():
    df, step = frame(), pm.spectra.snv()
    prepared = pd.DataFrame(step(df.drop(columns="y").to_numpy())).add_prefix("x").assign(y=df.y)
    methods = ["pfc", "pls", "ridge", Ridge()]
    comparison = pm.compare("y ~ .", df, methods, cv=LABELS, preprocess=step)
    close(comparison.losses, pm.compare("y ~ .", prepared, methods, cv=LABELS).losses, 1e-7)
    assert "snv()" in comparison.summary().as_text()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("count", [2, 3])
def test_auc_and_log_loss_agree_with_scikit_learn(count, weights):
    df, rival = classes(count), LogisticRegression(tol=1e-10, max_iter=1000)
    x, y = df.drop(columns="y"), df.y.astype(str)
    table = pm.compare("y ~ .", df, rival, cv=LABELS, weights=weights).table
    params = {"sample_weight": weights}
    chances = cross_val_predict(rival, x, y, cv=FOLDS, method="predict_proba", params=params)
    expected = [
        np.average(np.unique(y)[chances.argmax(axis=1)] != y, weights=weights),
        roc_auc_score(y, chances[:, 1] if count == 2 else chances, multi_class="ovr", **params),
        log_loss(y, chances, **params),
    ]
    close(table.iloc[0][["error", "auc", "log_loss"]], expected, 1e-5)


def test_lda_is_fishers_and_a_margin_gives_an_auc_alone():
    df = classes(2)
    methods = {"lda": "lda", "theirs": LinearDiscriminantAnalysis(solver="lsqr"), "<i>_": SVC()}
    comparison = pm.compare("y ~ .", df, methods, cv=LABELS)
    table = comparison.table[["error", "auc", "log_loss"]]
    close(table.loc["lda"], table.loc["theirs"], 1e-7)
    x, y = df.drop(columns="y"), df.y == "a"
    margins = cross_val_predict(SVC(), x, y, cv=FOLDS, method="decision_function")
    close(table.loc["<i>_", "auc"], roc_auc_score(y, margins), 1e-3)
    assert "no log loss: &lt;i&gt;_" in comparison.summary().as_html()
    assert r"\textless{}i\textgreater{}\_" in comparison.summary().as_latex()


def test_the_defaults_for_classes_all_run_when_p_exceeds_n():
    table = pm.compare("y ~ .", classes(2, 100), cv=2).table
    assert set(table.index) == {"pfc", "sparse_pfc", "bayes_pfc", "auto_pfc", "pls", "lda"}
    assert (table.loc[["pls", "lda"], "auc"] > 0.9).all()
    assert table["log_loss"].notna().all()


@pytest.mark.parametrize(
    ("df", "methods", "options", "message"),
    [
        (frame(), [SVC()], {}, "is a classifier, but 'y' is numeric"),
        (classes(2), make_pipeline(StandardScaler(), Ridge()), {}, "Pass a classifier"),
        (frame(), [KMeans()], {}, "is a clusterer"),
        (frame(), [Ridge], {}, "neither a method's name"),
        (frame(), [], {}, "methods is empty"),
        (frame(), "lda", {}, "needs a class response"),
        (
            frame(),
            make_pipeline(StandardScaler(), KNeighborsRegressor()),
            {"weights": WEIGHTS},
            "takes no sample_weight",
        ),
    ],
)
def test_bad_methods_name_the_remedy(df, methods, options, message):
    with pytest.raises(ValueError, match=message):
        pm.compare("y ~ .", df, methods, **options)


def test_compare_without_rivals_needs_no_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None; import pfcmodels as pm; "
        "pm.compare('cultivar ~ .', pm.datasets.wine(), ['pls', 'lda'], cv=2).summary()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
