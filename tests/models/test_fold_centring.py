"""Held-out predictions after feature steps are centred as the basis is: on all rows."""

import numpy as np
import pytest
from scipy.stats import zscore

import pfcmodels as pm
from pfcmodels.data.spectra import SavitzkyGolay


@pytest.mark.parametrize("structure", ["shrunk", "factor"])
def test_a_step_that_changes_nothing_leaves_the_cv_curve_alone(structure, monkeypatch):
    rng = np.random.default_rng(0)
    x = (y := rng.normal(size=30))[:, None] + 0.05 * rng.normal(size=(30, 12))
    monkeypatch.setattr(SavitzkyGolay, "learns", True)
    step = pm.spectra.savgol(3, 2)  # A parabola through three points keeps them.
    ours, plain = (
        pm.PFCModel(y, x, structure=structure, preprocess=own).fit(cv=5) for own in (step, None)
    )
    np.testing.assert_allclose(ours.cv_curve, plain.cv_curve, rtol=1e-5)


@pytest.mark.parametrize("model", [pm.PFCModel, pm.RidgeModel, pm.LassoModel, pm.PLSModel])
@pytest.mark.parametrize("shape", [(200, 12), (30, 60)])
def test_a_step_that_learns_nothing_is_the_same_as_preparing_the_rows(model, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape).cumsum(axis=1)
    y, ready = x[:, 3] - x[:, 8] + rng.normal(size=len(x)), zscore(x, axis=1, ddof=1)
    ours, plain = model(y, x, preprocess=pm.spectra.snv()).fit(), model(y, ready).fit()
    np.testing.assert_allclose(ours.cv_curve, plain.cv_curve, rtol=1e-6)
    np.testing.assert_allclose(ours.predict(x), plain.predict(ready), rtol=1e-6)
