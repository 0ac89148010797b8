"""`select` and `prob_active`: error rates by seeded simulation, and exact invariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import pfcmodels as pm
from pfcmodels.inference.discovery.selection import step_down
from pfcmodels.numerics.priors import shrink


def select(y, x, *basis, **design):
    return pm.PFCModel(y, x, *basis, structure="diagonal", **design).fit().select(fdr=0.1)


def prob_active(y, x, *basis, structure="diagonal", **design):
    model = pm.PFCModel(y, x, *basis, structure=structure, **design)
    return model.fit_regularized("bayes").prob_active.to_numpy()


def correlated(rng, n, p):
    """Neighbours share a part, and all share a factor."""
    parts = rng.normal(size=(n, p + 1))
    return (parts[:, 1:] + parts[:, :-1] + rng.normal(size=(n, 1)) + rng.normal(size=(n, p))) / 2


def planted(rng, n=120, p=20):
    """Predictors 0, 7 and 14 matter."""
    x = correlated(rng, n, p)
    return x[:, 0] - x[:, 7] + x[:, 14] + rng.normal(size=n), x


def rates(trial, runs=40):
    """The false discovery rate and the power, where predictors 0, 7 and 14 matter."""
    selected = np.array([trial(np.random.default_rng(run))["selected"] for run in range(runs)])
    found, total = selected[:, [0, 7, 14]].sum(axis=1), selected.sum(axis=1)
    return np.mean((total - found) / np.maximum(total, 1)), found.mean() / 3


def narrow(rng):
    return select(*planted(rng))


def wide(rng):
    return select(*planted(rng, 100, 200))


def classes(rng):
    y, x = planted(rng, 250)
    return select(pd.qcut(y, 3, labels=["a", "b", "c"]).as_unordered(), x)


def curved_on_skewed(rng):
    x = np.exp(correlated(rng, 400, 20) / 2)
    y = x[:, 0] - x[:, 7] + x[:, 14] + rng.normal(size=400) / 2
    return select(y, x, pm.basis.poly(3))


def unequal_variance(rng):
    x = correlated(rng, 300, 20) * rng.lognormal(sigma=0.5, size=(300, 1))
    return select(x[:, 0] - x[:, 7] + x[:, 14] + x.std(axis=1) * rng.normal(size=300), x)


def grouped(rng):
    """Six predictors are per subject, and subjects have random effects."""
    groups = np.arange(240) // 8
    y, x = planted(rng, 240)
    x[:, 1:7] = rng.normal(size=(30, 6))[groups]
    return select(y + rng.normal(size=30)[groups], x, groups=groups)


def weighted(rng):
    return select(*planted(rng, 250), weights=rng.lognormal(size=250))


def confounded(rng):
    y, x = planted(rng)
    batch = rng.normal(size=(120, 1))
    x[:, 1:4] += 2 * batch
    return select(y + 3 * batch[:, 0], x, adjust=batch)


@pytest.mark.parametrize(
    "trial",
    [narrow, wide, classes, curved_on_skewed, unequal_variance, grouped, weighted, confounded],
)
def test_three_predictors_are_found_with_few_false_discoveries(trial):
    fdr, power = rates(trial)
    assert fdr < 0.16  # 0.1, and two standard errors of the simulation
    assert power > 0.85


def test_a_shuffled_response_rarely_selects_a_rare_or_skewed_predictor():
    rng = np.random.default_rng(0)
    x = np.c_[np.exp(correlated(rng, 80, 50)), correlated(rng, 80, 50) > 1.7]
    y = rng.lognormal(size=80)
    assert np.mean([select(rng.permutation(y), x)["selected"].any() for _ in range(60)]) <= 0.1


def test_an_exact_fit_selects_its_predictors_only():
    x = correlated(np.random.default_rng(0), 60, 300)
    assert np.flatnonzero(select(x[:, 0] - x[:, 7] + x[:, 14], x)["selected"]).tolist() == [
        0,
        7,
        14,
    ]


def test_with_ample_rows_the_statistics_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    x = correlated(rng, 5000, 10)
    y = x @ np.linspace(0, 0.15, 10) + rng.normal(size=5000)
    expected = np.abs(sm.OLS(y, sm.add_constant(x)).fit().tvalues[1:])
    assert_allclose(np.sqrt(select(y, x)["statistic"]), expected, rtol=0.05, atol=0.1)


def test_qvalues_follow_the_step_down_thresholds():
    pvalues = np.random.default_rng(0).uniform(size=30) ** 4
    i, ordered = np.arange(1, 31), np.sort(pvalues)
    for q in (0.01, 0.05, 0.1, 0.3):
        passed = np.cumprod(ordered <= np.minimum(i * q / (31 - i * (1 - q)), q)).sum()
        assert np.array_equal(step_down(pvalues) <= q, pvalues < ordered[passed])


def pvalues(*arguments, **design):
    return select(*arguments, **design)["pvalue"].to_numpy()


@pytest.mark.parametrize("measure", [pvalues, prob_active])
@pytest.mark.parametrize("p", [20, 90])
class TestInvariance:
    def test_units_and_order(self, measure, p):
        rng = np.random.default_rng(0)
        y, x = planted(rng, 60, p)
        rows, columns = rng.permutation(60), rng.permutation(p)
        moved = ((x + 100) * np.geomspace(1e-5, 1e5, p))[rows][:, columns]
        assert_allclose(measure(5 - 9 * y[rows], moved), measure(y, x)[columns], rtol=1e-5)

    def test_class_labels(self, measure, p):
        y, x = planted(np.random.default_rng(0), 60, p)
        codes = np.digitize(y, [-1, 1])
        first, second = (measure(np.array(list(names))[codes], x) for names in ("abc", "cab"))
        assert_allclose(first, second, rtol=1e-5)

    @pytest.mark.parametrize("design", [(), ("weights",), ("groups", "weights", "adjust")])
    def test_counts_equal_repeated_rows(self, measure, p, design):
        rng = np.random.default_rng(0)
        y, x = planted(rng, 60, p)
        counts = rng.integers(1, 3, 60)
        rows = np.arange(60).repeat(counts)
        known = {
            "weights": rng.uniform(1, 5, 60),
            "groups": np.arange(60) // 2,
            "adjust": x[:, 1:3] ** 2,
        }
        once = measure(y, x, freq_weights=counts, **{name: known[name] for name in design})
        repeated = measure(y[rows], x[rows], **{name: known[name][rows] for name in design})
        assert_allclose(once, repeated, rtol=1e-5)

    @pytest.mark.parametrize("design", [{}, {"groups": np.arange(60) % 20}])
    def test_sparse_storage(self, measure, p, design):
        y, x = planted(np.random.default_rng(0), 60, p)
        x = x.clip(0)
        assert_allclose(
            measure(y, sparse.csr_array(x), **design), measure(y, x, **design), rtol=1e-6
        )


def test_constant_and_redundant_predictors_are_not_selected():
    y, x = planted(np.random.default_rng(1))
    table = select(y, np.c_[x, np.ones(120), -2 * x[:, 0], x[:, 3] + x[:, 4]])
    assert np.flatnonzero(table["selected"]).tolist() == [7, 14]
    assert np.flatnonzero(table["pvalue"].isna()).tolist() == [20]
    assert table["pvalue"].iloc[[0, 21]].tolist() == [1, 1]


def test_select_refuses_what_it_cannot_do():
    y, x = planted(np.random.default_rng(0))
    with pytest.raises(ValueError, match="between 0 and 1"):
        pm.PFCModel(y, x).fit().select(fdr=10)
    with pytest.raises(ValueError, match="too few independent rows or groups"):
        select(y, x, pm.basis.poly(3), groups=np.arange(120) % 3)
    with pytest.raises(MemoryError, match="screen"):
        select(np.arange(200_000.0), sparse.eye_array(200_000, format="csr"))


@pytest.mark.parametrize("structure", ["isotropic", "diagonal"])
def test_prob_active_is_not_fooled_by_a_shared_factor(structure):
    meats = pm.datasets.tecator()
    y, x = meats["fat"].to_numpy(), meats.drop(columns=["fat", "water", "protein"])
    rng = np.random.default_rng(0)
    tops = [prob_active(rng.permutation(y), x, structure=structure).max() for _ in range(40)]
    assert np.mean(np.array(tops) > 0.9) <= 0.1


def independent_designs(rng):
    """Independent predictors and no signal, in ways that the F test does not allow for."""
    y, x, groups = rng.normal(size=120), rng.normal(size=(120, 60)), np.arange(120) // 8
    return {
        "unequal scales": prob_active(y, x * np.geomspace(1, 50, 60), structure="isotropic"),
        "rare and skewed": prob_active(np.exp(1.5 * y), 1.0 * (x > 1.8)),
        "large basis": prob_active(y, x, pm.basis.slices(8)),
        "weights": prob_active(y, x, weights=rng.lognormal(size=120)),
        "groups": prob_active(y[groups], x + x[::-1][groups], groups=groups),
    }


def test_prob_active_allows_for_the_design():
    alarms = pd.DataFrame(
        {
            name: own.max() > 0.9
            for name, own in independent_designs(np.random.default_rng(run)).items()
        }
        for run in range(30)
    )
    assert (alarms.mean() <= 0.1).all(), alarms.mean()


def test_prob_active_finds_effects_among_correlated_predictors():
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=100), correlated(rng, 100, 200)
    x[:, :5] += 0.7 * y[:, None]
    probabilities = prob_active(y, np.c_[x, np.ones(100)])
    assert probabilities[:5].min() > 0.9
    assert probabilities[5:].max() < 0.5
    assert probabilities[-1] == 0


@pytest.mark.parametrize(("gamma", "beta"), [(np.ones(200), 0.1), (np.arange(200) < 10, 0.4)])
def test_prob_active_loses_nothing_on_independent_predictors(gamma, beta):
    """Beside the same prior applied to slopes whose standard error is known."""
    errors = []
    for seed in range(20):
        frame = pm.simulate.generate(100, gamma, beta, seed=seed)
        y, x = frame["y"].to_numpy(), frame.to_numpy()[:, 1:]
        ideal = shrink((y - y.mean()) @ x / np.linalg.norm(y - y.mean()))[1]
        errors.append(np.square([prob_active(y, x) - gamma, ideal - gamma]).mean(axis=1))
    ours, best = np.mean(errors, axis=0)
    assert ours < best + 0.005


@pytest.mark.parametrize("design", [{}, {"groups": np.arange(120) % 30}])
def test_prob_active_on_partitions(design):
    array = pytest.importorskip("dask.array")
    y, x = planted(np.random.default_rng(0))
    parts = array.from_array(x, chunks=(50, 20))
    assert_allclose(prob_active(y, parts, **design), prob_active(y, x, **design), rtol=1e-6)
