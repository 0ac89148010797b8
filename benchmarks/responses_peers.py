"""The rivals for censored and ordered responses. Each takes (x, y, new rows) and predicts."""

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from statsmodels.miscmodels.ordinal_model import OrderedModel


def concordance(y, risk):
    return concordance_index_censored(y[:, 1] > 0, y[:, 0], np.asarray(risk))[0]


def _standardised(x, new):
    varies = np.ptp(x, axis=0) > 0
    return ((own - x.mean(axis=0))[:, varies] / x.std(axis=0)[varies] for own in (x, new))


def _tuned(path, x, y, new):
    """The column of path(x, y, new) with the best concordance in five inner folds."""
    outcomes, folds = Surv.from_arrays(y[:, 1], y[:, 0]), StratifiedKFold(5).split(x, y[:, 1])
    scores = [[concordance(y[b], own) for own in path(x[a], outcomes[a], x[b])] for a, b in folds]
    return path(x, outcomes, new)[np.mean(scores, axis=0).argmax()]


def ridge_cox(x, y, new):
    x, new = _standardised(x, new)
    # A ridge fit lies in the span of the rows, so this rotation changes nothing but its time.
    axes = np.linalg.svd(x, full_matrices=False)[2].T
    penalties = x.shape[1] * np.geomspace(1e3, 1e-2, 11)

    def path(x, y, new):
        return [CoxPHSurvivalAnalysis(own).fit(x, y).predict(new) for own in penalties]

    return _tuned(path, x @ axes, y, new @ axes)


def coxnet(x, y, new):
    x, new = _standardised(x, new)
    least = 0.05 if x.shape[1] > len(x) / 4 else 0.001
    whole = CoxnetSurvivalAnalysis(n_alphas=30, alpha_min_ratio=least)
    penalties = whole.fit(x, Surv.from_arrays(y[:, 1], y[:, 0])).alphas_

    def path(x, y, new):
        fit = CoxnetSurvivalAnalysis(alphas=penalties).fit(x, y)
        return [fit.predict(new, own) for own in penalties]

    return _tuned(path, x, y, new)


def ordered_model(link, x, y, new):
    x, new = _standardised(x, new)
    return OrderedModel(y, x, distr=link).fit(method="bfgs", maxiter=500, disp=0).predict(new)
