"""What code inside a formula means, at the fit and on new rows."""

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from scipy import stats

import pfcmodels as pm
from pfcmodels.design.formula.safety import require_safe
from pfcmodels.design.table import Table
from pfcmodels.io.archive import restore
from tests.design.cases import encode, mixed_frame, read
from tests.helpers import close

D = mixed_frame()
K, B1, B2 = D.k * 1.0, D.b1 * 1.0, D.b2 * 1.0


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", K**2),
        ("I(2 * k^2 + 1)", 2 * K**2 + 1),
        ("I(-k^2)", -(K**2)),
        ("I(k^-1)", 1 / K),
        ("I(x^2^2)", D.x**4),
        ("I(b1 + b2)", B1 + B2),
        ("I(b1 - b2)", B1 - B2),
        ("I(-b1)", -B1),
        ("np.add(b1, b2)", B1 + B2),
        ("b1.add(b2)", B1 + B2),
        ("np.exp(b1)", np.exp(B1)),
        ("I((x > 0) + (z > 0))", (D.x > 0) * 1 + (D.z > 0)),
        ("I((k & 1) * x)", K % 2 * D.x),
        ("I(k & 1 == 1)", K % 2),
        ("I(x * ~b1)", D.x * (1 - B1)),
        ("I(x > 0 & z < 0 | k == 1)", ((D.x > 0) & (D.z < 0)) | (D.k == 1)),
        ("I(!x > 0)", D.x <= 0),
        ("I(k != 2)", D.k != 2),
        ("log10(k)", np.log10(K)),
        ("log2(k)", np.log2(K)),
        ("log(k, 3)", np.log(K) / np.log(3)),
        ("ifelse(is.na(x), 0, pmax(x, z))", np.maximum(D.x, D.z)),
        ("I((x - mean(x)) / sd(x))", (D.x - D.x.mean()) / D.x.std()),
    ],
)
def test_operators_and_functions(term, expected):
    sample = read(f"y ~ {term}", D)
    close(sample.x[:, 0], expected, 1e-14)
    close(encode(sample, D.head(9))[:, 0], expected[:9], 1e-14)


@pytest.mark.parametrize(
    "term",
    [
        "np.power(k, 3)",
        "I(np.square(k) * k)",
        "k.pow(3)",
        "I(k * k * k)",
        "I(k.map(np.square).map(np.square) / k)",
        "cube(k)",
        "np.exp(log_cube(k))",
        "I(k.max() ** 3 * (k / k.max()) ** 3)",
    ],
)
def test_integers_never_wrap_around(term):
    names = {"cube": lambda v: v**3, "log_cube": lambda v: np.log(v**3)}
    large = D.assign(k=D.k * 10**9)
    close(read(f"y ~ {term}", large, names=names).x[:, 0], (K * 1e9) ** 3, 1e-12)
    close(encode(read(f"y ~ {term}", D, names=names), large)[:, 0], (K * 1e9) ** 3, 1e-12)


def test_integers_stay_exact_where_floats_would_not():
    ids = D.assign(k=D.k + 2**60)
    close(read("y ~ I((k + 1) % 2)", ids).x[:, 0], (K + 1) % 2)
    digits = {"digits": lambda v: v.astype(str).str.len()}
    close(read("y ~ digits(k * 5)", D, names=digits).x[:, 0], 1 + (K > 1))
    expected = patsy.dmatrix("C(k * 2)", D).design_info.column_names
    assert list(read("y ~ C(k * 2)", D).schema.param_names) == expected


def test_unsigned_integers_beyond_the_signed_range():
    data = D.assign(u=D.k.astype("uint64") * 2**60 + 2**62)
    u = K * 2.0**60 + 2.0**62
    close(
        read("y ~ u + np.log(u) + I(u + u)", data).x / [1e19, 40, 1e19],
        np.c_[u / 1e19, np.log(u) / 40, u / 5e18],
    )
    close(read("u ~ x", data).y, u)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | k", "groups=.*adjust="),
        ("y ~ x + (1 | k)", "groups=.*adjust="),
        ("y ~ x + (0 + z || k)", "groups=.*adjust="),
        ("y ~ I(b1 & x > 0)", "brackets around"),
        ("y ~ I(k %% 2)", "Write %"),
        ("y ~ poly(b1, 2)", "distinct values"),
        ("y ~ C(g, [[1], [0]])", "one row for each"),
    ],
)
def test_what_has_no_one_meaning_is_an_error(formula, message):
    with pytest.raises(ValueError, match=message):
        read(formula, D)


