import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest

import pfcmodels as pm
from tests.helpers import close, frame


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    return frame(60, 3).assign(
        g=rng.choice(["u", "v", "w"], 60), h=rng.choice(["p", "q"], 60), k=rng.integers(1, 4, 60)
    )


def assert_like_patsy(formula, data, written=None):
    model, expected = (
        pm.pfc(formula, data),
        patsy.dmatrices(written or formula, data, return_type="dataframe")[1],
    )
    assert model.exog_names == list(expected.columns)
    close(model.exog, expected.iloc[:, 1:])
    new = patsy.build_design_matrices([expected.design_info], data.iloc[5:9])[0]
    close(model.fit().predict(data.iloc[5:9]), new @ model.fit().params.to_numpy())


@pytest.mark.parametrize(
    ("formula", "written"),
    [
        ("y ~ .", "y ~ x1 + x2 + x3 + g + h + k"),
        ("y~.-k-g", "y ~ x1 + x2 + x3 + h"),
        ("np.abs(y) ~ . - h", "np.abs(y) ~ x1 + x2 + x3 + g + k"),
        ("I(y - x1) ~ .", "I(y - x1) ~ x2 + x3 + g + h + k"),
        ("y ~ . + x1:g", "y ~ x1 + x2 + x3 + g + h + k + x1:g"),
        ("y ~ .**2", "y ~ (x1 + x2 + x3 + g + h + k)**2"),
        ("y ~ (. - g - k)^2", "y ~ (x1 + x2 + x3 + h)**2"),
        ("y ~ h * (. - g)", "y ~ h * (x1 + x2 + x3 + h + k)"),
        ("y ~ 1 + x1 + C(k, Sum) + C(g, Treatment('v')):x2", None),
        ("y ~ C(g, levels=['w', 'u', 'v']) + C(k, Poly) + I(x1 > 0)", None),
        ("y ~ center(x1) + standardize(x2, ddof=1):g + I(center(x3)**2)", None),
        ("y ~ bs(x1, 5) + bs(x2, knots=[0.1], degree=2):h", None),
        (
            "y ~ cr(x1, 4, constraints='center') + cc(x2, df=4)"
            " + te(cr(x3, 3), cr(x1, 3), constraints='center')",
            None,
        ),
    ],
)
def test_formulas_expand_as_in_r(mixed, formula, written):
    assert_like_patsy(formula, mixed, written)


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_match_patsy(mixed, seed):
    rng = np.random.default_rng(seed)

    def term(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(["x1", "x2", "g", "h", "C(k)", "np.exp(x3/9)"])
        if rng.random() < 0.15:
            return f"({term(depth - 1)} + {term(0)})**2"
        text = f"{term(depth - 1)} {rng.choice(list('++:*/'))} {term(depth - 1)}"
        return f"({text})" if rng.random() < 0.5 else text

    assert_like_patsy(f"y ~ {term(3)} - {term(1)} + x3", mixed)


def test_a_long_written_sum():
    df = frame(20, 2000)
    names = " + ".join(df.columns[:-1])
    for formula in (f"y ~ {names}", f"y ~ ({names})"):
        close(pm.pfc(formula, df).fit().params, pm.pfc("y ~ .", df).fit().params)
    assert len(pm.pfc(f"y ~ x1:({names})", df).exog_names) == 2001


def test_unusual_column_names(df):
    names = ["900 nm", "Sepal.Length", "yield", "C", "Q", "größe"]
    odd, expected = df.set_axis([*names, "y"], axis=1), pm.pfc("y ~ .", df).fit().params
    for formula in ("y ~ .", "y ~ " + " + ".join(f"`{name}`" for name in names)):
        res = pm.pfc(formula, odd).fit()
        assert list(res.gamma.index) == names
        close(res.params, expected)
    model = pm.pfc("Sepal.Length ~ I(C * Q) + np.abs(`900 nm`) + I(yield + größe) + Q('y')", odd)
    assert model.exog_names[1:] == ["I(C * Q)", "np.abs(900 nm)", "I(yield + größe)", "y"]
    close(model.exog, np.c_[df.x4 * df.x5, df.x1.abs(), df.x3 + df.x6, df.y])
    numbered = df.set_axis(range(7), axis=1)
    res = pm.pfc("`6` ~ . - `0` + `0`", numbered).fit()
    close(res.predict(numbered), pm.pfc("y ~ .", df).fit().fittedvalues)


def test_a_response_from_outside_never_becomes_a_predictor(df):
    values, logged, part = df.y.to_numpy(), np.log(df.y + 9), df.iloc[::2]  # noqa: F841
    for formula in (
        "df.y ~ .",
        'df["y"] ~ .',
        "np.log(df.y + 9) ~ .",
        "values ~ .",
        "logged ~ .",
        "df.y.values ~ .",
    ):
        assert "y" not in pm.pfc(formula, df).exog_names
    close(pm.pfc("df.y ~ .", part).endog, part.y)


def test_variables_and_functions_of_the_caller(df):
    k, z, settings = 3, np.arange(80.0), {"power": 2}  # noqa: F841

    def double(x):
        return 2 * x

    model = pm.pfc(
        "y ~ I(x1 * k) + z + double(x2) + I(x3 ** settings['power']) + x4.map(lambda x1: x1 + k)",
        df,
    )
    close(model.exog, np.c_[3 * df.x1, z, 2 * df.x2, df.x3**2, df.x4 + 3])


def test_what_is_learned_from_the_rows_is_frozen(df):
    res = pm.pfc("y ~ I(x1 - x1.mean()) + I(x2 / np.std(x2)) + bs(x3, 4)", df).fit()
    close(res.predict(df.head(3)), res.fittedvalues.head(3))
    assert np.isfinite(res.predict(df.assign(x3=df.x3 + 50))).all()
    with pytest.raises(ValueError, match="depends on the other rows"):
        pm.pfc("y ~ x1.rank()", df).fit().predict(df.head(3))


def test_small_integers_do_not_overflow(df):
    df["big"] = (np.arange(80) + 40).astype("int8")
    close(pm.pfc("y ~ I(big**12)", df).exog[:, 0], (np.arange(80.0) + 40) ** 12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - idd", "Did you mean 'id'"),
        ("y ~ np.log(x11)", "Did you mean 'x1'"),
        ("yy ~ .", "Did you mean 'y'"),
        ("y ~ . - 1", "always have an intercept"),
        ("y ~ 0 + x1", "always have an intercept"),
        ("y ~ 1", "no predictors"),
        ("y ~ y + x1", "also a predictor"),
        ("y + ~ x2", "lacks a variable"),
        ("y", "response ~ predictors"),
        ("y ~ (x1", "brackets"),
        ("y ~ x1 +", "lacks an operand"),
        ("y ~ x1 x2", "backticks"),
        ("y ~ x1**0.5", "I\\(x"),
        ("y ~ np.log(x1)", "NaN in .* rows"),
    ],
)
def test_bad_formulas(df, formula, message):
    with pytest.raises(ValueError, match=message):
        pm.pfc(formula, df.assign(id=range(80)))


