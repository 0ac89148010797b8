"""Rewrite a formula's code so that it learns nothing more from the rows it is given."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from ..table import Table
from . import arithmetic, rowwise
from .functions import sd, var
from .statistics import OF_ARRAYS, OF_SERIES, Weighting
from .transforms import LEARNERS

SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BITWISE = (ast.BitAnd, ast.BitOr, ast.LShift, ast.RShift)
_STATISTICS: dict[Any, Any] = {
    **{
        getattr(np, stem + name, None): own
        for name, own in OF_ARRAYS.items()
        for stem in ("", "nan")
    },
    **{sd: OF_SERIES["std"], var: OF_SERIES["var"], len: OF_ARRAYS["count"]},
    **{sum: OF_ARRAYS["sum"], min: OF_ARRAYS["min"], max: OF_ARRAYS["max"]},
}


class LearnsError(ValueError):
    """The code learns from the rows, and only some of them are at hand."""


def constant(constants: dict[str, Any], value: Any) -> ast.Name:
    """Store a copy of the value, and return its name in the code."""
    name = f"_k{len(constants)}_"
    constants[name] = value.copy() if hasattr(value, "copy") and not callable(value) else value
    return ast.Name(name)


def bound_names(scope: ast.AST) -> set[str]:
    """The names that a lambda or a comprehension defines."""
    inner = list(ast.walk(scope))
    stored = (n for n in inner if isinstance(getattr(n, "ctx", None), ast.Store))
    return {n.arg for n in inner if isinstance(n, ast.arg)} | set(map(ast.unparse, stored))


def names_in(node: ast.AST) -> set[str]:
    return {own.id for own in ast.walk(node) if isinstance(own, ast.Name)}


def _reads_rows(node: ast.AST) -> bool:
    return "Q" in names_in(node)


def _call(name: str, *arguments: ast.expr, keywords: Any = ()) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), list(keywords))


def _find(table: Mapping[Any, Any], function: Any) -> Any:
    """A function of the user's need not be hashable."""
    return next((own for known, own in table.items() if known is function), None)


