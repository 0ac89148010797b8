import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import pfcmodels as pm
from tests.helpers import arrays, close


def spectra():
    meat = pm.datasets.tecator()
    return meat.fat.to_numpy(), meat.iloc[:, 3:].to_numpy()


def fingerprints(seed):
    rng = np.random.default_rng(seed)
    x = 1.0 * (rng.random((25, 150)) < 0.1)
    x = np.c_[x, x[:, :30], 1 - x[:, 30:50], x[:, :20] + x[:, 20:40], np.ones(25)]
    return x[:, :4].sum(axis=1) + rng.integers(0, 2, 25), x


DESIGNS = {
    "tall": lambda: arrays(200, 10),
    "square": lambda: arrays(40, 40),
    "wide": lambda: arrays(30, 600),
    "duplicates": lambda: (arrays(60, 5)[0], np.tile(arrays(60, 5)[1], 2)),
    "spectra": spectra,
    "few spectra": lambda: tuple(a[:40] for a in spectra()),
    **{f"fingerprints {seed}": lambda seed=seed: fingerprints(seed) for seed in range(8)},
}


def standardised(x):
    scale = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    return (x - x.mean(axis=0)) / scale, scale


@pytest.mark.parametrize("design", DESIGNS)
def test_lasso_path_meets_the_optimality_conditions(design):
    y, x = DESIGNS[design]()
    z = standardised(x)[0]
    top = np.abs(z.T @ y).max() / len(y)
    for grid in (top * np.geomspace(1.1, 1e-6, 60), top * np.array([0.5, 1e-4])):
        path = pm.LassoModel(y, x, grid).fit(cv=3).path
        for penalty, params in zip(path.index, path.to_numpy(), strict=True):
            gradient, active = z.T @ (y - params[0] - x @ params[1:]) / len(y), params[1:] != 0
            slack = 1e-7 * penalty + 1e-11 * top
            assert np.abs(gradient).max() <= penalty + slack
            assert np.abs(gradient - penalty * np.sign(params[1:]))[active].max(initial=0) <= slack


@pytest.mark.parametrize("penalty", [10.0, 1e-3, 1e-10])
@pytest.mark.parametrize("design", list(DESIGNS)[:7])
def test_ridge_is_the_closed_form(design, penalty):
    y, x = DESIGNS[design]()
    z, scale = standardised(x)
    u, s, vt = np.linalg.svd(z, full_matrices=False)
    s[s < 1e-12 * s[0]] = 0
    expected = vt.T @ (s / (s**2 + len(y) * penalty) * (u.T @ (y - y.mean()))) / scale
    close(pm.RidgeModel(y, x, penalty).fit().params.iloc[1:], expected, 1e-7)


@pytest.mark.parametrize("model", [pm.RidgeModel, pm.LassoModel])
def test_no_penalty_is_ols(model):
    y, x = arrays()
    close(model(y, x, 0, standardize=False).fit().params, pm.OLSModel(y, x).fit().params)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("design", "ncomp"),
    [("tall", 4), ("square", 25), ("wide", 8), ("spectra", 30), ("fingerprints 0", 5)],
)
def test_pls_matches_nipals(design, ncomp, standardize):
    y, x = DESIGNS[design]()
    res, nipals = (
        pm.PLSModel(y, x, ncomp, standardize).fit(),
        PLSRegression(ncomp, scale=standardize).fit(x, y),
    )
    close(res.params.iloc[1:], nipals.coef_[0], 1e-7)
    close(res.predict(x), nipals.predict(x), 1e-7)
    close(res.transform().corr().abs(), np.eye(ncomp), 1e-7)


def test_pls_beyond_the_rank_is_least_squares():
    y, x = DESIGNS["duplicates"]()
    close(pm.PLSModel(y, x, 9).fit().fittedvalues, pm.OLSModel(y, x[:, :5]).fit().fittedvalues)


