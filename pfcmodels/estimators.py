"""scikit-learn estimators: thin adapters over `PFCModel`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .design import Surv, as_matrix
from .models.plans import CVRule
from .numerics.blocks import dense
from .results.new_rows import checked_scores
from .results.pfc import PFCResults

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
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .models.pfc import Features, PFCModel, Structure
from .numerics.checks import check_choice
from .numerics.concordance import discordance
from .numerics.record import Array

__all__ = ["PFC", "PFCClassifier", "PFCRegressor"]
# The first pass over X finds NaN and inf, and names the column.
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


class _Estimator(BaseEstimator):
    # Estimators that were pickled before these options existed fall back on them.
    adjust: Sequence[int | str] | None = None
    features: Features | None = None
    preprocess: Any = None
    robust: bool | None = None
    missing: Literal["raise", "model"] = "raise"

    def __init__(
        self,
        basis: Any = None,
        ndir: int | str | None = None,
        structure: Structure = "auto",
        *,
        regularization: Literal["threshold", "bayes", "auto"] | None = None,
        method: str | None = None,
        threshold: float | None = None,
        shrinkage: float | None = None,
        nfactors: int | None = None,
        cv: Any = None,
        rule: CVRule = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
        adjust: Sequence[int | str] | None = None,
        features: Features | None = None,
        preprocess: Any = None,
        robust: bool | None = None,
        missing: Literal["raise", "model"] = "raise",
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
        self.adjust = adjust
        self.features = features
        self.preprocess = preprocess
        self.robust = robust
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "model"
        tags.input_tags.sparse, tags.target_tags.required = self.missing != "model", True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        freq_weights: Any = None,
    ) -> Self:
        """Fit a `PFCModel`, whose results are kept in `results_`.

        Parameters
        ----------
        X : array-like or sparse matrix, n × p
        y : array-like
            Except for `PFCClassifier`, it may also be several columns, or `Surv`.
        sample_weight : array-like, optional
            Relative weights, as `PFCModel`'s `weights`.
        groups, freq_weights : array-like, optional
            As for `PFCModel`.

        Returns
        -------
        self
        """
        dtype = getattr(y, "dtype", None)
        categories = dtype if isinstance(dtype, pd.CategoricalDtype) else None
        X, y = self._validated(X, y)
        given = {"weights": sample_weight, "groups": groups, "freq_weights": freq_weights}
        rows: dict[str, Any] = {
            name: np.asarray(own) for name, own in given.items() if own is not None
        }
        if not rows.get("weights", np.ones(1)).any():
            raise ValueError("Every sample weight is zero. Give some rows a positive weight.")
        exog, adjust = self._split(X)
        is_nonlinear = self.features in ("additive", "kernel")
        if is_nonlinear and self.regularization in ("threshold", "bayes"):
            raise ValueError(
                f"regularization={self.regularization!r} is for linear fits, not for "
                f'features={self.features!r}. Set it to None or "auto".'
            )
        check_choice("missing", self.missing, ("raise", "model"))
        model = PFCModel(
            y if isinstance(y, Surv) else self._response(y, categories),
            exog,
            self.basis,
            self.ndir,
            self.structure,
            features=self.features,
            preprocess=self.preprocess,
            robust=self.robust,
            adjust=adjust,
            missing=self.missing,
            **rows,
        )
        self._keep(self._results(model))
        return self

    def _split(self, X: Any) -> tuple[Any, Any]:
        """The predictors, under their names if they came with any, and the covariates or None."""
        if hasattr(self, "feature_names_in_") and not sparse.issparse(X):
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        if self.adjust is None:
            return X, None
        order, count = self._order(), len(self.adjust)
        columns = X.iloc if isinstance(X, pd.DataFrame) else X
        return columns[:, order[:-count]], dense(columns[:, order[-count:]])

    def _results(self, model: PFCModel) -> PFCResults:
        """From the fit method that `regularization` names."""
        options = {"cv": self.cv, "rule": self.rule, "seed": self.seed, "n_jobs": self.n_jobs}
        for name, needed in (("threshold", "threshold"), ("shrinkage", None), ("nfactors", None)):
            if (value := getattr(self, name)) is not None:
                if self.regularization != needed:
                    raise ValueError(
                        f"{name} needs regularization={needed!r}. Set that, or leave it out."
                    )
                options[name] = value
        if self.regularization is None:
            return model.fit(**options)
        if self.regularization == "auto":
            return model.fit_auto(**options)
        check_choice("regularization", self.regularization, ("threshold", "bayes", "auto"))
        return model.fit_regularized(self.regularization, **options)

    def _validated(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Except in a classifier, y may be censored times, or several columns with gaps."""
        options = _INPUT | {"ensure_min_samples": 2}
        if not isinstance(self, ClassifierMixin):
            if isinstance(times := Surv.structured(y) or y, Surv):
                times = times[:]
                times.index = None  # Rows are matched by position here.
                return validate_data(self, X, np.zeros(len(times)), **options)[0], times
            if np.asarray(y).shape[1:] > (1,):
                gaps = {"ensure_all_finite": "allow-nan" if self.missing == "model" else True}
                return validate_data(self, X, y, validate_separately=(options, gaps))
        return validate_data(self, X, y, **options)

    def _keep(self, results: PFCResults) -> None:
        self.results_, reduction = results, results.predictor(self.method).reduction
        self.components_, self.mean_ = reduction.directions.T, reduction.mean
        self._n_features_out = results.ndir

    def _response(self, y: Array, categories: pd.CategoricalDtype | None) -> Any:
        is_labels = categories is not None or y.dtype.kind in "US"
        return pd.Categorical(y, dtype=categories) if is_labels else y

    def _order(self) -> Array:
        """The columns' positions, with those of the covariates last, as the model has them."""
        names = list(getattr(self, "feature_names_in_", ()))
        known = dict(zip(names, range(len(names)), strict=True)) | {
            k: k for k in range(self.n_features_in_)
        }
        if isinstance(self.adjust, str) or not self.adjust or not known.keys() >= set(self.adjust):
            raise ValueError(
                f"adjust={self.adjust!r} must list names or positions of columns of X."
            )
        last = [known[own] for own in self.adjust]
        return np.append(np.delete(np.arange(self.n_features_in_), last), last)

    def _scores(self, X: Any, warns: bool = False) -> Array:
        check_is_fitted(self)
        x = as_matrix(validate_data(self, X, reset=False, **_INPUT))
        x = x if self.adjust is None else x[:, self._order()]
        results = self.results_
        watch = results.watch if warns else None
        scores = checked_scores(results.model.schema, results.predictor(self.method), x, watch)
        if np.isnan(scores).any():
            raise ValueError(
                "X contains NaN. Fill the gaps, or if they are not in covariates, fit with "
                'missing="model".'
            )
        return scores

    def _values(self, X: Any) -> Array:
        scores = self._scores(X, warns=True)
        return self.results_.predictor(self.method).from_scores(scores)


