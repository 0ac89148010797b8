"""Python code in formulas, frozen so that it means the same on new data and after loading."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from importlib import import_module
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.checks import suggestion
from ...numerics.record import Record
from ..table import Table
from .freezing import Freezer, LearnsError, names_in
from .functions import FUNCTIONS
from .statistics import Weighting
from .syntax import quoted

_SEES_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}


class Expression(Record):
    """Code in which Q("name") is a column and every other name is a stored constant or module."""

    name: str
    code: str
    variables: tuple[str, ...]
    constants: dict[str, Any]
    modules: dict[str, str]
    one_by_one: bool = False
    """Whether the code is not known to be row-wise, so that it gets each new row on its own."""

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, "", (name,), {}, {})

    @cached_property
    def sees_missing(self) -> bool:
        """Whether the code deals with NaN itself, as x.fillna(0) does."""
        return bool(self.code) and not _SEES_MISSING.isdisjoint(_compiled(self.code).co_names)

    def evaluate(self, table: Table, code: str = "") -> Any:
        """The value for the table's rows, or that of other `code` with the same names."""
        if not (code or self.code):
            return table.variable(self.variables[0])
        table.require(self.variables)
        if self.one_by_one and not code and len(table):
            return np.concatenate(list(self.each_row(table)))
        return self._run(code or self.code, table.variable)

    def each_row(self, table: Table) -> Iterator[Any]:
        """The value for each row alone, as an array of one row. Equal rows are computed once."""
        columns = {name: table.variable(name) for name in self.variables}
        inputs = (pd.DataFrame(own).items() for own in columns.values())
        keys = zip(
            *(pd.factorize(own)[0].tolist() for items in inputs for _, own in items), strict=True
        )
        known: dict[tuple[int, ...], Any] = {}
        for row, key in enumerate(keys):
            if key not in known:
                alone = {name: _row(values, row) for name, values in columns.items()}
                value = np.asarray(self._run(self.code, alone.__getitem__))
                known[key] = np.atleast_1d(value)
            yield known[key]

    def frozen(self, table: Table, weighting: Weighting | None) -> "Expression":
        """Replace what the code learns from the rows, such as center(x) or x.mean(), by numbers.

        With no `weighting` the table holds only some rows, and learning raises `LearnsError`.
        """
        if not self.code:
            return self
        work = replace(self, constants=dict(self.constants))
        freezer = Freezer(work.evaluate, work.constants, table, weighting)
        with blaming(self.name):
            tree = freezer.visit(parse(self.code, self.name).body)
        names = names_in(tree)
        constants = {name: value for name, value in work.constants.items() if name in names}
        modules = {alias: module for alias, module in self.modules.items() if alias in names}
        is_known = "Q" in names and freezer.is_known(tree)
        code = ast.unparse(tree)
        return Expression(self.name, code, self.variables, constants, modules, not is_known)

    def _run(self, code: str, column: Callable[[str], Any]) -> Any:
        modules = {alias: import_module(name) for alias, name in self.modules.items()}
        with blaming(self.name), np.errstate(all="ignore"):
            return eval(_compiled(code), {**FUNCTIONS, **modules, **self.constants, "Q": column})


def _row(values: Any, row: int) -> Any:
    if isinstance(values, pd.Series):
        return pd.Series(values.array[row : row + 1], name=values.name, copy=True)
    return values[row : row + 1]


@lru_cache(maxsize=4096)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def parse(code: str, name: str) -> ast.Expression:
    try:
        return ast.parse(code, mode="eval")
    except SyntaxError:
        raise ValueError(
            f"{name!r} in the formula is neither a column nor Python code. Write an unusual "
            f"column name in backticks, as in {quoted(name)}."
        ) from None


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put the term's name into whatever its code raises."""
    try:
        yield
    except (MemoryError, LearnsError):
        raise
    except Exception as error:
        opening = f"{name!r} in the formula cannot be evaluated"
        if str(error).startswith(opening):
            raise
        hint = suggestion(getattr(error, "name", ""), dir(getattr(error, "obj", None)))
        raise ValueError(f"{opening}: {error}{hint}") from error
