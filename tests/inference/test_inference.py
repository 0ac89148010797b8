import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.multitest import multipletests

import pfcmodels as pm
from tests.helpers import FITS, arrays, close, frame

STRUCTURES = ["isotropic", "diagonal", "unstructured"]


@pytest.mark.parametrize("ndir", [1, 2, 3])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_standard_errors_are_the_infinitesimal_jackknife(structure, ndir):
    """Under huge weights leverage vanishes, and numerical derivatives give the same figures."""
    y, x = arrays(40, 5, seed=3)
    x[:, 0] += (y - 3) ** 3 / 4
    basis, weights = np.c_[y, y**2, y**3], np.full(40, 1e9)

    def fit(own):
        return pm.PFCModel(y, x, basis, ndir, structure, freq_weights=own).fit()

    res, steps = fit(weights), 1e5 * np.eye(40)
    pairs = [(fit(weights + step), fit(weights - step)) for step in steps]
    for name, errors in (
        ("params", res.bse),
        ("gamma", res.gamma_se),
        ("beta", res.beta_se),
        ("directions", res.directions_se),
        ("standardized_directions", res.standardized_directions_se),
        *[("gamma_beta", res.gamma_beta_se) for _ in range(ndir == 3)],
    ):
        derivatives = (
            np.array([getattr(up, name) - getattr(down, name) for up, down in pairs]) / 2e5
        )
        close(errors, np.sqrt(1e9 * np.square(derivatives).sum(axis=0)), 1e-5)


def test_linear_unstructured_errors_are_hc2():
    y, x = arrays()
    res, ols = (
        pm.PFCModel(y, x, structure="unstructured").fit(),
        sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC2", use_t=True),
    )
    for name in ("bse", "tvalues", "pvalues"):
        close(getattr(res, name), getattr(ols, name))
    close(res.conf_int(), ols.conf_int())
    close(res.cov_params(), ols.cov_params())
    close(res.get_prediction(x).se_mean, ols.get_prediction(sm.add_constant(x)).se_mean)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_inference_with_counts_equals_that_with_repeated_rows(structure):
    df, counts = frame(), np.arange(80) % 3 + 1
    a, b = (
        pm.pfc("y ~ .", data, pm.basis.poly(3), 1, structure, freq_weights=w).fit()
        for data, w in ((df, counts), (df.loc[df.index.repeat(counts)].iloc[::-1], None))
    )
    close(a.bse, b.bse, 1e-7)
    close(a.dimension_test(), b.dimension_test(), 1e-7)
    close(a.structure_test(), b.structure_test())
    close(a.screen(), b.screen())


@pytest.mark.parametrize(
    ("fit", "p", "reason"),
    [("threshold", 6, "regularised"), ("lasso", 6, "biased"), ("isotropic", 60, "p = 60")],
)
def test_invalid_standard_errors_are_withheld_with_the_reason(fit, p, reason):
    res = FITS[fit]("y ~ .", frame(p=p))
    with pytest.warns(UserWarning, match=reason):
        assert res.bse.isna().all()
    assert reason in " ".join(res.summary().notes)
    assert "std err" not in res.summary().as_text()


def test_a_noise_direction_has_no_standard_errors():
    df = pm.simulate.generate(200, np.ones(20), seed=0)
    errors = pm.pfc("y ~ .", df, pm.basis.poly(3)).fit().gamma_se
    assert list(errors.isna().all()) == [False, True, True]


def test_unstructured_tests_are_wilks_exact_tests():
    y, x = arrays(30, 8, seed=5)
    y = np.random.default_rng(0).permutation(y)
    res = pm.PFCModel(y, x, pm.basis.poly(2), structure="unstructured").fit()
    design = sm.add_constant(res.basis_values.to_numpy())

    def wilks(responses, covariates):
        contrast = np.eye(covariates.shape[1])[1:3]
        return (
            MANOVA(responses, covariates)
            .mv_test([("f", contrast)])
            .results["f"]["stat"]
            .iloc[0, -1]
        )

    table = res.dimension_test("exact")
    close(table.loc[0, "pvalue"], wilks(x, design))
    assert list(table.columns) == ["llf", "aic", "bic", "statistic", "df", "pvalue"]
    assert list(table["df"]) == [16, 7, 0]
    close(
        res.dimension_test("chisq")["pvalue"][:2],
        stats.chi2.sf(table["statistic"], table["df"])[:2],
    )
    close(
        res.predictor_test(["x1", "x2", "x3"], "exact")["pvalue"],
        wilks(x[:, :3], np.c_[design, x[:, 3:]]),
    )


