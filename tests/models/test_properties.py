"""Properties that every model must have."""

import numpy as np
import pandas as pd
import pytest

import pfcmodels as pm
from tests.helpers import FITS, close, frame

pytestmark = pytest.mark.parametrize("name", FITS)
ITERATIVE = 1e-5


@pytest.mark.parametrize("seed", range(2))
def test_row_order_changes_nothing(name, seed):
    df = frame(seed=seed)
    a, b = FITS[name]("y ~ .", df), FITS[name]("y ~ .", df.sample(frac=1, random_state=seed))
    close(b.predict(df), a.predict(df), ITERATIVE)
    close(b.directions, a.directions, ITERATIVE)


@pytest.mark.parametrize(
    ("x_scale", "y_scale", "offset"), [(1e12, 1e-12, 0), (1e-12, 1e12, 0), (1, 1, 1e9)]
)
def test_units_change_nothing(name, x_scale, y_scale, offset):
    df = (frame() * 1024).round() / 1024
    other = (df * x_scale + offset).assign(y=df.y * y_scale)
    a, b = FITS[name]("y ~ .", df), FITS[name]("y ~ .", other)
    close(b.predict(other) / y_scale, a.predict(df), ITERATIVE)
    if hasattr(a, "gamma"):
        close(b.llf, a.llf - 80 * 6 * np.log(x_scale), 1e-7)


def test_a_count_is_a_repeated_row(name):
    df, counts = frame(), np.random.default_rng(1).integers(0, 4, 80)
    weighted = FITS[name]("y ~ .", df.assign(w=counts), freq_weights="w")
    repeated = FITS[name]("y ~ .", df.loc[df.index.repeat(counts)])
    assert weighted.nobs == repeated.nobs == counts.sum()
    close(weighted.predict(df), repeated.predict(df), ITERATIVE)
    close(weighted.rsquared, repeated.rsquared, ITERATIVE)
    if hasattr(weighted, "llf"):
        close([weighted.llf, weighted.bic], [repeated.llf, repeated.bic], 1e-7)


def test_a_constant_column_is_left_out_and_listed(name, df):
    wider = df.assign(flat=0.1)[["x1", "flat", *df.columns[1:]]]
    a, b = FITS[name]("y ~ .", df), FITS[name]("y ~ .", wider)
    assert b.params["flat"] == 0
    assert not b.directions.loc["flat"].any()
    close(b.params.drop("flat"), a.params, ITERATIVE)
    if hasattr(a, "llf"):
        close([b.llf, b.aic], [a.llf, a.aic], 1e-7)
    assert "Constant, so left out of the fit: flat" in b.summary().as_text()


def test_missing_rows_are_dropped_and_counted(name, df):
    holed = df.astype(object)
    holed.loc[3, "x1"], holed.loc[5, "y"], holed.loc[9, "x2"] = np.nan, None, pd.NA
    before, res = holed.copy(), FITS[name]("y ~ .", holed)
    close(res.params, FITS[name]("y ~ .", df.drop([3, 5, 9])).params, ITERATIVE)
    assert res.ndropped == 3
    assert res.resid.index.equals(df.index.drop([3, 5, 9]))
    assert ["Dropped (missing):", "3"] in [row[2:] for row in res.summary().tables[0].data]
    pd.testing.assert_frame_equal(holed, before)


def test_new_rows_are_matched_by_name_and_position(name, df):
    res = FITS[name]("y ~ .", df)
    expected = res.fittedvalues
    close(res.predict(df.iloc[:, ::-1].drop(columns="y").assign(extra="a")), expected)
    for single in (
        df.iloc[[4]],
        df.iloc[4],
        df.iloc[4].to_dict(),
        df.iloc[[4]].to_dict("list"),
        df.iloc[4, :6].to_numpy(),
    ):
        close(res.predict(single), expected.iloc[[4]])
    holed = df.head(3).set_axis(["a", "a", "b"])
    holed.iloc[1, 2] = np.nan
    assert list(res.predict(holed).index) == ["a", "a", "b"]
    close(res.predict(holed), [expected[0], np.nan, expected[2]])
    assert res.predict(df.head(0)).empty
    with pytest.raises(ValueError, match="no column 'x2'"):
        res.predict(df.drop(columns="x2"))
    with pytest.raises(ValueError, match="'x3' holds inf"):
        res.predict(df.assign(x3=np.inf))


def test_far_points_give_finite_predictions(name, df):
    res = FITS[name]("y ~ .", df)
    for method in res.methods:
        with pytest.warns(pm.OutsideWarning):
            far = res.predict(df * 1e200 if method != "linear" else df * 1e9, method)
        assert np.isfinite(far).all()


def test_infinite_predictors_are_named(name, df):
    df.loc[7, "x4"] = -np.inf
    with pytest.raises(ValueError, match="'x4' holds -inf"):
        FITS[name]("y ~ .", df)


def test_one_predictor(name, df):
    if name in ("unstructured", "cases", "factor"):
        with pytest.raises(ValueError, match=r"ndir=2|nfactors=1"):
            FITS[name]("y ~ x1", df)
        return
    res = FITS[name]("y ~ x1", df)
    assert "x1" in res.summary().as_text()
    close(res.predict(df.x1), res.fittedvalues)
    if name in ("default", "isotropic", "diagonal", "envelope", "threshold", "pls", "lad", "gpfc"):
        close(res.params, pm.ols("y ~ x1", df).fit().params)