def test_two_columns_with_one_name(df):
    with pytest.raises(ValueError, match="Two columns are named 'x1'"):
        pm.pfc("y ~ .", df.rename(columns={"x2": "x1"}))


@pytest.mark.parametrize(
    "convert",
    [
        lambda df: df.convert_dtypes(),
        lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
        lambda df: df.astype({"x1": "float32", "x2": "float32"}),
        lambda df: df.astype({"g": "category", "h": "string"}),
        lambda df: df.astype({"flag": int}),
        lambda df: df.astype(object),
        lambda df: df.to_dict("list"),
        pl.from_pandas,
        lambda df: pl.from_pandas(df).cast({"g": pl.Enum(["u", "v", "w"]), "h": pl.Categorical}),
    ],
)
def test_any_dtype_gives_the_plain_fit(mixed, convert):
    plain = mixed.assign(
        flag=mixed.x3 > 1, x1=(mixed.x1 * 64).round() / 64, x2=(mixed.x2 * 64).round() / 64
    )
    plain.loc[2, "x1"], plain.loc[4, "g"] = np.nan, None
    formula = "y ~ . + np.abs(x1):h + C(k)"
    expected, res = pm.pfc(formula, plain).fit(), pm.pfc(formula, convert(plain)).fit()
    pd.testing.assert_series_equal(res.params, expected.params, rtol=1e-10)
    close(expected.predict(convert(plain)), expected.predict(plain))
    assert expected.predict(plain).isna().sum() == 2


