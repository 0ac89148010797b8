"""Python code in formulas, frozen so that it means the same on new data and after loading."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from importlib import import_module
from numbers import Number
from types import CodeType
from typing import Any

import numpy as np
import patsy.builtins

from ...numerics.checks import suggestion
from ...numerics.record import Array, Record
from ..table import Table
from .syntax import quoted
from .transforms import LEARNERS, STATELESS

PATSY = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
_SEES_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Expression(Record):
    """Code in which Q("name") is a column and every other name is a stored constant or module."""

    name: str
    code: str
    variables: tuple[str, ...]
    constants: dict[str, Any]
    modules: dict[str, str]

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, "", (name,), {}, {})

    @cached_property
    def sees_missing(self) -> bool:
        """Whether the code deals with NaN itself, as x.fillna(0) does."""
        return bool(self.code) and not _SEES_MISSING.isdisjoint(_compiled(self.code).co_names)

    def evaluate(self, table: Table, code: str = "") -> Any:
        code = code or self.code
        if not code:
            return table.variable(self.variables[0])

        def column(name: str) -> Any:
            values = table.variable(name)
            # Products and powers of integers would overflow without a sound.
            return values.astype(float) if "*" in code and values.dtype.kind == "i" else values

        table.require(self.variables)
        modules = {alias: import_module(name) for alias, name in self.modules.items()}
        namespace = {**PATSY, **STATELESS, **modules, **self.constants, "Q": column}
        with blaming(self.name), np.errstate(all="ignore"):
            return eval(_compiled(code), namespace)

    def frozen(self, table: Table, weights: Array | None) -> "Expression":
        """Replace what the code learns from the rows, such as center(x) or x.mean(), by numbers."""
        if not self.code:
            return self
        work = Expression(self.name, self.code, self.variables, dict(self.constants), self.modules)
        code = ast.unparse(_Freezer(work, table, weights).generic_visit(parse(self.code, "")))
        used = {name: value for name, value in work.constants.items() if name in code}
        return Expression(self.name, code, self.variables, used, self.modules)


class _Freezer(ast.NodeTransformer):
    """Replace stateful transforms and statistics of the rows by what they learn."""

    def __init__(self, work: Expression, table: Table, weights: Array | None) -> None:
        self.work, self.table, self.weights = work, table, weights

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, SCOPES):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.Call) or ast.unparse(node.func) in ("Q", "I"):
            return node
        function = self._value(node.func)
        learner = next((own for known, own in LEARNERS.items() if known is function), None)
        if learner is None:
            value = self._value(node)
            return constant(self.work.constants, value) if isinstance(value, Number) else node
        keywords = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        with blaming(self.work.name):
            name, learned = learner(self.weights, *map(self._value, node.args), **keywords)
        stored = ast.keyword(None, constant(self.work.constants, learned))
        return ast.Call(ast.Name(name), node.args if name == "_te" else node.args[:1], [stored])

    def _value(self, node: ast.expr) -> Any:
        return self.work.evaluate(self.table, ast.unparse(node))


def constant(constants: dict[str, Any], value: Any) -> ast.Name:
    name = f"_k{len(constants)}_"
    constants[name] = value.copy() if hasattr(value, "copy") and not callable(value) else value
    return ast.Name(name)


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
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        hint = suggestion(getattr(error, "name", ""), dir(getattr(error, "obj", None)))
        raise ValueError(f"{name!r} in the formula cannot be evaluated: {error}{hint}") from error