def test_ols_matches_statsmodels(df):
    ours, theirs = pm.ols("y ~ .", df).fit(), smf.ols("y ~ x1 + x2 + x3 + x4 + x5 + x6", df).fit()
    for name in ("params", "bse", "tvalues", "pvalues", "llf", "aic", "bic", "rsquared", "resid"):
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.conf_int(0.1), theirs.conf_int(0.1))
    close(ours.cov_params(), theirs.cov_params())
    expected = theirs.get_prediction(df + 1).summary_frame()
    close(ours.get_prediction(df + 1).summary_frame()[expected.columns], expected)
    with pytest.raises(ValueError, match=r"more rows than predictors.*ridge"):
        pm.ols("y ~ .", df.head(6)).fit()


@pytest.mark.parametrize(
    "cv",
    [
        KFold(5, shuffle=True, random_state=0),
        TimeSeriesSplit(3),
        ShuffleSplit(4, test_size=0.3, random_state=0),
    ],
    ids=["k", "time", "shuffle"],
)
@pytest.mark.parametrize("shape", [(63, 5), (33, 50)])
@pytest.mark.parametrize(
    ("model", "grid"),
    [(pm.RidgeModel, [3.0, 0.1]), (pm.LassoModel, [0.5, 0.05]), (pm.PLSModel, [1, 3])],
)
def test_cv_curve_is_that_of_refitting_each_fold(model, grid, shape, cv):
    y, x = arrays(*shape)
    x[:, 0] = np.arange(len(y)) == 20  # Constant in the training sets that lack this row.
    weights, splits = np.arange(len(y)) % 3 + 1, list(cv.split(x))
    errors = [
        [
            np.average(
                (model(y[a], x[a], value, True, weights=weights[a]).fit().predict(x[b]) - y[b])
                ** 2,
                weights=weights[b],
            )
            for value in grid
        ]
        for a, b in splits
    ]
    sizes = [weights[b].sum() for _, b in splits]
    mean = np.average(errors, 0, sizes)
    curve = model(y, x, grid, True, weights=weights).fit(cv=cv).cv_curve
    close(curve["error"], mean)
    close(curve["se"], np.sqrt(np.average((errors - mean) ** 2, 0, sizes) / (len(splits) - 1)))


def test_the_one_se_rule_takes_the_simplest_fit_within_one_se():
    model = pm.LassoModel(*arrays(60, 30))
    best, simple = model.fit(), model.fit(rule="1se")
    curve = best.cv_curve
    assert best.penalty == curve["error"].idxmin()
    assert (
        simple.penalty
        == curve.index[curve["error"] <= curve.loc[best.penalty].sum()].max()
        > best.penalty
    )


@pytest.mark.parametrize("model", [pm.LassoModel, pm.RidgeModel, pm.PLSModel])
def test_the_grid_grows_until_the_minimum_is_inside(model):
    y, x = spectra()
    curve = (
        model(pm.PLSModel(y, x, 15).fit().fittedvalues + y / 5, x)
        .fit(cv=np.arange(215) % 10)
        .cv_curve
    )
    assert len(curve) > (15 if model is pm.PLSModel else 100)
    assert 0 < curve["error"].argmin() < len(curve) - 1


def test_pls_looks_past_a_pause_in_its_error():
    y, x = spectra()
    y = pm.PLSModel(y, x, 22).fit().fittedvalues + y / 20
    error = pm.PLSModel(y, x).fit(cv=np.arange(215) % 10).cv_curve["error"]
    assert error.loc[13] < error.loc[15]
    assert error.min() < error.loc[13] / 50


def test_threads_change_nothing():
    model = pm.LassoModel(*arrays(80, 400))
    assert model.fit(n_jobs=1).cv_curve.equals(model.fit(n_jobs=2).cv_curve)


@pytest.mark.parametrize("cv", [1, 81, np.zeros(80), np.arange(7), "five", 2.5])
def test_bad_folds_are_errors(cv):
    with pytest.raises(ValueError, match="cv"):
        pm.RidgeModel(*arrays()).fit(cv=cv)
