"""Missing cells, robust fits and the checks of new rows, with the rest of the package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pfcmodels as pm
from pfcmodels.estimators import PFCClassifier, PFCRegressor
from tests.models.test_outliers import BAD, clean, frame, spoiled


@pytest.mark.parametrize("how", ["fit", "fit_regularized"])
def test_held_out_scores_of_a_robust_fit_are_those_of_the_rows_kept(how):
    x, y = spoiled()
    rest = pm.PFCModel(np.delete(y, BAD), np.delete(x, BAD, 0))
    ours, plain = (
        getattr(own, how)().plot_summary(held_out=True).axes[0].collections[0].get_offsets()
        for own in (pm.PFCModel(y, x, robust=True), rest)
    )
    assert_allclose(ours, plain)


def test_cross_validation_also_measures_without_the_outliers():
    x, y = spoiled()
    held_out = pm.PFCModel(y, x, robust=True).fit().cross_validate(4)
    assert_allclose(held_out.metrics["rmse"] ** 2, np.mean(held_out.resid**2))
    assert_allclose(held_out.metrics_kept["rmse"] ** 2, np.mean(held_out.resid.drop(BAD) ** 2))
    assert "metrics_kept" in str(held_out.summary())


def test_auto_pfc_in_compare_is_fit_auto():
    (x, y), folds = spoiled(), np.arange(100) % 3
    table = pm.compare("y ~ .", frame(x, y), ["auto_pfc"], cv=folds)
    own = pm.pfc("y ~ .", frame(x, y)).fit_auto(cv=folds).cross_validate()
    assert_allclose(table.table["error"].iloc[0], own.metrics["rmse"] ** 2)


def test_the_bootstrap_is_centred_on_the_loadings_of_a_fit_with_gaps():
    rng = np.random.default_rng(0)
    x = (y := rng.normal(size=600))[:, None] / 2 + rng.normal(size=(600, 3))
    x[200:, 0] = np.nan
    fit = pm.PFCModel(y, x, structure="diagonal", missing="model").fit()
    assert_allclose(fit.bootstrap(30, n_jobs=1).gamma.mean(axis=0), fit.gamma, atol=0.04)
    assert "also given the response" in " ".join(str(fit.summary()).split())


@pytest.mark.filterwarnings("error::pfcmodels.OutsideWarning")
def test_scikit_learn_estimators_warn_of_far_rows():
    x, y = clean()
    for own in (PFCRegressor().fit(x, y), PFCClassifier().fit(x, y > 10)):
        own.predict(x)
        with pytest.warns(pm.OutsideWarning, match="2 of 2 rows") as caught:
            own.predict(100 * x[:2])
        assert [k.filename for k in caught] == [__file__]
