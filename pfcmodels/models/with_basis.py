"""The base of the models that regress the predictors on a basis of the response."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.bases import Basis, BasisValues, Cases, Categorical, Given, Linear, whiten
from ..design import Sample
from ..fitting.pfc.likelihood import leading_signs
from ..numerics.moments import Detail
from ..numerics.record import Array
from .base import Model
from .dimension import check_ndir


class BasisModel(Model):
    _stored: tuple[str, ...] = (*Model._stored, "basis", "ndir", "_basis_is_default")

    def __init__(
        self, endog: Any, exog: Any, basis: Any, ndir: Any, weights: Any, missing: str
    ) -> None:
        self.basis, self.ndir, self._basis_is_default = basis, ndir, basis is None
        super().__init__(endog, exog, weights, missing)
        self.basis = self._resolved_basis()

    def _resolved_basis(self) -> Basis:
        if self.basis is None:
            return Linear() if self.schema.classes is None else Categorical()
        return self.basis if isinstance(self.basis, Basis) else Given()

    def _check(self, detail: Detail = Detail.TRACE) -> None:
        basis = self._resolved_basis()
        if isinstance(basis, Given) and not isinstance(self.basis, Given):
            self._sample = replace(self.sample, basis_columns=self._given_columns(self.sample))
        elif self.schema.classes is not None and not isinstance(basis, Categorical | Cases | Given):
            raise ValueError(
                f"The basis {basis} needs a numeric response, but {self.schema.response!r} holds "
                "classes. Leave out `basis`, or convert the response to numbers."
            )
        super()._check(detail)
        r, p = self._rank, int(self._data.moments_at_hand().varies.sum())
        self.ndir = check_ndir(
            self.ndir, min(r, p), f"min(r, p) for r = {r} basis columns and p = {p} predictors"
        )

    def _given_columns(self, sample: Sample) -> Array:
        given = self.basis
        if (
            isinstance(given, str)
            or np.isscalar(given)
            or getattr(given, "__module__", "") == "pfcmodels.basis"
        ):
            raise ValueError(
                f"basis={getattr(given, '__name__', given)!r} is not a basis. Pass one such as "
                "pm.basis.poly(3), a function of y, or an array with a row for each observation."
            )
        columns = sample.align(given(self.endog.copy()) if callable(given) else given, "basis")
        if (
            columns.dtype.kind not in "iufb"
            or columns.ndim > 2
            or not columns.size
            or not np.isfinite(columns).all()
        ):
            raise ValueError(
                "The basis must be a matrix of finite numbers. Check it for NaN and inf."
            )
        return columns.astype(float).reshape(len(columns), -1)

    @cached_property
    def _evaluated_basis(self) -> BasisValues:
        basis, sample = self._resolved_basis(), self.sample
        if isinstance(basis, Given):
            assert sample.basis_columns is not None
            return whiten(sample.basis_columns, sample.weights)
        return basis.evaluate(sample.y, sample.weights)

    def _basis_values(self) -> Array:
        return self._evaluated_basis.white

    @property
    def _rank(self) -> int:
        return self._data.f.shape[1] or len(self._data.y) - 1

    @property
    def _most(self) -> int:
        return min(self._rank, int(self._data.moments_at_hand().varies.sum()))

    def _basis_names(self) -> tuple[str, ...]:
        r, y, classes = self._data.f.shape[1], self.sample.y, self.schema.classes
        if isinstance(self.basis, Linear):
            return (self.schema.response,)
        if isinstance(self.basis, Categorical) and classes:
            return tuple(str(classes[code]) for code in np.unique(y)[1:])
        return tuple(self.basis.names(y) or (f"f{k + 1}" for k in range(r)))

    def _signs(self, beta: Array) -> tuple[Array, Array]:
        """The signs that orient a fit, and its β in the coordinates of the user's basis."""
        triangle = self._evaluated_basis.triangle
        if np.count_nonzero(triangle) == len(triangle):
            beta = beta / triangle.diagonal()
        else:
            beta = np.linalg.solve(triangle, beta.T).T
        signs = leading_signs(beta)
        return signs, beta * signs[:, None]
