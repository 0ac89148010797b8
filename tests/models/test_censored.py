"""Right-censored times."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import pfcmodels as pm
from pfcmodels.estimators import PFC, PFCRegressor
from pfcmodels.numerics.concordance import discordance
from pfcmodels.prediction.hazard import Hazard

FORMULA = "Surv(days, died) ~ ."


def frame(n=300, p=6, seed=0):
    """Exponential times with the hazard exp(x0 − x1/2)/100, in whole days; 40% are censored."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    time, end = rng.exponential(100 * np.exp(x[:, 1] / 2 - x[:, 0])), rng.uniform(0, 300, n)
    times = {"days": np.ceil(np.minimum(time, end)), "died": (time <= end).astype(int)}
    return pd.DataFrame(x).add_prefix("x").assign(**times)


DF, NEW = frame(), frame(1000, seed=1)
X = DF.drop(columns=["days", "died"])
FITS = {
    "default": lambda **own: pm.pfc(FORMULA, DF, **own).fit(),
    "shrunk": lambda **own: pm.pfc(FORMULA, DF, structure="shrunk", **own).fit(),
    "slices": lambda **own: pm.pfc(FORMULA, DF, pm.basis.slices(3), 1, **own).fit(),
    "given": lambda **own: pm.pfc(FORMULA, DF, lambda y: np.log(y[:, 0]) - y[:, 1], **own).fit(),
    "spline": lambda **own: pm.pfc(FORMULA, DF, pm.basis.spline(3), "bic", **own).fit(),
    "threshold": lambda **own: pm.pfc(FORMULA, DF, **own).fit_regularized(cv=3),
    "bayes": lambda **own: pm.pfc(FORMULA, DF, **own).fit_regularized("bayes"),
    "auto": lambda **own: pm.pfc(FORMULA, DF, features="linear", **own).fit_auto(cv=3),
    "ridge": lambda **own: pm.ridge(FORMULA, DF, **own).fit(),
    "pls": lambda **own: pm.pls(FORMULA, DF, **own).fit(),
}


def pairs(risk, times, events, weights=None):
    """The weight of the concordant pairs, and of the comparable ones, from all n² pairs."""
    risk, times, events = map(np.asarray, (risk, times, events))
    weights = np.ones(len(risk)) if weights is None else weights
    outlives = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    comparable = outlives * np.outer(events * weights, weights)
    return np.array(
        [(comparable * (np.sign(risk[:, None] - risk) + 1) / 2).sum(), comparable.sum()]
    )


def concordance(risk, df):
    return np.divide(*pairs(risk, df.days, df.died))


@pytest.mark.parametrize("seed", range(10))
def test_concordance_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(3 + 9 * seed, size=60), rng.integers(9, size=60), rng.integers(2, size=60)
    weights = rng.random(60)
    error = np.average(discordance(*rows, weights), weights=weights)
    assert_allclose(1 - error, np.divide(*pairs(*rows, weights)))


def test_the_standard_error_of_concordance_is_its_spread():
    frames = [frame(100, 2, seed) for seed in range(300)]
    errors = np.array(
        [discordance(*own[["x0", "days", "died"]].to_numpy().T, None) for own in frames]
    )
    assert_allclose(errors.std(axis=1).mean() / 10, errors.mean(axis=1).std(), 0.12)


def test_the_basis_is_the_expected_normal_score():
    curve, grid = SurvfuncRight(DF.days, DF.died), (np.arange(20_000) + 0.5) / 20_000
    survival, expected = np.append(1, curve.surv_prob), []
    for time, died in zip(DF.days, DF.died, strict=True):
        before, after = (
            survival[np.searchsorted(curve.surv_times, time, s)] for s in ("left", "right")
        )
        low, high = (after, before) if died else (0, after)
        expected.append(norm.ppf(low + (high - low) * grid).mean())
    assert_allclose(FITS["default"]().basis_values["normal score"], expected, atol=1e-4)


