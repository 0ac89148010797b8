import os
import pickle
import signal
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.model_selection import ShuffleSplit

import pfcmodels as pm
from tests.helpers import FITS, arrays, close, frame

FORMULA = "y ~ . - id + np.abs(x1):g"
DISTRIBUTED = {
    name: FITS[name] for name in ("isotropic", "diagonal", "unstructured", "threshold", "bayes")
}
DISTRIBUTED["curved threshold"] = lambda f, df, **k: pm.pfc(
    f, df, pm.basis.slices(4), 2, "diagonal", **k
).fit_regularized()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as own:
        yield own


@pytest.fixture(scope="module")
def table():
    df = frame(600).assign(
        id=range(600), g=np.repeat(["u", "v", "w"], 200), w=np.arange(600) % 3, flat=2.5
    )
    df.loc[5, "y"] = df.loc[[7, 333], "x3"] = np.nan
    df.loc[7, "g"] = "a level of dropped rows"
    return df.assign(x2=df.x2 + 1e4)


def parquet(df, cuts, folder):
    for k, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(df)], strict=True)):
        df.iloc[start:stop].to_parquet(folder / f"part.{k}.parquet")
    return dd.read_parquet(folder)


def assert_same(res, expected):
    assert (res.nobs, res.ndropped) == (expected.nobs, expected.ndropped)
    assert res.params.index.equals(expected.params.index)
    for name in ("gamma", "beta", "directions", "delta", "llf", "params", "rsquared"):
        close(getattr(res, name), getattr(expected, name), 1e-10)


@pytest.mark.parametrize("cuts", [[], [0, 1, 250, 250, 599]], ids=["one", "ragged"])
@pytest.mark.parametrize("name", DISTRIBUTED)
def test_any_partitioning_gives_the_in_memory_fit(client, table, tmp_path, name, cuts):
    fit = DISTRIBUTED[name]
    assert_same(
        fit(FORMULA, parquet(table, cuts, tmp_path), weights="w"), fit(FORMULA, table, weights="w")
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"cv": 4, "seed": 3}, {"cv": ShuffleSplit(3, train_size=0.6, random_state=0)}],
    ids=["default", "other folds", "overlapping"],
)
@pytest.mark.parametrize("model", [pm.ridge, pm.lasso, partial(pm.pfc, structure="shrunk")])
def test_tuned_fits_equal_those_in_memory(client, table, tmp_path, model, options):
    ddf = parquet(table, [0, 1, *range(50, 600, 55)], tmp_path)
    res, expected = (model(FORMULA, own, weights="w").fit(**options) for own in (ddf, table))
    close(res.cv_curve, expected.cv_curve, 1e-9)
    close(res.params, expected.params, 1e-9)
    assert "x1" in res.summary().as_text()


@pytest.mark.parametrize("model", [pm.RidgeModel, partial(pm.PFCModel, structure="shrunk")])
def test_collinear_partitions_are_tuned_in_one_pass(model):
    y, x = arrays(12_000)
    x, reads = np.c_[x, x[:, 0] - x[:, 1]], []
    lazy = da.from_array(x, (1000, -1)).map_blocks(lambda b: reads.append(1) or b, meta=x[:0])
    with dask.config.set(scheduler="sync"):
        params = model(y, lazy).fit().params
    assert len(reads) == 12
    close(params, model(y, x).fit().params, 1e-7)


def test_a_large_offset_in_y_does_not_pass_for_a_basis_that_spans_it(client):
    df = frame().assign(y=lambda rows: rows.y + 1e13)
    fits = (
        pm.pfc("y ~ .", data, pm.basis.slices(3), None, "isotropic").fit()
        for data in (dd.from_pandas(df, 3), df)
    )
    close(*(fit.params.iloc[1:] for fit in fits))


def test_predictions_are_lazy(client, table, tmp_path):
    rows = table.drop(7)
    ddf = parquet(rows, [100, 100, 400], tmp_path)
    res, expected = (pm.pfc("g ~ . - id", data, structure="diagonal").fit() for data in (ddf, rows))
    for name in ("predict", "predict_proba", "transform"):
        lazy = getattr(res, name)(ddf)
        assert isinstance(lazy, dd.Series | dd.DataFrame)
        got, wanted = pd.DataFrame(lazy.compute()), pd.DataFrame(getattr(expected, name)(rows))
        pd.testing.assert_frame_equal(got, wanted, check_dtype=False, check_column_type=False)
    assert isinstance(res.predict(), dd.Series)
    assert pickle.loads(pickle.dumps(res)).summary().as_text() == res.summary().as_text()


