import numpy as np
import pandas as pd
import pytest

import pfcmodels as pm
from tests.helpers import close, frame
from tests.models.test_spectra import scattered


def corrected(rows, training):
    lines = [np.polyfit(training.mean(axis=0), row, 1) for row in rows]
    return np.array([(row - a) / b for row, (b, a) in zip(rows, lines, strict=True)])


def table(y, x):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


@pytest.mark.parametrize(
    ("model", "grid"), [(pm.pls, [1, 2]), (pm.ridge, [1.0, 0.1]), (pm.lasso, [0.1, 0.01])]
)
def test_steps_are_learned_in_each_fold_and_saved(model, grid, tmp_path):
    (y, x), new, labels = scattered(40), scattered(5, 1), np.arange(40) % 4
    res = model("y ~ .", table(y, x), grid, preprocess=pm.spectra.msc()).fit(cv=labels)

    def by_hand(train, rows, value):
        fit = model("y ~ .", table(y[train], corrected(x[train], x[train])), value).fit()
        return fit.predict(table(0, corrected(rows, x[train])))

    for value in grid:
        errors = [by_hand(labels != k, x[labels == k], value) - y[labels == k] for k in range(4)]
        close(res.cv_curve.loc[value, "error"], np.mean(np.square(errors)), 1e-7)
    res.save(tmp_path / "fit", remove_data=True)
    loaded = pm.load(tmp_path / "fit")
    close(loaded.predict(table(*new)), by_hand(labels >= 0, new[1], grid[1]), 1e-7)
    assert "msc()" in loaded.summary().as_text()


def test_ols_and_plsda_equal_their_fits_to_prepared_columns():
    (y, x), step = scattered(80), pm.spectra.snv()
    res, plain = pm.PLSModel(y > 1.5, x, preprocess=step).fit(), pm.PLSModel(y > 1.5, step(x)).fit()
    close(res.predict_proba(x), plain.predict_proba())
    x, step = x[:, ::10], pm.spectra.savgol(3, 2)
    close(pm.OLSModel(y, x, preprocess=step).fit().bse, pm.OLSModel(y, step(x)).fit().bse)
    with pytest.raises(ValueError, match="use ridge"):
        pm.OLSModel(y, x, preprocess=pm.spectra.snv()).fit()


@pytest.mark.parametrize("model", [pm.pfc, pm.ols, pm.ridge, pm.lasso, pm.pls, pm.compare])
def test_steps_with_covariates_are_refused(model):
    with pytest.raises(ValueError, match=r"^preprocess cannot be combined with adjust"):
        model("y ~ .", frame(), preprocess=pm.spectra.snv(), adjust="x1")


def test_fit_auto_with_covariates_stays_linear_and_uses_them():
    df, new = frame(150).assign(w=np.arange(150) % 7), frame(150).assign(w=np.arange(150) % 5)
    df, new = (own.assign(y=own.y + 3 * own.w, x1=own.x1 + own.w) for own in (df, new))
    res = pm.pfc("y ~ .", df, adjust="w").fit_auto(cv=5)
    assert set(res.selection["features"]) == {"linear"}
    errors = [np.mean((own.predict(new) - new.y) ** 2) for own in (res, pm.ols("y ~ .", df).fit())]
    assert errors[0] < 1.1 * errors[1]
    with pytest.raises(ValueError, match="cannot be combined with adjust"):
        pm.pfc("y ~ .", df, features="kernel", adjust="w")
