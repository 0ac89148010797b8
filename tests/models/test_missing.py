"""missing="model", and the default's refusal to drop most rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

import pfcmodels as pm
from pfcmodels.estimators import PFC, PFCClassifier, PFCRegressor
from pfcmodels.numerics import incomplete
from pfcmodels.numerics.checks import Unavailable
from pfcmodels.numerics.conditioning import batches
from pfcmodels.selection.folds import Plan
from pfcmodels.selection.validation import CrossValidation


def draw(n=80, p=6, share=0.1, seed=0, noise=0.3):
    """y, complete predictors with three factors, and the same with gaps."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, 3))
    x = 5 + factors @ rng.normal(size=(3, p)) + noise * rng.normal(size=(n, p))
    y = factors[:, 0] + 0.2 * rng.normal(size=n)
    return y, x, np.where(rng.random((n, p)) < share, np.nan, x)


def frame(**options):
    y, _, x = draw(**options)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def fitted(y, x, **options):
    return pm.PFCModel(y, x, missing="model", **options).fit(cv=4)


def conditional_mean(row, mean, covariance):
    m, row = np.isnan(row), row.copy()
    row[m] = mean[m] + covariance[m][:, ~m] @ np.linalg.solve(
        covariance[~m][:, ~m], (row - mean)[~m]
    )
    return row


def law(step):
    standard = step.axes * step.variances @ step.axes.T + step.ridge * np.eye(len(step.scale))
    return step.centre, standard * np.outer(step.scale, step.scale)


@pytest.mark.parametrize(("n", "p", "share"), [(80, 6, 0.2), (30, 60, 0.1), (12, 90, 0.4)])
def test_new_rows_get_their_conditional_means(n, p, share):
    y, _, x = draw(n + 10, p, share)
    fit = fitted(y[:n], x[:n])
    expected = [conditional_mean(row, *law(fit.predictor().steps[0])) for row in x[n:]]
    linear = fit.params.iloc[0] + np.array(expected) @ fit.params.iloc[1:]
    assert_allclose(fit.predict(x[n:]), linear, atol=1e-8)


def test_a_sweep_equals_refits_without_each_row():
    _, z, x = draw(9, 20, 0.2)
    gaps, shares, ridge = np.isnan(x), np.arange(1, 10) / 45, 0.05
    spectrum = incomplete._spectrum(incomplete._Sweep(z, None, 0, 0), shares)
    sweep = incomplete._sweep(z, gaps, list(batches(gaps, 9)), shares, shares, spectrum, ridge)
    misses = np.zeros(x.shape)
    for k, row in enumerate(x):
        others, weights = np.delete(z, k, 0), np.delete(shares, k)
        mean = np.average(others, 0, weights)
        covariance = (others - mean).T * weights @ (others - mean) + ridge * np.eye(20)
        assert_allclose(sweep.z[k], conditional_mean(row, mean, covariance))
        for j in np.flatnonzero(~gaps[k]):
            hidden = np.where(np.arange(20) == j, np.nan, row)
            misses[k, j] = conditional_mean(hidden, mean, covariance)[j] - row[j]
    assert_allclose(sweep.error, np.average(misses**2, weights=shares[:, None] * ~gaps))


def test_the_law_is_recovered_when_gaps_depend_on_other_cells():
    y, x, _ = draw(3000, 4, noise=1)
    gappy = x.copy()
    gappy[x[:, 0] > 5, 1] = np.nan
    mean, covariance = law(fitted(y, gappy).predictor().steps[0])
    assert abs(np.nanmean(gappy[:, 1]) - x[:, 1].mean()) > 0.2
    assert_allclose(mean, x.mean(axis=0), atol=0.08)
    assert_allclose(covariance, np.cov(x.T), atol=0.25)


