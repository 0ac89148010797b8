"""The methods that `compare` knows by name, and the reading of its `methods`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count
from typing import Any

from ..data.censored import Censored
from ..data.responses import Response
from ..data.several import Several
from ..fitting.estimator import Estimator, refit_and_predict
from ..fitting.linear.lasso import Lasso
from ..fitting.linear.lda import LDA
from ..fitting.linear.ols import OLS
from ..fitting.linear.pls import PLS
from ..fitting.linear.plsda import PLSDA
from ..fitting.linear.ridge import Ridge
from ..fitting.missing_responses import filling
from ..fitting.nonlinear.estimator import automatic
from ..fitting.pfc.automatic import Automatic
from ..fitting.pfc.bayes import Bayes
from ..fitting.pfc.isotropic import Isotropic
from ..fitting.pfc.threshold import Thresholded
from ..fitting.preprocessed import preprocessed
from ..fitting.robust.estimator import Robust
from ..models.base import Model
from ..numerics.checks import Unavailable, check_choice
from ..numerics.threads import one_blas_thread
from ..selection.measures import Predictions
from ..selection.validation import Fold
from .rivals import Rival, default_label, is_estimator

Method = Callable[[Fold], Predictions | Unavailable]
"""It fits a fold's training rows and predicts the others, or says why it cannot."""

_PFC: dict[str, Estimator] = {
    "pfc": Isotropic(),
    "sparse_pfc": Thresholded(plain=Isotropic()),
    "bayes_pfc": Bayes(plain=Isotropic()),
    "auto_pfc": automatic(Automatic(), None, preprocesses=True),
}
METHODS = _PFC | {"ols": OLS(), "ridge": Ridge(), "lasso": Lasso(), "pls": PLS()}
"""The defaults for a numeric response."""
CLASS_METHODS = _PFC | {"pls": PLSDA(), "lda": LDA()}
_UNSUITED: dict[type[Response], str] = {Several: "lasso", Censored: "ols"}
"""The method that leaves the defaults for each of these kinds of response."""


def read_methods(methods: Any, model: Model) -> dict[str, Method]:
    schema, steps, data = model.schema, model.preprocess, model.data
    defaults = CLASS_METHODS if schema.classes else METHODS
    known = METHODS | CLASS_METHODS | defaults
    unsuited = _UNSUITED.get(type(schema.kind))
    defaults = {name: own for name, own in defaults.items() if name != unsuited}
    if steps is not None:
        known["auto_pfc"] = automatic(Automatic(), None, preprocesses=False)

    def method(label: str, given: Any) -> Method:
        if isinstance(given, str):
            check_choice("methods", given, known)
            whole = preprocessed(steps, filling(known[given], data))
            return partial(
                _built_in, Robust(whole, is_optional=True) if given == "auto_pfc" else whole
            )
        if not is_estimator(given):
            raise ValueError(
                f"methods holds {given!r}, which is neither a method's name nor an estimator with "
                'fit, predict and get_params. Pass such as ["pfc", SVR()], or {"label": SVR()}.'
            )
        return Rival(label, given, schema, steps or ())

    if not (labelled := _labelled(list(defaults) if methods is None else methods)):
        raise ValueError("methods is empty. Name at least one, or leave it out for the defaults.")
    return {label: method(label, given) for label, given in labelled.items()}


def _labelled(methods: Any) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        return {str(label): given for label, given in methods.items()}
    if isinstance(methods, str) or hasattr(methods, "fit") or not isinstance(methods, Iterable):
        methods = [methods]
    labelled: dict[str, Any] = {}
    for given in methods:
        if isinstance(given, str):
            labelled[given] = given
        else:
            name = default_label(given)
            labels = (f"{name} {k}" if k > 1 else name for k in count(1))
            labelled[next(own for own in labels if own not in labelled)] = given
    return labelled


def _built_in(estimator: Estimator, fold: Fold) -> Predictions | Unavailable:
    with one_blas_thread():
        values = refit_and_predict(estimator, [None], fold)[0]
    return values if isinstance(values, Unavailable) else Predictions(values, values, values)
