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

from ..table import Table, is_instance
from .expressions import PATSY, SCOPES, Expression, blaming, constant, parse

_FALLBACK = {"np": np, "pd": pd, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}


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

    if not (isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args):
        return expression(tree), None
    arguments = dict(zip(("contrast", "levels"), tree.args[1:], strict=False))
    arguments |= {str(keyword.arg): keyword.value for keyword in tree.keywords}
    coding = {key: expression(node).evaluate(table) for key, node in arguments.items()}
    if len(tree.args) > 3 or coding.keys() - {"contrast", "levels"}:
        raise ValueError(f"In {name!r}, C() takes only a variable, `contrast` and `levels`.")
    return expression(tree.args[0]), coding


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
            outer, inner = self.bound, list(ast.walk(node))
            self.bound = outer | {n.arg for n in inner if isinstance(n, ast.arg)}
            self.bound |= {
                n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            }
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
        own = function not in ("C", "I") and callable(self.namespace.get(function))
        if function not in self.bound and (own or function not in PATSY):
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
        names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        local = names & self.bound or "Q" in names or not names.isdisjoint(self.table.positions)
        inner = getattr(node, "value", None)
        if local or isinstance(inner, ast.Call) or self._as_variable(inner) is not None:
            return self.generic_visit(node)
        return self._outside(node)

    def _value(self, node: Any) -> Any:
        names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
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
        value, table = self._value(node), self.table
        if is_instance(value, "dask.dataframe", "Series") or is_instance(value, "polars", "Series"):
            return str(value.name)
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
        written = ast.unparse(node)
        table.outside[written] = pd.Series(value) if np.ndim(value) == 1 else np.asarray(value)
        return written

    def _variable(self, name: str) -> ast.expr:
        self.table.require([name])
        self.variables[name] = None
        return ast.Call(ast.Name("Q"), [ast.Constant(name)], [])