@pytest.mark.parametrize(
    ("spoil", "shown"),
    [
        (lambda x: x.map("{:.1f}".format).str.replace(".", ","), r"'-?\d+,\d'"),
        (lambda x: x.map(" {:.0f}".format), r"' -?\d+'"),
        (lambda x: x.astype(object).mask(x.index == 9, "n/a"), "'n/a'"),
        (lambda x: x.astype(str).mask(x.index == 9, "n/a"), "'n/a'"),
    ],
)
@pytest.mark.parametrize("column", ["x2", "y"])
def test_numbers_stored_as_text(df, column, spoil, shown):
    with pytest.raises(ValueError, match=rf"'{column}'.*{shown}.*to_numeric"):
        pm.pfc("y ~ .", df.assign(**{column: spoil(df[column])}))


@pytest.mark.parametrize("formula", ["y ~ x1", "y ~ I(x1 * 2)", "y ~ x1:x2"])
def test_text_in_new_data_is_never_read_as_numbers(df, formula):
    with pytest.raises(ValueError, match="'x1' must hold numbers"):
        pm.pfc(formula, df).fit().predict({"x1": "1", "x2": 1})


def test_numeric_text_is_levels_inside_c(df):
    assert pm.pfc("y ~ C(code)", df.assign(code=["1", "2"] * 40)).exog_names[1:] == ["C(code)[T.2]"]


@pytest.mark.parametrize(
    "values",
    [
        [f"row{k}" for k in range(80)],
        pd.Categorical([f"row{k}" for k in range(80)]),
        pd.date_range("2020", periods=80),
        pd.date_range("2020", periods=80).date,
        np.nan,
        None,
    ],
)
def test_identifiers_dates_and_empty_columns_show_the_remedy(df, values):
    with pytest.raises(ValueError, match="'- `odd one`'"):
        pm.pfc("y ~ .", df.assign(**{"odd one": values}))
    assert pm.pfc("y ~ . - `odd one`", df.assign(**{"odd one": values})).fit().nobs == 80


def test_transforms_and_levels_are_learned_after_rows_are_dropped(mixed):
    mixed.loc[0, "x1"], mixed.loc[0, "g"] = np.nan, "a"
    for data in (mixed, mixed.astype({"g": "category"})):
        res = pm.pfc("y ~ center(x1) + center(x2) + g", data).fit()
        pd.testing.assert_series_equal(
            res.params, pm.pfc("y ~ center(x1) + center(x2) + g", mixed.iloc[1:]).fit().params
        )
    with pytest.raises(ValueError, match=r"'g' has the level 'a'"):
        res.predict(mixed.fillna(0))
    with pytest.raises(ValueError, match="'x1' has missing values"):
        pm.pfc("y ~ .", mixed, missing="raise")
    assert pm.pfc("y ~ x1.fillna(0)", mixed).fit().nobs == 60
    assert pm.pfc("y ~ I(x1 > 0)", mixed).fit().nobs == 59


def test_subset_and_per_row_arguments_follow_the_index(df):
    df = df.set_axis([f"r{k}" for k in range(80)])
    weights, mask = pd.Series(np.arange(80) % 3 + 1, df.index), df.x1 > df.x1.median()
    basis = pd.DataFrame({"a": df.y, "b": df.y**2})
    expected = pm.pfc("y ~ .", df[mask], basis[mask], weights=weights[mask]).fit().llf
    for subset in (mask, mask.to_numpy(), mask.iloc[::-1], df.index[mask]):
        close(
            pm.pfc("y ~ .", df, basis.iloc[::-1], weights=weights.iloc[::-1], subset=subset)
            .fit()
            .llf,
            expected,
        )
    with pytest.raises(ValueError, match="index of weights"):
        pm.pfc("y ~ .", df, weights=weights.reset_index(drop=True))


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("y ~ .", lambda high: np.where(high, "hi", "lo")),
        ("y ~ .", lambda high: high),
        ("y ~ .", lambda high: high.astype("boolean")),
        ("y ~ .", lambda high: pd.Categorical(np.where(high, 10, 20), [30, 20, 10])),
        ("y ~ .", lambda high: pd.cut(high * 1.0, [-1, 0.5, 2])),
        ("C(y) ~ .", lambda high: high * 7),
    ],
)
def test_class_responses_keep_their_labels(df, formula, labels):
    df["y"] = labels(df.y > 3)
    res = pm.pfc(formula, df, structure="unstructured").fit()
    assert np.mean(res.predict(df).to_numpy(object) == df.y.to_numpy(object)) > 0.8
    assert set(res.predict_proba(df).columns) == set(df.y)
    close(res.predict_proba(df).sum(axis=1), np.ones(80))
    df.loc[0, "x1"] = np.nan
    assert list(res.predict(df).isna()) == [True] + [False] * 79
