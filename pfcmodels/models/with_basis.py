"""The base of the models that regress the predictors on a basis of the response."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..data.bases import Basis, Categorical, Given
from ..data.responses import Ordered
from ..design import Sample
from ..fitting.reducer import Reducer
from ..numerics.record import Array
from .base import Model


class BasisModel(Model):
    _has_basis = True

    def __init__(
        self, sample: Sample, estimator: Reducer, basis: Any, preprocess: Any = None
    ) -> None:
        if not (basis is None or isinstance(basis, Basis)):
            sample, basis = replace(sample, basis_columns=_given_columns(basis, sample)), Given()
        is_ordered = isinstance(sample.schema.kind, Ordered)
        if basis is None and is_ordered and estimator.ndir not in (None, 0, 1):
            basis = Categorical()  # The levels' order alone gives only one direction.
        super().__init__(sample, estimator, basis, preprocess)

    @property
    def ndir(self) -> int | str | None:
        """The dimension, or how it is to be chosen."""
        return cast(Reducer, self.estimator).ndir

    def _check(self) -> None:
        if cast(Basis, self.basis).needs_numbers and not self.schema.kind.has_order:
            remedy = "Leave out `basis`, or convert the response to numbers."
            self.schema.kind.require_numbers(f"The basis {self.basis}", remedy)
        count, n = len(self.schema.kind.names), len(self.sample.y)
        if count >= n - 1 > 1 and self.ndir is None:
            raise ValueError(
                f"{count} responses are too many for a direction each in {n} rows. Give a small "
                "ndir, or use pls() or ridge()."
            )
        super()._check()
        estimator = cast(Reducer, self.estimator)
        if estimator.ndir in ("aic", "bic", "lrt"):
            self.data.require_complete(f"ndir={estimator.ndir!r}")
        estimator.check_ndir(estimator.most(self.data))


def _given_columns(given: Any, sample: Sample) -> Array:
    if np.isscalar(given) or getattr(given, "__module__", "") == "pfcmodels.basis":
        raise ValueError(
            f"basis={getattr(given, '__name__', given)!r} is not a basis. Pass one such as "
            "pm.basis.poly(3), a function of y, or an array with a row for each observation."
        )
    if callable(given):
        given = given(sample.observed.copy())
    columns = sample.align(given, "basis")
    is_matrix = columns.dtype.kind in "iufb" and columns.ndim <= 2 and columns.size
    if not (is_matrix and np.isfinite(columns).all()):
        raise ValueError("The basis must be a matrix of finite numbers. Check it for NaN and inf.")
    return columns.astype(float).reshape(len(columns), -1)