def test_the_hazard_is_that_of_a_complementary_log_log_model():
    risk, months = DF.x0.clip(-2, 2).to_numpy(), np.ceil(DF.days.to_numpy() / 60).clip(max=3)
    hazard = Hazard.learn(risk, months, DF.died.to_numpy(), np.ones(300))
    row, month = np.nonzero(months[:, None] >= [1, 2, 3])
    family = sm.families.Binomial(sm.families.links.CLogLog())
    dies = DF.died.to_numpy()[row] * (months[row] == month + 1)
    params = sm.GLM(dies, np.c_[np.eye(3)[month], risk[row]], family).fit(tol=1e-12).params
    assert_allclose(hazard.slope, params[3], 1e-5)
    expected = np.exp(-np.exp(params[:3]).cumsum())
    assert_allclose(hazard.survival(np.zeros(1), np.arange(1, 4))[0], expected, 1e-5)
    cox = PHReg(DF.days, risk, DF.died, ties="efron").fit().params[0]
    assert_allclose(
        Hazard.learn(risk, *DF[["days", "died"]].to_numpy().T, np.ones(300)).slope, cox, 0.02
    )


def test_a_flat_risk_gives_the_kaplan_meier_curve():
    months = np.ceil(DF.days.to_numpy() / 30)
    for events in (DF.died.to_numpy(), np.ones(300)):
        hazard, curve = (
            Hazard.learn(np.zeros(300), months, events, np.ones(300)),
            SurvfuncRight(months, events),
        )
        assert_allclose(
            hazard.survival(np.zeros(1), curve.surv_times)[0], curve.surv_prob, atol=1e-12
        )


def test_one_wild_risk_does_not_flatten_the_curves():
    risk, rest = DF.x0.to_numpy().copy(), (DF.days.to_numpy(), DF.died.to_numpy(), np.ones(300))
    clean = Hazard.learn(risk, *rest).slope
    risk[DF.days.idxmax()] = 50
    assert Hazard.learn(risk, *rest).slope > 0.6 * clean


def test_the_summary_names_the_predictors_that_censoring_follows(tmp_path):
    def lead(df):
        pm.pfc(FORMULA, df).fit().save(tmp_path / "fit", remove_data=True)
        return " ".join(str(pm.load(tmp_path / "fit").summary()).split())

    end = np.ceil(40 * np.exp(NEW.x4 - NEW.x3))
    assert "Censoring depends on x3, x4" in lead(
        NEW.assign(days=NEW.days.clip(upper=end), died=NEW.died * (NEW.days <= end))
    )
    assert "Censoring depends" not in lead(NEW)
    assert f"Events: {NEW.died.sum()}" in lead(NEW)


def test_the_estimators_take_censored_times():
    y, expected = pm.Surv(DF.days, DF.died), FITS["default"]()
    assert_allclose(PFCRegressor().fit(X, y).score(X, y), expected.concordance)
    assert_allclose(PFC().fit_transform(X, y), expected.transform())
    assert cross_val_score(PFCRegressor(), X, y, cv=3).min() > 0.7
    assert pm.PFCModel(y[:100], X[:100]).fit().nobs == 100


def test_every_way_to_write_it():
    expected = pm.pfc(FORMULA, DF).fit().predict(NEW)
    Surv, words = None, DF.died.map({0: "alive", 1: "dead"})  # noqa: F841
    records = np.array(list(zip(DF.died, DF.days, strict=True)), [("e", bool), ("t", float)])
    for model in (
        pm.pfc(FORMULA, DF.assign(died=DF.died + 1)),
        pm.pfc(FORMULA, DF.assign(died=DF.died > 0, days=np.sqrt(DF.days))),
        pm.pfc(FORMULA, DF.sample(frac=1, random_state=0)),
        pm.pfc("Surv(event=died == 'dead', time=days / 7) ~ .", DF.assign(died=words)),
        pm.pfc("pm.Surv(days, event = died) ~ .", DF.convert_dtypes()),
        pm.PFCModel(pm.Surv(DF.days, DF.died), X),
        pm.PFCModel(pm.Surv(list(DF.days), DF.died.to_numpy()), X),
        pm.PFCModel(records, X),
        pm.PFCModel(records[["t", "e"]], X),
        pm.pfc(FORMULA, DF.astype({"died": "category"})),
    ):
        pd.testing.assert_series_equal(model.fit().predict(NEW), expected)
    assert pm.pfc("Surv(days) ~ x0", DF).endog[:, 1].all()
    gaps = DF.assign(died=(DF.died + 1).mask(DF.index < 3), days=DF.days.mask(DF.index == 9))
    assert_allclose(pm.pfc(FORMULA, gaps).endog, DF.drop([0, 1, 2, 9])[["days", "died"]])


