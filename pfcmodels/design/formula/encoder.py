"""The recipe that turns a table into predictors. It is plain data, so it can be saved."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.record import Array, Record
from ..table import Table, plain
from .expressions import Expression


class Factor(Record):
    """One variable of a formula, with what was learned about it."""

    expression: Expression
    levels: tuple[Any, ...] | None
    """None for a numeric factor."""
    width: int
    """Its columns, if it is numeric."""
    numeric_inputs: tuple[str, ...]
    """Text in these would not always fail: "1" * 2 is "11"."""
    rowwise: bool
    """Whether a row's value is free of the other rows, so that it can be computed for new data."""

    @cached_property
    def _level_index(self) -> pd.Index:
        return pd.Index(self.levels, dtype=object, tupleize_cols=False)

    def coded(self, values: Any) -> Array:
        """Numbers with NaN where missing, or level numbers with −1."""
        name = self.expression.name
        if self.levels is None:
            try:
                return np.asarray(values, float).reshape(len(values), self.width)
            except (TypeError, ValueError) as error:
                raise ValueError(f"{name!r} must hold numbers, as in the fit: {error}") from None
        codes, seen = pd.factorize(values)
        labels = seen.tolist()
        known = self._level_index.get_indexer(pd.Index(labels, dtype=object, tupleize_cols=False))
        if (known < 0).any():
            shown = ", ".join(map(repr, self.levels[:8])) + ", …" * (len(self.levels) > 8)
            raise ValueError(
                f"{name!r} has the level {labels[known.argmin()]!r}, which is not among those of "
                f"the fit: {shown}. Recode or drop those rows."
            )
        return np.append(known, -1)[codes]

    def with_gaps(self, found: Any, rows: Array, length: int) -> Any:
        """Values for `length` rows, from those found for some of them."""
        if self.levels is not None:
            return pd.Series(found, dtype=object).set_axis(rows).reindex(range(length))
        values = np.full((length, self.width), np.nan)
        values[rows] = np.nan if found is None else self.coded(found)
        return values


class Product(Record):
    """The columns of one term: every product of its factors' columns, the first varying fastest."""

    factors: tuple[str, ...]
    contrasts: tuple[Array | None, ...]
    term: str = ""
    """The formula's term, if it has more factors: to be of full rank, g:h also needs h alone."""

    def matrix(self, coded: Mapping[str, Array]) -> Array:
        result = None
        for name, contrast in zip(self.factors, self.contrasts, strict=True):
            columns = coded[name]
            if contrast is not None:
                columns = np.vstack([contrast, np.full(contrast.shape[1], np.nan)])[columns]
            if result is not None:
                width = columns.shape[1] * result.shape[1]
                columns = (columns[:, :, None] * result[:, None, :]).reshape(len(columns), width)
            result = columns
        assert result is not None
        return result


class Encoder(Record):
    """The predictors' names, and how each is computed from a table."""

    names: tuple[str, ...]
    columns: tuple[str, ...]
    """Numeric columns that are predictors as they stand. They are read in bulk."""
    column_places: Array
    factors: dict[str, Factor]
    products: tuple[Product, ...]
    """These fill the other places, in order."""

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that new data must have."""
        used = (name for factor in self.factors.values() for name in factor.expression.variables)
        return list(dict.fromkeys([*self.columns, *used]))

    def terms(self) -> list[str]:
        """The term that each column belongs to."""
        terms, crossed = np.array(self.names, object), []
        for product in self.products:
            pairs = zip(product.factors, product.contrasts, strict=True)
            width = prod(self.factors[k].width if own is None else own.shape[1] for k, own in pairs)
            crossed += [product.term or ":".join(product.factors)] * width
        terms[np.delete(np.arange(len(terms)), self.column_places)] = crossed
        return terms.tolist()

    def matrix(self, table: Table, values: Mapping[str, Any] | None = None) -> Array:
        """The predictors, with NaN where an input is missing. `values` are known factors."""
        if not self.products:
            return table.numbers(self.columns)
        values = values or self._evaluate(table)
        coded = {name: factor.coded(values[name]) for name, factor in self.factors.items()}
        matrix = np.empty((len(table), len(self.names)), order="F")
        if self.columns:
            matrix[:, self.column_places] = table.numbers(self.columns)
        free = np.delete(np.arange(len(self.names)), self.column_places)
        for product in self.products:
            with np.errstate(invalid="ignore"):
                block = product.matrix(coded)
            matrix[:, free[: block.shape[1]]] = block
            free = free[block.shape[1] :]
        return matrix

    def _evaluate(self, table: Table) -> dict[str, Any]:
        values = {}
        for name, factor in self.factors.items():
            if not factor.rowwise:
                raise ValueError(
                    f"The value of {name!r} in one row depends on the other rows, so it cannot be "
                    "computed for new data. Add it to the data as a column, and fit again."
                )
            expression = factor.expression
            for variable in factor.numeric_inputs:
                table.as_numbers(variable)
            complete = ~missing_rows([expression] if expression.code else [], table)
            if complete.all():
                values[name] = evaluated(expression, table)
                continue
            rows = np.flatnonzero(complete)
            found = evaluated(expression, table.take(rows)) if len(rows) else None
            values[name] = factor.with_gaps(found, rows, len(table))
        return values


def evaluated(expression: Expression, table: Table) -> Any:
    """A plain Series or a matrix, with one row per row of the table."""
    values = expression.evaluate(table)
    if not expression.code:
        return values
    if np.ndim(values) not in (1, 2) or len(values) != len(table):
        raise ValueError(f"{expression.name!r} in the formula must give one value for each row.")
    return plain(pd.Series(values).reset_index(drop=True)) if np.ndim(values) == 1 else values


def missing_rows(expressions: Sequence[Expression], table: Table) -> Array:
    """The rows that lack an input of an expression which does not handle NaN itself."""
    missing = np.zeros(len(table), bool)
    for name in {v: None for e in expressions if not e.sees_missing for v in e.variables}:
        gaps = np.asarray(pd.isna(table.variable(name)))
        missing |= gaps if gaps.ndim == 1 else gaps.any(axis=1)
    return missing
