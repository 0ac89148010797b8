"""The decorators for Numba kernels. Numba is slow to load, so import their users only at need."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {
        "nogil": True,
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
    }
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        return njit(**options)(function)


def in_place(function: Callable[..., Any]) -> Any:
    """For a kernel that makes no array. Counting references would cost more than a short loop."""
    return compiled(function, _nrt=False)
