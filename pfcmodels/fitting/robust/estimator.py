"""An estimator that is fitted to the rows without gross errors."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar, cast

from ...data.dataset import Data
from ...numerics.checks import Unavailable
from ...numerics.threads import one_blas_thread
from ...selection.folds import Plan
from ..estimator import Estimator, Fitted, Selection
from ..outliers import Outliers
from .detection import find_outliers, harmful

T = TypeVar("T")

_CLEAR_HARM = 1.25
"""Two searches on nearly the same rows differ by less than this in their cross-validated errors."""


class Robust(Estimator):
    """The search for errors is part of the fit, so every refit to a fold makes it again."""

    inner: Estimator
    is_optional: bool = False
    """For a search: whether its plain fit stands unless the errors are harmful."""
    title = "robust=True"

    def check(self, data: Data) -> None:
        self.inner.check(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        if not self.is_optional:
            return self._without(_found(data), data, plan)
        robust = None
        # Nobody asked for it, so data that allow no robust fit get the plain one.
        with suppress(Unavailable):
            if outliers := harmful(_found(data), data):
                robust = self._without(outliers, data, plan)
                if not outliers.in_predictors.all():
                    return robust
        # A row that is far out in x may be true, and then it teaches the fit about others like it.
        plain = self.inner.fit(data, plan)
        return robust if robust and _error(plain) > _CLEAR_HARM * _error(robust) else plain

    def _without(self, outliers: Outliers, data: Data, plan: Plan) -> Fitted:
        self.inner.check(rest := outliers.removed_from(data))
        fitted = self.inner.fit(rest, outliers.narrowed(plan))
        return replace(fitted, fit=replace(fitted.fit, outliers=outliers))


def robustly(refit: Callable[[Data], T], data: Data) -> T:
    """`refit` of a resample, less the rows that are found to be outliers in it."""
    return refit(_found(data).removed_from(data))


def _found(data: Data) -> Outliers:
    with one_blas_thread():
        return find_outliers(data)


def _error(fitted: Fitted) -> float:
    selection = cast(Selection, fitted.fit.selection)
    return float(selection.error[selection.chosen])
