"""scikit-learn's estimators and pipelines as methods. Only a rival imports scikit-learn."""

import re
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import unstructured_to_structured

from ..data.censored import Censored
from ..data.dataset import Data, FeatureMap, features
from ..design import Schema
from ..numerics.checks import Unavailable
from ..numerics.record import Array, Matrix
from ..selection.measures import Predictions
from ..selection.validation import Fold

_RESERVED = re.compile(r'[\[\]{}<>":,]')
"""XGBoost and LightGBM refuse these in the name of a column."""


@dataclass(frozen=True)
class Rival:
    label: str
    estimator: Any
    schema: Schema
    steps: tuple[FeatureMap, ...]

    def __post_init__(self) -> None:
        kind, response = _kind(self.estimator), self.schema.response
        if isinstance(self.schema.kind, Censored) and kind is not None:
            raise ValueError(
                f"{self.label!r} is a {kind}, but {response!r} holds censored times. Pass a "
                "survival model whose predictions are risks, such as scikit-survival's."
            )
        if kind == "regressor" and self.schema.classes:
            raise ValueError(
                f"{self.label!r} is a regressor, but {response!r} holds classes. Pass a "
                "classifier, or convert the response to numbers."
            )
        if kind == "classifier" and not self.schema.classes:
            raise ValueError(
                f"{self.label!r} is a classifier, but {response!r} is numeric. Pass a regressor, "
                "or wrap the response in C() if its values are classes."
            )
        if kind not in ("regressor", "classifier", None):
            raise ValueError(
                f"{self.label!r} is a {kind.replace('_', ' ')}, which does not predict "
                f"{response!r}. Pass a regressor or a classifier."
            )
        if self._is_weighted and not _weight_arguments(self.estimator):
            raise ValueError(
                f"The rows have weights, but the fit of {self.label!r} takes no sample_weight. "
                "Use an estimator that does, or leave out the weights."
            )

    @property
    def _is_weighted(self) -> bool:
        return bool(self.schema.row_options.keys() & {"weights", "freq_weights"})

    def __call__(self, fold: Fold) -> Predictions | Unavailable:
        from sklearn import config_context

        try:
            # Weights are addressed to the steps by name, which metadata routing would refuse.
            with config_context(enable_metadata_routing=False):
                return self._refit_and_predict(fold)
        except Unavailable as reason:
            return reason
        except Exception as error:
            error.add_note(f"compare() was fitting {self.label!r} to a fold, or predicting by it.")
            raise

    def _refit_and_predict(self, fold: Fold) -> Predictions:
        from sklearn.base import clone

        # The rows before any adjustment, with the covariates as their last columns.
        rows = (fold.training.source or fold.training).prepared(self.steps)
        model, labels = clone(self.estimator), self._labels()
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, fold.plan.seed))
        names = _weight_arguments(model) if self._is_weighted else []
        y = _outcomes(rows) if labels is None else labels[rows.y]
        model.fit(self._named(rows.x), y, **dict.fromkeys(names, rows.frequencies))
        x = self._named(features(rows.steps, fold.x))
        if labels is not None:
            return _classified(model, x, pd.Index(labels))
        values = np.asarray(model.predict(x), float).reshape(len(fold.test), -1)
        if not np.isfinite(values).all():
            raise Unavailable("It predicted NaN or inf for a held-out row. Check its settings.")
        return Predictions(values / rows.response.scales)

    def _labels(self) -> Array | None:
        """The user's own, for options such as class_weight, if scikit-learn takes their type."""
        if not (classes := self.schema.classes):
            return None
        is_plain = self.schema.class_index.inferred_type in ("string", "integer", "boolean")
        return np.array(classes) if is_plain else np.arange(len(classes))

    def _named(self, x: Matrix) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        names = [_RESERVED.sub("_", str(name)) for name in self.schema.param_names[1:]]
        # A copy, since an estimator may work in place and the next method reads the same rows.
        return pd.DataFrame(x, columns=names, copy=True)


def _outcomes(rows: Data) -> Array:
    y = rows.response.observed(rows.y)
    if isinstance(rows.response, Censored):
        return unstructured_to_structured(y[:, ::-1], np.dtype([("event", bool), ("time", float)]))
    if np.isnan(y).any():
        raise Unavailable('It cannot take rows that lack a response. Pass missing="drop".')
    return y


def is_estimator(value: Any) -> bool:
    has_methods = all(hasattr(value, name) for name in ("fit", "predict", "get_params"))
    return has_methods and not isinstance(value, type)


def default_label(estimator: Any) -> str:
    """Its class, or that of a pipeline's last step."""
    steps = _steps(estimator)
    return default_label(steps[-1][1]) if steps else type(estimator).__name__


def _steps(estimator: Any) -> list[tuple[str, Any]]:
    steps = getattr(estimator, "steps", None)
    return steps if isinstance(steps, list) else []


def _kind(estimator: Any) -> str | None:
    try:
        from sklearn.utils import get_tags
    except ImportError as error:
        raise ImportError(
            "A rival in compare() needs scikit-learn 1.6 or later. "
            "Install it with: pip install 'pfcmodels[sklearn]'"
        ) from error
    try:
        return get_tags(estimator).estimator_type
    except AttributeError:
        return getattr(estimator, "_estimator_type", None)


def _weight_arguments(estimator: Any) -> list[str]:
    """The arguments of its fit that carry weights; none if the final estimator takes none."""
    if steps := _steps(estimator):
        found = [[f"{name}__{key}" for key in _weight_arguments(own)] for name, own in steps]
        return [key for keys in found for key in keys] if found[-1] else []
    parameters = signature(estimator.fit).parameters if hasattr(estimator, "fit") else {}
    if "sample_weight" in parameters:
        return ["sample_weight"]
    if not any(own.kind is Parameter.VAR_KEYWORD for own in parameters.values()):
        return []
    # Searches and other wrappers hand their further arguments to what they wrap.
    for name in ("estimator", "regressor"):
        if (inner := getattr(estimator, name, None)) is not None:
            return _weight_arguments(inner)
    members = [own for _, own in getattr(estimator, "estimators", ()) if own != "drop"]
    takes = members and all(_weight_arguments(own) == ["sample_weight"] for own in members)
    return ["sample_weight"] if takes else []


def _classified(model: Any, x: Any, labels: pd.Index) -> Predictions:
    codes = labels.get_indexer(np.ravel(model.predict(x)))
    if (codes < 0).any():
        raise Unavailable("It predicted values that are not classes. Pass a classifier.")
    values = np.eye(len(labels))[codes]
    if not hasattr(model, "classes_"):
        return Predictions(values)
    seen = labels.get_indexer(model.classes_)

    def by_class(columns: Array, unseen: float) -> Array:
        table = np.full(values.shape, unseen)
        table[:, seen] = columns
        return table

    if hasattr(model, "predict_proba"):
        probabilities = by_class(model.predict_proba(x), 0.0)
        is_finite = np.isfinite(probabilities).all()
        return Predictions(values, *[probabilities if is_finite else None] * 2)
    is_pairwise = len(seen) > 2 and any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in model.get_params().items()
    )
    if is_pairwise or not hasattr(model, "decision_function"):
        return Predictions(values)
    margins = np.asarray(model.decision_function(x))
    margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
    return Predictions(values, by_class(margins, -np.inf))