@pytest.mark.parametrize("adjust", [None, "x0"])
@pytest.mark.parametrize("how", ["fit", "fit_regularized", "fit_auto"])
def test_complete_rows_give_the_ordinary_fit_and_still_predict_gaps(how, adjust):
    df = frame(share=0)
    ours, plain = (
        getattr(pm.pfc("y ~ .", df, adjust=adjust, missing=own), how)(cv=4)
        for own in ("model", "drop")
    )
    assert_array_equal(ours.params, plain.params)
    assert_array_equal([ours.llf, ours.aic], [plain.llf, plain.aic])
    assert ours.screen().equals(plain.screen())
    assert ours.get_prediction(df).summary_frame().equals(plain.get_prediction(df).summary_frame())
    gappy = df.assign(x3=np.nan)
    assert plain.predict(gappy).isna().all()
    assert np.corrcoef(ours.predict(gappy), df["y"])[0, 1] > 0.8


@pytest.mark.parametrize(
    ("how", "options"),
    [
        ("fit", {}),
        ("fit", {"structure": "factor"}),
        ("fit", {"structure": "diagonal", "basis": pm.basis.poly(2), "ndir": "cv"}),
        ("fit", {"features": "additive"}),
        ("fit", {"preprocess": pm.spectra.savgol(3, 1)}),
        ("fit", {"weights": np.arange(60) % 3 + 1, "groups": np.arange(60) // 2}),
        ("fit", {"adjust": np.cos(np.arange(60))}),
        ("fit_regularized", {}),
        ("fit_auto", {}),
    ],
)
def test_wide_fits_lose_little_and_are_saved(how, options, tmp_path):
    y, whole, x = draw(160, 70)
    new = {"adjust": np.zeros(100)} if "adjust" in options else {}
    ours, ideal = (
        getattr(pm.PFCModel(y[:60], own[:60], missing="model", **options), how)(cv=4)
        for own in (x, whole)
    )
    predicted = ours.predict(x[60:], **new)
    least = np.mean((ideal.predict(whole[60:], **new) - y[60:]) ** 2)
    assert np.mean((predicted.to_numpy() - y[60:]) ** 2) < 1.3 * least
    assert "Missing cells" in str(ours.summary())
    ours.save(tmp_path / "fit.pfc")
    for copy in (pm.load(tmp_path / "fit.pfc"), pickle.loads(pickle.dumps(ours))):
        assert_array_equal(copy.predict(x[60:], **new), predicted)
        assert_allclose(copy.fittedvalues, ours.fittedvalues)


@pytest.mark.parametrize("p", [4, 50])
@pytest.mark.parametrize("seed", range(1, 7))
def test_units_order_and_repeats_change_nothing(seed, p):
    y, _, x = draw(30, p, 0.05 * seed, seed)
    rng = np.random.default_rng(seed)
    counts, units = rng.integers(1, 3, 30), 10.0 ** rng.integers(-6, 6, p)
    rows = rng.permutation(np.repeat(np.arange(30), counts))
    counted = fitted(y, x, structure="diagonal", freq_weights=counts)
    repeated = fitted(y[rows], (x[rows] + 3) * units, structure="diagonal")
    assert_allclose(repeated.predict((x + 3) * units), counted.predict(x), atol=1e-6)


def test_a_fold_learns_from_neither_its_held_out_rows_nor_the_response():
    y, _, x = draw()
    data = pm.PFCModel(y, x, missing="model").data
    fold = CrossValidation(data, Plan(4)).fold(0)
    rest = np.delete(x, fold.test, 0)
    alone = pm.PFCModel(np.arange(len(rest)), rest, missing="model").data
    assert_array_equal(fold.training.x, alone.x)
    assert not np.allclose(fold.training.x, np.delete(data.x, fold.test, 0))


def test_inference_is_withheld_but_the_bootstrap_counts_the_gaps():
    y, whole, _ = draw(noise=1)
    x = whole.copy()
    x[20:, 0] = np.nan
    fit = fitted(y, x, structure="unstructured")
    assert np.isnan([fit.llf, fit.aic, fit.bic]).all()
    with pytest.warns(UserWarning, match="missing cells"):
        assert fit.bse.isna().all()
    calls = [fit.screen, fit.select, fit.structure_test, fit.dimension_test, fit.cov_params]
    for call in [*calls, lambda: fit.predictor_test("x1"), lambda: fitted(y, x, ndir="bic")]:
        with pytest.raises(Unavailable, match=r"missing cells.*bootstrap"):
            call()
    as_if_observed = pm.PFCModel(y, fit.model.data.x, structure="unstructured").fit()
    ours, naive = (np.ptp(own.bootstrap(60).conf_int().iloc[0]) for own in (fit, as_if_observed))
    assert ours > 1.5 * naive


@pytest.mark.parametrize("share", [0, 0.1])
def test_intervals_widen_with_the_gaps(share):
    y, whole, x = draw(900, 5, share)
    fit, new = fitted(y[:300], x[:300]), whole[300:].copy()
    new[:300, 1:] = np.nan
    table = fit.get_prediction(new).summary_frame()
    covered = table["obs_ci_lower"].le(y[300:]) & table["obs_ci_upper"].ge(y[300:])
    assert 0.9 < covered[:300].mean() < 0.99
    assert covered[300:].mean() > 0.9
    fit.remove_data()
    assert fit.get_prediction(new).summary_frame().equals(table)


def test_remove_data_keeps_no_span_of_wide_rows():
    y, whole, x = draw(40, 60)
    x[0] = whole[0]
    fit = fitted(y[:20], x[:20])

    def outside_span():
        step = fit.predictor().steps[0]
        z = (x[0] - step.centre) / step.scale
        return np.linalg.norm(z - step.axes @ (step.axes.T @ z)) / np.linalg.norm(z)

    before = fit.predict(x[20:])
    assert outside_span() < 1e-8
    fit.remove_data()
    assert outside_span() > 0.02
    assert "_memos" not in vars(fit.predictor().steps[0])
    assert_allclose(fit.predict(x[20:]), before, atol=0.05)


def test_factors_and_computed_terms_are_learned_from_the_rows_that_have_them():
    df = frame().assign(w=np.arange(80) % 3 + 1)
    df["g"] = pd.Series(np.where(df["y"] > 0, "high", "low")).mask(df.index % 7 == 0)
    formula = "y ~ g + center(x0) + bs(x1, df=3) + g:x2 + np.exp(x3)"
    model = pm.pfc(formula, df, weights="w", missing="model")
    coded, seen = pd.DataFrame(model.exog, columns=model.exog_names[1:]), df.dropna(subset="x0")
    assert_allclose(coded["center(x0)"], df["x0"] - np.average(seen["x0"], weights=seen["w"]))
    assert coded["g[T.low]"].isna().equals(df["g"].isna())
    assert np.corrcoef(model.fit().predict(df), df["y"])[0, 1] > 0.8


def test_rows_without_a_response_weight_group_or_covariate_are_dropped():
    df = frame().assign(w=1.0, g=np.arange(80.0) // 2, a=np.cos(np.arange(80)))
    for k, name in enumerate("ywga"):
        df.loc[k, name] = np.nan
    fit = pm.pfc("y ~ .", df, weights="w", groups="g", adjust="a", missing="model").fit()
    assert (fit.nobs, fit.ndropped) == (76, 4)
    assert fit.model.schema.missing_cells == df[4:].isna().sum().sum()
    assert fit.predict(df).isna().to_numpy().nonzero()[0].tolist() == [3]


def test_constant_rare_and_blank_inputs():
    y, _, x = draw()
    x[:, 0], x[1:, 1], x[5] = np.where(np.isnan(x[:, 0]), np.nan, 0.1), np.nan, np.nan
    x[0, 1], given = 2.0, x.copy()
    fit = fitted(y, x, structure="shrunk")
    assert list(fit.constant) == ["x1", "x2"]
    assert_allclose(fit.get_prediction(x).predicted_mean[5], y.mean(), atol=0.05)
    assert_array_equal(x[1:], given[1:])


def test_a_spectrum_is_recognised_through_its_gaps():
    df = pm.datasets.tecator()[:60]
    x = df.drop(columns=["fat", "water", "protein"]).iloc[:, ::2]
    x = x.mask(np.random.default_rng(0).random(x.shape) < 0.1)
    fit = pm.PFCModel(df["fat"], x, missing="model").fit_auto(cv=3)
    assert fit.selection["features"].str.contains("snv").any()


def test_refusals_name_the_cause_and_the_remedy():
    df, (y, _, x) = frame(), draw()
    for model in (pm.ols, pm.pls, pm.lad, pm.gpfc):
        with pytest.raises(ValueError, match=r"is for PFC.*Use pfc"):
            model("y ~ .", df, missing="model")
    with pytest.raises(ValueError, match=r"sparse.*toarray"):
        fitted(y, sparse.csr_array(x))
    with pytest.raises(ValueError, match=r"'x2' is empty.*leave it out"):
        pm.pfc("y ~ .", df.assign(x2=np.nan), missing="model")
    with pytest.raises(ValueError, match="'x2' holds inf"):
        pm.pfc("y ~ .", df.assign(x2=np.inf), missing="model")
    with pytest.raises(ValueError, match="'x2' holds inf"):
        pm.pfc("y ~ .", df, missing="model").fit().predict(df.assign(x2=np.inf))
    with pytest.raises(ValueError, match="'x1' is too large"):
        fitted(y, x * 1e200)
    with pytest.raises(Unavailable, match='missing="model"'):
        fitted(y, pytest.importorskip("dask.array").from_array(x))


@pytest.mark.parametrize("model", [pm.pfc, pm.ridge, pm.PFCModel.from_formula])
def test_most_rows_are_dropped_only_on_request(model):
    df = frame(share=0)
    df.loc[:39, "x1"] = np.nan
    assert model("y ~ .", df).fit().nobs == 40
    df.loc[40, "x2"] = np.nan
    with pytest.raises(ValueError, match=r'39 of the 80.*missing="model".*missing="drop"'):
        model("y ~ .", df)
    assert model("y ~ .", df, missing="drop").fit().nobs == 39


def test_compare_completes_the_rows_in_each_fold():
    assert pm.compare("y ~ .", frame(), ["pfc", "ridge"], cv=3, missing="model").best == "ridge"


def test_scikit_learn_estimators():
    y, _, x = draw()
    assert cross_val_score(PFCRegressor(missing="model"), x, y, cv=3).min() > 0.6
    assert PFCClassifier(missing="model").fit(x, y > 0).score(x, y > 0) > 0.8
    assert np.isfinite(PFC(missing="model").fit_transform(x, y)).all()
    with pytest.raises(ValueError, match='missing="model"'):
        PFCRegressor().fit(x, y)


@pytest.mark.parametrize(
    ("n", "p", "structure", "cause"),
    [
        (3000, 4, "unstructured", "chance"),
        (3000, 4, "unstructured", "response"),
        (3000, 4, "unstructured", "predictor"),
        (3000, 4, "isotropic", "chance"),
        (60, 200, "diagonal", "chance"),
    ],
)
def test_gaps_do_not_shrink_the_loadings_or_the_errors(n, p, structure, cause):
    rng = np.random.default_rng(0)
    y, signs = rng.normal(size=n), (-1) ** np.arange(p)
    x = np.outer(y, signs) * (0.7 if n > p else 0.3) + rng.normal(size=(n, p))
    x += (structure == "unstructured") * rng.normal(size=(n, 1))
    driver = {"chance": rng.normal(size=n), "response": y, "predictor": x[:, 0]}[cause]
    gaps = rng.random((n, p)) < 0.6 * (driver > 0)[:, None]
    gaps[:, 0] = False
    ours, ideal = (fitted(y, own, structure=structure) for own in (np.where(gaps, np.nan, x), x))
    assert_allclose(signs @ ours.gamma_beta, signs @ ideal.gamma_beta, rtol=0.05)
    assert_allclose(ours.sigma2, ideal.sigma2, rtol=0.05)
    if structure == "unstructured":
        assert_allclose(ours.delta, ideal.delta, atol=0.15)


@pytest.mark.parametrize("structure", ["diagonal", "shrunk"])
def test_the_response_completes_no_gap_for_prediction(structure):
    y, _, x = draw(share=0.3)
    fit = fitted(y, x, structure=structure, basis=pm.basis.poly(2))
    filled = fit._request.fit(fit.model.data, fit._plan)
    assert not np.allclose(fit.gamma, filled.fit.reduction.gamma)
    for method in fit.methods:
        assert_allclose(fit.predict(x, method), filled.predictor(method)(x)[:, 0])