# From R 4.2.2: predict(term, c(-1, 3.3, 15)) for the x of the test.
FROM_R = {
    "poly(x, 3)": [
        [-0.544353635, 0.9264863292, -1.572035963],
        [-0.1698383341, -0.1255611406, 0.3254351191],
        [0.8491916706, 1.458739175, 2.959369757],
    ],
    "poly(x, degree=2, raw=TRUE)": [[-1, 1], [3.3, 10.89], [15, 225]],
    "ns(x, 3)": [
        [0.146904439, -0.363870995, 0.216966556],
        [-0.09182924416, 0.5949606877, -0.3546255941],
        [-0.6482140135, 0.451730095, 1.196483919],
    ],
    "ns(x, knots=c(2, 6), Boundary.knots=c(1, 10), intercept=TRUE)": [
        [-1.244135406, -0.3914875913, 1.174462774, -0.7829751826],
        [0.6071654625, 0.1377453742, 0.1747643984, -0.1107882447],
        [0, -1.482142857, 0.6964285714, 1.785714286],
    ],
    "ns(x, 1)": [[-0.08543597078], [0.1971599326], [0.9660836695]],
    "scale(x)": [[-1.633060905], [-0.5095150024], [2.547575012]],
    "scale(x, center=FALSE)": [[-0.1486223396], [0.4904537207], [2.229335094]],
}


@pytest.mark.parametrize("term", FROM_R)
def test_transforms_give_the_columns_of_r(term):
    data = {"x": [0.3, 1.7, 2.2, 2.9, 4.1, 5.6, 6.0, 7.4, 9.8, 12.5], "y": range(10)}
    close(encode(read(f"y ~ {term}", data), {"x": [-1, 3.3, 15]}), FROM_R[term])


def test_factor_and_the_names_of_the_caller():
    for term in ("factor(k)", "as.factor(k)"):
        close(read(f"y ~ {term}", D).x, read("y ~ C(k)", D).x)
    close(read("y ~ factor(g, c('w', 'u', 'v'))", D).x, np.c_[D.g == "u", D.g == "v"])
    close(read("y ~ scale(x)", D, names={"scale": lambda v: 2 * v}).x[:, 0], 2 * D.x)
    close(read("y ~ I(x * factor)", D, names={"factor": 2}).x[:, 0], 2 * D.x)
    close(read("y ~ poly(x, 2)", D, names={"poly": pm.basis.poly}).x, read("y ~ poly(x, 2)", D).x)


@pytest.mark.parametrize(
    "term",
    [
        "C(g, [[1, 0], [0, 1], [-1, -1]])",
        "C(g, np.array([[1.0], [0], [-2]]))",
        "C(data=g, contrast=Sum)",
        "bs(x=z, df=4)",
        "center(x=z)",
        "C(wide, Treatment(2))",
        "C(g, Treatment(2), levels=['u', 'none', 'v', 'w'])",
        "C(wide, [[1, 0], [5, 5], [0, 1], [-1, -1]])",
    ],
)
def test_arguments_mean_what_they_do_in_patsy(term):
    data = D.assign(wide=pd.Categorical(D.g, ["u", "none", "v", "w"]))
    expected = patsy.dmatrix(term, data, return_type="dataframe").iloc[:, 1:]
    expected, sample = expected.loc[:, expected.any()], read(f"y ~ {term}", data)
    assert list(sample.schema.names) == list(expected.columns)
    close(encode(sample, data.head(20)), expected.head(20))


@pytest.mark.parametrize(
    "term",
    [
        "x.fillna(x.groupby(g).transform('mean'))",
        "x.clip(upper=x.groupby(g).transform('max'))",
        "x.ffill()",
        "x.rank()",
        "np.cumsum(x)",
        "pd.cut(x, 3)",
        "pd.qcut(x, 3)",
        "I(x * np.arange(len(x)))",
        "np.arange(len(x))",
        "demeaned(x)",
        "trimmed(x)",
        "guarded(x)",
        "x.pipe(lambda v: v - v.min())",
    ],
)
def test_terms_that_use_other_rows_fit_but_do_not_predict(term):
    def guarded(v):
        return v - v.mean() if isinstance(v, pd.Series) else v

    names = {
        "demeaned": lambda v: v - v.mean(),
        "trimmed": lambda v: v.clip(upper=v.quantile(0.99)),
        "guarded": guarded,
    }
    sample = read(f"y ~ {term}", D, names=names)
    with pytest.raises(ValueError, match="depends on the other rows"):
        encode(sample, D)


