"""What every plot shares."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..numerics.record import Array

ACCENT = "C3"
MUTED = "0.6"


def new_axes(ax: Any, height: float = 4.2) -> Any:
    return _new_figure(height).subplots() if ax is None else ax


def new_panels(ax: Any, count: int) -> list[Any]:
    """The first of the given Axes, or a grid of new ones on one vertical scale."""
    if ax is not None:
        return list(np.ravel(ax)[:count])
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    grid = _new_figure(1 + 1.8 * down).subplots(down, across, sharey=True, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def _new_figure(height: float) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    return pyplot.figure(figsize=(6.8, height), layout="constrained")


def plain_text(label: Any) -> str:
    """Dollar signs would start mathematics, and a leading underscore hides a legend entry."""
    escaped = str(label).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def points(ax: Any, x: Array, y: Array, **style: Any) -> None:
    ax.scatter(x, y, **{"s": 18 if len(x) < 500 else 6, "alpha": 0.7, "linewidths": 0, **style})


F = TypeVar("F", bound=Callable[..., Any])
_SECTIONS = """

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib Figure
        """


def plot(method: F) -> F:
    """Complete a plot method's docstring."""
    method.__doc__ = (method.__doc__ or "").rstrip() + _SECTIONS
    return method
