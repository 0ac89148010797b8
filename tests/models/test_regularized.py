from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import KFold

import pfcmodels as pm
from tests.helpers import angle, arrays, close, direct_llf

SPARSE = 1.0 * (np.arange(200) < 10)
FAT = "fat ~ . - water - protein"


@pytest.mark.parametrize(
    ("structure", "basis"),
    [("isotropic", None), ("isotropic", pm.basis.poly(2)), ("diagonal", pm.basis.poly(2))],
)
def test_threshold_zeroes_small_rows(structure, basis):
    y, x = arrays(60, 30)
    model = pm.PFCModel(y, x, basis, structure=structure)
    full, res = model.fit(), model.fit_regularized(threshold=0.2)
    standardised = np.linalg.qr(full.gamma.div(np.sqrt(full.variances), axis=0))[0]
    kept = np.linalg.norm(standardised, axis=1) >= 0.2
    assert list(res.selected) == list(full.gamma.index[kept])
    close(res.gamma @ res.beta, (full.gamma @ full.beta).mul(kept, axis=0))
    assert not res.params.iloc[1:][~kept].any()
    close(res.llf, direct_llf(x, res))
    assert np.isnan(res.aic)
    with pytest.raises(ValueError, match=r"threshold=0\.99"):
        model.fit_regularized(threshold=0.99)


@pytest.mark.parametrize(
    ("structure", "basis"),
    [("isotropic", None), ("diagonal", None), ("diagonal", pm.basis.poly(2))],
)
def test_threshold_cv_refits_gamma_in_each_fold(structure, basis):
    def unextended(fit):
        """Tuning judges the inverse rule as it is before it is continued beyond the range."""
        own = fit.predictor()
        return replace(own, rule=own.rule.inner) if fit.method == "inverse" else own

    y, x = arrays(60, 12)
    splits, weights = list(KFold(4).split(x)), np.arange(60) % 2 + 1
    curve = (
        pm.PFCModel(y, x, basis, structure=structure, weights=weights)
        .fit_regularized(cv=splits)
        .cv_curve
    )
    for threshold in curve.index[3::3]:
        fits = (
            pm.PFCModel(y[a], x[a], basis, structure=structure, weights=weights[a]).fit_regularized(
                threshold=threshold
            )
            for a, _ in splits
        )
        predicted = np.concatenate(
            [unextended(fit)(x[b])[:, 0] for fit, (_, b) in zip(fits, splits, strict=True)]
        )
        close(curve.loc[threshold, "error"], np.average((predicted - y) ** 2, weights=weights))


@pytest.mark.parametrize("structure", ["isotropic", "diagonal"])
@pytest.mark.parametrize("method", ["threshold", "bayes"])
def test_sparse_signals_are_found(method, structure):
    df = pm.simulate.generate(100, SPARSE, 0.8, seed=0)
    res = pm.pfc("y ~ .", df, structure=structure).fit_regularized(method, rule="1se")
    assert 8 <= len(res.selected) <= 11
    assert len(set(res.selected) - set(df.columns[1:11])) <= 1
    classes = pm.pfc("I(y > 0) ~ .", df, structure=structure).fit_regularized(method)
    hits = classes.selected.isin(df.columns[1:11])
    assert hits.sum() >= 5
    assert hits.mean() > 0.6


@pytest.mark.parametrize(
    ("gamma", "beta", "most"),
    [(np.ones(400), 0.1, 0.22), (SPARSE, 0.4, 0.47), (np.zeros(200), 1, 1.05)],
)
def test_bayes_approaches_the_bound_whether_dense_or_sparse(gamma, beta, most):
    fits = [
        pm.pfc("y ~ .", pm.simulate.generate(100, gamma, beta, seed=s)).fit_regularized("bayes")
        for s in range(10)
    ]
    assert np.mean([pm.simulate.prediction_error(fit.params, gamma, beta) for fit in fits]) < most


