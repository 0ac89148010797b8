"""What each name in a formula's code means: a column, a module, or a value of the caller's."""

import ast
import builtins
import inspect
from collections import ChainMap
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ..table import Table, as_series, is_instance
from .expressions import Expression, blaming, parse
from .freezing import SCOPES, bound_names, constant, names_in
from .functions import FUNCTIONS, PATSY, UFUNCS

_FALLBACK = {"np": np, "pd": pd, "pi": np.pi, "TRUE": True, "FALSE": False, **UFUNCS}
_CODINGS = {"C": ("data", "contrast", "levels"), "factor": ("x", "levels")}
"""The calls that make a factor, and their arguments."""
_OPTIONS = {
    "cluster": 'groups="column"',
    "frailty": 'groups="column"',
    "strata": 'adjust="C(column)"',
}
"""The special terms of R's survival package, and the arguments that take their place."""


def caller_namespace() -> Mapping[str, Any]:
    """The variables of the nearest caller outside this package."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("pfcmodels."):
        frame = frame.f_back
    assert frame is not None
    return ChainMap(frame.f_locals, frame.f_globals)


def resolve(
    name: str, code: str, table: Table, namespace: Mapping[str, Any]
) -> tuple[Expression, dict[str, Any] | None]:
    """The expression and, if it was wrapped in C(), that call's contrast and levels."""
    resolver = _Resolver(name, table, namespace)
    tree = resolver.visit(parse(code, name)).body
    if not resolver.variables:
        raise ValueError(
            f"{name!r} in the formula does not have one value for each row of the data. Put it "
            "in the data as a column; write arithmetic inside I()."
        )

    def expression(node: ast.expr) -> Expression:
        variables = tuple(resolver.variables)
        return Expression(name, ast.unparse(node), variables, resolver.constants, resolver.modules)

    if not (isinstance(tree, ast.Call) and (function := ast.unparse(tree.func)) in _CODINGS):
        return expression(tree), None
    variable, *options = known = _CODINGS[function]
    arguments = dict(zip(known, tree.args, strict=False))
    arguments |= {str(keyword.arg): keyword.value for keyword in tree.keywords}
    if len(tree.args) > len(known) or arguments.keys() - known or variable not in arguments:
        raise ValueError(
            f"In {name!r}, {function}() takes only a variable, {' and '.join(options)}."
        )
    coding = {key: expression(arguments[key]).evaluate(table) for key in arguments.keys() & options}
    return expression(arguments[variable]), coding


class _Resolver(ast.NodeTransformer):
    """Decide what each name is: a column, a vector of the caller's, a module or a constant."""

    def __init__(self, name: str, table: Table, namespace: Mapping[str, Any]) -> None:
        self.name, self.table, self.namespace = name, table, namespace
        self.variables: dict[str, None] = {}
        self.constants: dict[str, Any] = {}
        self.modules: dict[str, str] = {}
        self.bound: set[str] = set()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, SCOPES):
            outer, self.bound = self.bound, self.bound | bound_names(node)
            node, self.bound = self.generic_visit(node), outer
            return node
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            return self._reference(node)
        return super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        function = node.func.id
        if function == "Q" and node.args:
            argument = ast.unparse(node.args[0])
            with blaming(self.name):
                return self._variable(str(eval(argument, dict(self.namespace))))
        own = self.namespace.get(function)
        if own is None and function in _OPTIONS:
            raise ValueError(f"{function}() is not a term here. Pass {_OPTIONS[function]}.")
        is_basis = getattr(own, "__module__", None) == "pfcmodels.basis"
        is_own = callable(own) and function not in ("C", "I") and not is_basis
        if function not in self.bound and (is_own or function not in {*FUNCTIONS, *_CODINGS}):
            node.func = self._outside(node.func)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def _reference(self, node: ast.expr) -> ast.AST:
        if isinstance(node, ast.Name):
            if node.id in self.bound:
                return node
            is_column = node.id in self.table.positions
            return self._variable(node.id) if is_column else self._outside(node)
        names = names_in(node)
        local = names & self.bound or "Q" in names or not names.isdisjoint(self.table.positions)
        inner = getattr(node, "value", None)
        if local or isinstance(inner, ast.Call) or self._as_variable(inner) is not None:
            return self.generic_visit(node)
        return self._outside(node)

    def _value(self, node: Any) -> Any:
        names = names_in(node)
        scope = ChainMap(self.namespace, PATSY, _FALLBACK, vars(builtins))  # type: ignore[arg-type]
        for name in sorted(names - scope.keys()):
            written = ast.unparse(node) if isinstance(node, ast.Attribute) else name
            self.table.require([written])
        with blaming(self.name):
            return eval(ast.unparse(node), {name: scope[name] for name in names})

    def _outside(self, node: ast.expr) -> ast.expr:
        written = ast.unparse(node)
        root = written.partition(".")[0]
        if root.isidentifier() and root != written:
            module = self.namespace.get(root, _FALLBACK.get(root))
            if isinstance(module, ModuleType) and callable(self._value(node)):
                self.modules[root] = module.__name__
                return node
        if (variable := self._as_variable(node)) is not None:
            return self._variable(variable)
        value = self._value(node)
        if callable(value) and written == self.name:
            self.table.require([written])
        if isinstance(node, ast.Name) and hasattr(builtins, written) and root not in self.namespace:
            return node
        return constant(self.constants, value)

    def _as_variable(self, node: Any) -> str | None:
        """The variable's name if the caller's object has one value per row of the data."""
        if (
            isinstance(node, ast.Attribute)
            and ast.unparse(node).split(".")[0] not in self.namespace
        ):
            return None
        if isinstance(node, ast.Name) and node.id not in self.namespace:
            return None
        value, table, written = self._value(node), self.table, ast.unparse(node)
        is_lazy = is_instance(value, "dask.dataframe", "Series")
        if table.lazy is not None:
            return self._lazy_variable(value, written) if is_lazy else None
        if is_lazy:
            value = value.compute()
        elif is_instance(value, "polars", "Series") and len(value) == len(table.frame):
            value = as_series(value).set_axis(table.frame.index)
        if isinstance(value, pd.Series):
            is_named, index = str(value.name) in table.positions, table.frame.index
            if is_named and value.index.is_unique and index.isin(value.index).all():
                value = value.loc[index]
            if not value.index.equals(index):
                return None
            if is_named and value.equals(table.frame.iloc[:, table.positions[str(value.name)]]):
                return str(value.name)
        elif not (isinstance(value, np.ndarray | list) and len(value) == len(table.frame)):
            return None
        table.outside[written] = pd.Series(value) if np.ndim(value) == 1 else np.asarray(value)
        return written

    def _lazy_variable(self, series: Any, written: str) -> str:
        """A Dask Series is a column only if it has that column's very computation."""
        from dask.base import tokenize

        name, frame = series.name, self.table.lazy
        if name in frame.columns and tokenize(series) == tokenize(frame[name]):
            return str(name)
        self.table.outside[written] = series
        return written

    def _variable(self, name: str) -> ast.expr:
        self.table.require([name])
        self.variables[name] = None
        return ast.Call(ast.Name("Q"), [ast.Constant(name)], [])
