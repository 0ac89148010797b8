import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import pfcmodels as pm
from tests.helpers import LIKELIHOOD_STRUCTURES, angle, arrays, close, direct_llf

BASES = [
    None,
    pm.basis.poly(3),
    pm.basis.spline(5),
    pm.basis.fourier(2),
    pm.basis.slices(4),
    pm.basis.piecewise(1, 3),
    pm.basis.piecewise(1, 2, continuous=False),
    lambda y: np.c_[y, np.abs(y - 3)],
]


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("structure", LIKELIHOOD_STRUCTURES)
def test_estimates_are_consistent_with_the_density(structure, basis):
    y, x = arrays()
    r = pm.PFCModel(y, x, basis).fit().beta.shape[1]
    for ndir in {0, 1, r}:
        res = pm.PFCModel(y, x, basis, ndir, structure).fit()
        close(res.llf, direct_llf(x, res))
        assert res.converged
        if not ndir:
            close(res.predict(x), np.full(len(y), y.mean()))
            continue
        gamma, delta, beta = res.gamma.to_numpy(), res.delta.to_numpy(), res.beta.to_numpy()
        slopes = np.linalg.lstsq(res.basis_values, x - x.mean(axis=0), rcond=None)[0].T
        solved = np.linalg.solve(delta, gamma)
        close(gamma.T @ gamma, np.eye(ndir))
        close(beta, np.linalg.solve(solved.T @ gamma, solved.T @ slopes), 1e-7)
        assert angle(res.directions, solved) < 1e-7
        assert (beta[range(ndir), np.abs(beta).argmax(axis=1)] > 0).all()
        assert res.eigenvalues.is_monotonic_decreasing
        close(res.sigma2, np.trace(delta) / 6)
        close(res.transform(x), (x - x.mean(axis=0)) @ res.directions.to_numpy())
        close(
            res.predict(x, "linear"),
            sm.OLS(y, sm.add_constant(res.transform(x))).fit().fittedvalues,
        )
        close(res.predict(x, "linear"), sm.add_constant(x) @ res.params.to_numpy())


@pytest.mark.parametrize(
    ("structure", "extra"),
    [("isotropic", 1), ("diagonal", 6), ("unstructured", 21), ("envelope", 13)],
)
def test_parameter_count_and_criteria(structure, extra):
    res = pm.PFCModel(*arrays(), pm.basis.poly(3), 2, structure).fit()
    assert res.nparams == 6 + 2 * 4 + 2 * 3 + extra
    close([res.aic, res.bic], -2 * res.llf + res.nparams * np.array([2, np.log(80)]))


def test_the_papers_closed_form():
    y, x = arrays(40, 100)
    res, c = pm.PFCModel(y, x).fit(), (x - x.mean(axis=0)).T @ (y - y.mean()) / 40
    close(res.gamma.iloc[:, 0], c / np.linalg.norm(c))
    close(res.beta.iloc[0, 0], np.linalg.norm(c) / y.var())
    close(res.sigma2, (x.var(axis=0).sum() - c @ c / y.var()) / 100)


