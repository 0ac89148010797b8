"""What every model shares: its rows, its estimator and its basis."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from statsmodels.base.model import Model as StatsmodelsModel

from ..data.bases import Basis, Cases
from ..data.completion import Completion
from ..data.dataset import Data
from ..data.spectra import SpectralStep
from ..design import (
    DaskRows,
    RowOptions,
    Sample,
    Schema,
    read_arrays,
    read_formula,
    reject_not_finite,
)
from ..docstrings import documented
from ..fitting.derived import DataRemovedError
from ..fitting.estimator import Estimator
from ..fitting.missing_predictors import allowing_gaps
from ..fitting.missing_responses import filling
from ..fitting.preprocessed import preprocessed
from ..io.archive import Saveable
from ..numerics.checks import ColumnError, NotFiniteError, Unavailable
from ..numerics.moments import Detail, moments
from ..numerics.record import Array, Matrix
from ..results.base import Results
from ..selection.folds import Plan
from .plans import read_plan

R = TypeVar("R", bound=Results)

_SPREADS = 1e-60, 1e60
"""Beyond these, the fourth powers in some fits and tests leave the range of a float."""

_RESCALE = "Rescale it to a spread between {:g} and {:g}.".format(*_SPREADS)


class Model(Saveable, StatsmodelsModel):
    """The base of all models. It skips statsmodels' data handling, which copies and ranks X.

    A model's options are read-only: to change one, make another model.
    """

    _has_basis: ClassVar[bool] = False
    _models_gaps: ClassVar[bool] = False

    def __init__(
        self,
        sample: Sample,
        estimator: Estimator,
        basis: Basis | None = None,
        preprocess: Any = None,
    ) -> None:
        steps = _read_steps(preprocess)
        self.__setstate__(
            {"sample": sample, "estimator": estimator, "basis": basis, "steps": steps}
        )
        # In the other models, missing="model" serves only rows that lack some of their responses.
        cells, has_parts = sample.schema.missing_cells, len(sample.schema.kind.names) > 1
        if cells is not None and not self._models_gaps and (cells or not has_parts):
            raise ValueError(
                f'missing="model" is for PFC, not {type(self).__name__}. Use pfc(), fill the gaps, '
                'or pass missing="drop".'
            )
        low, high = float(sample.y.min()), float(sample.y.max())
        if not max(_SPREADS[0], 1e-14 * abs(high)) < high - low < _SPREADS[1]:
            name = sample.schema.response
            raise ValueError(
                f"The spread of {name!r} is too large, or too small for its size. {_RESCALE}"
            )
        try:
            self._check()
        except NotFiniteError:
            if not isinstance(sample.x, DaskRows):
                reject_not_finite(sample.x, self.schema)
                raise
            # Partitions are taken to be complete until the first pass says otherwise.
            complete = sample.x.complete_sample()
            if sample.basis_columns is not None:
                rows = np.arange(len(sample.source_index))
                kept = np.isin(sample.align(rows, "basis"), complete.align(rows, "basis"))
                complete = replace(complete, basis_columns=sample.basis_columns[kept])
            self.__setstate__(self._state() | {"sample": complete})
            self._check()

    @classmethod
    @documented
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str | None = None,
        **options: Any,
    ) -> Self:
        """The model for a formula, as in statsmodels.

        Parameters
        ----------
        {formula}
        {formula rows}
        **options
            The model's own arguments, as for its constructor.

        Returns
        -------
        Model
        """
        return cast(Any, cls)(
            read_formula(
                formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
            ),
            None,
            **options,
        )

    @property
    def has_rows(self) -> bool:
        """False after `remove_data`."""
        return self._sample is not None

    @property
    def sample(self) -> Sample:
        """The rows in use, with their labels."""
        if self._sample is None:
            raise DataRemovedError(
                "This needs the training rows, which these results do not hold. "
                "Ask for it before remove_data(), or fit the model to data again."
            )
        return self._sample

    @cached_property
    def data(self) -> Data:
        """The rows as the estimator sees them."""
        sample, given = self.sample, self.sample.basis_columns
        f, weights = np.empty((len(sample.y), 0)) if given is None else given, sample.counts
        if sample.weights is not None:
            counts = np.ones(len(f)) if weights is None else weights
            weights = counts * (sample.weights / sample.weights.max())
            weights *= counts.sum() / weights.sum()
        rest = (None, np.eye(f.shape[1]), sample.counts, sample.groups)
        rows = Data(sample.x, sample.y, f, weights, self.schema.kind.of(sample.outcomes), *rest)
        count = len(self.schema.covariates.names) if self.schema.covariates else 0
        steps = [self._estimator.adjustment(count)] if count else []
        steps = [Completion(count), *steps] if self.schema.missing_cells else steps
        self._witness = _witness(sample)
        return rows.with_basis(None if isinstance(self.basis, Cases) else self.basis, steps)

    @property
    def estimator(self) -> Estimator:
        """What `fit` runs, before the options of that call."""
        return self._estimator

    @property
    def basis(self) -> Basis | None:
        """f(y), for a model that has one."""
        return self._basis or (self.schema.kind.default_basis if self._has_basis else None)

    @property
    def preprocess(self) -> tuple[SpectralStep, ...] | None:
        """The steps that were asked for. Each fit, and each of its folds, learns them."""
        return self._steps

    @property
    def endog(self) -> Array:
        """The response in the rows in use: with a column for each of several, or (time, event)."""
        return self.sample.observed

    @property
    def exog(self) -> Matrix:
        """The coded predictors in the rows in use, with no constant."""
        return self.sample.x

    @property
    def weights(self) -> Array | None:
        """The sampling weights of the rows in use, as they were given."""
        return self.sample.weights

    @property
    def freq_weights(self) -> Array | None:
        """How many observations each row in use stands for."""
        return self.sample.counts

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.schema.response

    @property
    def exog_names(self) -> list[str]:
        """The labels of `params`, as in statsmodels."""
        return self.schema.param_names.tolist()

    @property
    def formula(self) -> str | None:
        """The formula, if the model came from one."""
        return self.schema.formula

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.schema.response} on {self.schema.width:,} predictors>"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"A model's {name} cannot be set. Make a new model with it.")
        super().__setattr__(name, value)

    @contextmanager
    def naming(self) -> Iterator[None]:
        """A context that puts the predictor's name into errors from the mathematics."""
        try:
            yield
        except ColumnError as error:
            raise Unavailable(error.named(self.schema.names)) from None

    def require_unchanged(self, thorough: bool = True) -> None:
        """Refuse to go on if the caller has changed the predictors' array, which we do not copy."""
        data = self.data
        unchanged = _witness(self.sample) == self._witness
        if unchanged and thorough and self._witness:
            unchanged = data.moments().agrees(moments(data.x, data.f, data.weights, Detail.TRACE))
        if not unchanged:
            raise ValueError(
                "The array of predictors has changed since the model was made. "
                "Make the model again, or give it a copy."
            )

    def plan(self, cv: Any, rule: str, seed: int | None, n_jobs: int | None) -> Plan:
        """How to cross-validate these rows.

        Returns
        -------
        Plan
        """
        return read_plan(self, cv, rule, seed, n_jobs)

    def without_rows(self) -> Self:
        """A twin that holds the labels and options alone."""
        return self._with(sample=None)

    def __getstate__(self) -> dict[str, Any]:
        is_local = self._sample is not None and not isinstance(self._sample.x, DaskRows)
        return self._state() | ({"schema": None} if is_local else {"sample": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.clear()
        self._sample: Sample | None = state["sample"]
        self._schema: Schema = self._sample.schema if self._sample else state["schema"]
        self._estimator: Estimator = state["estimator"]
        self._basis: Basis | None = state["basis"]
        self._steps: tuple[SpectralStep, ...] | None = state.get("steps")

    @property
    def schema(self) -> Schema:
        """The labels and the coding of the variables."""
        return self._schema

    def _state(self) -> dict[str, Any]:
        return {
            "schema": self.schema,
            "sample": self._sample,
            "estimator": self._estimator,
            "basis": self._basis,
            "steps": self._steps,
        }

    def _with(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self._state() | changes)
        return twin

    def _check(self) -> None:
        data = self.data
        if data.counts is not None and data.n <= data.f.shape[1] + 1 < len(data.y):
            raise ValueError(
                f"freq_weights are counts, and these add up to only {data.n:.3g} rows. "
                "Pass relative weights as `weights`."
            )
        with self.naming():
            self._estimator.check(data)
            _require_scale(data)
            if self._steps:
                self._steps[0].learn(data)  # To refuse covariates and partitions before any fit.
        if not data.p:
            given = ", given the covariates" * bool(self.schema.covariates)
            raise ValueError(f"Every predictor is constant{given}. Give at least one that varies.")

    def _whole(self, request: Estimator) -> Estimator:
        """The estimator with all that goes before it, as each fold repeats it."""
        return preprocessed(self._steps, filling(request, self.data))

    def _fit(self, kind: type[R], request: Estimator, plan: Plan) -> R:
        self.require_unchanged(thorough=False)
        request = self._whole(request)
        with self.naming():
            fitted = request.fit(self.data, plan)
        if self._models_gaps and self.schema.missing_cells is not None:
            fitted = allowing_gaps(fitted)
        basis = fitted.data.basis
        model = self if basis is self.data.basis else self._with(basis=basis)
        return kind(model, request, fitted, plan=plan)


def as_sample(endog: Any, exog: Any, options: RowOptions) -> Sample:
    return endog if isinstance(endog, Sample) else read_arrays(endog, exog, options)


def _read_steps(preprocess: Any) -> tuple[SpectralStep, ...] | None:
    if preprocess is None:
        return None
    steps = tuple(preprocess) if isinstance(preprocess, list | tuple) else (preprocess,)
    if not all(isinstance(step, SpectralStep) for step in steps):
        raise ValueError(
            f"preprocess={preprocess!r} is not a step or a list of steps. Pass one such as "
            "pm.spectra.snv()."
        )
    return steps


def _witness(sample: Sample) -> bytes:
    """A few rows of a matrix that the caller still holds; empty for one that is ours."""
    x = sample.x
    if sample.schema.encoder or sample.schema.covariates or isinstance(x, DaskRows):
        return b""
    if not isinstance(x, np.ndarray):
        return x.data[:1000].tobytes() + b"."
    return x[0, :1000].tobytes() + x[-1, :1000].tobytes()


def _require_scale(data: Data) -> None:
    m, (low, high) = data.moments(), _SPREADS
    if m.variances.sum() > high**2 or (m.varies & (np.abs(m.mean) < low)).any():
        spreads = np.sqrt(data.moments(Detail.DIAGONAL).variances)
        if (extreme := m.varies & ((spreads < low) | (spreads > high))).any():
            raise ColumnError(
                f"Predictor {{column}} is too large or too small. {_RESCALE}", extreme.argmax()
            )
