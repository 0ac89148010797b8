import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import pfcmodels as pm
from pfcmodels.fitting.nonlinear import evidence, ridge
from pfcmodels.fitting.nonlinear.coordinates import Columns
from pfcmodels.fitting.nonlinear.estimator import automatic
from pfcmodels.fitting.nonlinear.kernel import Kernel
from pfcmodels.fitting.nonlinear.power import Transformed
from pfcmodels.fitting.pfc.automatic import Automatic
from pfcmodels.selection.folds import Plan
from pfcmodels.selection.validation import CrossValidation


def additive(x):
    return np.sin(2 * x[:, 0]) + x[:, 1] ** 2 + x[:, 2]


def interacting(x):
    return x[:, 0] * x[:, 1] + x[:, 2]


def draw(mean, n=150, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 5))
    return mean(x) + noise * rng.normal(size=n), x


NEW = draw(additive, 500, seed=99)[1]


def excess(fit, mean):
    return np.mean((fit.predict(NEW) - mean(NEW)) ** 2)


def kernel_matrix(kernel, a, b):
    """The kernel from its definition, between unweighted inputs."""
    distances = cdist(a.joint, b.joint, "sqeuclidean", w=kernel.joint)
    linear = np.einsum("ij,j,kj->ik", a.straight, kernel.straight, b.straight)
    curves = np.einsum("ijw,j,kjw->ik", a.curves, kernel.curves, b.curves)
    return 1 + linear + curves + kernel.height * np.exp(-distances / 2)


def test_the_likelihood_and_its_gradient_are_those_of_the_normal_density():
    rng, (_, x) = np.random.default_rng(0), draw(additive, 30)
    x[:, 1] = x[:, 1] > 0
    f, precision = rng.normal(size=(30, 2)), rng.uniform(0.5, 1, 30)
    inputs, theta = Columns.learn(x, precision, "ranks")(x), rng.normal(-1, 0.5, 16)

    def loss(values):
        kernel = Kernel.from_logarithms(values, inputs)
        matrix = kernel_matrix(kernel, inputs, inputs) + np.diag(kernel.noise / precision)
        return -multivariate_normal(cov=matrix).logpdf(f.T).sum() - 30 * np.log(2 * np.pi)

    kernel = Kernel.from_logarithms(theta, inputs)
    point = evidence._Point(kernel, kernel.weighted(inputs), f, precision)
    gradient = point.traces() - sum(dual @ point.moves(dual) for dual in point.duals.T) / 2
    differences = [(loss(theta + h) - loss(theta - h)) / 2e-5 for h in 1e-5 * np.eye(16)]
    assert_allclose(point.loss, loss(theta))
    assert_allclose(gradient, differences, atol=1e-6)


@pytest.mark.parametrize("folds", [4, 30])
def test_held_out_predictions_are_those_of_kernel_ridge_without_the_fold(monkeypatch, folds):
    y, x = draw(interacting, 60)
    data = pm.PFCModel(y, x, weights=np.tile([1, 2, 3], 20)).data
    cv, coordinates = CrossValidation(data, Plan(folds)), Columns.learn(x, data.weights, "scores")
    kernel, inputs = Kernel(*np.full((3, 5), 0.4), 1.0, 0.01), coordinates(x)
    monkeypatch.setattr(ridge, "learn_kernel", lambda *_: (kernel, np.zeros(60)))
    rows = ridge.Rows(cv, None, data.n)
    surface, predicted = ridge.kernel_ridge(rows, np.asarray, coordinates, data.f)

    matrix = kernel_matrix(kernel, inputs, inputs)
    noisy = matrix + np.diag(0.01 / data.weights)
    assert_allclose(surface.scores(x), matrix @ np.linalg.solve(noisy, data.f), atol=1e-8)
    for train, test in cv.folds:
        duals = np.linalg.solve(noisy[np.ix_(train, train)], data.f[train])
        assert_allclose(predicted[test], matrix[np.ix_(test, train)] @ duals, atol=1e-8)


