"""Rows that are unlike the training rows, predictions beyond their range, and interval widths."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import inv_boxcox

import pfcmodels as pm
from pfcmodels.fitting.nonlinear.power import Smearing
from pfcmodels.prediction.smooth import _left_out
from tests.helpers import FITS, arrays, close, frame

pytestmark = pytest.mark.filterwarnings("error::pfcmodels.OutsideWarning")
FLAGS = ["t2", "q", "outside"]


def isotropic(y, x, **options):
    return pm.PFCModel(y, x, structure="isotropic", **options).fit()


def flags(results, x):
    return results.get_prediction(x).summary_frame()[FLAGS]


@pytest.fixture(scope="module")
def meat():
    table = pm.datasets.tecator()
    return table["fat"].to_numpy(), table.drop(columns=["fat", "water", "protein"]).to_numpy()


def test_distances_match_a_direct_calculation():
    y, x = arrays(130, 8)
    z = (x - x[:100].mean(axis=0)) / x[:100].std(axis=0)
    _, lengths, axes = np.linalg.svd(z[:100])
    along, own = z[100:] @ axes.T, flags(isotropic(y[:100], x[:100]), x[100:])
    close(own.t2, np.square(along[:, :4] / lengths[:4]).sum(axis=1) * 100)
    close(own.q, np.square(along[:, 4:]).sum(axis=1))


@pytest.mark.parametrize("name", FITS)
def test_every_model_flags_a_wrong_unit_with_or_without_its_rows(name, tmp_path):
    rows = frame(90)
    res, new = FITS[name]("y ~ .", rows[:80]), rows[80:].copy()
    res.predict(new)
    new.loc[85, "x2"] = 1000.0
    expected = flags(res, new)
    assert expected.outside[85] and expected.outside.sum() <= 2
    res.save(tmp_path / "fit", remove_data=name != "auto")
    loaded = pm.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(flags(loaded, new), expected)
    with pytest.warns(pm.OutsideWarning, match="1 of 10 rows is .* position 5") as caught:
        loaded.predict(new)
    assert [own.filename for own in caught] == [__file__]


@pytest.mark.parametrize(("n", "p"), [(30, 500), (200, 5), (25, 1)])
def test_few_ordinary_rows_are_flagged_and_none_is_warned_of(n, p):
    shares = []
    for seed in range(6):
        y, x = arrays(n + 300, p, seed)
        res = isotropic(y[:n], x[:n])
        res.predict(x[n:])
        shares.append(flags(res, x[n:]).outside.mean())
    assert 0.001 < np.mean(shares) < 0.05


def test_replicates_are_held_out_together():
    y, x = arrays(330, 200)
    groups = np.repeat(np.arange(30), 3)
    scans = x[groups] + 0.01 * np.random.default_rng(0).normal(size=(90, 200))
    assert flags(isotropic(y[groups], scans, groups=groups), x[30:]).outside.mean() < 0.05


def test_units_row_order_counts_and_sparsity_change_nothing():
    y, x = arrays(70, 40)
    y, x, new = y[:60], x[:60], x[60:] * 1.3

    def measured(results, rows):
        own = results.get_prediction(rows)
        return np.r_[own.t2, own.q, own.t2_limit, own.q_limit]

    expected, order = measured(isotropic(y, x), new), np.random.default_rng(0).permutation(60)
    units, counts = np.geomspace(1e-6, 1e6, 40), 1 + order % 3
    close(measured(isotropic(y, (x + 5) * units), (new + 5) * units), expected)
    close(measured(isotropic(y[order], x[order]), new), expected)
    close(measured(isotropic(y, sparse.csr_array(x)), sparse.csr_array(new)), expected)
    copied = isotropic(y.repeat(counts), x.repeat(counts, axis=0))
    close(measured(isotropic(y, x, freq_weights=counts), new), measured(copied, new))


def test_faulty_spectra_are_flagged(meat):
    y, x = meat
    res, new = pm.PFCModel(y[::2], x[::2]).fit(), x[1::2]
    assert flags(res, new).outside.mean() < 0.05
    for faulty in (0 * new, new[:, ::-1], new + 0.2 * (np.arange(100) == 41)):
        assert flags(res, faulty).outside.all()
    for blank in (0 * new[:1], np.vstack([new, 0 * new[:1]])):
        with pytest.warns(pm.OutsideWarning, match=f"1 of {len(blank)} rows"):
            res.predict(blank)


def test_rows_are_judged_after_preprocessing(meat):
    y, x = meat
    res = pm.PFCModel(y, x, preprocess=[pm.spectra.snv()]).fit()
    res.predict(100 * x)
    close(flags(res, 100 * x[:5]).q, flags(res, x[:5]).q, 1e-6)
    assert flags(res, 0 * x[:1]).outside.all()


def test_a_covariate_counts(df):
    res = pm.pfc("y ~ .", df, adjust="x1").fit()
    assert flags(res, df.assign(x1=100.0)).outside.all()
    assert res.get_influence().outside.mean() < 0.1


def test_a_row_with_a_gap_is_neither_inside_nor_outside(df):
    res, new = pm.ols("y ~ .", df).fit(), df[:3].assign(x1=[0, np.nan, 0])
    res.predict(new)
    assert flags(res, new).isna().sum(axis=1).tolist() == [0, 3, 0]


def test_classes(df):
    df = df.assign(y=np.where(df.y > 3, "high", "low"))
    res, new = pm.pfc("y ~ .", df).fit(), df.iloc[[3, 3, 7]]
    table = res.get_prediction(new).summary_frame()
    assert list(table) == ["predicted", "P(high)", "P(low)", *FLAGS]
    assert table.predicted.equals(res.predict(new))
    close(table[["P(high)", "P(low)"]], res.predict_proba(new))
    assert list(res.get_prediction(new, "linear").summary_frame()) == ["predicted", *FLAGS]
    with pytest.warns(pm.OutsideWarning, match="3 of 3 rows are"):
        res.predict_proba(new.assign(x1=1e3))


def test_influence_finds_a_bad_training_row_which_hides_no_other_and_is_not_kept(tmp_path):
    y, x = arrays(60, 300)
    x[7] += 30 * np.random.default_rng(0).normal(size=300)
    res = isotropic(y, x)
    influence = res.get_influence()
    assert influence.outside[7] and influence.outside.sum() <= 3
    assert influence.q_limit < influence.q[7] / 100
    pd.testing.assert_frame_equal(influence.summary_frame(), flags(res, None))
    assert "7" in [own.get_text() for own in res.plot_influence().axes[0].texts]

    res.remove_data()
    kept = res._derived.domain.subspace
    z = (x - kept.mean) / kept.spreads
    left = flags(res, x).q / np.square(z).sum(axis=1)
    assert left[7] > 0.5 and left.min() > 0.005
    with pytest.raises(ValueError, match="remove_data"):
        res.get_influence()


def test_a_file_without_rows_or_limits_gives_no_flags(df):
    res = pm.ols("y ~ .", df).fit()
    res.remove_data()
    res._derived.domain = res._derived.watch = None
    close(res.predict(df * 100), res.get_prediction(df * 100).predicted_mean)
    assert flags(res, df).isna().all(axis=None)


def test_refits_to_folds_do_not_warn(df):
    df.loc[0, "x1"] = 1e4
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pm.compare("y ~ .", df, ["ols", "ridge"])
        assert pm.ridge("y ~ .", df).fit().get_prediction().outside[0]
    assert pm.OutsideWarning not in [own.category for own in caught]


@pytest.mark.parametrize("name", ["default", "diagonal", "auto", "lad", "gpfc"])
def test_predictions_follow_the_reduction_beyond_the_range(name):
    rng = np.random.default_rng(0)
    y, beyond = rng.uniform(0, 10, 100), np.array([-20.0, 20, 40])
    x = np.outer(y, [1, 2, -1]) + 0.3 * rng.normal(size=(100, 3))
    res = FITS[name]("y ~ .", pd.DataFrame(x, columns=list("abc")).assign(y=y - 1))
    new = pd.DataFrame(np.outer(np.r_[5, beyond], [1, 2, -1]), columns=list("abc"))
    for method in res.methods:
        table = res.get_prediction(new, method).summary_frame()
        linear = res.predictor("linear")(new.to_numpy())[:, 0]
        np.testing.assert_allclose(table["mean"][1:], linear[1:], atol=3)
        assert table["mean"][3] - table["mean"][2] == pytest.approx(linear[3] - linear[2], 0.02)
        widths = table.obs_ci_upper - table.obs_ci_lower
        assert widths[3] > widths[2] > 2 * widths[0]
        assert table.outside.tolist() == [False, True, True, True]


def test_fat_beyond_the_training_range_is_not_capped(meat):
    y, x = meat
    res = pm.PFCModel(y[y < 20], x[y < 20], features="linear").fit_auto()
    table, fat = res.get_prediction(x[y >= 35]).summary_frame(), y[y >= 35]
    assert np.corrcoef(table["mean"], fat)[0, 1] > 0.7 and table["mean"].max() > 45
    assert ((table.obs_ci_lower < fat) & (fat < table.obs_ci_upper)).mean() > 0.8
    assert table.outside.mean() > 0.8


def test_a_transformed_response_goes_on_along_its_tangent():
    rule = Smearing(0.3, 0.0, 2.0, 0.1, 0.5, np.zeros(1), -1.0, 1.0)
    edge, near = 2 * inv_boxcox(0.1 + 0.5 * np.array([1, 1 - 1e-6]), 0.3)
    close(rule(np.array([[4.0]])), [[edge + 3 * (edge - near) / 1e-6]], 1e-5)


def noisy(n, seed, growth):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 2))
    return 5 * x[:, 0] + np.exp(growth * x[:, 0]) * rng.normal(size=n) / 3, x


def half_widths(results, x):
    return np.diff(results.get_prediction(x).conf_int(obs=True))[:, 0] / 2


def test_intervals_cover_in_each_third_when_the_error_grows():
    res, (y, x) = pm.RidgeModel(*noisy(600, 0, 1.3)).fit(), noisy(6000, 1, 1.3)
    covered = np.abs(y - res.predict(x)) < half_widths(res, x)
    assert covered.groupby(pd.qcut(x[:, 0], 3), observed=True).mean().between(0.92, 0.98).all()


def test_intervals_lose_nothing_when_the_error_is_constant():
    y, x = noisy(2000, 99, 0)
    fits = [pm.RidgeModel(*noisy(150, seed, 0)).fit() for seed in range(20)]
    halves = np.array([half_widths(own, x) for own in fits])
    errors = np.abs([y - own.predict(x) for own in fits])
    assert 0.94 < (errors < halves).mean() < 0.965
    assert halves.mean() < 1.1 * 1.96 / 3


def test_widths_respect_weights_and_groups():
    (y, x), (other, _), ends = noisy(400, 0, 1.3), noisy(400, 0, -1.3), [[-0.8, 0], [0.8, 0]]
    both, weights = (np.r_[y, other], np.vstack([x, x])), np.repeat([1, 1e-3], 400)
    for own, sign in ((weights, 1), (weights[::-1], -1)):
        widths = half_widths(pm.RidgeModel(*both, weights=own).fit(), ends)
        assert sign * np.log(widths[1] / widths[0]) > 1.5
    # Fifteen samples are too few to show a trend, however often each is scanned.
    groups = np.repeat(np.arange(15), 20)
    scans = x[groups] + 1e-3 * np.random.default_rng(0).normal(size=(300, 2))
    res = pm.RidgeModel(y[groups], scans, groups=groups).fit()
    assert np.ptp(half_widths(res, [[-0.4, 0], [0.4, 0]])) == 0


def test_intervals_follow_a_tail_that_is_long_at_one_end_only():
    def rows(n, seed):
        """Errors of variance 1 throughout. At the low end, few of the rows hold all of it."""
        rng = np.random.default_rng(seed)
        x, signs = rng.uniform(-1, 1, (n, 2)), rng.choice([-1, 1], n)
        rare = (rng.random(n) < 0.15) * rng.uniform(0, 20**0.5, n)
        return 9 * x[:, 0] + signs * np.where(x[:, 0] < 0, rare, rng.uniform(0, 3**0.5, n)), x

    res, (y, x) = pm.RidgeModel(*rows(1500, 0)).fit(), rows(6000, 1)
    covered = np.abs(y - res.predict(x)) < half_widths(res, x)
    assert covered.groupby(pd.qcut(x[:, 0], 3), observed=True).mean().between(0.92, 0.985).all()
    prediction = res.get_prediction(x[:50])
    uppers = [prediction.conf_int(True, own)["upper"] for own in np.geomspace(0.9, 1e-5, 40)]
    assert (np.diff(uppers, axis=0) >= 0).all()


def test_a_spike_is_flagged_when_the_spectra_are_too_few_for_many_axes(tmp_path):
    rng = np.random.default_rng(0)
    bands = np.exp(-np.square(np.linspace(0, 14, 200) - np.arange(15)[:, None]))
    x = rng.normal(size=(220, 15)) @ bands + 1e-3 * rng.normal(size=(220, 200))
    x[3, 50] += 0.5
    res, new = isotropic(x[:20, 10] + rng.normal(size=20), x[:20]), x[20:]
    assert res.get_influence().outside[3]
    res.save(tmp_path / "fit", remove_data=True)
    res = pm.load(tmp_path / "fit")
    spiked = res.get_prediction(new + 0.5 * np.eye(200))
    assert spiked.outside.all() and (spiked.q > spiked.q_limit).mean() < 0.1
    assert flags(res, new).outside.mean() < 0.05


@pytest.mark.parametrize("features", ["kernel", "additive"])
def test_nonlinear_fits_go_on_with_their_last_slope(features):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (120, 2))
    y = np.abs(x[:, 0]) + x[:, 1] / 2 + 0.05 * rng.normal(size=120)
    res = pm.PFCModel(y, x, features=features).fit(cv=3)
    new = np.array([[0.0, 0], [6, 0], [20, 0], [-20, 0], [20, -10]])
    table = res.get_prediction(new).summary_frame()
    # The rise from the edge, damped by the distance in ranges of the farthest column.
    ranges = np.array([3, 17, 17, 17]) / 6
    expected = [3, 3, 3, 1.5] + np.array([3, 17, 17, 13.5]) * np.arcsinh(ranges) / ranges
    np.testing.assert_allclose(table["mean"][1:], expected, rtol=0.05)
    widths = table.obs_ci_upper - table.obs_ci_lower
    assert widths[2] > widths[1] > 2 * widths[0] and table.outside[2:].all()
    edge = res.predict(np.outer(x[:, 0].max() + np.array([-1e-6, 1e-6]), [1, 0]))
    assert np.ptp(edge) < 1e-4


@pytest.mark.parametrize("adjust", [None, "x1"])
@pytest.mark.parametrize("model", [pm.ols, partial(pm.pfc, structure="unstructured")])
def test_least_squares_has_the_influence_of_statsmodels(df, model, adjust):
    theirs = sm.OLS(df.y, sm.add_constant(df.drop(columns="y"))).fit().get_influence()
    ours = model("y ~ .", df, adjust=adjust).fit().get_influence()
    table = ours.summary_frame().drop(columns=FLAGS)
    assert table.shape[1] == 4
    close(table, theirs.summary_frame()[table.columns])
    close(np.array(ours.cooks_distance), np.array(theirs.cooks_distance))


def test_cooks_distance_under_weights_counts_and_outliers():
    (y, x), counts = arrays(40, 3), np.arange(40) % 3 + 1
    fit = pm.OLSModel(y, x, weights=counts).fit()
    moves = fit.fittedvalues - pm.OLSModel(y[1:], x[1:], weights=counts[1:]).fit().predict(x)
    expected = (counts @ moves**2 / 4) / (counts @ fit.resid**2 / 36)
    close(fit.get_influence().cooks_distance[0][0], expected)

    counted = pm.OLSModel(y, x, freq_weights=counts).fit().get_influence()
    copied = sm.OLS(y.repeat(counts), sm.add_constant(x.repeat(counts, axis=0))).fit()
    close(counted.cooks_distance[0].repeat(counts), copied.get_influence().cooks_distance[0])

    y[5] += 100
    robust = pm.PFCModel(y, x, structure="unstructured", robust=True).fit().get_influence()
    rest = pm.OLSModel(np.delete(y, 5), np.delete(x, 5, 0)).fit().get_influence()
    assert np.isnan(robust.hat_matrix_diag[5])
    close(robust.hat_matrix_diag.drop(5), rest.hat_matrix_diag)
    with pytest.raises(ValueError, match=r"least squares.*Use t2 and q"):
        _ = isotropic(y, x).get_influence().cooks_distance


def test_a_group_is_left_out_of_the_link_however_small_its_residuals():
    # With only a constant, a group that is a third of the rows has errors 1.5 times its residuals.
    residuals, groups = np.repeat([1.0, -1.0, 1e-158], 2)[:, None], np.arange(6) // 2
    errors = _left_out(residuals, np.ones((6, 1)), np.ones(1), np.full(6, 1 / 6), groups)
    np.testing.assert_allclose(errors, 1.5 * residuals, rtol=1e-3)


def test_a_wild_value_moves_a_kernel_fit_on_but_not_in_proportion():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(150, 3))
    fit = pm.PFCModel(np.exp(x[:, 0]) + 0.05 * rng.normal(size=150), x, features="kernel").fit()
    with pytest.warns(pm.OutsideWarning):
        edge, near, far = fit.predict(np.array([[own, 0.5, 0.5] for own in (1, 2, 101)]))
    assert 1 < near - edge < far - edge < 10 * (near - edge)
