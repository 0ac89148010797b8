"""A formula and a frame to a sample."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Array
from .coding import Coding, learn_encoder, learn_factor
from .encoder import Encoder, Factor, evaluated, missing_rows
from .expressions import Expression, resolve
from .sample import (
    Sample,
    Schema,
    empty_error,
    missing_error,
    per_row,
    read_response,
    read_weights,
)
from .syntax import Formula, Term, quoted
from .table import Table, names_rows


class Terms:
    """The right side of a formula, with its names resolved against a table."""

    def __init__(
        self,
        terms: list[Term],
        table: Table,
        expressions: Mapping[str, tuple[Expression, Coding]],
        written: Mapping[str, None],
    ) -> None:
        if not terms:
            raise ValueError("There are no predictors. Give at least one beside the response.")
        self.terms, self.written = terms, written
        crossed = {name for term in terms if len(term) > 1 for name in term}
        alone = [term[0] for term in terms if len(term) == 1 and term[0] not in expressions]
        table.require(alone)
        self.columns = tuple(filter(table.holds_numbers, alone))
        """Numeric and boolean columns that are predictors as they stand."""
        if crossed:
            flags = {n for n in crossed - expressions.keys() if table.variable(n).dtype == bool}
            self.columns = tuple(name for name in self.columns if name not in flags)
        direct = set(self.columns)
        needed = {n: None for term in terms if len(term) > 1 or term[0] not in direct for n in term}
        found = {name: expressions.get(name) or (Expression.column(name), None) for name in needed}
        self.expressions = {name: pair[0] for name, pair in found.items()}
        self.codings = {name: pair[1] for name, pair in found.items()}

    @classmethod
    def every_column(cls, table: Table) -> "Terms":
        return cls([(name,) for name in table.positions], table, {}, {})

    def incomplete(self, table: Table) -> Array:
        missing = missing_rows(list(self.expressions.values()), table)
        if self.columns:
            numbers = table.numbers(self.columns)
            with np.errstate(invalid="ignore", over="ignore"):
                suspects = np.flatnonzero(np.isnan(numbers @ np.ones(numbers.shape[1])))
            missing[suspects] |= np.isnan(numbers[suspects]).any(axis=1)
        return missing

    def gaps(self, table: Table) -> pd.Series:
        """How many values each variable lacks."""
        names = {name for e in self.expressions.values() for name in e.variables}
        counts = {name: missing_rows([Expression.column(name)], table).sum() for name in names}
        if self.columns:
            counts.update(
                zip(self.columns, np.isnan(table.numbers(self.columns)).sum(0), strict=True)
            )
        return pd.Series(counts)

    def learn(
        self, table: Table, weights: Array | None, nrows: int = 0
    ) -> tuple[Encoder, dict[str, Any]]:
        """The encoder, and the factors' values. The rows are complete, and may stand for more."""
        factors, values = {}, {}
        for name, expression in self.expressions.items():
            factors[name], values[name] = learn_factor(
                expression, self.codings[name], table, weights
            )
        self._reject_identifiers(factors, nrows or len(table))
        encoder = learn_encoder(self.terms, self.columns, factors, self.codings, len(table))
        if len({"Intercept", *encoder.names}) <= len(encoder.names):
            ((name, _),) = Counter(("Intercept", *encoder.names)).most_common(1)
            raise ValueError(
                f"Two parameters would be named {name!r}. Rename or drop that column; "
                "the model adds its own intercept."
            )
        return encoder, values

    def _reject_identifiers(self, factors: Mapping[str, Factor], nrows: int) -> None:
        """A column of row labels becomes a factor only if the formula names it."""
        for name, factor in factors.items():
            if name not in self.written and factor.levels and names_rows(len(factor.levels), nrows):
                raise ValueError(
                    f"Column {name!r} is text with a different value in nearly every row, such as "
                    f"{factor.levels[0]!r}. Leave it out with '- {quoted(name)}' in the formula."
                )


class Parsed:
    """A whole formula, with its names resolved against a table and the caller's variables."""

    def __init__(self, text: str, table: Table, namespace: Mapping[str, Any], weights: Any) -> None:
        table.require(sorted(table.repeated))
        formula = Formula(text, table.positions, len(table))

        def resolved(name: str) -> tuple[Expression, Coding]:
            if name in formula.code:
                return resolve(name, formula.code[name], table, namespace)
            table.require([name])
            return Expression.column(name), None

        self.response, coding = resolved(formula.response)
        self.as_classes = coding is not None
        taken = _response_columns(self.response, table)
        if isinstance(weights, str):
            table.require([weights])
            taken.add(weights)
        terms = formula.terms(name for name in table.positions if name not in taken)
        table.require([name for name in formula.written if name not in formula.code])
        expressions = {name: resolved(name) for name in formula.written if name in formula.code}
        if (formula.response,) in terms:
            raise ValueError(f"The response {formula.response!r} is also a predictor. Remove it.")
        self.terms = Terms(terms, table, expressions, formula.written)