class Freezer(ast.NodeTransformer):
    """Replace transforms and statistics by what they learn, and guard the arithmetic.

    It works from the columns outwards. A step that is not known to be row-wise becomes a constant
    if it gives one value, and is otherwise noted as unknown. With no `weighting`, the table holds
    only some of the rows, and nothing may be learned from it.
    """

    def __init__(
        self,
        run: Callable[[Table, str], Any],
        constants: dict[str, Any],
        table: Table,
        weighting: Weighting | None,
    ) -> None:
        self.run, self.constants, self.table, self._weighting = run, constants, table, weighting
        self.unknown: set[ast.AST] = set()
        self.bound: set[str] = set()

    def is_known(self, node: ast.AST) -> bool:
        """Whether every step of the rewritten node is row-wise."""
        return self.unknown.isdisjoint(ast.walk(node))

    def visit(self, node: ast.AST) -> Any:
        if not _reads_rows(node) or ast.unparse(getattr(node, "func", node)) == "Q":
            return node
        if isinstance(node, SCOPES):
            return self._scope(node)
        if not isinstance(node, ast.expr) or names_in(node) & self.bound:
            return self.generic_visit(node)
        match node:
            case ast.Call():
                return self._call(node)
            case ast.Attribute(ast.Attribute(column, "cat"), "codes"):
                return self._codes(self.visit(column))
        self.generic_visit(node)
        if not _reads_rows(node) or self._keeps_rows(node):
            return self._guarded(node)
        return self._learn(self._guarded(node))

    @property
    def weighting(self) -> Weighting:
        if self._weighting is None:
            raise LearnsError
        return self._weighting

    def _value(self, node: ast.AST, table: Table | None = None) -> Any:
        return self.run(self.table if table is None else table, ast.unparse(node))

    def _scope(self, node: Any) -> ast.AST:
        outer, self.bound = self.bound, self.bound | bound_names(node)
        match node:
            case ast.ListComp(_, [ast.comprehension(_, source, [])]):
                node.elt = self.visit(node.elt)
                zipped = isinstance(source, ast.Call) and ast.unparse(source.func) == "zip"
                columns = source.args if isinstance(source, ast.Call) and zipped else [source]
                columns[:] = map(self.visit, columns)
                node.generators[0].iter = source if zipped else columns[0]
                known = all(map(_reads_rows, columns)) and not _reads_rows(node.elt)
            case _:
                known = not _reads_rows(self.generic_visit(node))
        self.bound = outer
        if not known:
            self.unknown.add(node)
        return node

    def _keeps_rows(self, node: ast.expr) -> bool:
        """Whether a step other than a call is row-wise."""
        match node:
            case ast.BinOp(_, ast.MatMult(), right):
                return not _reads_rows(right) and np.ndim(self._value(node)) > 0
            case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
                is_test = isinstance(getattr(node, "ops", [0])[0], ast.In | ast.NotIn | ast.Is)
                return not is_test and self._broadcast([left, right])
            case ast.IfExp(test):
                return not _reads_rows(test)
            case ast.Attribute(ast.Attribute(_, "dt")) | ast.Attribute(_, "str" | "dt" | "values"):
                return True
            case ast.Subscript(ast.Attribute(_, "str"), key):
                return not _reads_rows(key)
            case ast.Subscript(_, ast.Tuple([ast.Slice(None, None, None), key])):
                return not _reads_rows(key)
            case ast.Subscript(value) if not _reads_rows(value):
                return isinstance(self._value(value), np.ndarray | type(np.c_))
        return isinstance(node, ast.UnaryOp | ast.List | ast.Tuple)

    def _broadcast(self, operands: list[ast.expr]) -> bool:
        """Whether the operands that are not columns are the same for every row."""
        for value in (self._value(own) for own in operands if not _reads_rows(own)):
            if isinstance(value, pd.Series | pd.DataFrame | dict) or inspect.isfunction(value):
                return False
            is_array = isinstance(value, np.ndarray | list | tuple | range) and np.ndim(value)
            if is_array and len(value) == len(self.table):
                return False
        return True

    def _guarded(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.BinOp(left, operator, right) if isinstance(operator, _BITWISE):
                return ast.BinOp(_call("_whole", left), operator, _call("_whole", right))
            case ast.BinOp(left, operator, right) if (
                type(operator).__name__ in arithmetic.OPERATORS
            ):
                return _call(f"_{type(operator).__name__.lower()}", left, right)
            case ast.UnaryOp(ast.USub(), operand):
                return _call("_usub", operand)
            case ast.Subscript(value, ast.Call() as key) if not _reads_rows(value):
                return ast.Subscript(value, _call("_whole", key))
        return node

    def _call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Attribute(column, "pipe"), [function, *rest], keywords):
                return self.visit(ast.Call(function, [column, *rest], keywords))
            case ast.Call(ast.Attribute(column, "map" | "apply"), [function], []) if (
                not _reads_rows(function)
                and isinstance(self._value(function), np.ufunc)
                and self._value(column).dtype.kind in "iub"
            ):
                return self.visit(ast.Call(function, [column], []))
        node.args, node.keywords = [*map(self.visit, node.args)], [*map(self.visit, node.keywords)]
        if isinstance(node.func, ast.Attribute) and _reads_rows(node.func):
            node.func.value = self.visit(node.func.value)
            return self._method(node, node.func.value, node.func.attr)
        node.func = self.visit(node.func)
        return self._function(node) if _reads_rows(node) else node

    def _method(self, node: ast.Call, column: ast.expr, name: str) -> ast.expr:
        if not _reads_rows(node):
            return node
        operands = [*node.args, *(own.value for own in node.keywords)]
        known = rowwise.ACROSS_ROWS.isdisjoint([name, *(own.arg for own in node.keywords)])
        if isinstance(column, ast.Attribute) and column.attr in rowwise.ACCESSORS:
            known &= bool(node.args) if name == "cat" else not any(map(_reads_rows, operands))
        elif name in rowwise.LOOKUP_METHODS and operands:
            known &= self._fix_tables(node, 0)
            known &= name != "apply" or (len(operands) == 1 and callable(self._value(operands[0])))
            if known and name == "map" and len(node.args) == len(operands) == 1:
                return self._pruned(node, column)
        else:
            known &= name in rowwise.METHODS and self._broadcast([column, *operands])
        guarded = node
        if name in arithmetic.METHODS | arithmetic.REDUCING_METHODS:
            guarded = _call("_call", node.func, *node.args, keywords=node.keywords)
        if known:
            return guarded
        is_series = name in OF_SERIES and isinstance(self._value(column), pd.Series)
        statistic = (OF_SERIES if is_series else OF_ARRAYS).get(name)
        return self._learn(guarded, self._weighted(statistic, [column, *node.args], node.keywords))

    def _function(self, node: ast.Call) -> ast.expr:
        function = self._value(node.func)
        if learner := _find(LEARNERS, function):
            return self._transform(node, learner)
        if rowwise.is_lookup(function) and node.args:
            known = self._fix_tables(node, 1)
            bins = [*node.args[1:2], *(own.value for own in node.keywords if own.arg == "bins")]
            known &= all(np.ndim(self._value(own)) > 0 for own in bins)
            return node if known else self._learn(node)
        guarded = node
        if ast.unparse(node.func) != "I":
            guarded = _call("_call", node.func, *node.args, keywords=node.keywords)
        operands = [*node.args, *(own.value for own in node.keywords)]
        if rowwise.is_rowwise(function, [own.arg for own in node.keywords]):
            return guarded if self._broadcast(operands) else self._learn(guarded)
        statistic = _find(_STATISTICS, function)
        plain = not any(isinstance(own, ast.Starred) for own in operands)
        if not statistic and plain and not _reads_rows(node.func) and self._broadcast(operands):
            values, keywords = self._arguments(node.args, node.keywords)
            if rowwise.traces(function, values, keywords):
                return guarded
        return self._learn(guarded, self._weighted(statistic, node.args, node.keywords))

    def _arguments(self, arguments: list[ast.expr], keywords: list[Any]) -> tuple[Any, Any]:
        named = ast.Dict(
            [None if own.arg is None else ast.Constant(own.arg) for own in keywords],
            [own.value for own in keywords],
        )
        return self._value(ast.List(arguments)), self._value(named)

    def _transform(self, node: ast.Call, learner: Callable[..., Any]) -> ast.expr:
        values, keywords = self._arguments(node.args, node.keywords)
        name, learned = learner(self.weighting.weights, *values, **keywords)
        columns = node.args or [own.value for own in node.keywords if own.arg == "x"]
        stored = ast.keyword(None, constant(self.constants, learned))
        return _call(name, *(columns if name == "_te" else columns[:1]), keywords=[stored])

    def _fix_tables(self, node: ast.Call, first: int) -> bool:
        """Freeze the tables of a lookup that summarise the rows. Whether all are now fixed."""

        def fixed(table: ast.expr) -> ast.expr:
            if self.is_known(table) or isinstance(table, SCOPES):
                return table
            value = self._on_copies(table)
            is_summary = isinstance(value, Sized) and len(value) < len(self.table)
            return constant(self.constants, value) if is_summary else table

        node.args[first:] = map(fixed, node.args[first:])
        for keyword in node.keywords:
            keyword.value = fixed(keyword.value)
        return not any(map(_reads_rows, [*node.args[first:], *node.keywords]))

    def _codes(self, column: ast.expr) -> ast.expr:
        """The categories of a computed column, and so its codes, come from the rows."""
        is_stored = isinstance(column, ast.Call) and ast.unparse(column.func) == "Q"
        values = self._value(column) if is_stored else self._on_copies(column)
        return _call("_codes", column, constant(self.constants, values.cat.categories.tolist()))

    def _pruned(self, node: ast.Call, column: ast.expr) -> ast.expr:
        """g.map(lookup) with only the entries of these rows: the others may be confidential."""
        lookup = self.constants.get(ast.unparse(node.args[0]))
        if not isinstance(lookup, dict | pd.Series):
            return node
        keys = self._value(column).drop_duplicates()
        entries = dict(zip(keys.tolist(), keys.map(lookup).tolist(), strict=True))
        found = sum(key in lookup for key in entries)
        # With measurements for keys, as in x.map(codes).fillna(x), every new value would be unseen.
        if found == len(lookup) or (keys.dtype.kind == "f" and found < keys.count()):
            return node
        return _call("_lookup", column, constant(self.constants, entries))

    def _weighted(self, statistic: Any, arguments: list[ast.expr], keywords: list[Any]) -> Any:
        """A usual statistic of a column, or of some of its rows, under weights. Else None."""
        weights = None if self._weighting is None else self._weighting.weights
        if statistic is None or weights is None or not arguments:
            return None
        (x, *rest), named = self._arguments(arguments, keywords)
        if isinstance(arguments[0], ast.Subscript) and self.is_known(arguments[0].value):
            weights = weights[x.index] if isinstance(x, pd.Series) else weights
        if getattr(x, "shape", None) != weights.shape or x.dtype.kind not in "iufb":
            return None
        x = np.asarray(x, float)
        try:
            return statistic(x[~np.isnan(x)], weights[~np.isnan(x)], *rest, **named)
        except TypeError:
            return None

    def _on_copies(self, node: ast.expr) -> Any:
        copies = self.weighting.copies()
        return self._value(node, None if copies is None else self.table.take(copies))

    def _learn(self, node: ast.expr, weighted: Any = None) -> ast.expr:
        """A constant if the step gives one value. `weighted` is that value, if it is known."""
        if isinstance(node, ast.Slice | ast.Starred):
            self.unknown.add(node)
            return node
        value = self._value(node)
        if weighted is not None:
            value = pd.Series(weighted, value.index) if isinstance(value, pd.Series) else weighted
        elif not pd.api.types.is_scalar(value):
            self.unknown.add(node)
            return node
        elif self.weighting.counts is not None:
            value = self._on_copies(node)
        return constant(self.constants, value)
