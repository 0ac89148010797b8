"""Several responses."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold
from statsmodels.multivariate.cancorr import CanCorr

import pfcmodels as pm
from pfcmodels.estimators import PFC, PFCRegressor

NAMES = ["a", "b", "c"]
FORMULA = "cbind(a, b, c) ~ ."


def frame(n=150, p=6, seed=0):
    """Three responses in mixed units, which depend on two directions of correlated predictors."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = (x[:, :2] @ [[1, 0.5, 1], [0, 1, -1]] + 0.5 * rng.normal(size=(n, 3))) * [1, 100, 0.01]
    return pd.DataFrame(x).add_prefix("x").assign(**dict(zip(NAMES, y.T, strict=True)))


def with_gaps(df, share=0.25):
    gaps = np.random.default_rng(1).random((len(df), 2)) < share
    return df.assign(b=df.b.mask(gaps[:, 0]), c=df.c.mask(gaps[:, 1]))


DF, NEW = frame(), frame(400, seed=1)
X = DF.drop(columns=NAMES)
FITS = {
    "default": lambda df, **own: pm.pfc(FORMULA, df, **own).fit(),
    "shrunk": lambda df, **own: pm.pfc(FORMULA, df, ndir=2, structure="shrunk", **own).fit(),
    "curves": lambda df, **own: pm.pfc(FORMULA, df, pm.basis.poly(2), 2, **own).fit(),
    "bic": lambda df, **own: pm.pfc(FORMULA, df, ndir="bic", **own).fit(),
    "threshold": lambda df, **own: pm.pfc(FORMULA, df, **own).fit_regularized(),
    "bayes": lambda df, **own: pm.pfc(FORMULA, df, **own).fit_regularized("bayes"),
    "auto": lambda df, **own: pm.pfc(FORMULA, df, features="linear", **own).fit_auto(cv=3),
    "ols": lambda df, **own: pm.ols(FORMULA, df, **own).fit(),
    "ridge": lambda df, **own: pm.ridge(FORMULA, df, **own).fit(),
    "pls": lambda df, **own: pm.pls(FORMULA, df, **own).fit(),
}


def rsquared(fit):
    return 1 - ((fit.predict(NEW) - NEW[NAMES]) ** 2).mean() / NEW[NAMES].var()


def test_the_directions_are_canonical_and_the_predictions_those_of_ols():
    fit, canonical = pm.pfc(FORMULA, DF, structure="unstructured").fit(), CanCorr(DF[NAMES], X)
    unit = canonical.x_cancoef / np.linalg.norm(canonical.x_cancoef, axis=0)
    assert_allclose(np.abs((fit.directions.to_numpy() * unit).sum(axis=0)), 1)
    assert_allclose(fit.eigenvalues / (1 + fit.eigenvalues), canonical.cancorr**2)
    expected = LinearRegression().fit(X, DF[NAMES]).predict(NEW[X.columns])
    assert_allclose(fit.predict(NEW), expected)
    assert_allclose(fit.gamma_beta, LinearRegression().fit(DF[NAMES], X).coef_)


