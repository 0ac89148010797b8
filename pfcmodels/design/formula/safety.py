"""What the code of a formula from an untrusted file may run.

Every value that the code can reach is plain data or an allowed function, and every attribute is
on a list. Nothing here bounds the time or the memory that an expression takes.
"""

import ast
import builtins
import datetime
import math
import re
from collections.abc import Collection
from decimal import Decimal
from functools import cache
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import patsy.builtins
import scipy.special

from .expressions import Expression, parse
from .functions import INTERNAL, PATSY, R_FUNCTIONS

_MODULES = {module.__name__: module for module in (np, pd, patsy, math, scipy.special)}
_BUILTINS = "abs all any bool dict float int len list max min pow range round str sum tuple zip"
_PATSY = "C I Treatment Sum Poly Helmert Diff center standardize bs cr cc te"
_FUNCTIONS = {
    builtins: _BUILTINS,
    patsy.builtins: _PATSY,
    np: """around array asarray clip column_stack digitize float32 float64 int8 int16 int32 int64
        interp isclose isin max mean median min nan_to_num polyval round select sinc sum where
        datetime64 timedelta64""",
    pd: "cut isna isnull notna notnull to_datetime to_numeric to_timedelta Timedelta",
    math: """acos asin atan atan2 ceil cos cosh erf exp expm1 fabs floor gamma hypot isfinite isnan
        lgamma log log10 log1p log2 pow sin sinh sqrt tan tanh trunc""",
}
_ATTRIBUTES = """
    abs add between cat clip codes div divide dt dtype eq fillna floordiv ge get gt isin isna isnull
    kind le lt map mask mod mul multiply ne notna notnull pow radd rdiv replace rmul round rpow rsub
    rtruediv str sub subtract to_numpy truediv values where
    combine_first copy max mean min sum
    capitalize casefold contains count endswith extract find fullmatch isalnum isalpha isdigit
    islower isnumeric isupper len lower lstrip match removeprefix removesuffix rsplit rstrip slice
    split startswith strip title upper zfill
    ceil date day day_name day_of_week day_of_year dayofweek dayofyear days days_in_month floor hour
    is_leap_year is_month_end is_month_start isocalendar minute month month_name normalize quarter
    second seconds strftime total_seconds week weekday year
"""
_SYNTAX = (
    *(ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Subscript, ast.Slice),
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.keyword, ast.Load),
    *(ast.operator, ast.boolop, ast.unaryop, ast.cmpop),
)
_DATA = (
    *(type(None), int, float, complex, str, range, Decimal, np.number, np.bool_, np.datetime64),
    *(np.timedelta64, datetime.date, datetime.time, datetime.timedelta, pd.Interval, pd.Period),
)
_TYPE_NAME = re.compile(r"(?i)(u?int|float)\d*|bool(ean)?|str(ing)?|object|category")


@cache
def _allowed() -> dict[tuple[str, str], Any]:
    """The allowed functions, by package and name."""
    found = [(own, name) for own, names in _FUNCTIONS.items() for name in names.split()]
    for module in (np, scipy.special):
        found += [(module, name) for name, f in vars(module).items() if isinstance(f, np.ufunc)]
    return {(own.__name__.partition(".")[0], name): getattr(own, name) for own, name in found}


def allowed_callable(reference: str) -> Any:
    """The function for a saved "module:name", or None if it is not allowed. Nothing is imported.

    Only the package counts, since a function's private module changes between releases.
    """
    module, _, name = reference.partition(":")
    return _allowed().get((module.partition(".")[0], name))


def require_safe(expression: Expression) -> None:
    """Raise ValueError unless evaluating the expression can run only allowed functions."""
    _Checker(expression).check_all()


def _is_allowed(function: Any) -> bool:
    return any(function is known for known in _allowed().values())