@pytest.mark.parametrize("seed", range(30))
def test_diagonal_fit_reaches_the_global_maximum(seed):
    """Predictors that follow different functions of y closely give several local maxima."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=40)
    x = np.c_[y, y**2, y**3] @ rng.normal(size=(3, 8)) + rng.normal(size=(40, 8)) * rng.lognormal(
        -0.5, 1, 8
    )
    res = pm.PFCModel(y, x, pm.basis.poly(3), 1, "diagonal").fit()
    slopes = res.basis_values.to_numpy().T @ x / 40

    def logdet(axis):
        return np.log(x.var(axis=0) - (axis @ slopes) ** 2 / (axis @ axis)).sum()

    best = min(minimize(logdet, start).fun for start in slopes.T)
    assert np.log(res.variances).sum() <= best + 1e-8


def test_linear_isotropic_is_one_component_pls():
    y, x = arrays(30, 90)
    close(
        pm.PFCModel(y, x, structure="isotropic").fit().predict(x + 1),
        PLSRegression(1, scale=False).fit(x, y).predict(x + 1),
    )


def test_linear_unstructured_is_ols_even_on_spectra():
    meat = pm.datasets.tecator().drop(columns=["water", "protein"])
    x = meat.drop(columns="fat")
    expected = np.linalg.lstsq(x - x.mean(), meat.fat - meat.fat.mean(), rcond=None)[0]
    close(pm.pfc("fat ~ .", meat, structure="unstructured").fit().params.iloc[1:], expected, 1e-7)


def test_classes_unstructured_is_lda():
    wine = pm.datasets.wine()
    x, res = (
        wine.drop(columns="cultivar"),
        pm.pfc("cultivar ~ .", wine, structure="unstructured").fit(),
    )
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(x, wine.cultivar)
    assert angle(res.directions, lda.scalings_[:, :2]) < 1e-8
    close(res.predict_proba(wine), lda.predict_proba(x))
    assert list(res.predict(wine)) == list(lda.predict(x))


def test_slices_unstructured_is_sir():
    y, x = arrays()
    means = x[np.argsort(y)].reshape(4, 20, 6).mean(axis=1)
    sir = eigh(np.cov(means.T, bias=True), np.cov(x.T, bias=True))[1][:, -2:]
    assert (
        angle(pm.PFCModel(y, x, pm.basis.slices(4), 2, "unstructured").fit().directions, sir) < 1e-8
    )


@pytest.mark.parametrize("shape", [(20, 50), (4000, 5)])
def test_cases_is_principal_components(shape):
    y, x = arrays(*shape)
    tracemalloc.start()
    res = pm.PFCModel(y, x, pm.basis.cases(), 2).fit()
    assert tracemalloc.get_traced_memory()[1] < 4e6
    tracemalloc.stop()
    close(res.transform().abs(), np.abs(PCA(2).fit_transform(x)))
    if len(y) < 100:
        explicit = pm.PFCModel(y, x, np.eye(len(y))[:, 1:], 2).fit()
        close([res.llf, res.nparams], [explicit.llf, explicit.nparams])
        close(res.predict(x / 2), explicit.predict(x / 2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("structure", ["isotropic", "diagonal", "unstructured"])
def test_each_structure_is_invariant_to_its_own_maps(structure, seed):
    (y, x), rng = arrays(seed=seed), np.random.default_rng(seed)
    mixing = rng.normal(size=(6, 6))
    maps = {
        "isotropic": 7 * np.linalg.qr(mixing)[0],
        "diagonal": np.diag(10.0 ** rng.integers(-9, 9, 6)),
        "unstructured": mixing,
    }
    a, b = (
        pm.PFCModel(y, own, pm.basis.poly(3), 2, structure).fit()
        for own in (x, x @ maps[structure])
    )
    close(b.fittedvalues, a.fittedvalues, 1e-8)
    close(b.llf, a.llf - 80 * np.linalg.slogdet(maps[structure])[1])


@pytest.mark.parametrize(("n", "tolerance"), [(80, 1e-10), (5000, 2e-4)])
def test_inverse_prediction_weighs_responses_by_the_density(n, tolerance):
    y, x = arrays(n)
    res = pm.PFCModel(y, x, pm.basis.poly(2), 1, "unstructured").fit()
    means = res.mu.to_numpy() + res.basis_values.to_numpy() @ (res.gamma @ res.beta).to_numpy().T
    density = multivariate_normal(cov=res.delta)
    close(
        res.predict(x[:20]), [softmax(density.logpdf(row - means)) @ y for row in x[:20]], tolerance
    )


@pytest.mark.parametrize("criterion", ["aic", "bic", "lrt", "cv"])
@pytest.mark.parametrize("structure", ["diagonal", "unstructured"])
def test_dimension_is_chosen(structure, criterion):
    y, x = arrays(300, 8, seed=2, rho=0)
    res = pm.PFCModel(y, x, pm.basis.poly(4), criterion, structure).fit(rule="1se")
    assert res.ndir == 2
    if criterion in ("aic", "bic"):
        assert res.dimension_test()[criterion].idxmin() == 2


def test_wheat_gives_the_published_direction(published_data):
    wheat = published_data("wheat")
    for criterion in ("aic", "bic", "lrt"):
        res = pm.pfc("protein ~ .", wheat, pm.basis.poly(3), criterion, "unstructured").fit()
        direction = res.directions["dir1"] * np.sign(res.directions.iloc[0, 0])
        assert res.ndir == 1
        assert list(direction.round(2)) == [0.11, 0.11, -0.84, 0.50, -0.01, 0.12]
    statistics = [res.predictor_test(name)["statistic"] for name in wheat.columns[1:]]
    np.testing.assert_allclose(statistics, [2.186, 1.668, 47.977, 52.213, 0.789, 21.223], atol=1e-3)


def test_bases_are_well_conditioned_and_have_the_stated_width():
    y, x = arrays(200)
    near, far = (pm.PFCModel(own, x, pm.basis.poly(8), 2).fit() for own in (y, y + 1e6))
    close(far.llf, near.llf)
    close(far.basis_values.T @ far.basis_values / 200, np.eye(8))
    assert (
        np.linalg.cond(pm.PFCModel(np.arange(200) % 7, x, pm.basis.fourier(3)).fit().basis_values)
        < 1.2
    )
    widths = [pm.PFCModel(y, x, basis).fit().beta.shape[1] for basis in BASES]
    assert widths == [1, 3, 5, 4, 3, 3, 3, 2]


def test_piecewise_basis_spans_joined_lines():
    y, x = np.arange(30.0), arrays(30)[1]
    values = pm.PFCModel(y, x, pm.basis.piecewise(1, 3)).fit().basis_values
    hinges = np.c_[y, np.maximum(y - 9.5, 0), np.maximum(y - 19.5, 0)]
    assert angle(values, hinges - hinges.mean(axis=0)) < 1e-10


@pytest.mark.parametrize("seed", range(10))
def test_ties_share_a_slice_and_no_slice_is_empty(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(8, 80, p=rng.dirichlet(np.full(8, 0.5)) * 0.6 + 0.05) * 1.0
    values = pm.PFCModel(y, arrays()[1], pm.basis.slices(5)).fit().basis_values.round(9)
    assert len(values.drop_duplicates()) == 5
    assert (values.groupby(y).nunique() == 1).all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "isotropc"}, "Did you mean 'isotropic'"),
        ({"ndir": 2}, "ndir=2 is above"),
        ({"ndir": -1}, "whole number"),
        ({"ndir": 1.5}, "whole number"),
        ({"ndir": "BIC"}, "'bic'"),
        ({"basis": "poly"}, "not a basis"),
        ({"basis": pm.basis.poly}, "not a basis"),
        ({"basis": np.ones((80, 1))}, "constant or collinear"),
        ({"basis": np.ones((7, 1))}, "80 rows"),
        ({"basis": pm.basis.poly(80)}, "distinct values"),
        ({"basis": pm.basis.cases()}, "ndir as a number"),
        ({"weights": -np.ones(80)}, "≥ 0"),
        ({"freq_weights": np.full(80, 1 / 80)}, "counts"),
        ({"missing": "ignore"}, "'drop'"),
    ],
)
def test_bad_options_are_errors(df, options, message):
    with pytest.raises(ValueError, match=message):
        pm.pfc("y ~ .", df, **options).fit()


@pytest.mark.parametrize(
    "basis",
    [pm.basis.poly(3), pm.basis.slices(4), pm.basis.spline(3), pm.basis.fourier(2)],
    ids=str,
)
def test_a_basis_wider_than_the_response_is_an_error(basis):
    with pytest.raises(ValueError, match="which has 3"):
        pm.PFCModel(np.arange(80) % 3, arrays()[1], basis)


def test_misspelt_keywords_are_errors(df):
    for call in (
        lambda: pm.pfc("y ~ .", df, ndirs=1),
        lambda: pm.ridge("y ~ .", df, wieghts=1),
        lambda: pm.pfc("y ~ .", df).fit(seeds=1),
    ):
        with pytest.raises(TypeError):
            call()


def test_degenerate_covariances_name_the_cause(df):
    with pytest.raises(ValueError, match=r"collinear: 'sum'.*shrunk"):
        pm.pfc("y ~ .", df.assign(sum=df.x1 + df.x2 + 1e9), structure="unstructured").fit()
    with pytest.raises(ValueError, match=r"p = 6 .*n = 7.*diagonal"):
        pm.pfc("y ~ .", df.head(7), structure="unstructured").fit()
    for structure in ("diagonal", "unstructured"):
        with pytest.raises(ValueError, match=r"'copy'.*exact function"):
            pm.pfc("y ~ .", df.assign(copy=2 * df.y), structure=structure).fit()


def test_fits_that_cannot_fit_in_memory_are_refused():
    x = np.broadcast_to(np.arange(400_000.0)[:, None], (400_000, 200_000))
    with pytest.raises(ValueError, match=r"GB.*diagonal"):
        pm.PFCModel(x[:, 0], x, structure="unstructured")
    wide = pd.DataFrame(np.zeros((10, 3000))).add_prefix("x").assign(y=range(10))
    with pytest.raises(ValueError, match=r"4,501,500 terms.*fewer"):
        pm.pfc("y ~ .**2", wide)
