import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pfcmodels as pm
from pfcmodels.inference.errors.sandwich import left_out
from pfcmodels.inference.hypotheses.units import error_blocks
from tests.helpers import arrays, close


def test_errors_for_a_factor_of_many_levels_are_hc2():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"g": rng.permutation(1200) % 300, "x": rng.normal(size=1200)})
    df["y"] = df.x + rng.normal(size=300)[df.g] + rng.normal(size=1200) * (1 + df.x**2)
    res = pm.pfc("y ~ C(g) + x", df, structure="unstructured").fit()
    close(res.bse, smf.ols("y ~ C(g) + x", df).fit(cov_type="HC2").bse)


@pytest.mark.parametrize("size", [2, 9], ids=["small groups", "large groups"])
def test_left_out_residuals_are_those_of_refits(size):
    y, x = arrays(54, 4)
    groups = np.arange(54) // size
    x[:2] *= 30  # One group has most of the leverage.
    design, expected = np.c_[np.ones(54), x], np.empty(54)
    for own in (groups == k for k in np.unique(groups)):
        expected[own] = y[own] - design[own] @ np.linalg.lstsq(design[~own], y[~own], rcond=None)[0]
    residuals = y - design @ np.linalg.lstsq(design, y, rcond=None)[0]
    data = pm.PFCModel(y, x, groups=groups).data
    close(left_out(residuals[:, None], x, data)[:, 0], expected)


def test_error_variances_of_single_rows_undo_the_regression():
    rng = np.random.default_rng(0)
    z, variances = np.linalg.qr(rng.normal(size=(60, 3)))[0], rng.uniform(0.2, 3, (60, 2))
    seen = (np.square(np.eye(60) - z @ z.T) @ variances)[:, None, None]
    close(error_blocks(seen, z[:, None], np.ones(60), seen)[:, 0, 0], variances, 1e-7)