def test_additive_features_fit_curves_and_only_the_kernel_fits_interactions():
    def error(mean, features):
        return excess(pm.PFCModel(*draw(mean), features=features).fit(), mean)

    assert error(additive, "additive") < 0.02 < 1 < error(additive, "linear")
    assert error(interacting, "kernel") < 0.02 < 1 < error(interacting, "additive")


def test_gradients_give_params_directions_and_importance():
    y, x = draw(lambda x: 3 * x[:, 0] + x[:, 1] ** 2, 300, noise=0.05)
    fit = pm.PFCModel(y, x * [10, 1, 1, 1, 1], features="kernel").fit()
    assert_allclose(fit.params.iloc[1:], [0.3, 2 * x[:, 1].mean(), 0, 0, 0], atol=0.02)
    assert_allclose(fit.params.iloc[0] + fit.params.iloc[1:] @ fit.mu, y.mean(), atol=0.01)
    # The slopes of the square cancel on average, but it matters all the same.
    steepness = np.array([3, 2 * np.sqrt(np.mean(x[:, 1] ** 2)), 0, 0, 0])
    assert_allclose(fit.importance, steepness * x.std(axis=0) / y.std(), atol=0.03)
    standardised = fit.directions["dir1"] * (x.std(axis=0) * [10, 1, 1, 1, 1])
    assert standardised.iloc[0] > 0.95 * np.linalg.norm(standardised)
    assert "average gradients" in fit.summary().as_text()


def test_gamma_and_the_likelihood_describe_the_predictors_given_the_response():
    y, x = draw(additive, 80)
    fit = pm.PFCModel(y, x, features="additive").fit()
    moved = np.cov(x.T, fit.transform().T)[-1, :-1]
    means = x.mean(axis=0) + fit.basis_values.to_numpy() @ (fit.gamma @ fit.beta).to_numpy().T
    assert_allclose(fit.gamma["dir1"], moved / np.linalg.norm(moved))
    assert_allclose(fit.variances, np.mean((x - means) ** 2, axis=0))
    assert_allclose(fit.llf, multivariate_normal(cov=fit.delta).logpdf(x - means).sum())


def test_classes_in_rings_are_told_apart():
    def ring(x):
        return pd.Categorical(np.digitize(np.hypot(x[:, 0], x[:, 1]), [1.2, 1.8]))

    x = draw(additive, 250)[1]
    fit = pm.PFCModel(ring(x), x).fit_auto(cv=5)
    assert fit.transform().shape == (250, 2)
    assert np.mean(fit.predict(NEW).to_numpy() == ring(NEW)) > 0.9
    assert_allclose(fit.predict_proba(NEW).sum(axis=1), 1)


def test_a_wider_basis_is_cut_to_the_directions_asked_for():
    fit = pm.PFCModel(*draw(additive), pm.basis.poly(3), 2, features="kernel").fit()
    assert (fit.transform(NEW).shape, fit.beta.shape) == ((500, 2), (2, 3))
    assert excess(fit, additive) < 0.3


def test_fit_auto_leaves_a_linear_fit_only_for_a_clear_gain():
    y, x = draw(lambda x: x @ [1, 2, 0, -1, 0.5], noise=1)
    chosen, linear = (pm.PFCModel(y, x, features=own).fit_auto(cv=5) for own in (None, "linear"))
    assert_allclose(chosen.predict(NEW), linear.predict(NEW), rtol=1e-12)

    exact = pm.PFCModel(x @ [1, 2, 3, 4, 5], x).fit_auto(cv=5)
    assert exact.selection["features"][0] == "linear"

    fit = pm.PFCModel(*draw(interacting)).fit_auto(cv=5)
    assert fit.selection["features"][0] == "average" and excess(fit, interacting) < 0.02
    assert_allclose(fit.selection["vote"].sum(), 1)