def test_bayes_predicts_with_the_models_own_slope():
    df = pm.simulate.generate(100, SPARSE, 0.4, seed=0)
    res = pm.pfc("y ~ .", df).fit_regularized("bayes")
    m, variance = (res.gamma @ res.beta).iloc[:, 0], df.y.var(ddof=0)
    close(res.params.iloc[1:], variance * m / (res.sigma2 + variance * m @ m))
    close(res.llf, direct_llf(df.iloc[:, 1:], res))
    assert res.prob_active.iloc[:10].mean() > 0.7 > 0.1 > res.prob_active.iloc[10:].mean()


def test_bayes_is_not_overconfident_on_correlated_predictors():
    model = pm.pfc(FAT, pm.datasets.tecator())
    assert (
        model.fit_regularized("bayes").rsquared
        > pm.PFCModel(model.endog, model.exog, structure="diagonal").fit().rsquared - 0.02
    )


@pytest.mark.parametrize("shape", [(80, 6), (30, 70)])
def test_shrunk_delta_is_the_stated_mixture(shape):
    y, x = arrays(*shape)
    res = pm.PFCModel(y, x, pm.basis.poly(3), 2, "shrunk").fit(shrinkage=0.3)
    f, centred = res.basis_values.to_numpy(), x - x.mean(axis=0)
    residual = np.cov((centred - f @ np.linalg.lstsq(f, centred, rcond=None)[0]).T, bias=True)
    close(res.delta, 0.7 * residual + 0.3 * np.diag(residual.diagonal()))
    assert angle(res.directions, np.linalg.solve(res.delta, res.gamma)) < 1e-8
    close(res.llf, direct_llf(x, res))
    assert np.isnan([res.aic, res.bic, res.nparams]).all()
    assert "not a maximum likelihood fit" in res.summary().as_text()
    assert "AIC" not in res.summary().as_text()


