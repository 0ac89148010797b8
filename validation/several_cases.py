"""Several responses: agreement with PLS2 in pls, and with R's own cancor and lm."""

from collections.abc import Iterator

import numpy as np

import pfcmodels as pm

from . import data
from .checks import Case, Check, agree, same_span
from .ldr_cases import Ask


def pls2(ask: Ask, shape: tuple[int, int], scale: bool) -> Iterator[Check]:
    """We always fit the responses in units of their spreads. plsr has to be given those."""
    y, x = data.several(*shape)
    folds, new, ncomp, spreads = np.arange(len(y)) % 5 + 1, x[:5], 5, y.std(axis=0)
    theirs = ask("pls_several", x=x, y=y / spreads, new=new, ncomp=ncomp, scale=scale, foldid=folds)
    res = pm.PLSModel(y, x, ncomp, scale).fit()
    slopes = res.params.to_numpy()[1:] * (x.std(axis=0, ddof=1)[:, None] if scale else 1)
    yield agree("coefficients", slopes / spreads, theirs["coef"])
    pair = (np.asarray(own) for own in (res.transform(), theirs["scores"]))
    yield agree("scores", *(np.abs(own) / np.linalg.norm(own, axis=0) for own in pair))
    yield agree("predictions", res.predict(new) / spreads, theirs["predicted"])
    tuned = pm.PLSModel(y, x, range(1, ncomp + 1), scale).fit(cv=folds)
    yield agree("MSEP", tuned.cv_curve["error"], theirs["msep"])


def canonical(ask: Ask) -> Iterator[Check]:
    y, x = data.several(*data.SHAPES["n>p"])
    theirs, res = (
        ask("canonical", x=x, y=y, new=x[:5]),
        pm.PFCModel(y, x, structure="unstructured").fit(),
    )
    yield agree("correlations", np.sqrt(res.eigenvalues / (1 + res.eigenvalues)), theirs["cor"])
    for name, own in zip(res.directions, theirs["directions"].T, strict=True):
        yield same_span(name, res.directions[name], own)
    for name, fit in (("PFC", res), ("OLS", pm.OLSModel(y, x).fit())):
        pair = fit.predict(x[:5]), theirs["predicted"]
        yield agree(f"{name} predictions", *(own / y.std(axis=0) for own in pair))


CASES = [
    *(
        Case("pls", f"pls2 {name}{' scaled' * scale}", pls2, (shape, scale))
        for name, shape in data.SHAPES.items()
        for scale in (False, True)
    ),
    Case("pls", "cancor and lm", canonical),
]
