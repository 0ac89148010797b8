"""What every model shares: its sample, its folds, and refits to parts of its rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import Model as StatsmodelsModel

from ..data.dataset import Data
from ..design import RowOptions, Sample, read_arrays, read_formula, reject_not_finite
from ..design.dask import partitions
from ..numerics.blocks import varying
from ..numerics.checks import (
    ColumnError,
    NotFiniteError,
    check_choice,
    check_count,
    require_variation,
)
from ..numerics.moments import Detail
from ..numerics.record import Array, Matrix
from ..results.base import Call, DataRemovedError, Results
from ..selection.folds import Folds, Plan, Tuning, mean_loss
from ..storage import Stateful

DEFAULT_FOLDS = 10


class Model(Stateful, StatsmodelsModel):
    """The base of all models. It skips statsmodels' data handling, which copies and ranks X."""

    _stored: tuple[str, ...] = ("schema", "_sample")
    _takes_partitions = False

    def __init__(self, endog: Any, exog: Any, weights: Any, missing: str) -> None:
        check_choice("missing", missing, ("raise", "drop"))
        if isinstance(endog, Sample):
            sample = endog
        elif partitions.is_dask(exog):
            self._allow_partitions()
            sample = read_arrays(endog, exog, RowOptions(missing, weights))
        else:
            sample = read_arrays(endog, exog, RowOptions(missing, weights))
        self._sample: Sample | None = sample
        self.schema = sample.schema
        try:
            self._check()
        except NotFiniteError:
            if not isinstance(sample.x, partitions.DaskRows):
                reject_not_finite(sample.x, self.schema)
                raise
            # Partitions are taken to be complete until the first pass says otherwise.
            self._use(sample.x.complete_sample())
            self._check()

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        weights: Any = None,
        missing: str = "drop",
        **options: Any,
    ) -> Self:
        """The model for an R-style formula. `options` go to the constructor."""
        check_choice("missing", missing, ("raise", "drop"))
        if partitions.is_dask(data):
            cls._allow_partitions()
        sample = read_formula(formula, data, RowOptions(missing, weights, subset))
        return cls(sample, None, **options)

    @classmethod
    def _allow_partitions(cls) -> None:
        if not cls._takes_partitions:
            raise partitions.needs_memory(cls.__name__)

    @property
    def sample(self) -> Sample:
        if self._sample is None:
            raise DataRemovedError(
                "This needs the training rows, which these results do not hold. "
                "Ask for it before remove_data(), or fit the model to data again."
            )
        return self._sample

    @property
    def endog(self) -> Array:
        y = self.sample.y
        return y if self.schema.classes is None else self.schema.class_index.to_numpy()[y]

    @property
    def exog(self) -> Matrix:
        return self.sample.x

    @property
    def weights(self) -> Array | None:
        return self.sample.weights

    @property
    def endog_names(self) -> str:
        return self.schema.response

    @property
    def exog_names(self) -> list[str]:
        """The labels of `params`, as in statsmodels. `exog` itself holds no constant."""
        return self.schema.param_names.tolist()

    @property
    def formula(self) -> str | None:
        return self.schema.formula

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.schema.response} on {self.schema.width:,} predictors>"
        )

    def _basis_values(self) -> Array:
        return np.empty((len(self.sample.y), 0))

    @cached_property
    def _data(self) -> Data:
        sample = self.sample
        return Data(
            sample.x, sample.y, self._basis_values(), sample.weights, len(self.schema.classes or ())
        )

    def _rows_for(self, what: str) -> Data:
        """The data, for work that needs all rows in this process."""
        if not self._data.in_memory:
            raise partitions.needs_memory(what)
        return self._data

    def _check(self, detail: Detail = Detail.TRACE) -> None:
        """Make the first pass over the predictors, which the fit reuses."""
        data = self._data
        if data.weights is not None and data.n <= data.f.shape[1] + 1 < len(data.y):
            raise ValueError(
                f"weights are frequencies, and these add up to only {data.n:.3g} rows. "
                "Scale them to add up to the number of observations."
            )
        if not data.moments(detail).varies.any():
            raise ValueError("Every predictor is constant. Give at least one that varies.")

    def _require_numeric_response(self) -> None:
        if self.schema.classes is not None:
            raise ValueError(
                f"{type(self).__name__} needs a numeric response, but {self.schema.response!r} "
                "holds classes. Convert it to numbers, or use pfc() or lad()."
            )

    @contextmanager
    def _naming(self) -> Iterator[None]:
        """Put the predictor's name into errors from the mathematics."""
        try:
            yield
        except ColumnError as error:
            name = self.schema.names[error.column]
            raise ValueError(error.template.replace("{column}", repr(name))) from None

    def _use(self, sample: Sample | None) -> None:
        """Swap the sample, and forget all that was computed from the old one."""
        state = {name: getattr(self, name) for name in self._stored}
        schema = sample.schema if sample else self.schema
        self.__dict__ = state | {"_sample": sample, "schema": schema}

    def _with(self, sample: Sample | None, **changes: Any) -> Self:
        twin = self._from_state({name: getattr(self, name) for name in self._stored} | changes)
        twin._use(sample)
        return twin

    def _state(self) -> dict[str, Any]:
        if self._sample is not None and not self._data.in_memory:
            return self._with(None)._state()
        return super()._state()

    def _call(self, name: str, cv: Any, rule: str, seed: int | None, **options: Any) -> Call:
        """A record of one call of a fit method, with `cv` checked and ready to be saved."""
        check_choice("rule", rule, ("min", "1se"))
        if seed is not None:
            seed = check_count("seed", seed, 0)
        if not isinstance(cv, Integral):
            cv = self._given_folds(cv)
        elif check_count("cv", cv, 2) > len(self.sample.y) and cv != DEFAULT_FOLDS:
            raise ValueError(
                f"cv={cv} is more folds than the {len(self.sample.y)} rows. Use fewer."
            )
        return Call(name, {"cv": cv, "rule": rule, "seed": seed, **options})

    def _given_folds(self, cv: Any) -> Folds:
        n = len(self.sample.y)
        if isinstance(cv, Folds):
            return cv
        if hasattr(cv, "split") and not isinstance(cv, str):
            try:
                folds = Folds.from_splits(cv.split(np.zeros((n, 1)), self.sample.y), n)
            except (ValueError, IndexError) as error:
                raise ValueError(
                    f"cv={cv!r} cannot split these {n:,} rows: {error} Pass a fold label for "
                    "each row instead, such as its group."
                ) from error
        elif isinstance(cv, Iterator) or (isinstance(cv, list) and cv and isinstance(cv[0], tuple)):
            given = Folds.from_splits(cv, len(self.sample.source_index))
            train, test = (self.sample.align(masks, "cv") for masks in (given.train, given.test))
            folds = Folds(train[:, test.any(axis=0)], test[:, test.any(axis=0)])
        else:
            codes = pd.factorize(self.sample.align(cv, "cv").ravel())[0]
            if len(codes) != n or (codes < 0).any():
                raise ValueError("cv must hold one fold label for each row, with none missing.")
            folds = Folds.from_labels(codes)
        if len(folds) < 2 or not all(map(len, folds.tests)) or folds.smallest_training < 2:
            raise ValueError("cv must give two or more folds, each with rows to fit and to test.")
        return folds

    def _plan(self, call: Call, n_jobs: int | None = None) -> Plan:
        cv, y = call.options.get("cv", DEFAULT_FOLDS), self.sample.y
        if not isinstance(cv, Folds):
            if len(y) < 4:
                raise ValueError(f"Cross-validation needs at least 4 rows, not {len(y)}.")
            cv = Folds.stratified(y, min(cv, len(y)), call.options.get("seed", 0))
        return Plan(cv, call.options.get("rule", "min"), n_jobs)

    def _fold_values(self, call: Call, folds: Folds, k: int, method: str | None = None) -> Array:
        """Predictions for fold k from the same call on its training rows, tuning included."""
        train, sample = np.flatnonzero(folds.train[:, k]), self.sample
        options = dict(call.options)
        if isinstance(options.get("cv"), Folds):
            options["cv"] = folds.within(train, sample.y)
        elif "cv" in options:
            options["cv"] = min(options["cv"], len(train))
        part = sample.take(train)
        require_variation(np.ptp(part.y) and varying(part.x).any())
        results: Results = getattr(self._with(part), call.name)(**options)
        return results._rule(method)(results._project(sample.x[folds.tests[k]]))

    def _tune_by_refitting(self, call: Call, ndirs: range, n_jobs: int | None) -> Tuning:
        plan, data = self._plan(call, n_jobs), self._rows_for('ndir="cv"')
        models = [self._with(self.sample, ndir=ndir) for ndir in ndirs]
        errors = (
            mean_loss(
                np.array([own._fold_values(call, plan.folds, k) for own in models]), data, test
            )
            for k, test in enumerate(plan.folds.tests)
        )
        return plan.tuning("ndir", np.array(ndirs), errors, data)

    def _refit(self, results: Any) -> Callable[[Data], Any]:
        """A picklable function that repeats the fit on other data, with its tuning held fixed."""
        raise NotImplementedError
