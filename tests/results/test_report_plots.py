from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.cross_decomposition import PLSRegression

import pfcmodels as pm
from tests.helpers import FITS, close, frame


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def named(names, seed=0):
    """A fit to columns in which nothing but the names suggests an order."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(30, len(names))), columns=names)
    return pm.RidgeModel(x.iloc[:, 7] + rng.normal(size=30), x, penalty=1.0).fit()


def tick_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("form", "places", "label"),
    [
        ("{:g}", np.arange(1100, 1200, 2), "band"),
        ("X{:g}", np.arange(350, 400), "band"),
        ("{:g} nm", np.arange(850, 875, 0.5), "wavelength (nm)"),
        ("nm_{:g}", np.r_[400:425, 425:525:4], "wavelength (nm)"),
        ("{:g} cm-1", np.round(4000 - 3.857 * np.arange(50)), "wavenumber (cm⁻¹)"),
    ],
)
def test_wavelengths_make_an_axis_that_breaks_at_removed_bands(form, places, label):
    kept = np.delete(places, [10, 11, 12, 13, 40])
    res = named([form.format(own) for own in kept])
    ax = res.plot_coefficients().axes[0]
    x, y = ax.lines[0].get_data()
    assert list(np.flatnonzero(np.isnan(y))) == [10, 37]
    close(x[~np.isnan(y)], kept)
    close(y[~np.isnan(y)], res.params.iloc[1:])
    assert (ax.get_xlabel(), ax.xaxis_inverted()) == (label, places[0] > places[-1])


@pytest.mark.parametrize(
    "names",
    [
        [f"gene{k}" for k in range(1001, 1061)],
        list(range(60)),
        sorted(np.random.default_rng(0).choice(90_000, 60, replace=False) + 1000),
        [f"{a}{b}" for a in "abcdef" for b in "qrstuvwxyz"],
    ],
)
def test_unordered_columns_get_bars_of_the_most_important(names):
    res = named(names)
    leading = res.importance.nlargest(20).index
    ax = res.plot_loadings().axes[0]
    assert tick_names(ax) == list(leading)
    close([bar.get_width() for bar in ax.patches], res.standardized_directions.dir1[leading])
    assert ax.get_ylabel() == "the 20 most important of 60"
    assert tick_names(res.plot_importance(top=3).axes[0]) == list(leading[:3])
    close(res.plot_importance(kind="curve").axes[0].lines[0].get_ydata(), res.importance)


def test_a_spectrum_is_known_by_its_smoothness_also_without_rows():
    rows = pm.datasets.tecator().drop(columns=["water", "protein"])
    res = pm.pls("fat ~ .", rows, ncomp=3).fit()
    res.remove_data()
    close(res.plot_loadings().axes[0].lines[2].get_ydata(), res.directions["comp3"])
    shuffled = rows.sample(frac=1, axis=1, random_state=0)
    assert len(pm.pls("fat ~ .", shuffled, ncomp=1).fit().plot_loadings().axes[0].patches) == 20


def test_bars_of_slopes_are_per_standard_deviation(df):
    res = pm.ols("y ~ . - x6", df, adjust="x6").fit()
    slopes, left = (
        res.params.iloc[1:6],
        df.iloc[:, :5].apply(lambda x: x - np.polyval(np.polyfit(df.x6, x, 1), df.x6)),
    )
    for standardized, expected in ((None, slopes * left.std(ddof=0)), (False, slopes)):
        bars = res.plot_coefficients(standardized=standardized).axes[0].patches
        close([bar.get_width() for bar in bars], expected)


def test_two_directions(df):
    res = FITS["unstructured"]("y ~ .", df)
    for ax, scores in zip(res.plot_summary().axes, res.transform().to_numpy().T, strict=True):
        close(ax.collections[0].get_offsets(), np.c_[scores, df.y])
    drawn = res.plot_scores(directions=(2, 1)).axes[0].collections[0]
    close(drawn.get_offsets(), res.transform()[["dir2", "dir1"]])
    close(drawn.get_array(), df.y)


@pytest.mark.parametrize("name", ["shrunk", "threshold", "pls"])
def test_held_out_scores_do_not_find_signal_in_noise(name):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(50, 300))).add_prefix("x").assign(y=rng.normal(size=50))
    res = FITS[name]("y ~ .", rows)

    def correlation(**options):
        return np.corrcoef(res.plot_summary(**options).axes[0].collections[0].get_offsets().T)[0, 1]

    assert correlation() < 0.3 < 0.5 < correlation(held_out=False)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("shrunk", {}),
        ("factor", {}),
        ("bayes", {}),
        ("auto", {}),
        ("default", {"features": "additive"}),
        ("shrunk", {"adjust": "x6"}),
        ("ridge", {"adjust": "x6"}),
        ("pls", {"preprocess": pm.spectra.snv()}),
    ],
)
def test_held_out_scores_lie_on_the_axes_of_the_fit(name, options):
    res = FITS[name]("y ~ .", frame(400), **options)
    ax = res.plot_summary().axes[0]
    own = res.transform().to_numpy()[:, 0]
    assert 0 < np.std(ax.collections[0].get_offsets()[:, 0] - own) < 0.2 * own.std()
    assert ax.get_xlabel().endswith("held out")


@pytest.mark.parametrize("standardize", [False, True])
def test_explained_variance_matches_scikit_learn(df, standardize, tmp_path):
    x = df.drop(columns="y")
    x = (x - x.mean()) / (x.std() if standardize else 1)
    peer = PLSRegression(3, scale=False).fit(x, df.y)
    sizes = np.square(peer.x_scores_).sum(axis=0)
    of_x = sizes * np.square(peer.x_loadings_).sum(axis=0) / np.square(x.to_numpy()).sum()
    of_y = sizes * peer.y_loadings_[0] ** 2 / (80 * df.y.var(ddof=0))
    pm.pls("y ~ .", df, ncomp=3, standardize=standardize).fit().save(tmp_path / "a.pfc", True)
    res = pm.load(tmp_path / "a.pfc")
    close(res.explained_variance, np.c_[of_x, of_y])
    bars = res.plot_explained_variance().axes[0].patches
    close([bar.get_height() for bar in bars], 100 * np.r_[of_x, of_y])


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_no_labels_overprint_in_small_subplots(layout):
    rows = frame(60, 28).add_prefix("a rather long name of a predictor ", axis=1)
    rows = rows.set_axis([f"sample {k}" for k in range(60)])
    rows.iloc[:5] = rows.iloc[0].to_numpy() + np.arange(5)[:, None] / 1e3
    rows.iloc[:5, -1] += 40
    res = pm.PFCModel(rows.iloc[:, -1] * 1e4, rows.iloc[:, :-1] / 1e4, structure="diagonal").fit()
    curve = named([f"{a}{b} in the column" for a in "abcdef" for b in "qrstuvwxyz"])
    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout=layout)
    res.plot_loadings(axes[0, 0])
    res.plot_diagnostics(axes[0, 1])
    res.plot_summary(axes[1, 0])
    curve.plot_loadings(axes[1, 1], kind="curve")
    figure.set_size_inches(6, 4.5)
    figure.canvas.draw()
    for ax in axes.flat:
        texts = [*ax.texts, ax.xaxis.label, ax.yaxis.label, ax.xaxis.get_offset_text()]
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = [own.label1 for own in axis.get_major_ticks() if low <= own.get_loc() <= high]
            assert sum(own.get_visible() for own in ticks) >= 2
            texts += ticks
        shown = [own for own in texts if own.get_visible() and own.get_text()]
        for a, b in combinations(shown, 2):
            assert not Text.get_window_extent(a).fully_overlaps(Text.get_window_extent(b)), (a, b)
    assert sum(own.get_visible() for own in axes[0, 1].texts) == 5


def test_a_tight_layout_leaves_room_for_wrapped_labels(df):
    figure, ax = plt.subplots(figsize=(2.5, 2.5))
    pm.pls("y ~ .", df, ncomp=1).fit().plot_summary(ax, held_out=False)
    figure.tight_layout()
    figure.canvas.draw()
    assert "\n" in ax.get_xlabel()
    assert ax.xaxis.label.get_window_extent().y0 >= 0


def test_names_stay_text(df):
    odd = df.rename(columns={"x1": r"$\x{$", "y": r"$\y{$"}).set_axis([r"$\z{$"] * 80)
    res = pm.PLSModel(odd.iloc[:, -1], odd.iloc[:, :-1], ncomp=2).fit()
    for name in ("coefficients", "scores", "explained_variance", "diagnostics"):
        getattr(res, f"plot_{name}")().canvas.draw()
    assert res.plot_coefficients().axes[0].get_xlabel().startswith(r"slope of \$\y{\$")


def test_refusals(df):
    res = pm.pls("y ~ .", df, ncomp=2).fit()
    for call, message in [
        (lambda: res.plot_loadings(kind="pie"), "kind"),
        (lambda: res.plot_loadings(kind="curve", top=3), "top counts bars"),
        (lambda: res.plot_loadings("gamma"), "ax must be one matplotlib Axes"),
        (lambda: res.plot_scores(directions=(1, 3)), "from 1 to 2"),
        (pm.ols("y ~ .", df).fit().plot_scores, "Use plot_summary"),
        (pm.pfc("y ~ .", df, ndir=0).fit().plot_coefficients, "ndir=0"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
