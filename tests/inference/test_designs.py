"""Weights, groups and covariates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GroupKFold, KFold

import pfcmodels as pm
from pfcmodels.estimators import PFC, PFCRegressor
from tests.helpers import FITS, close, frame

RIGHT = "x1 + x2 + x3 + x4 + x5 + x6"
ADJUSTABLE = [name for name in FITS if name != "gpfc"]


@pytest.fixture
def study(df):
    rng = np.random.default_rng(5)
    df = df.assign(id=rng.integers(16, size=80), w=rng.gamma(2, size=80), age=rng.normal(50, 9, 80))
    df = df.assign(batch=rng.choice(list("abc"), 80), y=df.y + df.age / 9)
    return df.assign(x1=df.x1 + df.age / 5 + 2 * (df.batch == "a"))


@pytest.mark.parametrize("name", FITS)
def test_the_scale_of_weights_changes_nothing(name, study):
    a, b = (FITS[name](f"y ~ {RIGHT}", study, weights=study.w * k) for k in (1e-6, 1e6))
    assert a.nobs == b.nobs == 80
    close(a.predict(), b.predict(), 1e-5)
    close(
        FITS[name](f"y ~ {RIGHT}", study, weights=[3] * 80).predict(),
        FITS[name](f"y ~ {RIGHT}", study).predict(),
        1e-5,
    )


@pytest.mark.parametrize("adjust", [None, "age + batch"])
@pytest.mark.parametrize("name", ["default", "ols"])
def test_weighted_errors_are_hc2(name, adjust, study):
    res = FITS[name](f"y ~ {RIGHT}", study, weights="w", adjust=adjust)
    wls = smf.wls(f"y ~ {RIGHT} + {adjust or 1}", study, weights=study.w).fit(cov_type="HC2")
    names = res.params.index
    close(res.params, wls.params[names])
    close(res.bse, wls.bse[names])
    close(res.cov_params(), wls.cov_params().loc[names, names])


@pytest.mark.parametrize("options", [{}, {"weights": "w", "adjust": "age + batch"}])
@pytest.mark.parametrize(
    "model", [lambda *a, **k: pm.pfc(*a, structure="unstructured", **k), pm.ols]
)
def test_clustered_errors_are_the_jackknife_over_groups(model, options, study):
    res = model(f"y ~ {RIGHT}", study, groups="id", **options).fit()

    def slopes(rows):
        formula = f"y ~ {RIGHT} + {options.get('adjust', 1)}"
        return (
            smf.wls(formula, rows, weights=rows.w if options else 1).fit().params[res.params.index]
        )

    moves = np.array([slopes(study[study.id != own]) - slopes(study) for own in range(16)])
    close(res.cov_params(), moves.T @ moves * 15 / 16)
    close(res.bse, np.sqrt(np.diag(res.cov_params())))
    assert res.df_resid == 15


@pytest.mark.parametrize("structure", ["isotropic", "diagonal", "unstructured"])
def test_replicates_in_groups_have_the_errors_of_single_rows(structure):
    df = frame(400)
    once = pm.pfc("y ~ .", df, pm.basis.poly(2), 1, structure).fit()
    thrice = pm.pfc(
        "y ~ .",
        df.loc[df.index.repeat(3)].reset_index(),
        pm.basis.poly(2),
        1,
        structure,
        groups="index",
    ).fit()
    for name in ("bse", "gamma_se", "beta_se", "standardized_directions_se"):
        np.testing.assert_allclose(getattr(thrice, name), getattr(once, name), rtol=0.15)


def test_the_bootstrap_draws_whole_groups():
    df = frame(400)
    thrice = pm.pfc("y ~ .", df.loc[df.index.repeat(3)].reset_index(), groups="index").fit()
    expected = pm.pfc("y ~ .", df).fit().bootstrap(200).summary_frame()
    close(thrice.bootstrap(200).summary_frame(), expected, 0.01)


@pytest.mark.parametrize("name", ["default", "ols"])
def test_covariates_give_the_least_squares_fit(name, study):
    res = FITS[name](f"y ~ {RIGHT}", study, adjust="age + batch")
    ols = smf.ols(f"y ~ {RIGHT} + age + batch", study).fit(
        cov_type="HC2" if name == "default" else "nonrobust", use_t=True
    )
    assert list(res.gamma.index if name == "default" else res.mu.index) == RIGHT.split(" + ")
    close(res.conf_int(), ols.conf_int().loc[res.params.index])
    close(res.get_prediction(study).se_mean, ols.get_prediction(study).se_mean)
    close(res.predict(study), ols.predict(study))


def test_covariates_give_lda_on_predictors_and_covariates(study):
    study["y"] = pd.qcut(study.y, 3, labels=list("uvw")).cat.as_unordered()
    res = pm.pfc(f"y ~ {RIGHT}", study, structure="unstructured", adjust="age").fit()
    lda = LinearDiscriminantAnalysis(solver="lsqr").fit(res.model.exog, study.y)
    close(res.predict_proba(), lda.predict_proba(res.model.exog))


@pytest.mark.parametrize("name", ADJUSTABLE)
def test_what_the_covariates_add_to_the_predictors_changes_nothing(name, study, tmp_path):
    moved = study.assign(x2=study.x2 + 30 * study.age, x3=study.x3 - 50 * (study.batch == "b"))
    a, b = (FITS[name](f"y ~ {RIGHT}", own, adjust="age + batch") for own in (study, moved))
    b.save(tmp_path / "fit")
    close(b.transform(moved), a.transform(), 1e-5)
    assert "Adjusted for batch, age" in a.summary().as_text()
    for method in a.methods:
        close(pm.load(tmp_path / "fit").predict(moved, method), a.predict(None, method), 1e-5)
        assert np.corrcoef(a.predict(None, method), study.y)[0, 1] > 0.6


def test_covariates_are_not_penalised(study):
    res = pm.lasso(f"y ~ {RIGHT}", study, 1e3, adjust="age").fit()
    close(res.params[["Intercept", "age"]], smf.ols("y ~ age", study).fit().params)
    close(res.path.iloc[-1], res.params)


@pytest.mark.parametrize("name", ["ridge", "pls", "lasso", "shrunk", "factor", "threshold", "auto"])
def test_covariates_are_learned_inside_the_folds(name):
    """Taken out of all rows at once, small batches would give a held-out row's response away."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(60, 150))).add_prefix("x")
    df = df.assign(y=rng.normal(size=60), batch=np.arange(60) // 3)
    res = FITS[name]("y ~ .", df, adjust="C(batch)")
    assert (res.selection if name == "auto" else res.cv_curve)["error"].min() > 0.7 * df.y.var()


def test_bad_covariates_are_named(study):
    with pytest.raises(ValueError, match="covariates determine 'y'"):
        pm.pfc("y ~ x1", study.assign(y=study.batch == "a"), adjust="batch")
    with pytest.raises(ValueError, match="takes no covariates"):
        pm.gpfc("y ~ x1", study, adjust="age")
    res = pm.pfc("y ~ x1 + x2 + months", study.assign(months=12 * study.age), adjust="age").fit()
    assert list(res.constant) == ["months"]


def replicated_spectra():
    meat = pm.datasets.tecator().drop(columns=["water", "protein"]).drop_duplicates()
    once, new = meat.iloc[::3], meat.drop(meat.index[::3])
    thrice = once.loc[once.index.repeat(3)]
    noise = 1e-7 * np.random.default_rng(0).normal(size=thrice.shape)
    return once, (thrice + noise).copy().assign(fat=thrice.fat).reset_index(), new


def test_replicate_scans_report_the_error_of_single_ones():
    once, thrice, new = replicated_spectra()
    a, b = pm.pfc("fat ~ .", once).fit_auto(), pm.pfc("fat ~ .", thrice, groups="index").fit_auto()
    np.testing.assert_allclose(b.selection["error"][0], a.selection["error"][0], rtol=0.15)
    np.testing.assert_allclose(*(np.std(own.predict(new) - new.fat) for own in (a, b)), rtol=0.15)
    a, b = pm.compare("fat ~ .", once, "pls"), pm.compare("fat ~ .", thrice, "pls", groups="index")
    np.testing.assert_allclose(b.table[["error", "se"]], a.table[["error", "se"]], rtol=0.1)


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_splitters_get_the_groups_and_may_not_part_them(study):
    model = pm.ridge(f"y ~ {RIGHT}", study, groups="id")
    pairs = list(GroupKFold(4).split(study, groups=study.id))
    close(model.fit(cv=GroupKFold(4)).cv_curve, model.fit(cv=pairs).cv_curve)
    close(model.fit(cv="loo").cv_curve, model.fit(cv="id").cv_curve)
    with pytest.raises(ValueError, match="both sides"):
        model.fit(cv=KFold(4))


def test_the_estimators_take_groups_and_covariates(study):
    x = study[["age", "x1", "x2", "x3"]]
    res = pm.pfc("y ~ x1 + x2 + x3", study, groups="id", adjust="age", weights="w").fit()
    for rows, adjust in ((x, ["age"]), (x.to_numpy(), [0])):
        fit = PFCRegressor(adjust=adjust).fit(rows, study.y, study.w, groups=study.id)
        close(fit.predict(rows), res.predict())
        close(fit.coef_, res.params[x.columns])
        close(fit.results_.bse, res.bse)
    assert PFC(adjust=["age"]).fit_transform(x, study.y).shape == (80, 1)


@pytest.mark.parametrize("name", ["default", "ols"])
def test_linear_hypotheses_are_statsmodels(name, study):
    formula = "y ~ batch + x1 + x2 + x3"
    res = FITS[name](formula, study)
    ols = smf.ols(formula, study).fit(
        cov_type="HC2" if name == "default" else "nonrobust", use_t=True
    )
    assert res.df_resid == ols.df_resid
    for hypotheses in ("x1 = x2, batch[T.b] = 1", np.eye(6)[1:3], (np.eye(6)[3], 0.5)):
        close(res.t_test(hypotheses).summary_frame(), ols.t_test(hypotheses).summary_frame())
        close(res.t_test(hypotheses, False).pvalue, ols.t_test(hypotheses, use_t=False).pvalue)
        close(res.f_test(hypotheses).pvalue, ols.f_test(hypotheses).pvalue)
        ours, theirs = (own.wald_test(hypotheses, use_f=False, scalar=True) for own in (res, ols))
        close([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue])
    close(res.wald_test_terms().table, ols.wald_test_terms(scalar=True).table)
    assert "batch" in str(res.wald_test_terms(skip_single=True))
    with pytest.raises(ValueError, match="cannot be read"):
        res.t_test("x9 = 0")
    with pytest.raises(ValueError, match="No standard errors"):
        FITS["lasso"](formula, study).f_test("x1 = 0")