def test_a_failure_of_the_fast_svd_driver_changes_nothing(monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("SVD did not converge")

    model = pm.PFCModel(*arrays(30, 70), structure="shrunk")
    expected = model.fit().params
    monkeypatch.setattr(np.linalg, "svd", fail)
    close(model.fit().params, expected)


def test_smooth_link_stays_sensible_beyond_heavy_tailed_data():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(size=(150, 1)) * rng.lognormal(0, 0.4, (150, 5))
        y = x.sum(axis=1) * rng.lognormal(0, 0.3, 150)
        assert pm.PFCModel(y, x).fit().predict(3 * x.max(axis=0), "smooth")[0] > np.quantile(
            y, 0.95
        )


def test_shrunk_runs_from_unstructured_to_diagonal():
    y, x = arrays()
    for shrinkage, limit in ((1e-10, "unstructured"), (1 - 1e-10, "diagonal")):
        close(
            pm.PFCModel(y, x, structure="shrunk").fit(shrinkage=shrinkage).directions,
            pm.PFCModel(y, x, structure=limit).fit().directions,
            1e-7,
        )


def test_factor_structure_finds_the_factors():
    rng = np.random.default_rng(0)
    y, loadings = rng.normal(size=150), rng.normal(size=(3, 200))
    x = (
        0.15 * y[:, None] * rng.normal(size=200)
        + rng.normal(size=(150, 3)) @ loadings
        + rng.normal(size=(150, 200))
    )
    res = pm.PFCModel(y, x, structure="factor").fit(rule="1se")
    assert res.nfactors == 3
    assert angle(np.linalg.eigh(res.delta)[1][:, -3:], loadings.T) < 0.2
    close(res.llf, direct_llf(x, res))


@pytest.mark.parametrize("structure", ["shrunk", "factor"])
def test_tuned_structures_predict_spectra(structure):
    meat = pm.datasets.tecator()
    train, test = meat.iloc[::3], meat.drop(meat.index[::3])
    res = pm.pfc(FAT, train, pm.basis.poly(2), "cv", structure).fit()
    assert np.mean((res.predict(test, "smooth") - test.fat) ** 2) < 10
    with pytest.raises(ValueError, match="does not maximise"):
        pm.pfc(FAT, train, ndir="aic", structure=structure).fit()


def test_smooth_link_follows_a_curve_and_leaves_a_line_alone():
    df = pm.simulate.generate(1400, np.ones(10), seed=0)
    for link, most in ((np.exp, 0.5), (np.positive, 1.02)):
        data = df.assign(y=link(df.y))
        res, test = pm.pfc("y ~ .", data.head(400)).fit(), data.tail(1000)
        smooth, linear = (
            np.mean((res.predict(test, method) - test.y) ** 2) for method in ("smooth", "linear")
        )
        assert smooth < most * linear


def test_auto_beats_ridge_on_spectra_with_one_pfc_reduction():
    meat = pm.datasets.tecator()
    train, test = meat.head(172), meat.tail(43)
    res = pm.pfc(FAT, train, features="linear").fit_auto()
    errors = [
        np.mean((fit.predict(test) - test.fat) ** 2) for fit in (res, pm.ridge(FAT, train).fit())
    ]
    assert errors[0] < 0.7 * errors[1]
    kept = res.selected
    assert (
        angle(
            res.directions.loc[kept],
            np.linalg.solve(res.delta.loc[kept, kept], res.gamma.loc[kept]),
        )
        < 1e-4
    )
    chosen = res.selection.iloc[0]
    assert res.selection["chosen"].sum() == 1
    assert (chosen.chosen, chosen.ndir, chosen.basis, chosen.method) == (
        True,
        res.ndir,
        str(res.model.basis),
        res.method,
    )


@pytest.mark.parametrize(
    ("gamma", "beta", "most"),
    [(np.ones(200), 0.1, 0.40), (SPARSE, 1, 0.11), (np.zeros(200), 1, 1.08)],
)
def test_auto_does_not_overfit_its_selection(gamma, beta, most):
    test = pm.simulate.generate(3000, gamma, beta, seed=99)
    fits = [
        pm.pfc("y ~ .", pm.simulate.generate(80, gamma, beta, seed=s)).fit_auto() for s in range(5)
    ]
    assert np.mean([(fit.predict(test) - test.y) ** 2 for fit in fits]) < most


@pytest.mark.parametrize("structure", ["diagonal", "unstructured", "shrunk", "factor"])
def test_auto_keeps_what_was_given(df, structure):
    res = pm.pfc("y ~ .", df, pm.basis.slices(4), 2, structure).fit_auto(cv=4)
    assert (str(res.model.basis), res.ndir, res.structure) == ("slices(4)", 2, structure)


@pytest.mark.parametrize("nclasses", [0, 2, 6])
def test_no_candidate_of_auto_finds_signal_in_noise(nclasses):
    rng = np.random.default_rng(0)
    y = (
        (np.arange(180) % nclasses).astype(str).astype(object) + "th"
        if nclasses
        else rng.normal(size=180)
    )
    chance = 1 - 1 / nclasses if nclasses else y.var()
    for p in (8, 300):
        assert (
            pm.PFCModel(y, rng.normal(size=(180, p))).fit_auto().selection["error"].min()
            > 0.88 * chance
        )


def test_a_fold_without_variation_is_an_error():
    y, x = arrays(20, 1)
    rare = 1.0 * (np.arange(20) == 3)
    for work in (pm.PFCModel(y, rare).fit_auto, pm.PFCModel(rare, x).fit().get_prediction):
        with pytest.raises(ValueError, match="constant in a training fold"):
            work()


def test_auto_classifies_with_a_rare_class():
    wine = pm.datasets.wine()
    train, test = wine.iloc[::2].copy(), wine.iloc[1::2]
    train.iloc[0, 0] = "rare"
    res = pm.pfc("cultivar ~ .", train).fit_auto()
    assert (res.predict(test) == test.cultivar).mean() > 0.93
    for method in ("inverse", "smooth"):
        close(res.predict_proba(test, method).sum(axis=1), np.ones(89))