def test_a_refit_starts_again_from_the_default_basis():
    y, x = draw(interacting, 60)
    request = automatic(Automatic(), None, preprocesses=True)
    rows = (pm.PFCModel(y, x, basis).data for basis in (None, pm.basis.poly(3)))
    assert_allclose(*(request.fit(data, Plan(3)).predictor()(NEW) for data in rows))


def test_units_and_row_order_change_nothing():
    y, x = draw(additive, 100)
    y, folds, scale = np.exp(y / 2), np.arange(100) % 5, np.array([1e6, -1, 1e-6, 3, 1])
    order = np.random.default_rng(1).permutation(100)
    fit = pm.PFCModel(y, x, features="kernel").fit_auto(cv=folds)
    moved = pm.PFCModel(1e-5 * y[order], (x[order] + 7) * scale, features="kernel")
    moved = moved.fit_auto(cv=folds[order])
    assert_allclose(1e5 * moved.predict((NEW + 7) * scale), fit.predict(NEW), atol=1e-5)
    assert_allclose(moved.importance, fit.importance, atol=1e-5)


def test_a_weight_of_two_is_the_row_twice_and_a_tiny_one_is_no_row():
    y, x = draw(additive, 80)
    counts, folds = np.tile([1, 2, 1, 3], 20), np.arange(80) % 5
    rows = np.repeat(np.arange(80), counts)
    weighted = pm.PFCModel(y, x, features="kernel", freq_weights=counts).fit(cv=folds)
    repeated = pm.PFCModel(y[rows], x[rows], features="kernel").fit(cv=folds[rows])
    assert_allclose(weighted.predict(NEW), repeated.predict(NEW), atol=1e-6)

    wrong = np.arange(80) < 8
    fit = pm.PFCModel(y + 10 * wrong, x, features="kernel", weights=np.where(wrong, 1e-6, 1)).fit()
    assert excess(fit, additive) < 0.1


def grouped_fit(y, x, groups):
    fit = pm.PFCModel(y, x, features="kernel", groups=groups).fit(cv=5)
    return fit.predict(NEW), fit.selection["error"][0]


def test_replicates_do_not_pass_for_signal():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    y, x = draw(lambda x: 0.0, 50, noise=1)
    predicted, error = grouped_fit(y[groups], x[groups] + rng.normal(0, 0.01, (200, 5)), groups)
    assert error > 0.85 * y.var() and predicted.var() < 0.15


def test_a_few_large_groups_still_teach_the_kernel():
    predicted, _ = grouped_fit(*draw(interacting), np.arange(150) % 6)
    assert np.mean((predicted - interacting(NEW)) ** 2) < 0.02


def test_many_rows_are_fitted_through_few_landmarks(monkeypatch):
    monkeypatch.setattr(ridge, "_LEARNING_ROWS", 200)
    monkeypatch.setattr(ridge.Rows, "candidates", property(lambda rows: rows.order[:200]))
    fit = pm.PFCModel(*draw(interacting, 12_000, noise=1), features="kernel").fit(cv=3)
    assert all(len(part.scorer.landmarks) <= 200 for part in fit.predictor().reduction.parts)
    assert excess(fit, interacting) < 0.02  # 200 rows alone leave about 0.1.


def test_smearing_gives_the_mean_of_a_lognormal_response():
    rng = np.random.default_rng(0)
    signal, errors = rng.normal(size=20_000), rng.normal(0, 0.7, 20_000)
    y = Transformed.of(np.exp(signal + errors), None)
    rule = y.smearing(errors / y.spread, np.ones(20_000))
    score = (1 - np.log(y.unit) - y.level) / y.spread
    assert y.power == 0
    assert_allclose(rule(np.array([[score]])), np.exp(1 + 0.7**2 / 2), rtol=0.02)


