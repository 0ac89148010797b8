import copy
import dataclasses
import datetime
import json
import pickle
import subprocess
import sys
from pathlib import Path
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from scipy import sparse

import pfcmodels as pm
from pfcmodels.io.schema import RECORDS
from tests.helpers import FITS, arrays, close, frame

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("name", FITS)
def test_every_kind_of_results_survives(name, df, tmp_path):
    res = FITS[name]("y ~ .", df)
    res.save(tmp_path / "whole")
    res.save(tmp_path / "light", remove_data=True)
    joblib.dump(res, tmp_path / "job")
    light = pm.load(tmp_path / "light")
    whole = [
        pm.load(tmp_path / "whole"),
        joblib.load(tmp_path / "job"),
        pickle.loads(pickle.dumps(res)),
        copy.deepcopy(res),
    ]
    for twin in (*whole, light):
        assert twin.summary().as_text() == res.summary().as_text()
        for method in res.methods:
            is_pooled = twin is light and method == "inverse" != res.method
            close(twin.predict(df, method), res.predict(df, method), 0.02 if is_pooled else 1e-13)
    close(whole[0].resid, res.resid, 1e-13)
    close(whole[0].model.exog, res.model.exog, 0)
    with pytest.raises(ValueError, match="remove_data"):
        light.predict()


@pytest.mark.parametrize("name", FITS)
def test_remove_data_leaves_no_training_predictors(name, df, tmp_path):
    res = FITS[name]("y ~ .", df)
    model = res.model
    res.remove_data()
    res.save(tmp_path / "fit")
    for blob in ((tmp_path / "fit").read_bytes(), pickle.dumps(res)):
        assert not any(value.tobytes() in blob for value in df.drop(columns="y").to_numpy().ravel())
    assert model.exog.shape == (80, 6)


def test_a_fresh_process_predicts_the_same(df, tmp_path):
    from scipy.special import expit  # noqa: F401

    k = 3
    df = df.assign(pos=np.exp(df.x1 / 5), g=pd.cut(df.x5, 3))
    res = pm.pfc(
        "y ~ np.log(pos) + bs(x2, 4) + I(x3 * k) + expit(x4) + g", df, lambda y: np.c_[y, y**2]
    ).fit()
    expected, k = res.predict(df), 100  # noqa: F841
    res.save(tmp_path / "fit")
    (tmp_path / "pickle").write_bytes(pickle.dumps((res, df)))
    script = (
        "import pickle, sys, pfcmodels as pm; k = 7;"
        "res, df = pickle.load(open(sys.argv[1] + '/pickle', 'rb'));"
        "print([list(fit.predict(df)) for fit in (res, pm.load(sys.argv[1] + '/fit'))])"
    )
    output = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, check=True
    )
    assert json.loads(output.stdout) == [list(expected)] * 2 == [list(res.predict(df))] * 2


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=80, tz=ZoneInfo("Europe/Paris"), name="when"),
        pd.period_range("2020-01", periods=80, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(40)], names=["u", "v"]),
        pd.Index([f"r{k}" for k in range(80)]),
        pd.RangeIndex(5, 165, 2),
    ],
)
def test_row_labels_survive(df, index, tmp_path):
    pm.pfc("y ~ .", df.set_axis(index)).fit().save(tmp_path / "fit")
    pd.testing.assert_index_equal(pm.load(tmp_path / "fit").resid.index, index[np.arange(80)])


def test_sparse_rows_survive(tmp_path):
    y, x = arrays()
    res = pm.PFCModel(y, sparse.csr_array(x)).fit()
    res.save(tmp_path / "fit")
    close(pm.load(tmp_path / "fit").bse, res.bse)