def test_predictor_test_takes_a_factor_by_name(df):
    res = pm.pfc("y ~ .", df.assign(g=list("abcd") * 20), structure="diagonal").fit()
    assert res.predictor_test("g")["df"] == 3
    assert res.predictor_test("g")["pvalue"] > 0.05 > res.predictor_test(["x1", "x2"])["pvalue"]
    with pytest.raises(ValueError, match="Did you mean 'x1'"):
        res.predictor_test("x11")


def test_classical_structure_test_is_the_likelihood_ratio(df):
    fits = {name: pm.pfc("y ~ .", df, structure=name).fit() for name in STRUCTURES}
    for (null, wider), row in fits["isotropic"].structure_test("chisq").iterrows():
        close(
            row[["statistic", "df"]],
            [2 * (fits[wider].llf - fits[null].llf), fits[wider].nparams - fits[null].nparams],
        )


def test_screen_is_an_f_test_for_each_predictor():
    y, x = arrays(25, 12)
    res = pm.PFCModel(y, np.c_[x, np.ones(25)], pm.basis.poly(3)).fit()
    fits, table = (
        [sm.OLS(column, sm.add_constant(res.basis_values)).fit() for column in x.T],
        res.screen(method="exact"),
    )
    close(table["statistic"], [*(fit.fvalue for fit in fits), np.nan])
    close(
        table["pvalue_adjusted"][:12],
        multipletests([fit.f_pvalue for fit in fits], method="fdr_bh")[1],
    )


def test_bootstrap_agrees_with_the_sandwich_and_ignores_n_jobs():
    res = pm.PFCModel(*arrays(400, seed=1), pm.basis.poly(2), 1, "diagonal").fit()
    boot = res.bootstrap(400)
    np.testing.assert_allclose(boot.summary_frame()["se"], res.gamma_se.T.stack(), rtol=0.3)
    assert boot.summary_frame().eval("lower < estimate < upper").all()
    assert 0 < boot.angles.median() < 15
    assert np.array_equal(res.bootstrap(16, n_jobs=2).gamma, boot.gamma[:16])


@pytest.mark.parametrize("name", ["envelope", "shrunk", "bayes", "auto", "cases", "lad", "gpfc"])
def test_every_reduction_can_be_resampled(name):
    boot = FITS[name]("y ~ .", frame(300)).bootstrap(8)
    assert boot.nfailed == 0
    assert 0 < boot.angles.median() < 45


def test_selection_frequencies():
    df = pm.simulate.generate(100, 1.0 * (np.arange(50) < 5), seed=0)
    frequency = (
        pm.pfc("y ~ .", df).fit_regularized(threshold=0.2).bootstrap(100).selection_frequency
    )
    assert frequency.iloc[:5].min() > 0.95 > 0.2 > frequency.iloc[5:].max()


@pytest.mark.parametrize(
    "name", [name for name in FITS if name not in ("envelope", "lad", "factor")]
)
def test_prediction_intervals_cover_new_rows(name):
    df = frame(3000)
    res, test = FITS[name]("y ~ .", df.head(1000)), df.tail(2000)
    for method in res.methods[: 1 if name == "auto" else None]:
        table = res.get_prediction(test, method).summary_frame(0.1)
        close(table["mean"], res.predict(test, method))
        assert 0.85 < test.y.between(table["obs_ci_lower"], table["obs_ci_upper"]).mean() < 0.95


def test_prediction_intervals_outlive_the_rows_once_computed(df):
    res = pm.pfc("y ~ .", df).fit()
    before = res.get_prediction(df).summary_frame()
    res.remove_data()
    pd.testing.assert_frame_equal(res.get_prediction(df).summary_frame(), before)


def test_a_fit_with_no_direction_has_an_empty_beta_se():
    fit = pm.pfc("alcohol ~ hue + ash", pm.datasets.wine(), pm.basis.poly(2), ndir=0).fit()
    with pytest.warns(UserWarning, match="No standard errors"):
        assert fit.beta_se.shape == fit.beta.shape == (0, 2)
