import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pfcmodels as pm
from pfcmodels.plots.effects import local_effect


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-2, 2, (150, 3)), columns=["a", "b", "c"])
    return rows.assign(y=rows.a**2 + 3 * rows.b + rng.normal(0, 0.1, 150))


def curves(figure):
    """By predictor, the values and heights of the last curve in its panel."""
    return {ax.get_xlabel(): ax.lines[-1].get_data() for ax in figure.axes}


@pytest.mark.parametrize(
    "options", [{}, {"adjust": "c"}, {"weights": np.arange(1, 151)}], ids=["plain", "adjust", "w"]
)
@pytest.mark.parametrize("model", [pm.ols, pm.pfc])
def test_linear_effects_are_the_coefficients_in_order_of_importance(rows, model, options):
    res = model("y ~ a + b", rows, **options).fit()
    drawn = curves(res.plot_effects(method="linear"))
    assert list(drawn) == ["b", "a"]
    for name, (values, heights) in drawn.items():
        mean = np.average(rows[name], weights=options.get("weights"))
        assert_allclose(heights, res.params[name] * (values - mean), atol=1e-9)


def test_a_nonlinear_fit_shows_its_curve_and_says_what_it_is(rows):
    res = pm.pfc("y ~ .", rows, features="kernel").fit(cv=3)
    values, heights = curves(res.plot_effects(top=2))["a"]
    assert_allclose(heights, values**2 - np.mean(rows.a**2), atol=0.15)
    assert res.plot_summary().axes[0].get_xlabel() == "nonlinear reduction (dir1), held out"
    assert "gradients" in res.plot_loadings().axes[0].get_xlabel()


def test_standardized_directions_of_a_nonlinear_fit_are_free_of_units(rows):
    rows = rows.assign(y=2 * rows.a + rows.b + rows.y / 100, a=1000 * rows.a)
    res = pm.pfc("y ~ .", rows, features="additive").fit(cv=3)
    bars = res.plot_loadings(which="standardized_directions").axes[0].patches
    expected = np.array([0.002, 1.03, 0]) * rows[["a", "b", "c"]].std() / rows.y.std()
    assert_allclose([bar.get_width() for bar in bars], expected, atol=0.02)


def test_rows_stay_near_correlated_neighbours():
    def predict(x):
        """The first column where the two agree, and nonsense far from there."""
        return x[:, :1] + 100 * (np.abs(x[:, :1] - x[:, 1:]) > 0.2)

    x = np.linspace(-1, 1, 200)[:, None] * [1, 1]
    values, heights = local_effect(predict, x, 0, np.ones(200))
    assert_allclose(heights[:, 0], values, atol=1e-12)


def test_a_level_is_compared_with_the_reference_in_probability(rows):
    rng = np.random.default_rng(1)
    rows = rows.assign(site=np.resize(["p", "q", "r"], 150))
    odds = rows.a + 2 * (rows.site != "p") + rng.logistic(size=150)
    res = pm.pfc("ill ~ a + site", rows.assign(ill=np.where(odds > 1, "yes", "no"))).fit()
    figure, own = res.plot_effects(columns="site"), rows[rows.site != "r"]
    values, heights = curves(figure)["site[T.q]"]
    at_q, at_p = (res.predict_proba(own.assign(site=level))["yes"].mean() for level in "qp")
    assert list(values) == [0, 1] and len(figure.axes) == 2
    assert_allclose(np.diff(heights), at_q - at_p)


def test_effects_on_several_classes_cancel():
    figure = pm.pfc("cultivar ~ .", pm.datasets.wine()).fit().plot_effects()
    heights = np.array([line.get_ydata() for line in figure.axes[0].lines[1:]])
    assert [own.get_text() for own in figure.legends[0].texts] == ["A", "B", "C"]
    assert np.ptp(heights) > 0.05
    assert_allclose(heights.sum(axis=0), 0, atol=1e-12)


def test_a_rare_indicator_among_many_sparse_rows():
    x = np.c_[np.random.default_rng(0).normal(size=3000), np.arange(3000) == 1234]
    res = pm.PFCModel(x @ [1, 5] + np.resize([-0.1, 0.1], 3000), sparse.csr_array(x)).fit()
    _, heights = curves(res.plot_effects(method="linear"))["x2"]
    assert_allclose(np.diff(heights), res.params["x2"])


def test_prepared_spectra_are_shown_as_prepared():
    meat = pm.datasets.tecator()
    res = pm.pfc("fat ~ . - water - protein", meat, preprocess=pm.spectra.snv()).fit(cv=3)
    ((name, (values, heights)),) = curves(res.plot_effects(top=1, method="linear")).items()
    assert_allclose(np.diff(heights) / np.diff(values), res.params[name])


def test_given_axes_odd_names_and_bad_requests(rows):
    rows = rows.rename(columns={"b": r"$\b{$", "y": r"$\y{$"}).assign(flat=1.0)
    res, (figure, axes) = pm.pfc(r"`$\y{$` ~ .", rows).fit(), plt.subplots(1, 2)
    assert res.plot_effects(axes) is figure
    assert axes[0].get_xlabel() == r"\$\b{\$"
    res.plot_effects().canvas.draw()
    for options, message in [
        ({"ax": axes[0], "columns": ["a", "c"]}, "need as many Axes"),
        ({"columns": "flat"}, "no predictor that varies"),
        ({"columns": "absent"}, "not a predictor"),
        ({"top": 0}, "top"),
    ]:
        with pytest.raises(ValueError, match=message):
            res.plot_effects(**options)
    with pytest.raises(ValueError, match="at least one direction"):
        pm.pfc("a ~ c", rows, ndir=0).fit().plot_effects()
