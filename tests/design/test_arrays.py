import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pfcmodels as pm
from tests.helpers import arrays, close

LARGE_FITS = {
    "isotropic": lambda y, x, **k: pm.PFCModel(y, x, structure="isotropic", **k).fit(),
    "diagonal": lambda y, x, **k: pm.PFCModel(y, x, pm.basis.poly(2), 1, "diagonal", **k).fit(),
    "threshold": lambda y, x, **k: pm.PFCModel(y, x, structure="isotropic", **k).fit_regularized(
        "threshold"
    ),
    "curved threshold": lambda y, x, **k: pm.PFCModel(
        y, x, pm.basis.poly(2), structure="isotropic", **k
    ).fit_regularized("threshold"),
    "bayes": lambda y, x, **k: pm.PFCModel(y, x, structure="isotropic", **k).fit_regularized(
        "bayes"
    ),
}


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "model", [pm.PFCModel, pm.OLSModel, pm.LassoModel, pm.LADModel, pm.GPFCModel]
)
def test_missing_values_in_arrays_are_errors_unless_dropped(model):
    y, x = arrays()
    x[3, 1] = np.nan
    with pytest.raises(ValueError, match=r"'x2' has missing.*drop"):
        model(y, x)
    y[5] = np.nan
    res = model(y, np.ma.masked_invalid(x), missing="drop").fit()
    assert res.ndropped == 2
    close(res.params, model(np.delete(y, [3, 5]), np.delete(x, [3, 5], axis=0)).fit().params)


def test_mismatched_rows_are_errors(df):
    with pytest.raises(ValueError, match="different indexes"):
        pm.PFCModel(df.y.iloc[::-1], df.drop(columns="y"))
    with pytest.raises(ValueError, match="79 rows"):
        pm.PFCModel(df.y.to_numpy()[1:], df.to_numpy())
    with pytest.raises(ValueError, match="constant"):
        pm.PFCModel(np.ones(80), df)
    with pytest.raises(ValueError, match="5 columns"):
        pm.PFCModel(*arrays()).fit().predict(np.ones((3, 5)))


def test_frames_and_lists_give_labelled_results(df):
    x = df.drop(columns="y")
    res = pm.PFCModel(df.y, x).fit()
    pd.testing.assert_series_equal(res.params, pm.pfc("y ~ .", df).fit().params)
    pd.testing.assert_series_equal(
        res.params, pm.PFCModel(list(df.y), x.to_numpy().tolist()).fit().params
    )
    close(res.predict(x.iloc[:, ::-1]), res.fittedvalues)


def test_later_changes_to_the_frame_do_not_reach_the_results():
    df = pd.DataFrame(np.column_stack(arrays(2000)[::-1]), columns=[*"abcdef", "y"])
    expected = pm.pfc("y ~ .", df, structure="isotropic").fit().bse
    res = pm.pfc("y ~ .", df, structure="isotropic").fit()
    df.iloc[:500] = 0.0
    close(res.bse, expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", LARGE_FITS)
@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        np.asfortranarray,
        np.int64,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    ],
)
def test_every_layout_gives_the_dense_fit(convert, name, weighted):
    y, x = arrays(300, 400)
    x = np.where(np.abs(x) > 3, x.round(), 0)
    x[:, 0], x[:, 1], x[:, 2] = 0, 5, x[:, 2] + 1e9
    weights = np.arange(300) % 3 + 1 if weighted else None
    expected, res = (LARGE_FITS[name](y, own, weights=weights) for own in (x - x[0], convert(x)))
    close(res.gamma, expected.gamma)
    close(res.llf, expected.llf)
    close(res.predict(convert(x[:9])), expected.predict(x[:9] - x[0]), 1e-6)
    assert list(res.constant) == list(expected.constant)


@pytest.mark.parametrize("name", ["isotropic", "diagonal", "threshold", "bayes"])
def test_sparse_predictors_are_never_densified(name):
    rng = np.random.default_rng(0)
    n, p = 4000, 20_000
    x = sparse.csr_array(
        (rng.random(80_000), (rng.integers(n, size=80_000), rng.integers(p, size=80_000))), (n, p)
    )
    y = rng.normal(size=n)
    assert peak_bytes(lambda: LARGE_FITS[name](y, x).summary() and None) < 0.1 * 8 * n * p


@pytest.mark.parametrize("name", ["isotropic", "diagonal"])
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 100), ("float64", 0), ("float64", 1e8)])
@pytest.mark.parametrize("shape", [(500, 8000), (8000, 500)])
def test_memory_mapped_arrays_are_not_copied(tmp_path, shape, dtype, offset, name):
    y, x = arrays(*shape)
    np.save(tmp_path / "x.npy", (x + offset).astype(dtype))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert peak_bytes(lambda: LARGE_FITS[name](y, mapped).params) < 0.1 * x.nbytes
    exact = LARGE_FITS[name](y, mapped.astype(float) - offset)
    close(LARGE_FITS[name](y, mapped).params.iloc[1:], exact.params.iloc[1:], 1e-8)
