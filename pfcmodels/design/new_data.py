"""New rows to the predictors of a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Matrix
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
            spare = list(self.positions.keys() - {*names, *self._schema.names})
            numbers = pd.Series(spare, _as_numbers(spare), object)
            numbers = numbers[numbers.index.notna() & ~numbers.index.duplicated(keep=False)]
            found = numbers.reindex(_as_numbers(names))
            for name, header in zip(names, found, strict=True):
                if isinstance(header, str) and header not in self.repeated:
                    self.positions.setdefault(name, self.positions[header])
            super().require(names)


def _as_numbers(names: Sequence[str]) -> pd.Index:
    return pd.Index(pd.to_numeric(list(names), errors="coerce"), float)


def new_predictors(schema: Schema, data: Any) -> tuple[Matrix, pd.Index | None]:
    """The predictors for new rows, with NaN where they are missing, and the rows' labels."""
    encoder = schema.encoder
    if isinstance(data, pd.Series):
        inputs = [] if encoder is None else [*encoder.columns, *encoder.factors]
        is_column = schema.width == 1 if encoder is None else inputs == [str(data.name)]
        data = data.to_frame() if is_column else data.to_frame().T.infer_objects()
    frame = as_frame(data)
    if frame is not None:
        table = _NewTable(frame, schema)
        if encoder is not None:
            return encoder.matrix(table), frame.index
        if schema.names.isin(table.positions).all():
            return table.numbers(tuple(schema.names)), frame.index
        data = Table(frame.set_axis(range(frame.shape[1]), axis=1))
        data = data.numbers(tuple(data.positions))
    elif encoder is not None and encoder.products:
        raise ValueError("This model codes or transforms its columns. Pass a data frame or a dict.")
    x = as_matrix(data)
    if np.ndim(data) == 1 and schema.width > 1:
        x = as_matrix(x.T)
    if x.shape[1] != schema.width:
        raise ValueError(
            f"The new data has {x.shape[1]:,} columns, but the model has {schema.width:,} "
            "predictors. Pass the same columns in the same order, with no constant."
        )
    return x, None if frame is None else frame.index
