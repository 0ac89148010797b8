import subprocess
import sys

import pandas as pd
import pytest

import pfcmodels as pm
from pfcmodels import r as bridge
from tests.helpers import FITS, close


@pytest.fixture
def r():
    try:
        return bridge.robjects().r
    except ImportError as error:
        pytest.skip(str(error))


def test_from_r_keeps_factors_missing_values_and_matrix_columns(r):
    df = bridge.from_r(
        r("""
        d <- data.frame(n = c(1.5, NA, 3), i = c(1L, NA, 3L), b = c(TRUE, NA, FALSE),
                        s = c("NA", NA, "\\u00e9"),
                        f = factor(c("hi", NA, "lo"), c("lo", "hi"), ordered = TRUE),
                        day = as.Date(c("2020-02-03", NA, "1960-01-01")),
                        row.names = c("p", "q", "r"))
        d$NIR <- I(matrix(1:6 / 2, 3, dimnames = list(NULL, c("900 nm", "902 nm")))); d""")
    )
    assert list(df.columns) == ["n", "i", "b", "s", "f", "day", "NIR.900 nm", "NIR.902 nm"]
    assert list(df.loc["q"].isna()) == [True] * 6 + [False] * 2
    assert list(df.loc["p"]) == [1.5, 1, True, "NA", "hi", pd.Timestamp("2020-02-03"), 0.5, 2]
    assert df.loc["r", "s"] == "é"
    assert df.f.dtype == pd.CategoricalDtype(["lo", "hi"], ordered=True)
    with pytest.raises(TypeError, match="R data frame"):
        bridge.from_r("stop('not run')")


@pytest.mark.parametrize("name", ["isotropic", "unstructured", "auto", "lasso", "lad", "gpfc"])
def test_to_r_reduces_and_predicts_in_r(r, df, name):
    df = df.rename(columns={"x1": '"); stop("ran") #'})
    res = FITS[name]("y ~ .", df)
    fit, new = bridge.to_r(res), r("function(m) as.data.frame(m)")(bridge.as_r(df.iloc[:, ::-1]))
    close(list(r["predict"](fit, new)), res.predict(df, "linear"))
    close(list(fit.rx2("reduce")(new)), res.transform(df).to_numpy().ravel("F"))
    if name == "unstructured":
        assert {
            "R",
            "Muhat",
            "Betahat",
            "Gammahat",
            "Deltahat",
            "evalues",
            "loglik",
            "aic",
            "bic",
            "numpar",
            "numdir",
        } < set(fit.names)
        assert fit.rx2("structure")[0] == "unstr"
        close(list(fit.rx2("Gammahat")), res.gamma.to_numpy().ravel("F"))


def test_the_package_needs_no_optional_dependency():
    script = """
import sys
sys.modules.update(dict.fromkeys(["rpy2", "matplotlib", "sklearn", "dask", "numba"]))
import pfcmodels as pm, pfcmodels.r
res = pm.pfc("cultivar ~ .", pm.datasets.wine()).fit_auto()
res.summary()
estimators = lambda: __import__("pfcmodels.estimators")
for call in (lambda: pfcmodels.r.to_r(res), res.plot_summary, estimators):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    for package in ("rpy2", "matplotlib", "scikit-learn"):
        assert f"pip install {package}" in output


def test_bundled_data():
    assert pm.datasets.tecator().shape == (215, 103)
    assert pm.datasets.wine().shape == (178, 14)


def test_a_frame_with_a_matrix_column_is_predicted(r):
    if not r('nzchar(system.file(package = "pls"))')[0]:
        pytest.skip("R's pls is not installed")
    gasoline = r("pls::gasoline")
    res = pm.pfc("octane ~ .", bridge.from_r(gasoline)).fit()
    close(r["predict"](bridge.to_r(res), gasoline), res.predict())


def test_a_users_variables_hide_none_of_rs_functions(r, df):
    r("class <- 1; list <- 2; matrix <- 3; levels <- function(x) stop('mine')")
    try:
        assert list(bridge.from_r(r("data.frame(g = addNA(factor(c('a', NA))))")).g) == [
            "a",
            "<NA>",
        ]
        res = pm.pfc("y ~ .", df, adjust="x6").fit()
        fit = bridge.to_r(res)
        close(fit.rx2("predict")(bridge.as_r(df)), res.predict())
        close(fit.rx2("reduce")(bridge.as_r(df)), res.transform())
    finally:
        r("rm(class, list, matrix, levels)")
