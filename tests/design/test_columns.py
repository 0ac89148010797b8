"""Columns, headers and subsets as users bring them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pfcmodels as pm
from tests.design.cases import encode, mixed_frame, read
from tests.helpers import arrays, close

D = mixed_frame()


@pytest.mark.parametrize("dtype", [int, float, "Int64"])
def test_a_column_of_0_and_1_is_a_mask(dtype):
    for subset in (D.b1.astype(dtype), D.b1.astype(dtype).iloc[::-1], list(D.b1 * 1)):
        assert list(read("y ~ x", D, subset=subset).index) == list(D.index[D.b1])


def test_repeated_labels_select_each_row_once():
    data = D.set_axis(np.arange(60) % 2)
    close(read("y ~ x", data, subset=data.index).y, D.y)
    data = D.set_axis(D.g)
    close(read("y ~ x", data, subset=data.index[D.g != "u"]).y, D.y[D.g != "u"])


@pytest.mark.parametrize("levels", [["w", "u", "v"], [30, 10, 20]])
def test_arrow_dictionaries_are_categories(levels):
    import pyarrow as pa

    data = D[["y", "x"]].assign(g=pd.Categorical.from_codes(D.k % 3, levels))
    data.loc[4, "g"] = np.nan
    arrow = pa.Table.from_pandas(data).to_pandas(types_mapper=pd.ArrowDtype)
    sample, expected = read("y ~ .", arrow), read("y ~ .", data)
    assert list(sample.schema.names) == [f"g[T.{levels[1]}]", f"g[T.{levels[2]}]", "x"]
    close(encode(sample, arrow), encode(expected, data))
    assert read("g ~ .", arrow).schema.classes == tuple(levels)


def test_numbered_columns_are_not_taken_for_the_intercept():
    data = D[["y", "x", "z", "k"]].set_axis(["y", 1, 2, 0], axis=1)
    for formula in ("y ~ 1 + 2", "y ~ . - 0", "y ~ . - 1"):
        with pytest.raises(ValueError, match=r"`[01]`"):
            read(formula, data)
    assert list(read("y ~ `1` + 2", data).schema.names) == ["1", "2"]
    assert list(read("y ~ 1 + `2`", data).schema.names) == ["2"]


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "", "...1"])
def test_a_saved_row_index_under_the_dot_is_an_error(name):
    data = D.assign(**{name: np.arange(60)})
    with pytest.raises(ValueError, match=f"row index.*'- `?{name}"):
        read("y ~ .", data)
    assert name not in read(f"y ~ . - `{name}`", data).schema.names
    assert name in read(f"y ~ . + `{name}`", data).schema.names
    assert name in read("y ~ .", D.assign(**{name: D.x + 1})).schema.names


@pytest.mark.parametrize("new", [[1100, 1102], ["1100", "1102"], ["1100.00", "1102.00"]])
def test_headers_that_are_the_same_number_match(new):
    data = D[["y", "x", "z"]].set_axis(["y", 1100.0, 1102.0], axis=1)
    sample = read("y ~ . + np.exp(`1100.0`)", data)
    close(encode(sample, D[["z", "x"]].set_axis(new[::-1], axis=1)), sample.x)
    with pytest.raises(ValueError, match=r"no column '1102\.0'"):
        encode(sample, D[["x"]].set_axis(new[:1], axis=1))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.dok_array, sparse.dok_matrix])
def test_sparse_rows_and_dictionaries_of_keys(kind):
    y, x = arrays()
    res, expected = (pm.PFCModel(y, own, structure="isotropic").fit() for own in (kind(x), x))
    close(res.predict(kind(x)), expected.predict(x))
    close(res.predict(kind(x)[0]), expected.predict(x[:1]))