@pytest.mark.parametrize("features", [None, "linear", "additive"])
def test_a_response_that_is_never_negative_gets_no_negative_prediction(features):
    y, x = draw(lambda x: x[:, 0] + x[:, 1] * x[:, 2], 60)
    fit = pm.PFCModel(y.clip(0), x, features=features).fit_auto(cv=3)
    assert fit.predict(3 * NEW, "linear").min() >= 0
    assert fit.get_prediction(3 * NEW).summary_frame()["obs_ci_lower"].min() == 0


def test_a_saved_fit_predicts_alike_and_only_a_kernel_keeps_rows(tmp_path):
    y, x = draw(interacting, 80)
    kernel = pm.PFCModel(np.exp(y / 2), x).fit_auto(cv=3)
    curves = pm.PFCModel(np.exp(y / 2), x, features="additive").fit_auto(cv=3)
    for fit in (kernel, curves):
        fit.save(tmp_path / "fit", remove_data=fit is curves)
        loaded = pm.load(tmp_path / "fit")
        assert_allclose(loaded.predict(NEW), fit.predict(NEW), rtol=1e-12)
        assert loaded.summary().as_text() == fit.summary().as_text()
    with pytest.raises(ValueError, match='features="additive"'):
        kernel.remove_data()


def test_sparse_constant_and_missing_predictors():
    y, x = draw(additive, 80)
    x[:, 4], new = 1.0, NEW[:3].copy()
    new[1, 0] = np.nan
    fit = pm.PFCModel(y, sparse.csr_array(x), features="kernel").fit()
    expected = pm.PFCModel(y, x[:, :4], features="kernel").fit().predict(NEW[:3, :4])
    assert_allclose(fit.predict(new), expected * [1, np.nan, 1], rtol=1e-6)
    assert fit.importance.iloc[4] == 0


def test_options_that_nonlinear_features_cannot_take():
    y, x = draw(additive, 30)
    with pytest.raises(ValueError, match="Leave out structure"):
        pm.PFCModel(y, x, structure="envelope", features="kernel")
    with pytest.raises(ValueError, match="positive number"):
        pm.PFCModel(y, x, ndir="aic", features="kernel").fit()
    with pytest.raises(ValueError, match="covariates as predictors"):
        pm.PFCModel(y, x[:, 1:], features="kernel", adjust=x[:, :1])


@pytest.mark.parametrize("fit", ["fit", "fit_auto"])
def test_wide_fits_that_could_rebuild_their_rows_keep_them(fit):
    x = np.random.default_rng(0).normal(size=(24, 60))
    for features, message in [("kernel", "rows that it keeps"), ("additive", "its 24 training")]:
        res = getattr(pm.PFCModel(x[:, 0], x, features=features), fit)(cv=3)
        with pytest.raises(ValueError, match=message):
            res.remove_data()
        assert res.model.has_rows


def test_an_additive_fit_does_not_give_away_the_row_that_sets_its_ranges(tmp_path):
    y, x = draw(additive, 80)
    x[7] = [3, 4, 5, 6, 7]
    fit = pm.PFCModel(y, x, features="additive").fit(cv=3)
    table = fit.predictor().reduction.parts[0].scorer.coordinates
    assert_allclose(table.mean + table.quantiles[:, -1] / table.scale, x[7])
    with pytest.raises(ValueError, match="could be read back"):
        fit.save(tmp_path / "fit", remove_data=True)


def test_a_search_that_stays_linear_keeps_nothing_of_its_kernels():
    x = draw(additive, 80)[1]
    fit = pm.PFCModel(x @ [1, 2, 3, 4, 5], x).fit_auto(cv=3)
    assert fit.selection["features"].str.startswith("kernel").any()
    fit.remove_data()
    saved = pickle.dumps(fit)
    assert b"Surface" not in saved and not any(own.tobytes() in saved for own in x.ravel())
    assert_allclose(fit.predict(NEW), NEW @ [1, 2, 3, 4, 5], atol=0.05)