@pytest.mark.parametrize("rows", [{}, {"groups": np.arange(150) // 3}, {"adjust": "x5"}])
@pytest.mark.parametrize("name", NAMES)
def test_ols_is_that_of_each_response(name, rows):
    fit = pm.ols(FORMULA, DF, **rows).fit()
    alone = pm.ols(f"{name} ~ .", DF[[name, *X]], **rows).fit()
    for attribute in ("params", "bse", "pvalues", "resid", "rsquared"):
        assert_allclose(getattr(fit, attribute)[name], getattr(alone, attribute), 1e-7)
    columns = slice(2 if "groups" in rows else 6)
    ours, theirs = (own.get_prediction(NEW).summary_frame() for own in (fit, alone))
    assert_allclose(ours[name].iloc[:, columns], theirs.iloc[:, columns], 1e-7)


def test_ridge_shares_one_penalty():
    fit = pm.ridge(FORMULA, DF, penalty=0.3, standardize=False).fit()
    assert_allclose(fit.params.iloc[1:].T, Ridge(0.3 * len(DF)).fit(X, DF[NAMES]).coef_)


def test_every_way_to_write_them():
    expected, ys = pm.pfc(FORMULA, DF).fit().params, DF[NAMES].to_numpy()
    cbind = None  # noqa: F841  The caller's own name plays no part.
    for model in (
        pm.pfc("a + b + c ~ .", DF),
        pm.pfc("cbind(`a`, b = I(1 * b), c) ~ .", DF),
        pm.PFCModel(DF[NAMES], X),
    ):
        pd.testing.assert_frame_equal(model.fit().params, expected)
    assert_allclose(pm.pfc("ys ~ .", DF).fit().params, expected)
    assert list(pm.PFCModel(ys, X.to_numpy()).fit().predict().columns) == ["y1", "y2", "y3"]
    assert pm.pfc("cbind(a) ~ x0", DF).fit().predict().name == "a"
    estimator = PFCRegressor().fit(X, ys)
    assert_allclose(estimator.coef_, expected.iloc[1:].T)
    assert_allclose(estimator.predict(X), estimator.intercept_ + X @ estimator.coef_.T)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("name", FITS)
def test_units_change_nothing_and_the_fit_outlives_its_rows(name, has_gaps, tmp_path):
    df = with_gaps(DF) if has_gaps else DF
    fit, other = FITS[name](df), FITS[name](df.assign(b=df.b * 2.0**-20, c=df.c * 2.0**30))
    assert fit.nobs == len(df)
    assert_allclose(other.predict(NEW), fit.predict(NEW) * [1, 2.0**-20, 2.0**30], 1e-6)
    assert (rsquared(fit) > (0.3 if name in ("threshold", "bayes") else 0.75)).all()
    text, table = str(fit.summary()), fit.get_prediction(NEW).summary_frame()
    covered = [NEW[own].between(*table[own].iloc[:, 4:].to_numpy().T) for own in NAMES]
    assert 0.9 < np.mean(covered) < 0.98
    for remove_data in (False, True):
        fit.save(tmp_path / "fit", remove_data)
        for loaded in (pm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
            assert str(loaded.summary()) == text
            pd.testing.assert_frame_equal(loaded.get_prediction(NEW).summary_frame(), table)
            assert_allclose(loaded.rsquared, fit.rsquared)
    assert not pm.load(tmp_path / "fit").model.schema.kind.outcomes.size
    fit.save(tmp_path / "fit")
    assert_allclose(pm.load(tmp_path / "fit").fittedvalues, fit.fittedvalues)


@pytest.mark.parametrize("name", FITS)
def test_groups_weights_and_covariates(name):
    rows = {"groups": np.arange(150) // 2, "weights": 1 + np.arange(150) % 3, "adjust": "x0"}
    fit = FITS[name](with_gaps(DF), **rows)
    assert rsquared(fit).min() > 0.6
    assert "Adjusted for x0" in " ".join(str(fit.summary()).split())


def test_counts_equal_repeated_rows():
    df, counts = with_gaps(DF), 1 + np.arange(150) % 3
    fit = pm.pfc(FORMULA, df, structure="unstructured", freq_weights=counts).fit()
    repeated = pm.pfc(FORMULA, df.loc[df.index.repeat(counts)], structure="unstructured").fit()
    assert_allclose(fit.params, repeated.params)
    assert_allclose(fit.gamma_beta, repeated.gamma_beta)


@pytest.mark.parametrize("model", [pm.ols, lambda *own: pm.pfc(*own, structure="unstructured")])
def test_least_squares_with_gaps_is_that_of_each_responses_own_rows(model):
    fit = model(FORMULA, df := with_gaps(DF)).fit()
    for name in NAMES:
        expected = sm.OLS(df[name], sm.add_constant(X), missing="drop").fit()
        assert_allclose(fit.params[name], expected.params)
        assert_allclose(fit.rsquared[name], expected.rsquared)
    assert "No standard errors" in str(fit.summary())


def test_gaps_leave_the_slopes_on_the_responses_unbiased():
    df = frame(20_000).eval("b = b + 300 * sin(1e4 * x3)")
    whole = pm.pfc(FORMULA, df).fit().gamma_beta * df[NAMES].std()
    ours = pm.pfc(FORMULA, with_gaps(df, 0.5)).fit().gamma_beta * df[NAMES].std()
    assert_allclose(ours, whole, atol=0.03)


def test_what_missing_means():
    df = with_gaps(DF)
    df.loc[:4, NAMES] = np.nan
    assert pm.pfc(FORMULA, df).fit().ndropped == 5
    assert pm.pfc(FORMULA, df, missing="drop").fit().nobs == len(df.dropna())
    assert pm.RidgeModel(df[NAMES], X, missing="model").fit().nobs == 145
    with pytest.raises(ValueError, match="'b' has missing values"):
        pm.PFCModel(df[["a", "b"]], X)
    df.loc[10:20, "x1"] = np.nan
    assert rsquared(pm.pfc(FORMULA, df, missing="model").fit()).min() > 0.7


def test_other_inputs_with_gaps():
    y = with_gaps(DF)[NAMES]
    expected = pm.PFCModel(y, X, missing="model").fit()
    assert_allclose(PFCRegressor(missing="model").fit(X, y).score(X, y), expected.rsquared.mean())
    assert_allclose(PFC(missing="model").fit_transform(X, y), expected.transform())
    assert_allclose(
        pm.PFCModel(y, sparse.csr_array(X), missing="model").fit().params, expected.params
    )


def test_a_basis_of_ones_own_and_groups_of_like_rows():
    assert pm.pfc(FORMULA, DF, lambda y: np.c_[y, y**2], 2).fit().beta.shape == (2, 6)
    assert rsquared(FITS["auto"](DF.sort_values("a"), groups=np.arange(150) // 3)).min() > 0.75


def test_shares_of_a_whole():
    fit = pm.pfc(FORMULA, DF.assign(c=100 - DF.a - DF.b)).fit()
    assert list(fit.beta.columns) == ["a", "b"]
    assert_allclose(fit.predict(NEW).sum(axis=1), 100)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_test_of_dimension_holds_its_level(has_gaps):
    frames = (frame(seed=seed) for seed in range(150))
    fits = (pm.pfc(FORMULA, with_gaps(own) if has_gaps else own).fit() for own in frames)
    rejected = np.mean([own.dimension_test()["pvalue"][[1, 2]] < 0.05 for own in fits], axis=0)
    assert rejected[0] == 1
    assert 0.01 < rejected[1] < 0.1


def test_cross_validation_equals_refits_by_hand():
    df, splits = with_gaps(DF), list(KFold(3).split(DF))
    held = pm.pfc(FORMULA, df, structure="unstructured").fit().cross_validate(splits)
    refits = [pm.ols(FORMULA, df.iloc[a]).fit().predict(df.iloc[b]) for a, b in splits]
    assert_allclose(held.predictions, pd.concat(refits))
    squares = ((pd.concat(refits) - df[NAMES]) ** 2).mean()
    assert_allclose(held.metrics.loc["rmse"] ** 2, squares)
    assert_allclose((held.resid**2).mean(), squares)
    assert "Each response" in str(held.summary())
    table = pm.compare(FORMULA, df, ["ols", "lasso", LinearRegression()], cv=splits).table
    assert_allclose(table.loc["ols", "error"], (squares / df[NAMES].var(ddof=0)).mean())
    assert "one response" in table.loc["lasso", "reason"]
    assert "lack a response" in table.loc["LinearRegression", "reason"]
    table = pm.compare(FORMULA, DF, ["ols", LinearRegression()], cv=splits).table
    assert_allclose(table["ratio"], 1)


def test_fit_auto_finds_curves_and_keeps_each_floor():
    def bent(df):
        return df.assign(a=df.x0**2 + 0.3 * df.x5.abs(), b=df.b / 100 + 2 * np.sin(df.x2))

    predicted = pm.pfc(FORMULA, bent(DF)).fit_auto(cv=5).predict(NEW)
    assert (((predicted - bent(NEW)[NAMES]) ** 2).mean() / bent(NEW)[NAMES].var() < 0.2).all()
    assert predicted["a"].min() >= 0 > predicted["b"].min()


def test_a_gross_error_in_one_response_is_found():
    df = with_gaps(DF)
    df.loc[df.c.first_valid_index(), "c"] = 1.0
    fit = pm.pfc(FORMULA, df, robust=True).fit()
    assert list(fit.outliers.index[:1]) == [df.c.first_valid_index()]
    assert rsquared(fit).min() > 0.75


@pytest.mark.parametrize("name", ["default", "shrunk", "pls"])
def test_plots(name):
    fit = FITS[name](with_gaps(DF))
    for figure in (fit.plot_summary(), fit.plot_diagnostics(), fit.cross_validate(3).plot()):
        counts = [len(ax.collections[0].get_offsets()) for ax in figure.axes]
        assert counts == list(with_gaps(DF)[NAMES].count())
    for plot in (fit.plot_scores, fit.plot_loadings, fit.plot_coefficients, fit.plot_effects):
        assert plot().axes
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pm.lasso(FORMULA, DF), "ridge"),
        (lambda: pm.lad(FORMULA, DF), r"holds several responses. Use pfc"),
        (lambda: pm.core(FORMULA, DF), r"holds several responses. Use pfc"),
        (lambda: pm.pfc("cbind(a, a) ~ x0", DF), "Two responses are named 'a'"),
        (lambda: pm.pfc("cbind(a, ) ~ x0", DF), "lacks a variable"),
        (lambda: pm.pfc("cbind(a, b) ~ b", DF), "'b' is also a predictor"),
        (lambda: pm.pfc("cbind(a, b) ~ x0", DF, adjust="b"), "'b' is also a covariate"),
        (lambda: pm.pfc(FORMULA, DF.assign(b=1.0)), "'b' is constant"),
        (lambda: pm.pfc(FORMULA, DF.assign(b=np.nan)), "'b' is empty"),
        (lambda: pm.pfc(FORMULA, DF.assign(b=DF.b[:2])), "'b' is observed in fewer than 3"),
        (lambda: pm.pfc(FORMULA, DF.assign(b=["u", "v"] * 75)), "'b' is not"),
        (lambda: pm.PFCModel(frame(9, 12), X[:9]), "too many for a direction each"),
        (lambda: pm.pfc(FORMULA, DF.assign(b=DF.b > 0), pm.basis.poly(2)), "For 'b'"),
        (lambda: pm.PFCModel(X, DF.a), "Is it exog"),
        (lambda: FITS["default"](DF).predict_proba(), "needs a class response"),
        (lambda: FITS["default"](DF).t_test("x0 = 0"), "See bse and predictor_test"),
        (lambda: FITS["default"](DF).predict_survival(), "needs censored times"),
        (lambda: FITS["default"](with_gaps(DF)).bootstrap(), 'missing="drop"'),
        (lambda: FITS["ols"](DF).llf, "fit one alone"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_fit_auto_keeps_rows_for_a_slip_in_one_of_many_responses():
    rng = np.random.default_rng(0)
    y = X.to_numpy() @ rng.normal(size=(6, 20)) + rng.normal(size=(150, 20))
    y[3, 0] += 25
    assert 3 in pm.PFCModel(y, X, robust=True).fit().outliers.index
    assert not pm.PFCModel(y, X, features="linear").fit_auto(cv=3).robust
