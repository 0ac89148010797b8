"""Weights, counts, groups and covariates, as they are read."""

import pickle
from dataclasses import fields, replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from scipy import sparse

from pfcmodels.design import RowOptions, read_arrays, reject_not_finite
from tests.design.cases import encode, mixed_frame, read
from tests.helpers import close

D = mixed_frame()[["y", "x", "z", "g", "k"]].assign(
    w=np.linspace(0.5, 3, 60), site=np.repeat(list("fedcba"), 10)
)
X = D[["x", "z"]].to_numpy()
NAMED = {"weights": "w", "freq_weights": "k", "groups": "site"}
ADJUSTED = np.c_[X, D.g == "v", D.g == "w", D.w]


def from_arrays(y, x, missing="drop", **options):
    return read_arrays(y, x, RowOptions(missing, **options))


def as_values(data):
    return {option: data[column].to_numpy() for option, column in NAMED.items()}


READERS = {
    "formula": lambda d: read("y ~ . - g", d, **NAMED),
    "polars": lambda d: read("y ~ . - g", pl.from_pandas(d), **NAMED),
    "series": lambda d: read("y ~ x + z", d, **{k: d[v].iloc[::-1] for k, v in NAMED.items()}),
    "frame": lambda d: from_arrays(d.y, d.drop(columns=["y", "g"]), **NAMED),
    "array": lambda d: from_arrays(d.y, X, **as_values(d)),
    "dask formula": lambda d: read("y ~ . - g", dd.from_pandas(d, 3), **NAMED),
    "dask frame": lambda d: from_arrays(
        d.y, dd.from_pandas(d.drop(columns=["y", "g"]), 3), **NAMED
    ),
    "dask array": lambda d: from_arrays(d.y, da.from_array(X, 25), **as_values(d)),
}