def test_statistics_are_frozen_whatever_their_form():
    data = D.assign(k=K.mask(D.index == 3), g=D.g.mask(D.index == 4), o=D.g.astype("category"))
    right = "k.fillna(k.mode()[0]) + C(g.fillna(g.mode()[0])) + o.cat.codes"
    sample = read(f"y ~ {right} + o.map(x.groupby(o).mean()).astype(float)", data)
    new = {"k": [np.nan, 99, 99], "g": [None, "u", "u"], "o": ["w"] * 3, "x": [5, 6, 7]}
    mode, mean = data.g.mode()[0], D.x[D.g == "w"].mean()
    close(encode(sample, new)[0], [mode == "v", mode == "w", data.k.mode()[0], 2, mean])


def test_a_function_of_the_user_gets_rows_together_only_if_that_is_proved_harmless():
    sizes = []

    def plain(v):
        return np.where(v > 0, np.log1p(v.abs()), 2 * v)

    def opaque(v):
        sizes.append(len(v))
        return np.nan_to_num(np.asarray(v), nan=0) if len(v) < 61 else np.zeros(len(v))

    names = {"plain": plain, "opaque": opaque, "stats": stats}
    sample = read("y ~ plain(x) + stats.norm.cdf(x) + opaque(x)", D, names=names)
    factors = sample.schema.encoder.factors.values()
    assert [factor.expression.one_by_one for factor in factors] == [False, False, True]
    sizes.clear()
    new = mixed_frame(100, 1)
    close(encode(sample, new), np.c_[plain(new.x), stats.norm.cdf(new.x), new.x])
    assert set(sizes) == {1}


@pytest.mark.parametrize(
    "term",
    [
        "I((x - x.mean())**2)",
        "I(x / x.std() + np.std(z) + np.nanvar(z) + sd(z))",
        "I(x - x.median() + np.percentile(z, 30) + x.quantile(0.9))",
        "I(x - x.sum() / len(x) + x.size + x.max())",
        "I(x - x[g == 'u'].mean() + x.skew() + k.mode()[0])",
        "I(x - x.groupby(g).transform('mean'))",
        "g.map(x.groupby(g).mean())",
        "pd.cut(x, x.quantile([0, 0.3, 1]), include_lowest=True)",
        "x.rank()",
        "poly(x, 3) + ns(z, 4) + scale(x) + bs(x, 6)",
        "standardize(x) + cr(z, 3, constraints='center')",
    ],
)
def test_counts_are_repeated_rows(term):
    copies = D.index.repeat(D.k)
    counted = read(f"y ~ {term}", D, freq_weights="k")
    close(counted.x[copies], read(f"y ~ {term}", D.loc[copies]).x, 1e-11)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_lookup_keeps_only_the_fitted_levels(kind):
    names = {"lookup": kind({"u": 1.5, "v": 2.5, "secret": 9.0})}
    sample = read("y ~ g.map(lookup).fillna(0)", D, names=names)
    close(encode(sample, {"g": ["w", "v", "u"]})[:, 0], [0, 2.5, 1.5])
    (factor,) = sample.schema.encoder.factors.values()
    assert "secret" not in repr(factor.expression.constants)
    require_safe(factor.expression)
    with pytest.raises(ValueError, match="'secret' is not among those of the fit"):
        encode(sample, {"g": "secret"})


def test_a_polars_series_of_the_caller_gives_its_own_values():
    data = pl.from_pandas(D[["y", "x", "z"]])
    sample = read("yy ~ . + d['x']:z", data, names={"yy": data["y"] * 100, "d": data})
    close(sample.y, D.y * 100)
    close(encode(sample, D.head(3)), np.c_[D.x, D.z, D.x * D.z][:3])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("I(Q('k') ** 30)", K**30),
        ("(Q('k') * 2).astype(str).str.len()", (K * 2).astype(str).str.len()),
        ("I(Q('k') ^ 2)", D.k ^ 2),
        ("I(Q('b1') + Q('b2') * Q('b2'))", D.b1 | D.b2),
    ],
)
def test_version_1_code_keeps_its_values(code, expected):
    fields = {"name": "term", "code": code, "variables": ["tuple"], "constants": ["dict"]}
    expression = restore(1, ["object", "Expression", fields | {"modules": ["dict"]}], {})
    require_safe(expression)
    close(expression.evaluate(Table(D)), expected, 1e-14)
