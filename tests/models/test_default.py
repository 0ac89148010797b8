"""The call with no options."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse

import pfcmodels as pm
from tests.helpers import arrays, close, frame

DESIGNS = {
    "isotropic": {"n": 100, "p": 60, "rho": 0, "scales": False},
    "diagonal": {"n": 100, "p": 60, "rho": 0},
    "unstructured": {"n": 200, "p": 8},
    "shrunk": {"n": 60, "p": 90},
}
CURVED = pm.basis.poly(2)


@pytest.mark.parametrize("structure", DESIGNS)
def test_it_is_exactly_the_fit_that_the_data_support(structure):
    df = frame(**DESIGNS[structure])
    res, named = (pm.pfc("y ~ .", df, CURVED, structure=own).fit() for own in ("auto", structure))
    assert res.structure == structure
    close(res.predict(df), named.predict(df))
    close([res.llf, res.sigma2], [named.llf, named.sigma2])
    close(res.gamma_beta_se, named.gamma_beta_se)
    lines = res.summary().as_text().splitlines()
    assert any(line.startswith(f"* Delta was chosen to be {structure}: ") for line in lines[:14])


def test_the_papers_data_get_the_papers_model():
    draws = (
        pm.simulate.generate(own.n, own.gamma, own.beta, seed=[seed, k]).to_numpy()
        for k, own in enumerate(pm.simulate.SCENARIOS)
        for seed in range(8)
    )
    assert (
        np.mean([pm.PFCModel(d[:, 0], d[:, 1:]).fit().structure == "isotropic" for d in draws])
        > 0.97
    )


def test_real_tables_in_mixed_units_get_least_squares_and_lda():
    wine = pm.datasets.wine()
    close(pm.pfc("alcohol ~ .", wine).fit().params, pm.ols("alcohol ~ .", wine).fit().params)
    assert (pm.pfc("cultivar ~ .", wine).fit().predict() == wine.cultivar).mean() > 0.99


def test_spectra_are_predicted_as_well_as_by_ridge():
    meat, formula = pm.datasets.tecator(), "fat ~ . - water - protein"
    fits = (own(formula, meat.head(150)).fit() for own in (pm.pfc, pm.ridge))
    ours, ridge = (np.mean((own.predict(meat) - meat.fat).tail(65) ** 2) for own in fits)
    assert ours < 1.3 * ridge


def test_a_collinear_column_is_named_as_the_reason():
    res = pm.pfc("y ~ .", frame(200).eval("total = x1 + x2")).fit()
    assert res.structure == "shrunk"
    assert "'total' is a linear function" in res.summary().lead[0]


@pytest.mark.parametrize("structure", DESIGNS)
def test_every_call_works_whatever_is_chosen(structure):
    df = frame(**DESIGNS[structure])
    for ndir in ("aic", "bic", "lrt", "cv", 0, 1):
        res = pm.pfc("y ~ .", df, CURVED, ndir).fit()
        assert res.ndir == ndir or (isinstance(ndir, str) and res.ndir > 0)
        assert "Delta was chosen" in res.summary().as_text()
    assert res.dimension_test().loc[0, "pvalue"] < 0.01
    assert 0 <= res.predictor_test(["x1", "x2"])["pvalue"] <= 1
    assert res.screen()["selected"].any()
    assert len(res.structure_test()) == 3
    for method in ("threshold", "bayes"):
        assert res.model.fit_regularized(method).structure in ("isotropic", "diagonal")


@pytest.mark.parametrize("options", [*DESIGNS.values(), {"n": 90, "p": 30}, {"n": 700, "p": 300}])
def test_sparse_and_dask_input_give_the_same_fit(options):
    import dask.array as da

    y, x = arrays(**options)
    expected = pm.PFCModel(y, x, CURVED).fit()
    for other in (sparse.csr_array(x), da.from_array(x, chunks=(37, -1))):
        res = pm.PFCModel(y, other, CURVED).fit()
        assert res.structure == expected.structure
        close(res.predict(x), expected.predict(x), 1e-8)
        close(res.params, expected.params, 1e-8)


def test_independent_sparse_columns_are_not_taken_for_correlated_ones():
    x = sparse.random(1000, 3000, density=0.004, format="csr", random_state=0)
    assert pm.PFCModel(x @ np.ones(3000), x).fit().structure == "diagonal"


def test_slopes_on_the_basis_have_standard_errors_for_any_delta_and_p():
    y, x = arrays(30, 50)
    fits = [sm.OLS(column, sm.add_constant(y)).fit(cov_type="HC3") for column in x.T]
    for structure in ("isotropic", "shrunk", "factor"):
        res = pm.PFCModel(y, x, structure=structure).fit()
        close(res.gamma_beta["y"], [own.params[1] for own in fits])
        close(res.gamma_beta_se["y"], [own.bse[1] for own in fits])
        assert "se(Gamma*beta)" in res.summary().as_text()


def test_a_shrunk_fit_keeps_the_standard_errors_of_gamma_and_beta(df):
    shrunk, full = (pm.pfc("y ~ .", df, structure=own).fit() for own in ("shrunk", "unstructured"))
    close(shrunk.gamma_se, full.gamma_se)
    close(shrunk.beta_se, full.beta_se)


def test_standardized_directions_agree_with_the_tests_in_any_units():
    wine = pm.datasets.wine()
    res = pm.pfc("cultivar ~ .", wine, ndir=1).fit()
    other = pm.pfc("cultivar ~ .", wine.assign(hue=wine.hue / 1e6), ndir=1).fit()
    z = (res.standardized_directions / res.standardized_directions_se)["dir1"]
    close(other.standardized_directions / other.standardized_directions_se, z.to_frame(), 1e-6)
    close(other.importance, res.importance, 1e-6)
    numeric = pm.pfc("alcohol ~ . - cultivar", wine).fit()
    z = (numeric.standardized_directions / numeric.standardized_directions_se)["dir1"]
    np.testing.assert_allclose(z, numeric.tvalues.iloc[1:], rtol=0.2)


@pytest.mark.parametrize("model", [pm.pfc, pm.ols, pm.ridge, pm.lasso])
def test_importance_is_the_spread_of_a_predictors_part(model, df):
    res = model("y ~ .", df).fit()
    parts = df.drop(columns="y") * res.params.iloc[1:]
    close(res.importance, parts.std() / parts.sum(axis=1).std())


def test_importance_for_pls_is_vip():
    from sklearn.cross_decomposition import PLSRegression

    y, x = arrays(40, 9)
    pls = PLSRegression(3, scale=False).fit(x, y)
    explained = (pls.x_scores_**2).sum(axis=0) * pls.y_loadings_[0] ** 2
    vip = np.sqrt(9 * pls.x_weights_**2 @ explained / explained.sum())
    close(pm.PLSModel(y, x, 3).fit().importance, vip)


def test_the_summary_says_what_its_tables_are():
    df = frame(200, 25).assign(w=np.arange(200) % 3 + 1)
    summary = pm.pfc("y ~ .", df, pm.basis.poly(3), 2, weights="w").fit().summary()
    text, table = " ".join(summary.as_text().split()), pd.DataFrame(summary.tables[2].data[1:])
    assert table.iloc[:, -1].astype(float).is_monotonic_decreasing
    for phrase in ("sampling weights (w)", "another rule", "no room for are in gamma_se"):
        assert phrase in text
    for model in (pm.lad, pm.gpfc):
        assert "No standard errors" in model("y ~ x1 + x2", df).fit().summary().as_text()


def test_intervals_allow_for_a_correlation_that_the_choice_misses():
    delta, slopes = np.array([[1, 0.2], [0.2, 1]]), np.array([3.0, 0.0])
    truth, covered = np.linalg.solve(delta + np.outer(slopes, slopes), slopes), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=100)
        x = np.outer(y, slopes) + rng.multivariate_normal([0, 0], delta, 100)
        fit = pm.PFCModel(y, x).fit()
        limits = fit.conf_int().to_numpy()[1:]
        covered.append((limits[:, 0] <= truth) & (truth <= limits[:, 1]))
    assert np.mean(covered) > 0.87


def test_the_allowance_for_the_choice_is_the_gap_from_the_unstructured_slopes():
    rng = np.random.default_rng(1)
    y, covariate = rng.normal(size=(2, 150))
    x = np.outer(y, np.ones(5)) + rng.normal(size=(150, 5)) + 3 + covariate[:, None]
    chosen, named, general = (
        pm.PFCModel(y, x, structure=name, adjust=covariate).fit()
        for name in ("auto", "isotropic", "unstructured")
    )
    gap = named.params - general.params
    assert chosen.structure == "isotropic"
    np.testing.assert_allclose(chosen.cov_params(), named.cov_params() + np.outer(gap, gap) / 2)
    np.testing.assert_allclose(chosen.bse**2, np.diag(chosen.cov_params()))