@pytest.mark.parametrize("reader", READERS)
def test_per_row_options_through_every_reader(reader):
    data = D.astype({"k": float})
    data.loc[1, "w"] = data.loc[2, "k"] = data.loc[3, "site"] = np.nan
    data.loc[4, "w"] = data.loc[10:19, "k"] = 0
    data.loc[4, "y"] = np.nan
    sample, kept = READERS[reader](data), data.drop([1, 2, 3, 4, *range(10, 20)])
    assert (sample.schema.dropped, list(sample.index)) == (3, list(kept.index))
    x = np.vstack(sample.x.map(np.asarray)) if "dask" in reader else sample.x
    close(np.c_[x, sample.weights, sample.counts], kept[["x", "z", "w", "k"]])
    assert list(sample.groups) == ["abcdf".index(site) for site in kept.site]
    by_name = reader not in ("series", "array", "dask array")
    assert sample.schema.row_options == (NAMED if by_name else dict.fromkeys(NAMED))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["a", np.nan] * 30}, "'groups' has missing"),
        ({"freq_weights": D.k.mask(D.index == 2)}, "'freq_weights' has missing"),
        ({"adjust": D.w.mask(D.index == 2)}, "'w' has missing"),
        ({"groups": ["a"] * 60}, "at least 2 groups"),
        ({"groups": D.site, "weights": D.site == "a"}, "at least 2 groups"),
        ({"groups": X}, "one value per row"),
        ({"freq_weights": -D.k}, "freq_weights must be finite and ≥ 0"),
        ({"groups": "site"}, "no column 'site'"),
        ({"adjust": X[1:]}, "adjust needs a value for each of the 60 rows"),
        ({"adjust": D.w.rename("x1")}, "'x1' is both a predictor and a covariate"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        from_arrays(D.y, X, "raise", **options)


def test_transforms_learn_with_weights_of_any_scale_and_counts():
    formula = "y ~ scale(x) + bs(z, 5) + poly(x, 2) + I(x > x.median()) + I(z / z.std())"
    expected = read(formula, D.loc[D.index.repeat(D.k)], weights="w").x
    for scale in (1, 1e-200, 3e7):
        sample = read(formula, D, weights=D.w * scale, freq_weights="k")
        close(sample.x[D.index.repeat(D.k)], expected, 1e-7)
    close(read(formula, D, weights=np.full(60, 0.1)).x, read(formula, D).x)
    centred = read("y ~ center(x) + I(x - x.mean())", D, weights="w", freq_weights="k").x
    close(centred, np.c_[D.x, D.x] - np.average(D.x, weights=D.w * D.k))


@pytest.mark.parametrize(
    "adjust", ["g + w", "~ w + g", ["g", "w"], D[["g", "w"]].iloc[::-1], {"g": list(D.g), "w": D.w}]
)
def test_covariates_leave_the_dot_and_come_last(adjust):
    data = D.drop(columns=["k", "site"])
    for sample in (
        read("y ~ .", data, adjust=adjust),
        from_arrays(data.y, data.drop(columns="y"), adjust=adjust),
    ):
        schema = sample.schema
        assert (schema.width, list(schema.names)) == (2, ["x", "z"])
        assert list(schema.covariate_names) == ["g[T.v]", "g[T.w]", "w"]
        assert list(schema.param_names) == ["Intercept", "x", "z", *schema.covariate_names]
        close(sample.x, ADJUSTED)
        close(encode(sample, data.head(5)), ADJUSTED[:5])
        close(encode(sample, data.iloc[7]), ADJUSTED[[7]])
        close(encode(sample, data[["x", "z"]], data.iloc[::-1]), ADJUSTED)
        close(encode(sample, X, pl.from_pandas(data)), ADJUSTED)
        for new in (X, data.drop(columns="w")):
            with pytest.raises(ValueError, match=r"no column 'w'.*adjust="):
                encode(sample, new)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_covariates_beside_a_matrix(kind):
    w = D[["w", "k"]].to_numpy()
    w[5, 1] = np.nan
    sample = from_arrays(D.y, kind(X), adjust=w)
    new, one = encode(sample, kind(X), w), encode(sample, X[0], w[0])
    assert sparse.issparse(sample.x) == sparse.issparse(new) == (kind is sparse.csr_array)
    assert list(sample.schema.param_names) == ["Intercept", "x1", "x2", "adjust1", "adjust2"]
    close(sparse.csr_array(sample.x).toarray(), np.delete(np.c_[X, w], 5, axis=0))
    close(sparse.csr_array(new).toarray(), np.c_[X, w])
    close(one, np.c_[X, w][:1])
    with pytest.raises(ValueError, match="must hold the covariates"):
        encode(sample, X, w[:, 0])
    with pytest.raises(ValueError, match="'adjust2' holds inf"):
        reject_not_finite(encode(sample, X[0], [1, np.inf]), sample.schema)


def test_covariates_are_learned_on_the_rows_in_use():
    data = D.assign(x=D.x.mask(D.g == "w"), w=D.w.mask(D.index == 0))
    sample = read("y ~ x", data, adjust="g + center(w)", subset=D.k > 2)
    kept = data[D.k > 2].dropna()
    close(sample.x, np.c_[kept.x, kept.g == "v", kept.w - kept.w.mean()])
    close(read("y ~ x", data, adjust=data.g, subset=kept.index).x, sample.x[:, :2])


@pytest.mark.parametrize(
    ("formula", "adjust", "message"),
    [
        ("y ~ . + w", "w", "'w' is both a predictor and a covariate"),
        ("y ~ x + g", "C(g)", "both a predictor and a covariate"),
        ("y ~ x:w", "w:x", "both a predictor and a covariate"),
        ("y ~ x + w", D.w, "both a predictor and a covariate"),
        ("y ~ x", "y", "also a covariate"),
        ("y ~ x", ". - y", "dot has no meaning"),
        ("y ~ x", "y ~ w", "must name its terms"),
        ("y ~ x", ["sitee"], "Did you mean 'site'"),
    ],
)
def test_bad_covariates(formula, adjust, message):
    with pytest.raises(ValueError, match=message):
        read(formula, D, adjust=adjust)


def test_covariates_need_memory():
    with pytest.raises(ValueError, match=r"adjust.*in memory"):
        read("y ~ x", dd.from_pandas(D, 2), adjust="w")


def test_term_positions_are_those_of_patsy():
    right, adjust = "x + bs(z, 4) + g:site + x:g", "C(k) + w"
    found = read(f"y ~ {right}", D, adjust=adjust).schema.term_positions()
    first, second = (patsy.dmatrix(own, D).design_info for own in (right, adjust))
    expected = {
        term: list(range(place.start + shift, place.stop + shift))
        for info, shift in ((first, 0), (second, len(first.column_names) - 1))
        for term, place in list(info.term_name_slices.items())[1:]
    }
    assert {term: list(own) for term, own in found.items()} == expected
    assert from_arrays(D.y, X).schema.term_positions() == {"x1": [1], "x2": [2]}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda d: dd.from_pandas(d, 3)])
def test_a_column_is_read_for_the_rows_in_use(convert):
    sample = read("y ~ x", convert(D.assign(y=D.y.mask(D.k == 1))))
    assert list(replace(sample, basis_columns=X).column("site")) == list(D.site[D.k != 1])
    with pytest.raises(ValueError, match="no column 'sitee'"):
        sample.column("sitee")


def test_the_frame_is_not_part_of_a_saved_sample():
    sample = read("y ~ x", D.assign(note="confidential"))
    assert b"confidential" not in pickle.dumps(sample)
    rebuilt = type(sample)(*(getattr(sample, own.name) for own in fields(sample)))
    for own in (rebuilt, pickle.loads(pickle.dumps(sample)), from_arrays(D.y, X)):
        with pytest.raises(ValueError, match="holds no frame"):
            own.column("site")
