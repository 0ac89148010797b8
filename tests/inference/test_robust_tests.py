"""The robust tests at array level: their algebra, their invariances and their levels."""

from dataclasses import replace
from itertools import product

import dask.array as da
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.linalg import block_diag

import pfcmodels as pm
from benchmarks.study_designs import planted, study
from pfcmodels.fitting.families.glm import Families
from pfcmodels.fitting.groups import CORE, LAD
from pfcmodels.fitting.pfc.diagonal import Diagonal
from pfcmodels.fitting.pfc.envelope import Envelope
from pfcmodels.fitting.pfc.unstructured import unstructured
from pfcmodels.inference.hypotheses import dimension, family_dimension, flips, predictors
from pfcmodels.inference.hypotheses.screening import marginal_tests
from pfcmodels.inference.hypotheses.structure import structure_tests
from pfcmodels.inference.hypotheses.units import error_blocks
from pfcmodels.inference.ladder import Reference


def make(y, x, weights=None, counts=None, groups=None, adjust=None, degree=3):
    options = {"weights": weights, "freq_weights": counts, "groups": groups, "adjust": adjust}
    return pm.PFCModel(y, x, y[:, None] ** np.arange(1, degree + 1), 1, "isotropic", **options).data


def dimension_test(name, ndir):
    return lambda data: getattr(dimension, f"{name}_pvalue")(data, ndir)


def last_two(data):
    return np.arange(data.x.shape[1]) >= data.x.shape[1] - 2


def spread_test(test, with_means):
    def pvalue(data):
        classes = (data.y > 0) * 1
        fit = (LAD if with_means else CORE)(1, np.zeros(1), ("a", "b"), 2).estimate(data, 1)
        return test(data, fit, classes)

    return pvalue


def counts_test(data):
    data = replace(data, x=np.abs(data.x).round())
    poisson = np.ones(data.x.shape[1], bool)
    fit = Families(codes=poisson * 1).estimate(data, 1)
    return family_dimension.exponential_pvalue(data, fit, ~poisson, poisson)


STREAMED = {
    "isotropic": dimension_test("isotropic", 0),
    "diagonal": dimension_test("diagonal", 1),
    "unstructured": dimension_test("unstructured", 1),
    "screen": lambda data: marginal_tests(data)[1],
}
TESTS = STREAMED | {
    "conditional": lambda data: predictors.conditional_pvalue(data, 1, last_two(data)),
    "loadings": lambda data: Diagonal().predictor_test(data, 1, last_two(data), Reference()).pvalue,
    "structure": lambda data: [test.pvalue for test in structure_tests(data).values()],
    "envelope": lambda data: family_dimension.envelope_pvalue(
        data, Envelope(starts=2).estimate(data, 1)
    ),
    "LAD": spread_test(family_dimension.lad_pvalue, True),
    "CORE": spread_test(family_dimension.core_pvalue, False),
    "gpfc": counts_test,
}


def rows(n, p=4):
    rng = np.random.default_rng(n)
    y, x = rng.normal(size=n), rng.normal(size=(n, p))
    x[:, 0] += 4 * y / n**0.3
    return rng, y, x


def test_cumulants_and_bound_are_those_of_all_sign_flips():
    scores, copies = np.random.default_rng(0).normal(size=(6, 2)), np.array([1, 3, 1, 2, 1, 2])
    every = np.repeat(scores, copies, axis=0)
    values = np.square(np.array(list(product((-1, 1), repeat=10))) @ every).sum(axis=1)
    values -= np.square(every).sum()
    found, sizes = flips.from_kernel(0.0, scores @ scores.T, copies), np.square(every).sum(axis=1)
    moments = pytest.approx([np.mean(values**2) / 2, np.mean(values**3) / 8])
    assert [found.squares, found.cubes] == moments
    assert list(flips.traces(every.T @ every, every.T * sizes @ every, sum(sizes**3))) == moments
    assert values.max() <= found.largest < 1.5 * values.max()


def test_without_a_bound_the_reference_is_a_chi_square():
    assert flips.Flips(20.0 - 4, 4.0, 4.0).pvalue() == pytest.approx(stats.chi2.sf(20, 4), rel=1e-3)


def test_error_blocks_undo_the_regression():
    rng = np.random.default_rng(0)
    z, roots = np.linalg.qr(rng.normal(size=(60, 3)))[0], rng.normal(size=(20, 3, 3))
    truth, maker = roots @ roots.swapaxes(1, 2), np.eye(60) - z @ z.T
    seen = (maker @ block_diag(*truth) @ maker).reshape(20, 3, 20, 3)[range(20), :, range(20)]
    found = error_blocks(seen, z.reshape(20, 3, 3), np.ones(20), seen)
    np.testing.assert_allclose(found, truth, atol=1e-6)


