"""A quick version of benchmarks/calibration.py. The limits allow for its few runs."""

import numpy as np
import pytest

import pfcmodels as pm
from benchmarks import calibration as c


@pytest.mark.parametrize(
    ("trial", "options"),
    [
        (c.dimension, {"structure": "unstructured", "noise": "unstructured", "p": 80, "ndir": 0}),
        (c.dimension, {"structure": "isotropic", "noise": "unstructured", "p": 20, "ndir": 0}),
        (c.dimension, {"structure": "diagonal", "noise": "diagonal", "p": 150, "ndir": 1}),
        (c.structure, {"null": "isotropic", "wider": "diagonal", "p": 150}),
        (c.structure, {"null": "isotropic", "wider": "unstructured", "p": 150}),
        (c.structure, {"null": "diagonal", "wider": "unstructured", "p": 150}),
        (c.predictor, {"structure": "isotropic", "p": 20}),
        (c.family, {"name": "LAD", "p": 6}),
    ],
)
def test_tests_hold_their_level_and_have_power(trial, options):
    assert 2 <= c.rate(trial, 300, **options) <= 9
    assert c.rate(trial, 30, **options, effect=1.5) > 20


@pytest.mark.parametrize("most_permuted", [0, 2000])
def test_the_permutation_test_and_its_limit_hold_their_level(most_permuted, monkeypatch):
    monkeypatch.setattr("pfcmodels.inference.hypotheses.permutation._MOST_PERMUTED", most_permuted)
    options = {"structure": "isotropic", "noise": "unstructured", "p": 10, "ndir": 0}
    assert 2 <= c.rate(c.dimension, 300, **options, method="exact") <= 9


@pytest.mark.parametrize("structure", ["diagonal", "unstructured"])
def test_intervals_cover_with_correlated_errors(structure):
    truth = c.limit(structure, "unstructured", None)
    assert all(
        90 <= own <= 99 for own in c.rate(c.confidence, 250, structure, "unstructured", None, truth)
    )


def test_prediction_intervals_cover_when_p_exceeds_n():
    assert 92 <= c.rate(c.prediction, 20, "threshold", 100, 400, "isotropic") <= 98


def test_a_strong_shared_factor_is_not_taken_for_a_direction():
    def pvalue(rng):
        y = rng.normal(size=(100, 3))
        x = rng.normal(size=(100, 1)) + 0.1 * rng.normal(size=(100, 80))
        x[:, :3] += y[:, :1]
        return pm.PFCModel(y, x, structure="diagonal").fit().dimension_test(max_ndir=1)["pvalue"][1]

    assert 0.01 < np.mean([pvalue(np.random.default_rng(k)) < 0.05 for k in range(200)]) < 0.09
