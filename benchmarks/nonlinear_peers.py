"""The rivals of the nonlinear benchmark. Each takes (x, y, new rows) and predicts; all tuning is
done on x and y alone.
"""

from functools import partial

import numpy as np
from scipy.signal import savgol_filter
from scipy.spatial.distance import cdist
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
)
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.model_selection import StratifiedKFold as Folds
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pfcmodels as pm


def _ours(model, x, y, new):
    return model(y, x).fit(n_jobs=1).predict(new)


def _learner(make, x, y, new):
    return make().fit(x, y).predict(new)


def catboost():
    from catboost import CatBoostRegressor

    return CatBoostRegressor(verbose=0, thread_count=1, allow_writing_files=False)


def _kernel_ridge(x, y, new):
    """The least leave-one-out error over RBF widths and penalties, and that fit's predictions."""
    scaler = StandardScaler().fit(x)
    x, new, level = scaler.transform(x), scaler.transform(new), y.mean()
    inside, outside = (cdist(rows, x, "sqeuclidean") / x.shape[1] for rows in (x, new))
    best = (np.inf, None)
    for gamma in np.geomspace(1e-3, 3, 8):
        values, vectors = np.linalg.eigh(np.exp(-gamma * inside))
        inverse = 1 / (values.clip(0)[:, None] + np.geomspace(1e-8, 1e2, 21))
        duals = vectors @ (inverse * (vectors.T @ (y - level))[:, None])
        errors = np.square(duals / (np.square(vectors) @ inverse)).mean(axis=0)
        if errors.min() < best[0]:
            best = (errors.min(), level + np.exp(-gamma * outside) @ duals[:, errors.argmin()])
    return best


def _pls(x, y, new):
    fit = pm.PLSModel(y, x).fit(n_jobs=1)
    return fit.cv_curve["error"].min(), fit.predict(new)


def _preprocessed(tuned, x, y, new):
    """The best by CV of raw, SNV and MSC spectra, each also with a first or second derivative."""
    both, reference = np.vstack([x, new]), x.mean(axis=0)
    centred, reference = both - both.mean(axis=1, keepdims=True), reference - reference.mean()
    snv = centred / centred.std(axis=1, keepdims=True)
    msc = centred / (centred @ reference / (reference @ reference))[:, None]
    views = [
        savgol_filter(rows, 15, 2, deriv) if deriv else rows
        for rows in (both, snv, msc)
        for deriv in range(3)
    ]
    fits = [tuned(view[: len(x)], y, view[len(x) :]) for view in views]
    return min(fits, key=lambda fit: fit[0])[1]


def _logistic():
    tuned = LogisticRegressionCV(cv=5, scoring="neg_log_loss", max_iter=300)
    return make_pipeline(StandardScaler(), tuned)


def _svm():
    grid = {"C": [0.3, 3, 30, 300], "gamma": [0.001, 0.004, 0.016, 0.06, 0.25]}
    folds = Folds(3, shuffle=True, random_state=0)
    return make_pipeline(StandardScaler(), GridSearchCV(SVC(), grid, cv=folds))


_EVERYWHERE = {
    "ridge": partial(_ours, pm.RidgeModel),
    "LASSO": partial(_ours, pm.LassoModel),
    "PLS": partial(_ours, pm.PLSModel),
    "kernel ridge": lambda x, y, new: _kernel_ridge(x, y, new)[1],
}


def _trees(share):
    """Extra trees that try this share of the predictors at each split."""
    return partial(_learner, lambda: ExtraTreesRegressor(200, max_features=share, random_state=0))


PEERS = {
    "tables": {**_EVERYWHERE, "extra trees": _trees(1.0), "CatBoost": partial(_learner, catboost)},
    "spectra": {
        **_EVERYWHERE,
        "extra trees": _trees(0.33),
        "preprocessed PLS": partial(_preprocessed, _pls),
        "preprocessed kernel ridge": partial(_preprocessed, _kernel_ridge),
    },
    "omics": {**_EVERYWHERE, "extra trees": _trees(0.33)},
    "classes": {
        "logistic": partial(_learner, _logistic),
        "extra trees": partial(_learner, lambda: ExtraTreesClassifier(200, random_state=0)),
        "boosting": partial(_learner, lambda: HistGradientBoostingClassifier(random_state=0)),
        "SVM": partial(_learner, _svm),
    },
}