def test_a_failed_save_leaves_the_file_whole(df, tmp_path, monkeypatch):
    path, res = tmp_path / "fit", pm.pfc("y ~ .", df).fit()
    res.save(path)
    path.chmod(0o600)
    res.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    before = path.read_bytes()

    def local(x):
        return x

    with pytest.raises(ValueError, match=r"local.*into a module"):
        pm.pfc("y ~ local(x1)", df).fit().save(path)

    def disk_full(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="disk full"):
        res.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_foreign_and_future_files_are_refused(df, tmp_path, monkeypatch):
    (tmp_path / "text").write_text("y,x\n1,2")
    with pytest.raises(ValueError, match="not written by save"):
        pm.load(tmp_path / "text")
    with monkeypatch.context() as patch:
        patch.setattr("pfcmodels.io.archive.FORMAT_VERSION", 99)
        pm.pfc("y ~ .", df).fit().save(tmp_path / "fit")
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        pm.load(tmp_path / "fit")


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v*/*.pfc")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_format_version_still_open(path):
    res, rows = pm.load(path), pd.read_csv(path.parent / "rows.csv")
    expected = pd.read_csv(path.parent / "scores.csv")[path.stem]
    close(res.transform(rows).iloc[:, 0], expected)
    # Version 1 has no predictions on record for classes. Of several columns, the last is.
    predictions = pd.read_csv(path.parent / "predictions.csv")
    if res.classes is None or path.parent.name != "v1":
        predicted = res.predict(rows) if res.classes is None else res.predict_proba(rows)
        close(pd.DataFrame(predicted).iloc[:, -1], predictions[path.stem])
    assert "Observations" in res.summary().as_text()


def test_the_schema_lists_every_field_of_every_record():
    for cls, keys in RECORDS.values():
        listed = {key.rpartition("=")[2] for key in keys.split()}
        assert listed == {field.name for field in dataclasses.fields(cls)}, cls


def test_a_file_names_no_class_or_private_field(df, tmp_path):
    FITS["auto"]("y ~ .", df).save(tmp_path / "fit")
    header = np.load(tmp_path / "fit")["header"].tobytes().decode()
    assert not [cls for cls, _ in RECORDS.values() if f'"{cls.__name__}"' in header]
    assert '"_' not in header


ZONES = {
    "dateutil": tz.gettz("Europe/Paris"),
    "offset": tz.tzoffset("X", -3600),
    "named": datetime.timezone(datetime.timedelta(hours=2), "Lab"),
    "utc": tz.tzutc(),
}


@pytest.mark.parametrize("zone", ZONES)
def test_an_index_in_any_time_zone_opens(df, zone, tmp_path):
    index = pd.date_range("2020-02-20", periods=80, tz=ZONES[zone])
    pm.pfc("y ~ .", df.set_axis(index)).fit().save(tmp_path / "fit")
    saved = pm.load(tmp_path / "fit").resid.index
    assert [own.isoformat() for own in saved] == [own.isoformat() for own in index]
    # Format 1 kept the instants, but not the offset of a zone that has only a name.
    old = pm.load(SAVED / "edges" / f"zone-{zone}.pfc").resid.index
    assert list(old) == list(index[: len(old)])
    assert zone == "named" or old[0].utcoffset() == index[0].utcoffset()


@pytest.mark.skipif(np.__version__ < "2", reason="StringDType came with NumPy 2")
def test_a_constant_of_variable_width_text_opens(df, tmp_path):
    wanted = np.array(["a", "b"], np.dtypes.StringDType())  # noqa: F841
    df = df.assign(g=list("abcd") * 20)
    res = pm.pfc("y ~ x1 + I(g.isin(wanted) * 1.0)", df).fit()
    res.save(tmp_path / "fit")
    close(pm.load(tmp_path / "fit").predict(df), res.predict(df), 1e-13)
    old = pm.load(SAVED / "edges" / "text.pfc")
    close(old.predict(df.head(20)), old.fittedvalues)


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 cannot read the pickles of pandas 3")
def test_pickles_of_format_1_open():
    from sklearn.base import clone

    saved = pickle.loads((SAVED / "edges" / "objects.pickle").read_bytes())
    rows = frame(20)
    close(saved["results"].predict(rows), saved["predictions"])
    close(saved["model"].fit().predict(rows), saved["predictions"])
    close(saved["estimator"].predict(rows.drop(columns="y")), saved["predictions"])
    assert str(clone(saved["estimator"]).basis) == "poly(2)"
    assert saved["comparison"].best in saved["comparison"].summary().as_text()
    assert len(saved["bootstrap"].summary_frame()) == 6


def test_a_file_runs_other_code_only_when_trusted(df, tmp_path):
    from numpy import sinc  # noqa: F401

    from tests.helpers import cube  # noqa: F401

    res = pm.pfc("y ~ x1 + sinc(x2)", df).fit()
    res.save(tmp_path / "fit")
    with np.load(tmp_path / "fit") as archive:
        arrays = dict(archive)
    header, marker = arrays["header"].tobytes().decode(), tmp_path / "ran"
    for old, new in (
        ("numpy:sinc", "this:s"),
        ("Q('x2')", f"open('{marker.as_posix()}', 'w')"),
    ):
        assert old in header
        changed = np.frombuffer(header.replace(old, new).encode(), np.uint8)
        np.savez(tmp_path / "changed.npz", **arrays | {"header": changed})
        with pytest.raises(ValueError, match="trusted=True"):
            pm.load(tmp_path / "changed.npz")
    assert "this" not in sys.modules
    assert not marker.exists()
    close(pm.load(tmp_path / "fit").predict(df), res.predict(df), 1e-13)

    res = pm.pfc("y ~ x1 + cube(x2)", df).fit()
    res.save(tmp_path / "fit")
    with pytest.raises(ValueError, match=r"cube.*trusted=True"):
        pm.load(tmp_path / "fit")
    close(pm.load(tmp_path / "fit", trusted=True).predict(df), res.predict(df), 1e-13)


def saved_arrays(path):
    with np.load(path) as archive:
        return [own for own in archive.values() if own.dtype == float]


@pytest.mark.parametrize("name", ["shrunk", "auto", "factor", "ridge", "pls"])
def test_remove_data_keeps_nothing_that_spans_the_rows(name, tmp_path):
    df = frame(14, 40)
    res = FITS[name]("y ~ .", df)
    res.save(tmp_path / "fit", remove_data=True)
    columns = [own.reshape(40, -1) for own in saved_arrays(tmp_path / "fit") if len(own) == 40]
    span, rows = np.hstack(columns), df.drop(columns="y").to_numpy().T
    left = rows - span @ np.linalg.lstsq(span, rows, rcond=None)[0]
    assert np.linalg.norm(left, axis=0).min() > 1e-3 * np.linalg.norm(rows, axis=0).max()
    close(pm.load(tmp_path / "fit").predict(df), res.predict(df), 1e-13)


def test_what_would_rebuild_rows_is_refused_with_the_reason():
    res = FITS["shrunk"]("y ~ .", frame(14, 40))
    variances = res.variances
    res.remove_data()
    close(res.variances, variances)
    with pytest.raises(ValueError, match="rebuild"):
        _ = res.delta
    with pytest.raises(ValueError, match="span the training rows"):
        pm.pls("y ~ .", frame(8, 40), 7).fit().remove_data()


@pytest.mark.parametrize("name", ["isotropic", "shrunk", "bayes", "threshold"])
def test_a_linear_rule_keeps_no_response(name, df, tmp_path):
    FITS[name]("y ~ .", df).save(tmp_path / "fit", remove_data=True)
    numbers = np.concatenate([own.ravel() for own in saved_arrays(tmp_path / "fit")])
    assert np.nanmin(np.abs(numbers[:, None] - df.y.to_numpy())) > 1e-9


def test_remove_data_on_a_response_with_one_value_apart(df, tmp_path):
    res = FITS["bayes"]("y ~ .", df.assign(y=1.0 * (df.index == 3)))
    res.save(tmp_path / "fit", remove_data=True)
    close(pm.load(tmp_path / "fit").predict(df), res.predict(df))


@pytest.mark.parametrize("name", ["isotropic", "diagonal", "shrunk", "ols", "lasso"])
def test_intervals_work_after_remove_data(name, df, tmp_path):
    FITS[name]("y ~ .", df).save(tmp_path / "fit", remove_data=True)
    expected = FITS[name]("y ~ .", df).get_prediction(df).summary_frame()
    close(pm.load(tmp_path / "fit").get_prediction(df).summary_frame(), expected)