def test_arrays_and_frames_as_exog(client):
    y, x = arrays(300)
    x[11, 2] = np.nan
    expected, lazy = (
        pm.PFCModel(y, x, structure="isotropic", missing="drop").fit(),
        da.from_array(x, ((100, 0, 200), (2, 4))),
    )
    res = pm.PFCModel(da.from_array(y, 70), lazy, structure="isotropic", missing="drop").fit()
    assert_same(res, expected)
    close(res.predict(lazy).compute(), expected.predict(x))
    close(res.transform(lazy).compute(), expected.transform(x))
    ddf = dd.from_pandas(pd.DataFrame(x, columns=expected.mu.index).assign(y=y), 4)
    assert_same(
        pm.PFCModel(ddf.y, ddf.drop(columns="y"), structure="isotropic", missing="drop").fit(),
        expected,
    )
    for exog in (lazy, ddf.drop(columns="y")):
        with pytest.raises(ValueError, match="'x3' has missing"):
            pm.PFCModel(y, exog)


@pytest.mark.parametrize(
    "work",
    [
        lambda ddf: pm.ols("y ~ .", ddf),
        lambda ddf: pm.lad("y ~ .", ddf),
        lambda ddf: pm.compare("y ~ .", ddf),
        lambda ddf: pm.pfc("y ~ center(x1)", ddf),
        lambda ddf: pm.pfc("y ~ x1.rank()", ddf),
        lambda ddf: pm.pfc("y ~ x1.fillna(x1.mode()[0])", ddf),
        lambda ddf: pm.pfc("y ~ .", ddf, structure="factor"),
        lambda ddf: pm.pfc("y ~ .", ddf).fit_auto(),
        lambda ddf: pm.pfc("y ~ .", ddf).fit().bootstrap(),
        lambda ddf: pm.pfc("y ~ .", ddf).fit().get_prediction(ddf),
        lambda ddf: pm.pfc("y ~ .", frame()).fit().get_prediction(ddf),
    ],
)
def test_what_needs_memory_says_so(client, work):
    with pytest.raises(ValueError, match=r"in memory.*compute"):
        work(dd.from_pandas(frame(), 3))


def test_rows_that_come_back_in_another_order_are_an_error(client):
    ddf = dd.from_pandas(frame(), 2)
    with pytest.raises(ValueError, match="another order"):
        pm.pfc("y ~ .", ddf.map_partitions(lambda part: part.sample(frac=1), meta=ddf.head(0)))


@pytest.mark.parametrize("method", ["p2p", "disk"])
@pytest.mark.parametrize("reorder", ["shuffle", "set_index"])
def test_values_given_apart_from_a_shuffled_frame(client, reorder, method):
    df = frame(400).assign(key=np.arange(400) % 7, w=np.arange(400) % 3 + 1)
    names = list(df.columns[:6])
    with dask.config.set({"dataframe.shuffle.method": method}):
        ddf = getattr(dd.from_pandas(df, 4), reorder)("key")
        for work in (
            lambda: pm.PFCModel(ddf.y, ddf[names]),
            lambda: pm.PFCModel(ddf.y.values, ddf[names].values),
            lambda: pm.PFCModel(df.y.to_numpy(), ddf[names]),
            lambda: pm.PFCModel(ddf.y, df[names].to_numpy()),
            lambda: pm.pfc("y ~ x1", ddf, weights=ddf.w),
        ):
            with pytest.raises(ValueError, match=r"shuffle.*persist"):
                work()
        ddf = ddf.persist() if method == "p2p" else ddf.persist(scheduler="threads")
    expected = pm.PFCModel(df.y, df[names], structure="isotropic", weights=df.w).fit()
    assert_same(
        pm.PFCModel(ddf.y, ddf[names], structure="isotropic", weights=ddf.w).fit(), expected
    )


def test_a_frame_sorted_by_distinct_keys_has_a_fixed_order(client):
    df = frame(200).assign(key=np.random.default_rng(0).permutation(200))
    ddf, names = dd.from_pandas(df, 4).set_index("key"), list(df.columns[:6])
    fits = (pm.PFCModel(own.y, own[names], structure="isotropic").fit() for own in (ddf, df))
    assert_same(*fits)


