import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pfcmodels as pm
from pfcmodels.numerics import fused, moments
from pfcmodels.prediction import reductions
from tests.helpers import arrays, close


@pytest.fixture
def calls(monkeypatch):
    """Sends every size through the compiled pass, and lists its calls."""
    seen, original = [], fused.fused_sums
    monkeypatch.setattr(moments, "_FUSED", 0)
    monkeypatch.setattr(fused, "fused_sums", lambda *own: seen.append(1) or original(*own))
    return seen


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 2), (7, 45), (45, 7), (6, 140_003), (140_003, 6)], ids=str)
def test_the_compiled_pass_is_accurate_at_any_offset(calls, shape, order):
    rng, (n, p) = np.random.default_rng(0), shape
    f, weights = rng.normal(size=(n, 1)), rng.uniform(0.5, 2, n)
    # On this grid the offsets are added exactly.
    z = np.round(rng.normal(size=shape) * 2**16) / 2**16
    z[0, 0], z[:, 1], weights[0] = 1e5, 0.25, 1e-9
    offsets = 2.0 ** rng.integers(0, 33, p)
    m = moments.moments(np.asarray(z + offsets, order=order), f, weights, moments.Detail.DIAGONAL)
    mean = np.average(z, 0, weights)
    assert calls
    assert list(np.flatnonzero(~m.varies)) == [1]
    np.testing.assert_allclose(m.mean, offsets + mean, 1e-14, 1e-12)
    np.testing.assert_allclose(m.spread * m.varies, weights @ (z - mean) ** 2 * m.varies, 1e-11)
    close(m.cross, (f - np.average(f, 0, weights)).T * weights @ (z - mean), 1e-11)


def test_the_compiled_pass_serves_several_threads_and_finds_nan(calls):
    problems = [arrays(200, 300, seed) for seed in range(6)]

    def slopes(pair):
        return pm.PFCModel(*pair, structure="isotropic").fit().params[1:]

    with ThreadPoolExecutor(3) as pool:
        for found, (y, x) in zip(pool.map(slopes, problems), problems, strict=True):
            direction = (y - y.mean()) @ x
            close(found, np.polyfit(x @ direction, y, 1)[0] * direction)
    assert len(calls) >= 6
    x[5, 7] = np.nan
    with pytest.raises(ValueError, match="x8"):
        slopes((y, x))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(5, 9), (700, 3001)], ids=str)
def test_a_wide_isotropic_fit_needs_no_second_pass(calls, shape, order, monkeypatch):
    rng, (n, p) = np.random.default_rng(0), shape
    y, weights = rng.normal(size=n), rng.uniform(0.5, 2, n)
    z = np.round((rng.normal(size=shape) + y[:, None] / 9) * 2**16) / 2**16
    z[:, 1] = 0.25
    x = np.asarray(z + 2.0 ** rng.integers(0, 30, p), order=order)
    monkeypatch.setattr(reductions, "project", None)
    monkeypatch.setattr(fused, "fused_scores", None)
    res = pm.PFCModel(y, x, structure="isotropic", weights=weights).fit()
    direction = (y - np.average(y, 0, weights)) * weights @ z
    slope = np.polyfit(z @ direction, y, 1, w=np.sqrt(weights))[0]
    close(res.params[1:], slope * direction)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 1), (9, 5), (41, 7), (6, 1003), (140_003, 6)], ids=str)
def test_the_compiled_scores_are_accurate_at_any_offset(shape, order):
    rng = np.random.default_rng(0)
    z, slopes = np.round(rng.normal(size=shape) * 2**16) / 2**16, rng.normal(size=shape[1])
    offsets = 2.0 ** rng.integers(0, 33, shape[1])
    close(fused.fused_scores(np.asarray(z + offsets, order=order), offsets, slopes), z @ slopes)


def test_a_fit_that_made_no_compiled_pass_needs_no_kernel_for_its_scores(calls, monkeypatch):
    monkeypatch.setattr(fused, "fused_scores", None)
    y, x = arrays(200, 6)
    close(pm.PFCModel(y, x, structure="unstructured").fit().params, pm.OLSModel(y, x).fit().params)


def test_fits_with_other_directions_make_their_own_scores(calls, monkeypatch):
    y, x = arrays(40, 90)
    model = pm.PFCModel(y, x, structure="isotropic")
    found = model.fit_regularized(threshold=0.1).params
    monkeypatch.undo()
    close(found, pm.PFCModel(y, x, structure="isotropic").fit_regularized(threshold=0.1).params)
    assert not np.allclose(found, model.fit().params)


def test_a_small_fit_does_not_load_numba():
    script = """
import sys, numpy as np, pfcmodels as pm
x = np.random.default_rng(0).normal(size=(500, 2000))
pm.PFCModel(x[:, :9].sum(axis=1), x, structure="isotropic").fit().params
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