@pytest.mark.parametrize("name", FITS)
def test_risks_rank_and_curves_are_near_the_truth(name, tmp_path):
    fit, times = FITS[name](), np.array([0, 20, 80, 200])
    truth = np.exp(-np.outer(np.exp(NEW.x0 - NEW.x1 / 2), times / 100))
    is_plain = name in ("threshold", "bayes")  # Their Δ ignores the correlation.
    slack = 0.13 if is_plain else 0.025
    assert concordance(fit.predict(NEW), NEW) > concordance(NEW.x0 - NEW.x1 / 2, NEW) - slack
    assert_allclose(fit.concordance, concordance(fit.fittedvalues, DF))
    curves, table = fit.predict_survival(NEW, times), fit.get_prediction(NEW).summary_frame()
    assert np.abs(curves - truth).mean(axis=None) < slack + 0.025
    assert (np.diff(curves) <= 0).all() and (curves[0] == 1).all()
    assert ((table["median"] <= 80) == (curves[80] <= 0.5)).all()
    assert 0.003 < ((NEW.days < table["obs_ci_lower"]) & NEW.died).mean() < 0.045
    fit.save(tmp_path / "fit", remove_data=True)
    loaded = pm.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.predict_survival(NEW, times), curves)
    assert str(loaded.summary()) == str(fit.summary())