@pytest.mark.parametrize("left", ["y.rank()", "pd.qcut(y, 3)", "center(y)"])
def test_the_response_is_computed_from_all_rows(client, left):
    df = frame().sort_values("y", ignore_index=True)
    lazy, expected = (pm.pfc(f"{left} ~ .", data) for data in (dd.from_pandas(df, 3), df))
    assert list(lazy.endog) == list(expected.endog)


def test_pandas_values_beside_a_dask_frame_are_matched_by_index(client):
    df = frame().iloc[::-1]
    ddf, basis, w = dd.from_pandas(df, 3), df[["y"]] ** 3, df.x1.abs() + 1
    assert_same(
        *(pm.pfc("y ~ .", own, basis, 1, "isotropic", weights=w).fit() for own in (ddf, df))
    )
    exogs = (own.drop(columns="y") for own in (ddf, df))
    assert_same(*(pm.PFCModel(df.y, own, structure="isotropic").fit() for own in exogs))


def test_labels_that_restart_in_each_partition_are_not_matched_to_row_numbers(client):
    df = frame()
    with pytest.raises(ValueError, match=r"index of weights.*array"):
        pm.pfc("y ~ .", dd.from_pandas(df, 4).reset_index(drop=True), weights=df.x1.abs())


def test_a_filtered_frame_keeps_its_labels(client):
    df = frame().set_axis([f"r{k:02}" for k in range(80)])
    df.loc["r50", "x2"] = np.nan
    lazy, expected = (
        pm.pfc("y ~ .", own[own.y > 2], structure="isotropic").fit().resid
        for own in (dd.from_pandas(df, 3), df)
    )
    assert list(lazy.index) == list(expected.index)
    close(lazy, expected)


def test_a_series_of_the_caller_gives_its_own_values(client):
    df = frame()
    ddf = dd.from_pandas(df, 3)
    yy, z = ddf["y"] * 100, ddf["x1"] + 5  # noqa: F841
    model = pm.pfc("yy ~ . - x1 + z", ddf)
    close(model.endog, df.y * 100)
    assert "y" not in model.exog_names
    close(model.fit().mu["z"], df.x1.mean() + 5)
    assert pm.pfc("y ~ ddf.x1", ddf).fit().predict(df[["x1"]]).notna().all()


def test_a_lookup_keeps_the_entries_of_every_partition(client):
    df = frame(300).assign(g=np.arange(300) // 2)
    lookup = {k: k % 2 for k in range(200)}  # noqa: F841
    lazy = pm.pfc("y ~ x1 + g.map(lookup)", dd.from_pandas(df, 2), structure="isotropic")
    assert_same(lazy.fit(), pm.pfc("y ~ x1 + g.map(lookup)", df, structure="isotropic").fit())


def test_bootstrap_and_study_run_on_the_cluster(client):
    res, scenarios = pm.PFCModel(*arrays()).fit(), pm.simulate.SCENARIOS[:2]
    with joblib.parallel_config(backend="dask"):
        boot, study = (
            res.bootstrap(20, n_jobs=-1),
            pm.simulate.study(3, scenarios, ["pfc", "ridge"], n_jobs=-1),
        )
    assert np.array_equal(boot.gamma, res.bootstrap(20).gamma)
    assert study.equals(pm.simulate.study(3, scenarios, ["pfc", "ridge"]))


def test_killing_a_worker_mid_fit_changes_nothing(client, tmp_path):
    df, calls, killed = frame(400), str(tmp_path / "calls"), str(tmp_path / "killed")
    (tmp_path / "data").mkdir()
    ddf = parquet(df, [100, 200, 300], tmp_path / "data")

    def die_on_second_reading(part):
        """The first reading is for the response; the second is the pass over the predictors."""
        if len(part) and part.index[0] == 200:
            if Path(calls).exists() and not Path(killed).exists():
                Path(killed).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            Path(calls).touch()
        return part

    dying = ddf.map_partitions(die_on_second_reading, meta=df.head(0))
    res = pm.pfc("y ~ .", dying, structure="isotropic").fit()
    assert Path(killed).exists()
    assert_same(res, pm.pfc("y ~ .", df, structure="isotropic").fit())
