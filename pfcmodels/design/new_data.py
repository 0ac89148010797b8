"""New rows to the predictors of a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Matrix
from .covariates import covariate_frame, with_covariates
from .formula.encoder import Encoder
from .matrices import as_matrix
from .schema import Schema
from .table import Table, as_frame


class _NewTable(Table):
    """New rows, in which a header 1100 stands for 1100.0: files and readers differ in that."""

    def __init__(self, frame: pd.DataFrame, schema: Schema) -> None:
        super().__init__(frame)
        self._schema = schema

    def require(self, names: Sequence[str]) -> None:
        try:
            super().require(names)
        except ValueError:
            spare = list(self.positions.keys() - {*names, *self._schema.param_names})
            numbers = pd.Series(spare, _as_numbers(spare), object)
            numbers = numbers[numbers.index.notna() & ~numbers.index.duplicated(keep=False)]
            found = numbers.reindex(_as_numbers(names))
            for name, header in zip(names, found, strict=True):
                if isinstance(header, str) and header not in self.repeated:
                    self.positions.setdefault(name, self.positions[header])
            super().require(names)


def _as_numbers(names: Sequence[str]) -> pd.Index:
    return pd.Index(pd.to_numeric(list(names), errors="coerce"), float)


def new_predictors(schema: Schema, data: Any, adjust: Any = None) -> tuple[Matrix, pd.Index | None]:
    """The predictors and covariates of new rows, with NaN where missing, and the rows' labels.

    The covariates come from `adjust` if it is given, and otherwise from `data` by name.
    """
    encoder, covariates = schema.encoder, schema.covariates
    if isinstance(data, pd.Series):
        is_column = schema.width == 1 if encoder is None else encoder.inputs == [str(data.name)]
        is_column &= covariates is None or adjust is not None
        data = data.to_frame() if is_column else data.to_frame().T.infer_objects()
    frame = as_frame(data)
    table, index = (None, None) if frame is None else (_NewTable(frame, schema), frame.index)
    x = _predictors(schema, data, table)
    if covariates is None:
        if adjust is not None:
            raise ValueError("This model was fitted with no covariates. Leave out `adjust`.")
        return x, index
    if adjust is not None:
        labels = index if isinstance(data, pd.DataFrame) else range(x.shape[0])
        table = _NewTable(_given_covariates(adjust, labels, covariates), schema)
    else:
        table = _NewTable(pd.DataFrame(), schema) if table is None else table
        try:
            table.require(covariates.inputs)
        except ValueError as error:
            raise ValueError(
                f"This model adjusts for covariates. {error} Add them to the new data, or pass "
                "their values as adjust=."
            ) from None
    return with_covariates(x, covariates.matrix(table)), index


def _predictors(schema: Schema, data: Any, table: Table | None) -> Matrix:
    """By name where both the fit and the data have names, and otherwise by position."""
    if table is not None:
        if schema.encoder is not None:
            return schema.encoder.matrix(table)
        if schema.names.isin(table.positions).all():
            return table.numbers(tuple(schema.names))
        inputs = schema.covariates.inputs if schema.covariates else []
        frame = table.frame.loc[:, [str(label) not in inputs for label in table.frame.columns]]
        data = Table(frame.set_axis(range(frame.shape[1]), axis=1))
        data = data.numbers(tuple(data.positions))
    elif schema.encoder is not None and schema.encoder.products:
        raise ValueError("This model codes or transforms its columns. Pass a data frame or a dict.")
    x = as_matrix(data)
    if np.ndim(data) == 1 and schema.width > 1:
        x = as_matrix(x.T)
    if x.shape[1] != schema.width:
        raise ValueError(
            f"The new data has {x.shape[1]:,} columns, but the model has {schema.width:,} "
            "predictors. Pass the same columns in the same order, with no constant."
        )
    return x


def _given_covariates(adjust: Any, labels: Any, encoder: Encoder) -> pd.DataFrame:
    """Columns with no names stand for the fit's, wherever their order is beyond doubt."""
    inputs = encoder.inputs
    if as_frame(adjust) is None and len(labels) == 1 < len(inputs) and np.ndim(adjust) == 1:
        adjust = adjust.to_dict() if isinstance(adjust, pd.Series) else [list(adjust)]
    frame = covariate_frame(adjust, labels)
    numbered = [f"adjust{k + 1}" for k in range(frame.shape[1])]
    if list(frame.columns) != numbered or set(inputs) == set(numbered):
        return frame
    if len(inputs) != len(numbered) or (len(inputs) > 1 and encoder.products):
        raise ValueError(f"adjust must hold the covariates {inputs}. Pass a frame or dict of them.")
    return frame.set_axis(inputs, axis=1)
