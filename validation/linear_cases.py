"""Agreement with glmnet and pls."""

from collections.abc import Iterator

import numpy as np

import pfcmodels as pm

from . import data
from .checks import ITERATIVE, Case, Check, agree
from .ldr_cases import Ask

MODELS = {"lasso": pm.LassoModel, "ridge": pm.RidgeModel}


def _glmnet_problem(kind: str, shape: tuple[int, int], weighted: bool) -> tuple:
    """glmnet's ridge λ is our penalty times s_y, and each fold uses its own s_y.

    So y is given the same mean and variance in every fold, and one grid means the same to both.
    """
    y, x = data.regression(*shape)
    folds, weights = np.arange(len(y)) % 4 + 1, 1.0 + weighted * (np.arange(len(y)) % 3)
    for fold in np.unique(folds):
        own, shares = y[folds == fold], weights[folds == fold]
        own -= np.average(own, weights=shares)
        y[folds == fold] = 10 + 5 * own / np.sqrt(np.average(own**2, weights=shares))
    penalties = np.geomspace(5, 0.05, 12) if kind == "lasso" else np.geomspace(100, 0.02, 12)
    arguments = {"x": x, "y": y, "weights": weights, "alpha": int(kind == "lasso")}
    return arguments, folds, penalties, 1 if kind == "lasso" else 5


def glmnet(
    ask: Ask, kind: str, shape: tuple[int, int], weighted: bool, standardize: bool
) -> Iterator[Check]:
    question, folds, penalties, unit = _glmnet_problem(kind, shape, weighted)
    question |= {"lambda": penalties * unit, "standardize": standardize}
    y, x, weights = question["y"], question["x"], question["weights"] if weighted else None
    model, new = MODELS[kind](y, x, penalties, standardize, weights=weights), x[:5] * 1.1
    res, path, cv = (
        model.fit(cv=folds),
        ask("glmnet_path", new=new, **question),
        ask("glmnet_cv", foldid=folds, **question),
    )
    yield agree("intercepts", res.path.iloc[:, 0], path["coef"][:, 0], ITERATIVE)
    yield agree("slopes", res.path.iloc[:, 1:], path["coef"][:, 1:], ITERATIVE)
    yield agree(
        "predictions",
        res.predict(new),
        path["predicted"][:, res.path.index.get_loc(res.penalty)],
        ITERATIVE,
    )
    yield agree("cvm", res.cv_curve["error"], cv["cvm"], ITERATIVE)
    yield agree("cvsd", res.cv_curve["se"], cv["cvsd"], ITERATIVE)
    yield agree("lambda.min", res.penalty * unit, cv["lambda.min"])
    yield agree("lambda.1se", model.fit(cv=folds, rule="1se").penalty * unit, cv["lambda.1se"])


def glmnet_grid(ask: Ask, shape: tuple[int, int]) -> Iterator[Check]:
    y, x = data.regression(*shape)
    theirs = ask("glmnet_path", x=x, y=y, new=x[:2], thresh=1e-7)["lambda"]
    yield agree("default grid", pm.LassoModel(y, x).fit().path.index[: len(theirs)], theirs)


def pls(ask: Ask, source: tuple, scale: bool) -> Iterator[Check]:
    if isinstance(source[0], str):
        spectra = ask("pls_spectra", name=source[0], response=source[1])
        y, x = spectra["y"], spectra["x"]
    else:
        y, x = data.regression(*source)
    folds, new, ncomp = np.arange(len(y)) % 5 + 1, x[:5] * 1.1, 6
    theirs = ask("pls_fit", x=x, y=y, new=new, ncomp=ncomp, scale=scale, foldid=folds)
    res, tuned = (
        pm.PLSModel(y, x, ncomp, scale).fit(),
        pm.PLSModel(y, x, range(1, ncomp + 1), scale).fit(cv=folds),
    )
    # pls reports coefficients on the scaled predictors.
    yield agree(
        "coefficients",
        res.path.iloc[:, 1:] * (x.std(axis=0, ddof=1) if scale else 1),
        theirs["coef"],
    )
    yield agree(
        "scores",
        *(
            scores / np.linalg.norm(scores, axis=0)
            for scores in (res.transform(), theirs["scores"])
        ),
    )
    yield agree("predictions", res.predict(new), theirs["predicted"])
    yield agree("RMSEP", np.sqrt(tuned.cv_curve["error"]), theirs["rmsep"])


_VARIANTS = {"": (False, True), " weighted": (True, True), " unscaled": (False, False)}
_PLS_SOURCES = {**data.SHAPES, "gasoline": ("gasoline", "octane"), "yarn": ("yarn", "density")}
CASES = [
    *(
        Case("glmnet", f"{kind} {size}{variant}", glmnet, (kind, shape, *options))
        for kind in MODELS
        for size, shape in data.SHAPES.items()
        for variant, options in _VARIANTS.items()
    ),
    *(
        Case("glmnet", f"lasso grid {size}", glmnet_grid, (shape,))
        for size, shape in data.SHAPES.items()
    ),
    *(
        Case("pls", f"pls {name}{' scaled' * scale}", pls, (source, scale), name not in data.SHAPES)
        for name, source in _PLS_SOURCES.items()
        for scale in (False, True)
    ),
]
