import matplotlib.pyplot as plt
import numpy as np
import pytest
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

import pfcmodels as pm
from tests.helpers import FITS, close, frame


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_summary_keeps_gamma_apart_from_the_directions(df):
    res = pm.pfc("y ~ .", df, structure="unstructured").fit()
    summary = res.summary()
    assert isinstance(summary, Summary)
    header, first = summary.tables[2].data[:2]
    assert header[1:] == ["Gamma", "se(Gamma)", "direction", "se(direction)", "importance"]
    tables = (res.gamma, res.gamma_se, res.standardized_directions, res.standardized_directions_se)
    expected = [*(table.iloc[0, 0] for table in tables), res.importance.iloc[0]]
    np.testing.assert_allclose(np.float64(first[1:]), expected, rtol=1e-3)
    assert f"{res.llf:.6g}" in summary.as_text()
    assert summary.as_text().isascii()


def test_summary_fits_a_screen_and_shows_the_largest_loadings():
    res = pm.pfc("y ~ .", frame(30, 5000)).fit()
    lines = res.summary().as_text().splitlines()
    assert len(lines) <= 55
    assert max(map(len, lines)) <= 80
    shown = [row[0] for row in res.summary().tables[2].data[1:]]
    assert shown == list(res.importance.nlargest(10).index)
    assert len(res.summary(top=25).tables[2].data) == 26


@pytest.mark.parametrize("name", ["isotropic", "lasso", "lad", "gpfc"])
def test_names_stay_text(df, name):
    odd = df.assign(**{"<i>flat": 1}).rename(columns={"x1": "<b>&_%", "x2": r"\x{$}$", "y": "<u>#"})
    res = FITS[name]("`<u>#` ~ .", odd)
    html, latex = res.summary().as_html(), res.summary().as_latex()
    assert "&lt;b&gt;&amp;_%" in html
    assert not any(tag in html for tag in ("<b>", "<i>", "<u>"))
    assert r"\textless{}b\textgreater{}\&\_\%" in latex
    assert r"\textbackslash{}x\{\$\}\$" in latex
    assert r"\textless{}u\textgreater{}\#" in latex
    res.plot_loadings().canvas.draw()


def test_summary_names_a_better_structure_only_when_needed():
    assert 'with structure="auto"' in FITS["isotropic"]("y ~ .", frame()).summary().notes[-1]
    assert (
        "reject"
        not in FITS["isotropic"]("y ~ .", pm.simulate.generate(80, np.ones(9), seed=0))
        .summary()
        .as_text()
    )


def test_summary_col(df):
    fits = [FITS[name]("y ~ .", df) for name in ("isotropic", "unstructured", "ols")]
    assert f"({fits[0].bse['x1']:.4f})" in summary_col(fits, stars=True).as_text()


@pytest.mark.parametrize("name", FITS)
def test_every_plot_draws_on_the_given_axes(name, df):
    res, drawn = FITS[name]("y ~ .", df), set()
    for plot in (attribute for attribute in dir(res) if attribute.startswith("plot_")):
        figure, ax = plt.subplots()
        try:
            assert getattr(res, plot)(ax=ax) is figure
        except ValueError:
            continue
        assert ax.has_data()
        drawn.add(plot.removeprefix("plot_"))
    expected = {"summary", "loadings", "diagnostics", "coefficients", "importance"}
    expected |= {"scores"} if res.ndir > 1 else set()
    expected |= {"cv", "path"} if name in ("threshold", "ridge", "lasso", "pls") else set()
    expected |= {"cv"} if name in ("auto", "shrunk", "factor") else set()
    expected |= (
        {"dimension"}
        if name in ("isotropic", "diagonal", "unstructured", "envelope", "lad", "gpfc")
        else set()
    )
    expected |= {"inverse_response"} if hasattr(res, "basis_values") else set()
    assert drawn >= expected


def test_plots_show_the_estimates(df):
    df = df.set_axis([f"row{k}" for k in range(80)])
    df.loc["row7", "y"] += 30
    res = pm.pfc("y ~ .", df).fit()
    close(
        np.sort(res.plot_summary().axes[0].collections[0].get_offsets()[:, 0]),
        np.sort(res.transform()["dir1"]),
    )
    close([bar.get_width() for bar in res.plot_loadings().axes[0].patches], res.directions["dir1"])
    assert "row7" in [label.get_text() for label in res.plot_diagnostics().axes[0].texts]
    classes = pm.pfc("cultivar ~ .", pm.datasets.wine()).fit()
    assert [len(points.get_offsets()) for points in classes.plot_summary().axes[0].collections] == [
        59,
        71,
        48,
    ]


def test_with_covariates_the_basis_is_still_drawn_as_a_curve_in_the_response(df):
    res = pm.pfc("y ~ x1 + x2", df, adjust="x6").fit()
    y, height = res.plot_inverse_response().axes[0].lines[0].get_data()
    close(abs(np.corrcoef(y, height)[0, 1]), 1)
    predicted = res.plot_summary().axes[0].collections[1].get_offsets()[:, 1]
    close(predicted, res.fittedvalues)
