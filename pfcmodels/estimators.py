"""scikit-learn estimators: thin adapters over `PFCModel`."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
except ImportError as error:
    raise ImportError(
        "pfcmodels.estimators needs scikit-learn: pip install scikit-learn"
    ) from error
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .design import as_matrix
from .models.pfc import CVRule, PFCModel, Structure
from .numerics.checks import check_choice
from .numerics.record import Array

__all__ = ["PFC", "PFCClassifier", "PFCRegressor"]
# The first pass over X finds NaN and inf, and names the column.
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


class _Estimator(BaseEstimator):
    def __init__(
        self,
        basis: Any = None,
        ndir: int | str | None = None,
        structure: Structure = "isotropic",
        *,
        regularization: Literal["threshold", "bayes", "auto"] | None = None,
        method: str | None = None,
        threshold: float | None = None,
        shrinkage: float | None = None,
        nfactors: int | None = None,
        cv: Any = 10,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.basis = basis
        self.ndir = ndir
        self.structure = structure
        self.regularization = regularization
        self.method = method
        self.threshold = threshold
        self.shrinkage = shrinkage
        self.nfactors = nfactors
        self.cv = cv
        self.rule = rule
        self.seed = seed
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds frequencies: a weight of 2 equals the row twice."""
        is_category = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        X, y = validate_data(self, X, y, ensure_min_samples=2, **_INPUT)
        if hasattr(self, "feature_names_in_") and not sparse.issparse(X):
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        if weights is not None and not weights.any():
            raise ValueError("Every sample weight is zero. Give some rows a positive weight.")
        model = PFCModel(
            self._response(y, is_category),
            X,
            self.basis,
            self.ndir,
            self.structure,
            weights=weights,
        )
        options = {"cv": self.cv, "rule": self.rule, "seed": self.seed, "n_jobs": self.n_jobs}
        tuning = {
            "threshold": self.threshold,
            "shrinkage": self.shrinkage,
            "nfactors": self.nfactors,
        }
        options |= {name: value for name, value in tuning.items() if value is not None}
        if self.regularization is None:
            self.results_ = model.fit(**options)
        elif self.regularization == "auto":
            self.results_ = model.fit_auto(**options)
        else:
            check_choice("regularization", self.regularization, ("threshold", "bayes", "auto"))
            self.results_ = model.fit_regularized(self.regularization, **options)
        self.components_, self.mean_ = self.results_._fit.directions.T, self.results_._fit.mean
        self._n_features_out = self.results_.ndir
        return self

    def _response(self, y: Array, is_category: bool) -> Any:
        return pd.Categorical(y) if is_category or y.dtype.kind in "US" else y

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        scores = self.results_._new_scores(as_matrix(validate_data(self, X, reset=False, **_INPUT)))
        if np.isnan(scores).any():
            raise ValueError("X contains NaN. Impute the missing values first.")
        return scores


class PFC(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """The PFC reduction as a supervised transformer.

    Parameters
    ----------
    basis, ndir, structure
        As for `PFCModel`. A response of text or categories is classes.
    regularization : {None, "threshold", "bayes", "auto"}
        Which of `fit`, `fit_regularized` and `fit_auto` to use.
    method : {None, "linear", "inverse", "smooth"}
        The prediction rule of `PFCRegressor` and `PFCClassifier`.
    threshold, shrinkage, nfactors, cv, rule, seed, n_jobs
        As for those fit methods.

    Attributes
    ----------
    results_ : PFCResults
    components_ : array, d × p
    mean_ : array
    """

    def transform(self, X: Any) -> Array:
        return self._scores(X)


class PFCRegressor(RegressorMixin, _Estimator):
    """PFC as a regressor, with the parameters of `PFC`. `coef_` is that of the linear rule."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        self.results_._rule(self.method)
        coefficients = self.results_._coefficients()[:, 0]
        self.intercept_, self.coef_ = coefficients[0], coefficients[1:]
        return self

    def _response(self, y: Array, is_category: bool) -> Array:
        return y.astype(float)

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self.results_._rule(self.method)(scores)[:, 0]


class PFCClassifier(ClassifierMixin, _Estimator):
    """PFC as a classifier. Parameters are as for `PFC`."""

    def _response(self, y: Array, is_category: bool) -> pd.Categorical:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class. A classifier needs at least two.")
        return pd.Categorical.from_codes(codes, self.classes_)

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        rule, fitted = self.results_._probability_rule(self.method)
        # A class whose rows all have weight 0 is not in the fit.
        probabilities = np.zeros((len(scores), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, fitted.to_numpy())] = rule(scores)
        return probabilities

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        best = self.results_._rule(self.method)(scores).argmax(axis=1)
        return np.asarray(self.results_.classes, self.classes_.dtype)[best]
