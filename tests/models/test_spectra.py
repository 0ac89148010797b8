from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter
from scipy.stats import zscore

import pfcmodels as pm
from pfcmodels.data.spectra import is_spectrum
from pfcmodels.selection.folds import Plan
from pfcmodels.selection.validation import CrossValidation


def scattered(n, seed=0):
    """Three overlapping bands, under a gain and an offset that differ from row to row."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 60)
    amounts = rng.uniform(1, 2, (n, 3)) * [1, 1, 0] + [0, 0, 4]
    bands = np.exp(-np.square((grid - np.array([[0.3], [0.5], [0.7]])) / 0.1))
    x = amounts @ bands * rng.lognormal(0, 0.4, (n, 1)) + rng.normal(size=(n, 1))
    return amounts[:, 0], x + 0.002 * rng.normal(size=x.shape)


def test_steps_equal_the_same_fit_to_spectra_prepared_by_hand():
    (y, x), new = scattered(40), scattered(5, 1)[1]

    def corrected(rows):
        lines = [np.polyfit(x.mean(axis=0), row, 1) for row in rows]
        return np.array([(row - a) / b for row, (b, a) in zip(rows, lines, strict=True)])

    for steps, by_hand in [
        (pm.spectra.msc(), corrected),
        (
            [pm.spectra.snv(), pm.spectra.savgol(9, 3, 1)],
            lambda rows: savgol_filter(zscore(rows, axis=1, ddof=1), 9, 3, 1),
        ),
    ]:
        fit = pm.PFCModel(y, x, structure="isotropic", preprocess=steps).fit()
        plain = pm.PFCModel(y, by_hand(x), structure="isotropic").fit()
        assert_allclose(fit.predict(new), plain.predict(by_hand(new)))
        assert_allclose(fit.params, plain.params, atol=1e-9)


def test_msc_learns_its_reference_inside_each_fold():
    y, x = scattered(20)
    fold = CrossValidation(pm.PFCModel(y, x).data.prepared([pm.spectra.msc()]), Plan(4)).fold(0)
    assert_allclose(fold.training.steps[0].reference, np.delete(x, fold.test, 0).mean(axis=0))


def test_steps_are_saved_and_a_gap_spoils_only_its_row(tmp_path):
    y, x = scattered(40)
    steps = [pm.spectra.msc(), pm.spectra.savgol(9, 2, 1), pm.spectra.snv()]
    fit = pm.PFCModel(y, x, preprocess=steps).fit()
    fit.save(tmp_path / "fit", remove_data=True)
    new = x[:3].copy()
    new[1, 0] = np.nan
    assert_allclose(pm.load(tmp_path / "fit").predict(new), fit.predict()[:3] * [1, np.nan, 1])


def test_only_smooth_columns_are_a_spectrum():
    (y, x), rng = scattered(50), np.random.default_rng(1)
    data, noise = pm.PFCModel(y, x).data, rng.normal(size=x.shape)
    assert is_spectrum(data)
    for other in (rng.permutation(x, axis=1), noise, y[:, None] + 0.001 * noise, x[:, :20]):
        assert not is_spectrum(replace(data, x=other))


def test_fit_auto_removes_scatter_unless_told_not_to():
    (y, x), (truth, new) = scattered(60), scattered(300, 1)
    fits = [pm.PFCModel(y, x, preprocess=steps).fit_auto(cv=5) for steps in (None, ())]
    assert [fit.selection["features"].str.contains("snv").any() for fit in fits] == [True, False]
    chosen, raw = (np.mean((fit.predict(new) - truth) ** 2) for fit in fits)
    assert chosen < raw / 10

    # Away from the ends of the range, `params` is the mean slope of the predictions.
    move = 1e-4 * (x[0] / x[0].std() - x[1] / x[1].std())
    rise = np.mean(fits[0].predict(x + move) - fits[0].predict(x - move)) / 2
    assert_allclose(fits[0].params.iloc[1:] @ move, rise, rtol=1e-3)


def test_bad_steps_name_the_remedy():
    y, x = scattered(20)
    with pytest.raises(ValueError, match="odd window"):
        pm.spectra.savgol(8)
    with pytest.raises(ValueError, match="smaller window"):
        pm.PFCModel(y, x, preprocess=pm.spectra.savgol(61)).fit()
    with pytest.raises(ValueError, match=r"such as pm.spectra.snv\(\)"):
        pm.PFCModel(y, x, preprocess="snv")
