"""Which operations are known to compute each row from that row alone."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..table import is_instance
from . import arithmetic
from .functions import PATSY, log

ACCESSORS = ("str", "dt")
METHODS = arithmetic.METHODS.union(
    """abs astype between clip combine_first copy eq fillna ge gt isna isnull le lt mask ne notna
    notnull round to_numpy where""".split()  # noqa: SIM905
)
LOOKUP_METHODS = ("map", "apply", "isin", "replace")
"""With the functions below: the first operand is the column, and the others are fixed tables."""
_LOOKUPS = (pd.cut, np.digitize, np.interp, np.isin)
_FUNCTIONS = (
    *(abs, round, pow, log, PATSY["I"], pd.isna, pd.notna, pd.to_numeric, pd.to_timedelta),
    *(np.where, np.select, np.clip, np.round, np.around, np.nan_to_num, np.isclose, np.sinc),
    *(np.array, np.asarray, np.column_stack, np.float64, np.float32, np.int64, np.polyval),
)
ACROSS_ROWS = frozenset(
    """groupby rank shift diff pct_change rolling expanding ewm cumsum cumprod cummax cummin ffill
    bfill interpolate duplicated factorize get_dummies qcut index limit method""".split()  # noqa: SIM905
)
"""Names of what uses other rows, even if the rows of the fit happen not to show it."""


def is_lookup(function: Any) -> bool:
    return any(function is known for known in _LOOKUPS)


def is_rowwise(function: Any, keywords: Collection[Any] = ()) -> bool:
    """Whether the function is row-wise when its operands are columns and single values."""
    if isinstance(function, np.ufunc):
        return function.signature is None
    if is_instance(getattr(function, "__self__", None), "scipy.stats", "rv_continuous"):
        return function.__name__ in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf")
    if function is pd.to_datetime:
        # Otherwise the first row decides how all are read.
        return "format" in keywords or "unit" in keywords
    return any(function is known for known in _FUNCTIONS)


def same_values(first: Any, second: Any) -> bool:
    """Whether two results agree, up to rounding."""
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape:
        return False
    if first.dtype.kind in "iufb" and second.dtype.kind in "iufb":
        first, second = first.astype(float), second.astype(float)
        size = np.abs(first[np.isfinite(first)]).max(initial=0)
        return np.allclose(first, second, 1e-9, 1e-12 * size, equal_nan=True)
    return pd.Series(first.ravel(), dtype=object).equals(pd.Series(second.ravel(), dtype=object))


def traces(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> bool:
    """Whether a function of the user's applies only row-wise operations to its columns.

    It is given stand-ins that allow nothing else, not even a test of their values, so it takes
    the same steps for any rows.
    """

    def traced(value: Any) -> Any:
        return _Traced(value) if isinstance(value, pd.Series | np.ndarray) else value

    try:
        with np.errstate(all="ignore"):
            result = function(
                *map(traced, arguments), **{k: traced(v) for k, v in keywords.items()}
            )
            expected = function(*arguments, **keywords)
    except (_Untraceable, Exception):
        return False
    return isinstance(result, _Traced) and same_values(_inner(result), expected)


class _Untraceable(BaseException):
    """Not an Exception, so that the traced function does not catch it."""


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise _Untraceable


def _inner(value: Any) -> Any:
    return value._values if isinstance(value, _Traced) else value


def _apply(function: Any, arguments: Iterable[Any], keywords: dict[str, Any], tables: bool) -> Any:
    """With `tables`, the other operands may be anything but columns; else columns or scalars."""
    for value in (*arguments, *keywords.values()):
        is_column = isinstance(value, _Traced)
        is_scalar = value is None or isinstance(value, type) or np.isscalar(value)
        if is_column if tables else not (is_column or is_scalar):
            _refuse()
    if not ACROSS_ROWS.isdisjoint(keywords):
        _refuse()
    return _Traced(function(*map(_inner, arguments), **{k: _inner(v) for k, v in keywords.items()}))


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A column that allows only row-wise operations."""

    __bool__ = __len__ = __iter__ = __array__ = __getitem__ = _refuse

    def __init__(self, values: Any, is_accessor: bool = False) -> None:
        self._values, self._is_accessor = values, is_accessor

    def __array_ufunc__(self, function: Any, how: str, *arguments: Any, **keywords: Any) -> Any:
        if how != "__call__" or keywords:
            _refuse()
        return self.__array_function__(function, (), arguments, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _apply(function, arguments, keywords, False) if is_rowwise(function) else _refuse()

    def __getattr__(self, name: str) -> Any:
        tables = name in ("map", "isin", "replace") or self._is_accessor
        if not (tables or name in METHODS or name in (*ACCESSORS, "values")):
            _refuse()
        if name in ACROSS_ROWS or name == "cat":
            _refuse()
        found = getattr(self._values, name)
        if callable(found):
            return lambda *arguments, **keywords: _apply(found, arguments, keywords, tables)
        return _Traced(found, name in ACCESSORS)