def response_values(response: Expression, table: Table, weights: Array | None) -> pd.Series:
    name = response.name
    values = evaluated(response.frozen(table, weights), table)
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(f"The response {name!r} has several columns. Use one.")
    values = values if values.ndim == 1 else pd.Series(np.ravel(values))
    if values.hasnans:
        raise ValueError(
            f"The response {name!r} is NaN in {values.isna().sum():,} rows whose inputs are "
            "present. Change the expression, or leave those rows out with subset=."
        )
    return values


def _response_columns(response: Expression, table: Table) -> set[str]:
    """The columns behind the response, also when it is a variable of the caller's."""
    taken = set(response.variables)
    for outside in (table.outside[name] for name in taken & table.outside.keys()):
        taken.add(str(getattr(outside, "name", "")))
        values = pd.Series(np.ravel(outside), dtype=object)
        for name in table.positions:
            column = table.frame.iloc[:, table.positions[name]]
            if len(column) == len(values) and values.equals(pd.Series(column.to_numpy(object))):
                taken.add(name)
    return taken


def complete_rows(
    terms: Terms,
    table: Table,
    no_response: Array,
    response: str,
    weights: Array | None,
    missing: str,
) -> tuple[Array | None, int]:
    """The positions of the rows to use (None for all), and how many were dropped as missing."""
    counted = np.ones(len(table), bool) if weights is None else weights != 0
    if not counted.any():
        raise ValueError("There are no rows to fit. Check the data, `subset` and `weights`.")
    no_weight = np.zeros(len(table), bool) if weights is None else np.isnan(weights)
    gaps = (terms.incomplete(table) | no_response | no_weight) & counted
    keep = counted & ~gaps
    if gaps.any() and (missing != "drop" or keep.sum() < 3):
        others = pd.Series([no_response.sum(), no_weight.sum()], [response, "weights"])
        counts = pd.concat([others, terms.gaps(table)])
        worst = str(counts.idxmax())
        if counts.max() == len(table):
            remedy = "Fill it." if worst in others else f"Leave it out with '- {quoted(worst)}'."
            raise empty_error(worst, remedy)
        if missing != "drop":
            raise missing_error(worst)
        raise ValueError(
            f"Only {keep.sum()} of the {len(table):,} rows are complete. {worst!r} lacks the most "
            f"values, {counts.max():,}. Fill the gaps, or leave out such columns."
        )
    return None if keep.all() else np.flatnonzero(keep), int(gaps.sum())


def from_formula(
    text: str,
    frame: pd.DataFrame,
    namespace: Mapping[str, Any],
    subset: Any,
    weights: Any,
    missing: str,
) -> Sample:
    table = Table(frame, copy=True)
    if subset is not None:
        table = table.take(_subset_rows(subset, frame.index))
    parsed = Parsed(text, table, namespace, weights)
    if isinstance(weights, str):
        weights = frame.iloc[:, table.positions[weights]]
    weights = read_weights(weights, frame.index)
    if weights is not None and table.rows is not None:
        weights = weights[table.rows]
    name, no_response = parsed.response.name, missing_rows([parsed.response], table)
    rows, dropped = complete_rows(parsed.terms, table, no_response, name, weights, missing)
    if rows is not None:
        table, weights = table.take(rows), None if weights is None else weights[rows]
    y, classes = read_response(
        response_values(parsed.response, table, weights), name, parsed.as_classes
    )
    encoder, values = parsed.terms.learn(table, weights)
    schema = Schema(name, classes, len(encoder.names), encoder, text, dropped)
    return Sample(schema, encoder.matrix(table, values), y, weights, frame.index, table.rows)


def _subset_rows(subset: Any, index: pd.Index) -> Array:
    """A boolean mask, or row labels as in statsmodels."""
    if pd.api.types.infer_dtype(np.atleast_1d(subset)) == "boolean" or _is_mask(subset):
        mask = per_row(subset, index, "subset")
        return np.flatnonzero(np.where(pd.isna(mask), False, mask).astype(bool))
    positions = pd.Series(np.arange(len(index)), index)
    try:
        return np.atleast_1d(positions.loc[subset])
    except KeyError as error:
        raise ValueError(
            f"subset must be a boolean mask or row labels of the data: {error}"
        ) from None


def _is_mask(subset: Any) -> bool:
    return hasattr(subset, "dtype") and getattr(subset.dtype, "kind", "") == "b"
