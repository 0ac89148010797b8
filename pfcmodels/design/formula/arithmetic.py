"""Arithmetic in which booleans count as 0 and 1, and integers never wrap around.

Integers stay integers while they are right, so that the levels of C(k * 2) keep their labels.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

_VALUES = (pd.Series, np.ndarray, np.generic)


def _kind(value: Any) -> str:
    return value.dtype.kind if isinstance(value, _VALUES) else "O"


def _agree(first: Any, second: Any) -> bool:
    first, second = np.asarray(first, float), np.asarray(second, float)
    return bool((np.isclose(first, second, 1e-12, 0) | np.isnan(second)).all())


def _attempt(function: Callable[..., Any], arguments: Sequence[Any], dtype: type) -> Any:
    """The function's numbers with its integers as `dtype`, or None if it has no use for those."""
    try:
        result = function(*(a.astype(dtype) if _kind(a) in "iu" else a for a in arguments))
        np.asarray(result, float)
    except Exception:
        return None
    return result


def _checked(function: Callable[..., Any], counts: bool, *arguments: Any) -> Any:
    """The result, in floats if integers overflow. With `counts`, booleans are integers."""
    narrow = "ib" if counts else "i"
    arguments = tuple(a.astype(np.int64) if _kind(a) in narrow else a for a in arguments)
    if not any(_kind(a) in "iu" for a in arguments):
        return function(*arguments)
    try:
        result = function(*arguments)
    except (OverflowError, ValueError):
        if (floats := _attempt(function, arguments, float)) is None:
            raise
        return floats
    if _kind(result) not in "iufb":
        return result
    floats = _attempt(function, arguments, float)
    if floats is None or np.shape(floats) != np.shape(result) or _agree(result, floats):
        return result
    # Either the integers overflowed or the floats lost digits. Python's integers do neither.
    exact = _attempt(function, arguments, object)
    return result if exact is not None and _agree(result, exact) else floats


def _call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A call of a function, or of a column's method such as k.pow."""
    if isinstance(owner := getattr(function, "__self__", None), _VALUES):

        def method(own: Any, *rest: Any) -> Any:
            return getattr(own, function.__name__)(*rest, **keywords)

        return _checked(method, True, owner, *arguments)
    counts = isinstance(function, np.ufunc) and any(own.endswith("d") for own in function.types)
    return _checked(partial(function, **keywords), counts, *arguments)


def _whole(values: Any) -> Any:
    """Whole floats as integers, for bits and positions: one NaN turns integers into floats."""
    is_whole = _kind(values) == "f" and np.all((values % 1 == 0) & (abs(values) < 2**63))
    return values.astype(np.int64) if is_whole else values


OPERATORS: dict[str, Any] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "USub": operator.neg,
}
"""By the name of the syntax node. Frozen code calls `_add`, `_mult` and so on."""
METHODS = frozenset(
    """add radd sub rsub subtract mul rmul multiply pow rpow div rdiv divide truediv rtruediv
    floordiv mod""".split()  # noqa: SIM905
)
REDUCING_METHODS = frozenset(("sum", "prod", "cumsum", "cumprod", "diff", "dot"))
ARITHMETIC: dict[str, Any] = {
    **{f"_{name.lower()}": partial(_checked, own, True) for name, own in OPERATORS.items()},
    "_call": _call,
    "_whole": _whole,
}
