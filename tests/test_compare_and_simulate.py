import numpy as np
import pandas as pd
import pytest

import pfcmodels as pm
from tests.helpers import close, frame


def test_compare_nests_tuning_in_shared_folds():
    df, labels = frame(60, 70), np.arange(60) % 5
    comparison = pm.compare("y ~ .", df, cv=labels)
    predicted = pd.concat(
        [
            pm.lasso("y ~ .", df[labels != k]).fit(cv=labels[labels != k]).predict(df[labels == k])
            for k in range(5)
        ]
    )
    close(comparison.losses["lasso"], ((predicted - df.y) ** 2).sort_index())
    paired = comparison.losses["lasso"] - comparison.losses[comparison.best]
    close(
        comparison.table.loc["lasso", ["difference", "difference_se"]],
        [paired.mean(), paired.sem()],
    )
    assert comparison.table["error"].notna().sum() == 7
    assert "more rows than predictors" in comparison.table.loc["ols", "reason"]
    assert "ols does not apply" in comparison.summary().as_text()
    assert len(comparison.plot().axes[0].get_yticklabels()) == 7


def test_compare_gains_nothing_from_noise():
    noise = pm.simulate.generate(60, np.zeros(500), seed=0)
    assert pm.compare("y ~ .", noise, cv=5).table["error"].min() > 0.9 * noise.y.var()


def test_compare_on_classes_in_parallel():
    serial, parallel = (
        pm.compare(
            "cultivar ~ .", pm.datasets.wine(), ["pfc", "auto_pfc", "ridge"], cv=3, n_jobs=jobs
        )
        for jobs in (None, 2)
    )
    pd.testing.assert_frame_equal(serial.table, parallel.table, rtol=1e-10)
    assert serial.best == "auto_pfc"
    assert "numeric response" in serial.table.loc["ridge", "reason"]


def test_exact_error_and_bound_agree_with_sampling():
    gamma, scales = np.array([1, -2, 0.5]), {"beta": 0.4, "sigma": 1.5, "sigma_y": 2}
    df = pm.simulate.generate(200_000, gamma, seed=0, **scales)
    res = pm.pfc("y ~ .", df.head(10)).fit()
    sampled = np.mean((res.predict(df) - df.y) ** 2)
    assert pm.simulate.prediction_error(res.params, gamma, **scales) == pytest.approx(
        sampled, rel=0.01
    )
    assert pm.simulate.lower_bound(gamma, **scales) == pytest.approx(
        pm.ols("y ~ .", df).fit().scale, rel=0.01
    )
    assert pm.simulate.lower_bound(np.ones(200), 0.1) == pytest.approx(1 / 3)


def test_the_scenarios_are_those_of_the_published_tables():
    cells = pm.simulate.published()[["case", "n", "p", "beta"]].drop_duplicates()
    assert list(cells.itertuples(index=False, name=None)) == list(pm.simulate.SCENARIOS)


def test_a_small_study():
    scenarios = [pm.simulate.SCENARIOS[k] for k in (3, 12, 21)]
    table = pm.simulate.study(12, scenarios)
    assert table.equals(pm.simulate.study(12, scenarios, n_jobs=2))
    assert (table["pe"] > table["bound"]).all()
    assert not (
        table["pe"]
        > table["published_pe"] + 0.005 + 3 * np.hypot(table["se"], table["published_se"])
    ).any()
    errors = table.set_index("method")["pe"]
    close(errors["pfc"], errors["pls1"])
