"""Ordered classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.model_selection import KFold

import pfcmodels as pm
from pfcmodels.estimators import PFCClassifier

LEVELS = ["none", "mild", "bad", "worst"]
CUTS = np.array([-2, -1.5, 2])


def frame(n=300, p=6, seed=0):
    """Proportional odds, with levels that are far from evenly spaced."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    codes = np.searchsorted(CUTS, 2 * x[:, 0] - x[:, 1] + rng.logistic(size=n))
    return pd.DataFrame(x).add_prefix("x").assign(y=pd.Categorical.from_codes(codes, LEVELS, True))


DF, NEW = frame(), frame(1000, seed=1)
TRUTH = expit(CUTS - (2 * NEW.x0 - NEW.x1).to_numpy()[:, None])
FITS = {
    "default": lambda **own: pm.pfc("y ~ .", DF, **own).fit(),
    "shrunk": lambda **own: pm.pfc("y ~ .", DF, structure="shrunk", **own).fit(),
    "curved": lambda **own: pm.pfc("y ~ .", DF, pm.basis.poly(2), 1, **own).fit(),
    "threshold": lambda **own: pm.pfc("y ~ .", DF, **own).fit_regularized(cv=3),
    "bayes": lambda **own: pm.pfc("y ~ .", DF, **own).fit_regularized("bayes"),
    "auto": lambda **own: pm.pfc("y ~ .", DF, **own).fit_auto(cv=3),
}


def test_the_default_basis_is_the_number_of_the_level():
    fit = FITS["default"]()
    numeric = pm.pfc("y ~ .", DF.assign(y=DF.y.cat.codes)).fit()
    assert_allclose(fit.gamma_beta, numeric.gamma_beta)
    assert_allclose(fit.directions, numeric.directions)
    assert list(fit.beta.columns) == ["level"]
    assert "in order, from none to worst" in str(fit.summary())


@pytest.mark.parametrize("rows", [{}, {"adjust": "x0", "groups": np.arange(300) // 2}])
@pytest.mark.parametrize("name", FITS)
def test_probabilities_are_near_the_truth_and_in_order(name, rows, tmp_path):
    fit = FITS[name](**rows)
    chances = fit.predict_proba(NEW)
    assert list(chances.columns) == LEVELS
    assert (chances.idxmax(axis=1) == fit.predict(NEW)).all()
    limit = 0.2 if name in ("threshold", "bayes") else 0.045  # Their Δ ignores the correlation.
    assert np.abs(chances.cumsum(axis=1).iloc[:, :-1] - TRUTH).mean(axis=None) < limit
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(pm.load(tmp_path / "fit").predict_proba(NEW), chances)


def test_order_helps_when_rows_are_few():
    def error(df, **options):
        chances = pm.pfc("y ~ .", df, **options).fit().predict_proba(NEW.assign(**noise))
        return np.square(chances.cumsum(axis=1).iloc[:, :-1] - TRUTH).mean(axis=None)

    noise = {f"x{k}": NEW.x5.sample(frac=1, random_state=k).to_numpy() for k in range(6, 12)}
    frames = [frame(100, 12, seed) for seed in range(2, 12)]
    unordered = np.mean([error(own, basis=pm.basis.categorical()) for own in frames])
    assert np.mean([error(own) for own in frames]) < 0.9 * unordered


def test_a_dimension_that_needs_indicators_gets_them():
    plain = DF.assign(y=DF.y.cat.as_unordered())
    for options in ({"ndir": 2}, {"ndir": "bic"}, {"basis": pm.basis.categorical()}):
        ours, theirs = (pm.pfc("y ~ .", own, **options).fit() for own in (DF, plain))
        assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW))


def test_other_ways_to_give_the_order():
    expected, x = FITS["default"]().predict_proba(NEW), DF.drop(columns="y")
    spare = DF.y.cat.set_categories(["unused", *LEVELS], ordered=True)
    assert_allclose(pm.PFCModel(spare, x).fit().predict_proba(NEW), expected)
    estimator = PFCClassifier().fit(x, DF.y)
    assert_allclose(estimator.predict_proba(NEW[x.columns]), expected[estimator.classes_])
    assert (estimator.predict(NEW[x.columns]) == expected.idxmax(axis=1)).all()


def test_counts_equal_repeated_rows():
    counts = 1 + np.arange(300) % 3
    repeated = pm.pfc("y ~ .", DF.loc[DF.index.repeat(counts)]).fit()
    weighted = FITS["default"](freq_weights=counts)
    assert_allclose(weighted.predict_proba(NEW), repeated.predict_proba(NEW), atol=1e-7)


def test_cross_validation_reports_the_ranked_probability_score():
    splits = list(KFold(3).split(DF))
    held = pm.pfc("y ~ .", DF, structure="isotropic").fit().cross_validate(splits)
    errors = (held.probabilities.to_numpy() - pd.get_dummies(DF.y)).cumsum(axis=1)
    assert_allclose(held.metrics["rps"], np.square(errors).sum(axis=1).mean() / 3)
    comparison = pm.compare("y ~ .", DF, ["pfc", "lda", "pls"], cv=splits)
    assert_allclose(comparison.table.loc["pfc", "rps"], held.metrics["rps"])
    assert "RPS" in str(comparison.summary())


def test_fit_auto_is_not_misled_by_an_order_that_the_predictors_lack():
    swapped = {"none": "bad", "bad": "none"}
    df, new = (
        own.assign(y=own.y.cat.rename_categories(swapped).cat.reorder_categories(LEVELS))
        for own in (DF, NEW)
    )
    assert (pm.pfc("y ~ .", df).fit_auto(cv=5).predict(new) == new.y).mean() > 0.6


def test_predictions_keep_the_order_and_every_level():
    df = DF.assign(y=DF.y.cat.set_categories([*LEVELS, "unused"], ordered=True))
    fit = pm.pfc("y ~ .", df).fit()
    predicted = fit.predict(df.assign(x0=df.x0.shift()))
    assert predicted.dtype == fit.cross_validate(3).predictions.dtype == df.y.dtype
    assert list(predicted.isna()[:2]) == [True, False]
    assert (predicted >= "bad").sum() == predicted.isin(["bad", "worst"]).sum()


def test_a_table_of_counts_is_cross_validated_as_its_observations():
    rows = frame(3000, 2).assign(x0=lambda own: own.x0 > 0, x1=lambda own: own.x1 > 0)
    table = rows.value_counts().reset_index()
    ours = pm.pfc("y ~ .", table, freq_weights="count").fit().cross_validate()
    assert_allclose(ours.metrics, pm.pfc("y ~ .", rows).fit().cross_validate().metrics, 0.02)
    comparison = pm.compare("y ~ .", table, ["lda"], freq_weights="count")
    assert_allclose(comparison.table["rps"], ours.metrics["rps"], 0.02)
