"""A formula expanded against a table: its response and the terms of its right side."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.record import Array
from ..response import ResponseSource
from ..table import Table, names_rows
from .coding import Coding, learn_encoder, learn_factor, used_contrast
from .encoder import Encoder, Factor, missing_rows
from .expressions import Expression
from .names import resolve
from .statistics import Weighting
from .syntax import Formula, Term, quoted

ROW_NUMBERS = frozenset(
    ("Unnamed: 0", "Unnamed: 0.1", "", "...1", "rownames", "__index_level_0__", "level_0", "index")
)
"""What pandas, Polars, Arrow and R call the row index once it has become a column."""


class Terms:
    """The right side of a formula, with its names resolved against a table.

    These are the predictors of `pipeline.build_sample` for a frame in memory.
    """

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
        _reject_row_numbers(ROW_NUMBERS & direct.difference(written), table)
        needed = {n: None for term in terms if len(term) > 1 or term[0] not in direct for n in term}
        found = {name: expressions.get(name) or (Expression.column(name), None) for name in needed}
        self.expressions = {name: pair[0] for name, pair in found.items()}
        self.codings = {name: pair[1] for name, pair in found.items()}

    @classmethod
    def every_column(cls, table: Table, reserved: Collection[str]) -> "Terms":
        return cls([(name,) for name in table.positions if name not in reserved], table, {}, {})

    @property
    def expression_inputs(self) -> set[str]:
        """The variables behind the terms that are not plain numeric columns."""
        return {name for own in self.expressions.values() for name in own.variables}

    @property
    def inputs(self) -> set[str]:
        """The variables that the terms read."""
        return self.expression_inputs.union(self.columns)

    def identities(self) -> dict[frozenset[str], str]:
        """Each term's name, under a key in which a:b is b:a, and C(g) is g."""
        same = {
            name: own.variables[0]
            for name, own in self.expressions.items()
            if own.code == f"Q({own.variables[0]!r})"
        }
        return {
            frozenset(same.get(name, name) for name in term): ":".join(term) for term in self.terms
        }

    def incomplete(self, table: Table, in_use: Array) -> Array:
        missing = missing_rows(list(self.expressions.values()), table)
        if self.columns:
            numbers = table.numbers(self.columns)
            with np.errstate(invalid="ignore", over="ignore"):
                suspects = np.flatnonzero(np.isnan(numbers @ np.ones(numbers.shape[1])))
            missing[suspects] |= np.isnan(numbers[suspects]).any(axis=1)
        return missing

    def gaps(self, table: Table) -> pd.Series:
        names = self.expression_inputs
        counts = {name: missing_rows([Expression.column(name)], table).sum() for name in names}
        if self.columns:
            counts.update(
                zip(self.columns, np.isnan(table.numbers(self.columns)).sum(0), strict=True)
            )
        return pd.Series(counts)

    def encode(self, table: Table, weighting: Weighting) -> tuple[Encoder, Array]:
        encoder, values = self.learn(table, weighting)
        return encoder, encoder.matrix(table, values)

    def learn(
        self, table: Table, weighting: Weighting | None, nrows: int = 0
    ) -> tuple[Encoder, dict[str, Any]]:
        """The encoder, and the factors' values. The rows may stand for more.

        Each factor is learned from the rows that have its inputs, and is missing in the others.
        """
        factors, values, chosen = {}, {}, {}
        for name, expression in self.expressions.items():
            coding = self.codings[name]
            rows, known = np.flatnonzero(~missing_rows([expression], table)), (table, weighting)
            if has_gaps := len(rows) < len(table):
                if not len(rows):
                    raise ValueError(f"No row has every input of {name!r}. Leave that term out.")
                known = table.take(rows), weighting and weighting.take(rows)
            factors[name], found = learn_factor(expression, coding, *known)
            chosen[name] = used_contrast(coding, found, factors[name].levels)
            values[name] = factors[name].with_gaps(found, rows, len(table)) if has_gaps else found
        self._reject_identifiers(factors, nrows or len(table))
        encoder = learn_encoder(self.terms, self.columns, factors, chosen, len(table))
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


def _reject_row_numbers(names: Collection[str], table: Table) -> None:
    """In rows sorted by the response, their numbers would be the best predictor."""
    for name in sorted(names):
        values = table.variable(name).dropna()
        if (values % 1 == 0).all() and (name != "index" or values.is_unique):
            raise ValueError(
                f"Column {name!r} looks like a saved row index. Leave it out with "
                f"'- {quoted(name)}' in the formula, or add it by name to keep it."
            )


def expand(
    text: str, table: Table, namespace: Mapping[str, Any], reserved: Collection[str]
) -> tuple[ResponseSource, Terms]:
    """The response and the terms. `reserved` leave the dot."""
    table.require(sorted(table.repeated))
    formula = Formula(text, table.positions, len(table))
    response, taken = ResponseSource.written(formula, table, namespace), set(reserved)
    for part in response.parts:
        taken |= _response_columns(part, table)
    terms = formula.terms(own for own in table.positions if own not in taken)
    for _, name in formula.parts:
        if (name,) in terms:
            raise ValueError(f"The response {name!r} is also a predictor. Remove it.")
    return response, _resolved(formula, terms, table, namespace)


def expand_covariates(text: str, table: Table, namespace: Mapping[str, Any]) -> Terms:
    """The terms of a formula that has only a right side."""
    formula = Formula(text, table.positions, len(table), one_sided=True)
    if not (terms := formula.terms(None)):
        raise ValueError(f"adjust={text!r} has no terms. Name a column, or pass None.")
    return _resolved(formula, terms, table, namespace)


def _resolved(
    formula: Formula, terms: list[Term], table: Table, namespace: Mapping[str, Any]
) -> Terms:
    table.require([name for name in formula.written if name not in formula.code])
    coded = [name for name in formula.written if name in formula.code]
    expressions = {name: resolve(name, formula.code[name], table, namespace) for name in coded}
    return Terms(terms, table, expressions, formula.written)


def _response_columns(response: Expression, table: Table) -> set[str]:
    """The columns behind the response, also when it is a variable of the caller's."""
    taken = set(response.variables)
    for outside in (table.outside[name] for name in taken & table.outside.keys()):
        taken.add(str(getattr(outside, "name", "")))
        if table.lazy is not None:
            continue
        for values in np.atleast_2d(np.asarray(outside, object).T):
            for name, position in table.positions.items():
                column = pd.Series(table.frame.iloc[:, position].to_numpy(object))
                if column.equals(pd.Series(values)):
                    taken.add(name)
    return taken
