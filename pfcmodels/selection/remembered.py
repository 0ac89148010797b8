"""What is known of partitioned rows, which are too many to go through twice."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..data.dataset import Data

T = TypeVar("T")

_KNOWN: WeakKeyDictionary[Data, dict[str, tuple[Hashable, Any]]] = WeakKeyDictionary()


def remembered(data: Data, name: str, key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, unless the last value of this name had this key. It must not hold `data`."""
    if data.in_memory:
        return compute()
    known = _KNOWN.setdefault(data, {})
    if name not in known or known[name][0] != key:
        known[name] = key, compute()
    return known[name][1]


def last(data: Data, name: str) -> Any:
    """The last value of this name, whatever its key; or None."""
    return _KNOWN.get(data, {}).get(name, (None, None))[1]