@pytest.mark.parametrize(("n", "grouped"), [(60, False), (60, True), (400, False)])
@pytest.mark.parametrize("name", TESTS)
def test_counts_equal_repeated_rows_in_any_order_and_units(name, n, grouped):
    rng, y, x = rows(n)
    counts, weights = np.arange(n) % 3 + 1, rng.lognormal(0, 0.3, n)
    design = {"groups": np.arange(n) % 25} if grouped else {}
    if name != "gpfc":
        design["adjust"] = rng.normal(size=(n, 2))
    order = rng.permutation(np.repeat(np.arange(n), counts))
    moved = x[order] if name == "gpfc" else 1e3 * x[order] + 1e6
    repeated = make(
        y[order], moved, 50 * weights[order], **{k: v[order] for k, v in design.items()}
    )
    expected = TESTS[name](make(y, x, weights, counts * 1.0, **design))
    assert 0 < np.max(expected) < 1
    np.testing.assert_allclose(TESTS[name](repeated), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("n", "p", "count"), [(90, 4, 0), (900, 4, 0), (900, 80, 0), (900, 4, 300)]
)
@pytest.mark.parametrize("name", STREAMED)
def test_sparse_and_partitioned_predictors_equal_dense_ones(name, n, p, count):
    _, y, x = rows(n, p)
    x[np.abs(x) < 0.5], x[:, 1], x[:, 2] = 0, 7, x[:, 2] + 1e5 * (name != "isotropic")
    groups = np.arange(n) % count if count else None
    expected = TESTS[name](make(y, x, groups=groups))
    for other in (sparse.csr_array(x), da.from_array(x, (n // 3, p))):
        np.testing.assert_allclose(TESTS[name](make(y, other, groups=groups)), expected, rtol=1e-5)


@pytest.mark.parametrize("p", [4, 80])
@pytest.mark.parametrize("name", ["diagonal", "unstructured"])
def test_sums_over_many_rows_agree_with_the_kernel(name, p, monkeypatch):
    _, y, x = rows(600, p)
    data = make(y, planted(y, x * np.exp(y / 4)[:, None], 1))
    streamed = TESTS[name](data)
    monkeypatch.setattr("pfcmodels.inference.hypotheses.units._FEW", 600)
    assert stats.norm.isf(streamed) == pytest.approx(stats.norm.isf(TESTS[name](data)), abs=0.2)


@pytest.mark.parametrize(
    ("name", "design", "p"),
    [
        ("isotropic", "15 groups", 200),
        ("isotropic", "batches", 200),
        ("diagonal", "variance", 200),
        ("unstructured", "variance", 30),
        ("conditional", "weights", 6),
        ("structure", "t(5)", 10),
        ("structure", "15 groups", 40),
    ],
)
def test_true_nulls_are_rejected_about_as_often_as_stated(name, design, p):
    """At the 20% level, which 150 runs measure to within 3%."""
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(150):
        y, x, options = study(rng, design, p)
        signal = 1 + p**0.25 if name in ("diagonal", "unstructured") else 0
        pvalues.append(TESTS[name](make(y, planted(y, x, signal), **options)))
    assert np.mean(np.array(pvalues) < 0.2, axis=0) == pytest.approx(0.2, abs=0.09)


@pytest.mark.parametrize("design", ["normal", "t(5)", "weights", "batches", "200 groups"])
def test_screening_holds_its_level_in_the_tail(design):
    y, x, options = study(np.random.default_rng(0), design, 10_000)
    pvalues = marginal_tests(make(y, x, **options))[1]
    assert 0.035 < np.mean(pvalues < 0.05) < 0.065
    assert 2 <= np.sum(pvalues < 0.001) <= 20


def test_normal_rows_get_nearly_the_classical_pvalues():
    y, x, _ = study(np.random.default_rng(0), "normal", 200, 400)
    data = make(y, x, degree=1)
    assert np.abs(marginal_tests(data)[1] - marginal_tests(data, robust=False)[1]).mean() < 0.03


def test_classical_references_lose_the_covariates_degrees_of_freedom():
    rng, y, x = rows(20, 1)
    adjust = rng.normal(size=(20, 5))
    data, design = make(y, x, adjust=adjust, degree=1), np.c_[np.ones(20), adjust]
    left = np.c_[x, y] - design @ np.linalg.lstsq(design, np.c_[x, y], rcond=None)[0]
    share = np.corrcoef(left.T)[0, 1] ** 2
    exact = pytest.approx(stats.f.sf(13 * share / (1 - share), 1, 13))
    ratio = predictors.conditional_ratio(data, unstructured, 1, np.array([True]))
    assert marginal_tests(data, robust=False)[1][0] == exact
    assert dimension.rao_pvalue(data, 0, ratio.statistic) == exact
    assert predictors.conditional_rao_pvalue(data, 1, np.array([True]), ratio) == exact


@pytest.mark.parametrize("name", TESTS)
def test_strong_effects_give_small_pvalues(name):
    rng, y, x = rows(300)
    x[:, 1] *= np.where(y > 0, 5, 1)
    x[:, 2] *= np.where(y > 0, 1, 5)
    x[:, 3] += 3 * np.abs(y) + y + x[:, 1] / 5 + rng.normal(size=300)
    assert np.min(TESTS[name](make(y, x))) < 1e-5


def test_unequal_variances_do_not_pass_for_a_second_direction():
    """The likelihood's leading axis is here often noise, and tests about it reject most times."""
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(60):
        y, x, _ = study(rng, "variance", 80, 600)
        pvalues.append(dimension.isotropic_pvalue(make(y, planted(y, x, 0.5)), 1))
    assert np.mean(np.array(pvalues) < 0.05) < 0.15


def test_three_groups_cannot_give_a_small_pvalue():
    rng, y, x = rows(60)
    groups = np.arange(60) % 3
    data = make(y[groups], x + 9 * y[groups, None] + rng.normal(size=4), groups=groups, degree=1)
    assert dimension.isotropic_pvalue(data, 0) >= 0.25
