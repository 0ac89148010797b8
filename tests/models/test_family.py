"""Envelopes, LAD, CORE and exponential families."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, softmax
from scipy.stats import bernoulli, multivariate_normal, norm, poisson

import pfcmodels as pm
from pfcmodels.numerics.subspaces import LogDeterminants
from tests.helpers import angle, arrays, close


def groups(n=150, p=6, seed=0):
    """The first coordinate's mean and the second's variance depend on the group."""
    rng = np.random.default_rng(seed)
    codes, x, mixing = np.arange(3 * n) % 3, rng.normal(size=(3 * n, p)), rng.normal(size=(p, p))
    x[:, 0] += 2 * codes
    x[:, 1] *= 3.0**codes
    return np.array(list("abc"))[codes], x @ mixing, np.linalg.inv(mixing)


def test_analytic_gradient():
    rng = np.random.default_rng(0)
    roots, bases, step = (
        rng.normal(size=(3, 9, 5)),
        rng.normal(size=(2, 5, 2)),
        1e-6 * rng.normal(size=(2, 5, 2)),
    )
    objective = LogDeterminants(np.array([0.4, 0.6, -1]), roots.swapaxes(1, 2) @ roots)
    change = (objective.value(bases + step) - objective.value(bases - step)) / 2
    close((objective.value_and_gradient(bases)[1] * step).sum(axis=(1, 2)), change, 1e-6)


@pytest.mark.parametrize(("model", "ndir"), [(pm.LADModel, 2), (pm.COREModel, 1)])
def test_subspace_dimension_and_density(model, ndir):
    y, x, truth = groups()
    res = model(y, x, "bic").fit()
    assert res.ndir == ndir == model(y, x, "lrt").fit().ndir
    assert res.converged
    assert angle(np.linalg.solve(truth, res.directions), np.eye(6)[:, 2 - ndir : 2]) < 0.25
    # The scores have a normal law in each group, and the rest has one regression on them.
    if model is pm.COREModel:
        x = x - pd.DataFrame(x).groupby(y).transform("mean").to_numpy()
    rotation = np.linalg.qr(res.gamma, mode="complete")[0]
    z, rest = np.split(x @ rotation, [ndir], axis=1)
    pieces = [z[y == label] for label in "abc"] + [sm.OLS(rest, sm.add_constant(z)).fit().resid]
    close(
        res.llf,
        sum(
            multivariate_normal(a.mean(axis=0), np.cov(a.T, bias=True)).logpdf(a).sum()
            for a in pieces
        ),
    )
    assert res.nparams == 21 + ndir * (6 - ndir) + ndir * (ndir + 1) + (model is pm.LADModel) * (
        6 + 2 * ndir
    )


def test_lad_at_full_dimension_is_quadratic_discriminant_analysis():
    y, x, _ = groups(30)
    y, x = y[:-4], x[:-4]
    logs = [
        multivariate_normal(x[y == k].mean(axis=0), np.cov(x[y == k].T, bias=True)).logpdf(x)
        + np.log((y == k).mean())
        for k in "abc"
    ]
    close(pm.LADModel(y, x, 6).fit().predict_proba(x), softmax(np.transpose(logs), axis=1), 1e-8)


def test_lad_slices_a_numeric_response():
    y, x = arrays(300)
    res = pm.LADModel(y, x, "cv", slices=5).fit(cv=3)
    assert list(res.counts) == [60] * 5
    close(res.predict(x), res.predict_proba(x) @ np.sort(y).reshape(5, 60).mean(axis=1))
    assert res.rsquared > 0.6


def test_core_from_covariances_equals_core_from_rows(tmp_path):
    y, x, _ = groups()
    df = pd.DataFrame(x, columns=list("uvwxyz"))
    covariances = {k: df[y == k].cov(ddof=0) for k in "abc"}
    covariances["c"] = covariances["c"].iloc[::-1, ::-1]
    pm.COREModel.from_covariances(covariances, [150] * 3, 2).fit().save(tmp_path / "core")
    given, rows = (
        pm.load(tmp_path / "core"),
        pm.core("g ~ .", df.assign(g=np.arange(450) % 3), 2).fit(),
    )
    close(given.directions, rows.directions, 1e-5)
    close(given.dimension_test(), rows.dimension_test("exact"), 1e-8)
    close(given.transform(df), df @ given.directions)
    assert "Covariance Reduction" in given.summary().as_text()
    with pytest.raises(ValueError, match="group 1 is not positive definite"):
        pm.COREModel.from_covariances([np.eye(2), np.ones((2, 2))], [9, 9])


@pytest.mark.parametrize("model", [pm.LADModel, pm.COREModel])
def test_degenerate_groups_are_named(model):
    y, x, _ = groups(20)
    with pytest.raises(ValueError, match="Group 'tiny' has 4 rows"):
        model(np.where(np.arange(60) < 4, "tiny", y), x).fit()
    x[y == "b", 2] = 1
    with pytest.raises(ValueError, match="'x3' is constant within group 'b'"):
        model(y, x).fit()


def test_an_unfinished_search_says_so(monkeypatch):
    monkeypatch.setattr("pfcmodels.numerics.subspaces._TOLERANCE", 1e-300)
    res = pm.LADModel(*groups()[:2], 1).fit()
    assert not res.converged
    assert "before they converged" in res.summary().as_text()


def test_envelope_beats_unstructured_when_the_immaterial_noise_is_large():
    rng = np.random.default_rng(0)
    y, axes = rng.normal(size=60), np.linalg.qr(rng.normal(size=(8, 8)))[0]
    x = (rng.normal(size=(60, 8)) * [0.5, *[5] * 7] + np.outer(y, np.eye(8)[0])) @ axes
    envelope, plain = (
        pm.PFCModel(y, x, structure=name).fit() for name in ("envelope", "unstructured")
    )
    assert angle(envelope.gamma, axes[0]) < 0.15 < angle(plain.gamma, axes[0])
    assert list(envelope.dimension_test()["df"]) == [8, 7]


@pytest.mark.parametrize("seed", range(10))
def test_best_known_maxima(published_data, seed):
    flea, bigmac, snakes = map(published_data, ("flea", "bigmac", "snakes"))
    cubic, constant = pm.basis.poly(3), 3 * (1 + np.log(2 * np.pi))
    snake_groups = [
        rows.iloc[:, 2:].to_numpy() for _, rows in snakes.groupby("population", sort=False)
    ]
    flea_groups = [rows.iloc[:, 1:].cov() for _, rows in flea.groupby("species")]
    cases = [
        *(
            (pm.COREModel.from_covariances(snake_groups, [139, 90], d), best - 229 * constant)
            for d, best in enumerate([-6.01401, 2.05644, 7.08560], 1)
        ),
        (
            pm.COREModel.from_covariances(flea_groups, flea.groupby("species").size(), 2),
            -588.67755 - 74 * constant,
        ),
        (pm.pfc("species ~ .", flea, ndir=2, structure="envelope"), -1269.06174),
        (pm.pfc("BigMac ~ .", bigmac, cubic, 1, "envelope"), -1517.08957),
        (pm.pfc("BigMac ~ .", bigmac, cubic, 2, "envelope"), -1505.83136),
    ]
    for model, best in cases:
        res = model.fit(seed=seed)
        assert res.converged
        assert res.llf == pytest.approx(best, abs=1e-5)


def mixed_predictors(n=300, seed=0):
    rng = np.random.default_rng(seed)
    y, gamma = rng.uniform(-2, 2, n), rng.normal(size=9) * 0.6
    eta = np.outer(y + y**2 / 3, gamma) * np.repeat([1, 0.5, 1], 3)
    x = np.c_[
        rng.random((n, 3)) < expit(eta[:, :3]),
        rng.poisson(np.exp(eta[:, 3:6])),
        rng.normal(eta[:, 6:], [0.5, 1, 2]),
    ]
    return y, x, gamma * np.repeat([1, 0.5, 1], 3)


MIXED = {
    f"x{k + 1}": name
    for k, name in enumerate(np.repeat(["bernoulli", "poisson", "normal"], 3).tolist())
}


@pytest.mark.parametrize("ndir", [0, 1, 2, 3])
def test_gpfc_with_normal_predictors_is_diagonal_pfc(ndir):
    y, x = arrays()
    ours, plain = (
        pm.GPFCModel(y, x, pm.basis.poly(3), ndir, "normal").fit(),
        pm.PFCModel(y, x, pm.basis.poly(3), ndir, "diagonal").fit(),
    )
    for name in (
        "gamma",
        "beta",
        "directions",
        "eigenvalues",
        "llf",
        "bic",
        "fittedvalues",
        "params",
    ):
        close(getattr(ours, name), getattr(plain, name), 1e-7)


def test_gpfc_at_full_rank_is_one_glm_per_predictor():
    y, x, _ = mixed_predictors()
    res = pm.GPFCModel(y, x, pm.basis.poly(2), family=MIXED).fit()
    families = np.repeat([sm.families.Binomial(), sm.families.Poisson(), sm.families.Gaussian()], 3)
    glms = [
        sm.GLM(column, sm.add_constant(res.basis_values), family).fit(tol=1e-13)
        for column, family in zip(x.T, families, strict=True)
    ]
    close(np.c_[res.intercepts, res.gamma @ res.beta], [glm.params for glm in glms], 1e-8)
    close(res.llf, sum(glm.llf for glm in glms))


def test_gpfc_recovers_the_subspace_and_predicts_by_its_likelihood():
    y, x, gamma = mixed_predictors(800)
    res = pm.GPFCModel(y, x, pm.basis.poly(3), "bic", MIXED).fit()
    assert (res.ndir, res.converged) == (1, True)
    assert angle(res.gamma, gamma) < 0.12
    eta = (
        res.intercepts.to_numpy()
        + res.basis_values.to_numpy() @ (res.gamma @ res.beta).to_numpy().T
    )

    def density(rows):
        parts = (
            bernoulli.logpmf(rows[..., :3], expit(eta[:, :3])),
            poisson.logpmf(rows[..., 3:6], np.exp(eta[:, 3:6])),
        )
        return (
            sum(parts) + norm.logpdf(rows[..., 6:], eta[:, 6:], np.sqrt(res.dispersions.iloc[6:]))
        ).sum(axis=1)

    close(res.llf, density(x).sum())
    close(res.predict(x[:5]), [softmax(density(row)) @ y for row in x[:5]])


def test_gpfc_beats_normal_pfc_on_binary_predictors():
    rng = np.random.default_rng(0)
    y, gamma = rng.normal(size=1000), rng.normal(size=30)
    x = rng.random((1000, 30)) < expit(rng.uniform(-3, 3, 30) + np.outer(y, gamma))
    ours = angle(pm.GPFCModel(y, x).fit().directions, gamma)
    isotropic, diagonal = (
        angle(pm.PFCModel(y, x, structure=s).fit().directions, gamma)
        for s in ("isotropic", "diagonal")
    )
    assert ours < min(isotropic / 2, diagonal)


@pytest.mark.parametrize("ndir", [1, 2])
def test_separation_is_reported_and_leaves_a_usable_fit(ndir):
    y, x, _ = mixed_predictors()
    x[:, 0], x[:, 3] = y > 0, 3.0 * (y == y.max())
    res = pm.GPFCModel(y, x, pm.basis.poly(2), ndir, MIXED).fit()
    assert list(res.separated) == ["x1", "x4"]
    assert res.converged
    assert np.abs(res.gamma @ res.beta).max(axis=None) < 30
    assert res.rsquared > 0.7
    assert np.isnan(res.aic)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("bernoulli", "'x4' holds"),
        ("poisson", "'x7' holds"),
        ("ising", "'x4' holds"),
        ({"x99": "normal"}, "x99"),
        ("gauss", "'normal'"),
    ],
)
def test_values_outside_a_family_name_the_column(family, message):
    with pytest.raises(ValueError, match=message):
        pm.GPFCModel(*mixed_predictors()[:2], family=family)


def test_ising_separates_dependence_from_loadings():
    rng = np.random.default_rng(0)
    y, gamma, theta = rng.normal(size=3000), np.array([1.0, 0, -1, 0, 0]), np.zeros((5, 5))
    theta[0, 1] = theta[1, 0] = theta[2, 3] = theta[3, 2] = 2.0
    states = 1.0 * (np.arange(32)[:, None] >> np.arange(5) & 1)
    energy = (
        np.outer(y, states @ gamma)
        - states.sum(axis=1)
        + ((states @ theta) * states).sum(axis=1) / 2
    )
    x = states[(energy + rng.gumbel(size=energy.shape)).argmax(axis=1)]
    res, independent = (
        pm.GPFCModel(y, x, pm.basis.poly(2), 1, family).fit() for family in ("ising", "bernoulli")
    )
    assert res.converged
    assert angle(res.gamma, gamma) < 0.12 < 0.25 < angle(independent.gamma, gamma)
    assert np.abs(res.interactions - theta).max(axis=None) < 0.3
    assert res.rsquared > independent.rsquared
    with pytest.raises(ValueError, match="no AIC"):
        res.dimension_test()