class PFC(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """The PFC reduction as a supervised transformer.

    Parameters
    ----------
    basis, ndir, structure, robust
        As for `PFCModel`. A response of text or categories is classes.
    regularization : {None, "threshold", "bayes", "auto"}
        Which of `fit`, `fit_regularized` and `fit_auto` to use.
    method : {None, "linear", "inverse", "smooth"}
        The prediction rule of `PFCRegressor` and `PFCClassifier`.
    threshold, shrinkage, nfactors, cv, rule, seed, n_jobs
        As for those fit methods.
    adjust : list of str or int, optional
        Columns of X that are covariates: in the prediction, but never reduced or penalised.
    features, preprocess
        As for `PFCModel`. With regularization="auto", features="linear" keeps the fit linear.
    missing : {"raise", "model"}
        With "model", X may hold NaN, at the fit and afterwards.

    Attributes
    ----------
    results_ : PFCResults
    components_ : array, d × p
        The directions: of the prepared columns after `preprocess`, and from average gradients in
        a nonlinear fit. In both cases only `transform` gives the reduction.
    mean_ : array

    Examples
    --------
    >>> import pfcmodels as pm
    >>> wine = pm.datasets.wine()
    >>> PFC().fit_transform(wine.drop(columns="cultivar"), wine["cultivar"]).shape
    (178, 2)
    """

    def transform(self, X: Any) -> Array:
        """The reduction.

        Parameters
        ----------
        X : array-like or sparse matrix, n × p

        Returns
        -------
        ndarray, n × d
        """
        return self._scores(X)[:, : self._n_features_out]


class PFCRegressor(RegressorMixin, _Estimator):
    """PFC as a regressor, with the parameters of `PFC`.

    `coef_` is that of the linear rule: for the prepared columns after `preprocess`, and the
    average gradient in a nonlinear fit. With several responses it has a row for each.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _keep(self, results: PFCResults) -> None:
        super()._keep(results)
        coefficients = results.model.schema.kind.decode(results.predictor("linear").coefficients())
        slopes = (
            coefficients[1:] if self.adjust is None else coefficients[1:][np.argsort(self._order())]
        )
        self.intercept_, self.coef_ = coefficients[0], slopes.T

    def _response(self, y: Array, categories: pd.CategoricalDtype | None) -> Array:
        return y.astype(float)

    def predict(self, X: Any) -> Array:
        """Predict the response.

        Parameters
        ----------
        X : array-like or sparse matrix, n × p

        Returns
        -------
        ndarray
        """
        values = self._values(X)
        return self.results_.model.schema.kind.decode(values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the responses where each is observed; or for times, the concordance.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        weights = np.ones(len(predicted)) if sample_weight is None else np.asarray(sample_weight)
        if isinstance(times := Surv.structured(y) or y, Surv):
            time, event = times.numbers()
            return 1 - float(np.average(discordance(predicted, time, event, weights), 0, weights))
        columns = (np.asarray(own, float).reshape(len(weights), -1).T for own in (y, predicted))
        scores = []
        for observed, guessed in zip(*columns, strict=True):
            seen = ~np.isnan(observed)
            scores.append(r2_score(observed[seen], guessed[seen], sample_weight=weights[seen]))
        return float(np.mean(scores))


class PFCClassifier(ClassifierMixin, _Estimator):
    """PFC as a classifier. Parameters are as for `PFC`."""

    def _response(self, y: Array, categories: pd.CategoricalDtype | None) -> pd.Categorical:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class. A classifier needs at least two.")
        labels = pd.Categorical.from_codes(codes, self.classes_)
        if categories is not None and categories.ordered:
            return labels.set_categories(categories.categories, ordered=True)
        return labels

    @available_if(lambda self: self.method != "linear")
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`. The linear rule has none.

        Parameters
        ----------
        X : array-like or sparse matrix, n × p

        Returns
        -------
        ndarray, n × classes
        """
        values = self._values(X)
        # A class whose rows all have weight 0 is not in the fit.
        probabilities = np.zeros((len(values), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, np.asarray(self.results_.classes))] = values
        return probabilities

    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like or sparse matrix, n × p

        Returns
        -------
        ndarray
        """
        best = self._values(X).argmax(axis=1)
        return np.asarray(self.results_.classes, self.classes_.dtype)[best]
