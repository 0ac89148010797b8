"""Held-out predictions after feature steps are centred as the basis is: on all rows."""

import numpy as np
import pytest

import pfcmodels as pm


@pytest.mark.parametrize("structure", ["shrunk", "factor"])
def test_a_step_that_changes_nothing_leaves_the_cv_curve_alone(structure):
    rng = np.random.default_rng(0)
    x = (y := rng.normal(size=30))[:, None] + 0.05 * rng.normal(size=(30, 12))
    step = pm.spectra.savgol(3, 2)  # A parabola through three points keeps them.
    ours, plain = (
        pm.PFCModel(y, x, structure=structure, preprocess=own).fit(cv=5) for own in (step, None)
    )
    np.testing.assert_allclose(ours.cv_curve, plain.cv_curve, rtol=1e-5)
