import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pfcmodels as pm
from tests.helpers import FITS, arrays, close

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
        for method in res._methods:
            close(twin.predict(df, method), res.predict(df, method), 1e-13)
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
        pd.date_range("2020", periods=80, tz="Europe/Paris", name="when"),
        pd.period_range("2020-01", periods=80, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(40)], names=["u", "v"]),
        pd.Index([f"r{k}" for k in range(80)]),
        pd.RangeIndex(5, 165, 2),
    ],
)
def test_row_labels_survive(df, index, tmp_path):
    pm.pfc("y ~ .", df.set_axis(index)).fit().save(tmp_path / "fit")
    pd.testing.assert_index_equal(pm.load(tmp_path / "fit").resid.index, index)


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
        patch.setattr("pfcmodels.storage.FORMAT_VERSION", 99)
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
    if res.classes is None:
        close(res.predict(rows), pd.read_csv(path.parent / "predictions.csv")[path.stem])
    assert "Observations" in res.summary().as_text()