@pytest.mark.parametrize("name", FITS)
def test_groups_weights_and_covariates(name):
    fit = FITS[name](groups=np.arange(300) // 2, weights=1 + np.arange(300) % 3, adjust="x0")
    assert concordance(fit.predict(NEW), NEW) > 0.72
    assert fit.predict_survival(NEW, 50)[50].corr(fit.predict(NEW)) < -0.9
    assert fit.params["x0"] > 0


def test_counts_equal_repeated_rows():
    counts = 1 + np.arange(300) % 3
    fit = pm.pfc(FORMULA, DF, freq_weights=counts).fit()
    repeated = pm.pfc(FORMULA, DF.loc[DF.index.repeat(counts)]).fit()
    assert_allclose(fit.params, repeated.params)
    assert_allclose(fit.concordance, repeated.concordance)


def test_survival_beyond_the_follow_up_is_not_known():
    with pytest.warns(UserWarning, match="No row was followed beyond"):
        curves = FITS["default"]().predict_survival(NEW.assign(x0=NEW.x0.shift()), [10, 1000])
    assert curves[1000].isna().all() and list(curves[10].isna()[:2]) == [True, False]


def test_noise_gets_nearly_one_curve_for_all():
    noise = np.random.default_rng(0).normal(size=(100, 400))
    fit = pm.PFCModel(pm.Surv(DF.days[:100], DF.died[:100]), noise).fit()
    assert fit.concordance > 0.85 > 0.65 > fit.cross_validate().metrics["concordance"]
    assert fit.predict_survival(noise[::-1, ::-1], 50)[50].std() < 0.06


def test_folds_are_stratified_by_the_event():
    rare = DF.assign(died=DF.died * (DF.index < 35))
    for cv in (5, StratifiedKFold(5)):
        held = pm.pfc(FORMULA, rare).fit().cross_validate(cv)
        assert np.ptp(held.observed["event"].groupby(held.folds).sum()) <= 1


class FirstColumn(BaseEstimator):
    def fit(self, x, y):
        assert y.dtype.names == ("event", "time")
        return self

    def predict(self, x):
        return x.iloc[:, 0]


def test_cross_validation_equals_refits_by_hand():
    splits = list(KFold(3).split(DF))
    risks = [pm.pfc(FORMULA, DF.iloc[a]).fit().predict(DF.iloc[b]) for a, b in splits]
    held = FITS["default"]().cross_validate(splits)
    assert_allclose(held.predictions, pd.concat(risks))

    def within_folds(each):
        parts = [pairs(own, DF.days[own.index], DF.died[own.index]) for own in each]
        return np.divide(*np.sum(parts, axis=0))

    assert_allclose(held.metrics["concordance"], within_folds(risks))
    assert "Concordance" in str(held.summary())
    comparison = pm.compare(FORMULA, DF, ["pfc", "lasso", "ols", FirstColumn()], cv=splits)
    expected = within_folds([DF.x0[b] for _, b in splits])
    assert_allclose(comparison.table.loc["FirstColumn", "concordance"], expected)
    assert comparison.best == "lasso" and "concordance" in str(comparison.summary())
    assert FITS["default"]().cross_validate(np.arange(300) // 2).metrics["concordance"] > 0.7


def test_the_plot_has_kaplan_meier_curves_of_held_out_thirds():
    fit = FITS["default"]()
    held = fit.cross_validate()
    high = DF[held.predictions > held.predictions.quantile(2 / 3)]
    for figure in (held.plot(), fit.plot_summary()):
        curves = [own for own in figure.axes[0].lines if own.get_drawstyle() == "steps-post"]
        halves = [own.get_xdata()[np.argmax(own.get_ydata() < 0.8)] for own in curves]
        assert halves[0] > halves[1] > halves[2]
        assert "held" in figure.axes[0].get_legend().get_title().get_text()
    line = held.plot().axes[0].lines[4]
    assert_allclose(line.get_ydata()[1:-1], SurvfuncRight(high.days, high.died).surv_prob)
    for plot in (fit.plot_diagnostics, fit.plot_inverse_response, fit.plot_effects):
        assert plot().axes
    pyplot.close("all")


def test_tests_hold_their_level():
    pvalues = []
    for seed in range(150):
        df = frame(200, 4, seed)
        wide = pm.pfc(FORMULA, df, pm.basis.slices(2)).fit().dimension_test()["pvalue"]
        pvalues.append([wide[0], wide[1], pm.pfc(FORMULA, df).fit().pvalues["x3"]])
    rejected = (np.array(pvalues) < 0.05).mean(axis=0)
    assert rejected[0] == 1 and (rejected[1:] > 0.01).all() and (rejected[1:] < 0.1).all()


def test_fit_auto_finds_a_bend_and_robust_a_wild_row():
    bent, new = (own.assign(x0=np.sign(own.x5) * np.exp(own.x0 / 2)) for own in (DF, NEW))
    assert concordance(pm.pfc(FORMULA, bent).fit_auto(cv=5).predict(new), new) > 0.68
    wild = DF.assign(x2=DF.x2.mask(DF.index == 7, 300))
    assert list(pm.pfc(FORMULA, wild, robust=True).fit().outliers.index) == [7]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"days": DF.days - 5}, "The time 'days' holds -"),
        ({"days": DF.days.mask(DF.index == 0, np.inf)}, "The time 'days' holds inf"),
        ({"days": pd.to_timedelta(DF.days, "D")}, r"'days' must hold numbers.*dt.days"),
        ({"died": DF.index % 3}, r"'died' must be binary.* died == 2\)"),
        ({"died": DF.died.map({0: "alive", 1: "dead"})}, r"died == 'dead'"),
        ({"died": DF.died / 2}, "'died' must be binary"),
        ({"died": DF.index < 3}, "'died' marks 3 events"),
        ({"died": 0}, "'died' marks 0 events"),
        ({"died": 1, "days": 3}, "No row outlives another"),
    ],
)
def test_bad_columns_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        pm.pfc(FORMULA, DF.assign(**changes))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pm.pfc(FORMULA, DF.eval("died = died + 1"), subset=DF.died == 0), "0 events"),
        (lambda: pm.pfc("Surv(x0, days, died) ~ x1", DF), "Delayed entry"),
        (lambda: pm.pfc("Surv(days, died, type='left') ~ x1", DF), "right-censored"),
        (lambda: pm.PFCModel(DF[["days", "died"]].to_records(index=False), X), "pm.Surv"),
        (lambda: pm.pfc("Surv(died, days) ~ x1", DF), "The time comes first"),
        (lambda: pm.pfc("Surv(days, died) + x0 ~ x1", DF), "stand alone"),
        (lambda: pm.pfc("Surv(days, died) ~ x1 + cluster(x0)", DF), "groups="),
        (lambda: pm.Surv([1, 2], [1]), "one time and one status"),
        (lambda: pm.PFCModel(pm.Surv(DF.days[::-1], DF.died[::-1]), X), "different indexes"),
        (lambda: pm.ols(FORMULA, DF), "holds censored times. Use pfc"),
        (lambda: pm.lad(FORMULA, DF), "holds censored times. Use pfc"),
        (lambda: pm.compare(FORMULA, DF, [Ridge()]), "survival model"),
        (lambda: FITS["default"]().resid, "cross_validate"),
        (lambda: FITS["default"]().predict_proba(), "See predict_survival"),
        (lambda: FITS["default"]().predict_survival(NEW, [-1]), "at least 0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