class _Checker:
    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.reserved = {*vars(builtins), *PATSY}
        self.known = {"Q", *f"{_BUILTINS} {_PATSY}".split(), *R_FUNCTIONS, *INTERNAL}
        self.known.update(expression.constants)

    def refuse(self, what: Any) -> NoReturn:
        raise ValueError(
            f"The saved formula term {self.expression.name!r} uses {what!r}, which is not on the "
            "list of what a file may run. If you trust the file, load it with trusted=True."
        )

    def check_all(self) -> None:
        expression = self.expression
        for alias, module in expression.modules.items():
            if module not in _MODULES and module != "scipy":
                self.refuse(module)
            if alias in self.reserved or alias.startswith("_") or not alias.isidentifier():
                self.refuse(alias)
        for name, value in expression.constants.items():
            if not re.fullmatch(r"_k\d+_", name):
                self.refuse(name)
            self.check_value(value)
        if expression.code:
            self.check(parse(expression.code, expression.name).body, set())

    def check_value(self, value: Any) -> None:
        if isinstance(value, dict | pd.Series):
            self.check_value(list(value.items()))
        elif isinstance(value, list | tuple | set | frozenset | pd.Index):
            for item in value:
                self.check_value(item)
        elif isinstance(value, np.ndarray):
            self.check_value(value.ravel().tolist() if value.dtype.hasobject else None)
        elif not (isinstance(value, _DATA) or value is pd.NA or _is_allowed(value)):
            self.refuse(getattr(value, "__name__", type(value).__name__))

    def check(self, node: ast.AST, bound: Collection[str]) -> None:
        """`bound` are the names of enclosing lambdas and comprehensions."""
        children: list[Any] = []
        match node:
            case ast.Name(name):
                if name in self.expression.modules or not (name in self.known or name in bound):
                    self.refuse(name)
            case ast.Attribute(value, name):
                if self.in_module(node):
                    self.check_in_module(node)
                elif name in _ATTRIBUTES.split():
                    children = [value]
                else:
                    self.refuse(name)
            case ast.Call(function, arguments, keywords):
                children = [*self.callee(function, arguments, keywords), *arguments, *keywords]
            case ast.Lambda(ast.arguments([], names, None, [], [], None, []), body):
                bound, children = self.binding(bound, [own.arg for own in names]), [body]
            case ast.ListComp(body, [ast.comprehension(target, source, conditions, 0)]):
                self.check(source, bound)
                targets = target.elts if isinstance(target, ast.Tuple) else [target]
                bound = self.binding(bound, list(map(ast.unparse, targets)))
                children = [body, *conditions]
            case _ if isinstance(node, _SYNTAX):
                children = list(ast.iter_child_nodes(node))
            case _:
                self.refuse(ast.unparse(node))
        for child in children:
            self.check(child, bound)

    def binding(self, bound: Collection[str], names: list[str]) -> set[str]:
        for name in names:
            shadows = name in self.expression.modules or name in _BUILTINS.split()
            if shadows or not name.isidentifier() or name.startswith("_"):
                self.refuse(name)
        return {*bound, *names}

    def in_module(self, node: ast.expr) -> bool:
        first, *rest = ast.unparse(node).split(".")
        return first in self.expression.modules and bool(rest) and all(map(str.isidentifier, rest))

    def check_in_module(self, node: ast.Attribute) -> None:
        """A module may give one allowed function, and is never a value itself."""
        alias, _, path = ast.unparse(node).partition(".")
        module, _, name = f"{self.expression.modules[alias]}.{path}".rpartition(".")
        if module not in _MODULES or not _is_allowed(vars(_MODULES[module]).get(name)):
            self.refuse(ast.unparse(node))

    def callee(
        self, function: ast.expr, arguments: list[ast.expr], keywords: list[Any]
    ) -> list[Any]:
        """What is left to check of a call's function.

        Text given to these few can name a method, or a time zone's file, so they are allowed only
        where their one argument is in plain sight.
        """
        match function, arguments, keywords:
            case ast.Attribute(value, "apply"), [ast.Lambda()], []:
                return [value]
            case ast.Attribute(value, "apply" | "astype"), [own], [] if self.is_function(own):
                return [value]
            case ast.Attribute(value, "astype"), [ast.Constant(str(kind))], []:
                return [value if _TYPE_NAME.fullmatch(kind) else function]
            case ast.Attribute(ast.Name(alias), "Timestamp"), [ast.Constant()], []:
                return [] if self.expression.modules.get(alias) == "pandas" else [function]
        return [function]

    def is_function(self, node: ast.expr) -> bool:
        """Whether the node, if it passes its own check, is surely a function and not text."""
        name = ast.unparse(node)
        stored = callable(self.expression.constants.get(name))
        return stored or self.in_module(node) or name in _BUILTINS.split()
