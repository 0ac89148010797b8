"""What every plot shares."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..numerics.record import Array

ACCENT = "C3"
MUTED = "0.6"
MARKERS = "os^Dv"
MOST_POINTS = 5000
"""More only hide each other, and swell a vector file."""

_SMALL = 2.3, 2.2
"""Inches across and down. In smaller Axes, a legend of the usual size hides much of the data."""
_ROW = 8.0
"""Points: the height of a line in the smallest font that is legible."""
_LETTER = 6.0
"""Points: the width of an average letter in a tick label."""
_NAME_SHARE = 0.6
"""Of the Axes' width. Longer names would squeeze the plot beside them."""
_SHORTEST_NAME = 12
"""Letters. A name that is cut further cannot be recognised."""


def new_axes(ax: Any, height: float = 4.2) -> Any:
    if ax is not None and not hasattr(ax, "xaxis"):
        raise ValueError(
            f"ax must be one matplotlib Axes, not a {type(ax).__name__}. Pass other arguments by "
            "name, and leave ax out for a new figure."
        )
    ax = _new_figure(height).subplots() if ax is None else ax
    _spacer(ax)
    return ax


def new_panels(ax: Any, count: int, height: float | None = None, shared: bool = True) -> list[Any]:
    """The first of the given Axes, or a grid of new ones, on one vertical scale if `shared`."""
    if ax is None:
        across = 2 if count == 4 else min(count, 3)
        down = -(-count // across)
        figure = _new_figure(height or 1 + 1.8 * down)
        ax = figure.subplots(down, across, sharey=shared, squeeze=False)
        for spare in ax.flat[count:]:
            spare.remove()
    return [new_axes(own) for own in np.ravel(ax)[:count]]


def _spacer(ax: Any) -> Any:
    from .crowding import spacer

    return spacer(ax)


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


def points(ax: Any, x: Array, y: Array, **style: Any) -> Any:
    size = (18 if len(x) < 500 else 6) / (2 if is_small(ax) else 1)
    return ax.scatter(x, y, **{"s": size, "alpha": 0.7, "linewidths": 0, **style})


def _inches(ax: Any) -> Array:
    return ax.bbox.size / ax.figure.dpi


def is_small(ax: Any) -> bool:
    return bool((_inches(ax) < _SMALL).any())


def rows_that_fit(ax: Any) -> int:
    return max(int(72 * _inches(ax)[1] / _ROW), 1)


def legend(ax: Any, *entries: Any, **options: Any) -> None:
    """A legend that is compact in small Axes."""
    if is_small(ax):
        fonts = {"fontsize": "x-small", "title_fontsize": "x-small"}
        options = fonts | {"handlelength": 1.2, "labelspacing": 0.25, "borderpad": 0.3} | options
        options["framealpha"] = 0.5  # There may be no corner free of points.
    # One that lies inside and is too wide must not make a layout engine shrink the Axes.
    ax.legend(*entries, **options).set_in_layout("bbox_to_anchor" in options)


def short_names(ax: Any, names: Sequence[Any], share: float = _NAME_SHARE) -> list[str]:
    """Plain text of at most that share of the Axes' width, unless two names would become one."""
    whole = list(map(str, names))
    most = max(int(share * 72 * _inches(ax)[0] / _LETTER), _SHORTEST_NAME)
    while True:
        half = most // 2
        cut = [own if len(own) <= most else f"{own[:half]}…{own[1 - half :]}" for own in whole]
        if len(set(cut)) == len(set(whole)):
            return list(map(plain_text, cut))
        most += 2


def name_rows(ax: Any, names: Sequence[Any], share: float = _NAME_SHARE) -> None:
    """Label the heights 0, 1, … from the top down."""
    ax.set_yticks(range(len(names)), short_names(ax, names, share))
    ax.set_ylim(len(names) - 0.5, -0.5)


def label_points(ax: Any, x: Array, y: Array, names: Sequence[Any]) -> None:
    """Name a few points, the most important first. Each name goes where there is room."""
    leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.6, "shrinkA": 0}
    style = {"textcoords": "offset points", "ha": "center", "va": "center", "fontsize": 8}
    for name, *place in zip(short_names(ax, names, 0.3), x, y, strict=True):
        label = ax.annotate(name, tuple(place), (0, 0), arrowprops=leader, **style)
        label.set_in_layout(False)
        _spacer(ax).point_labels.append(label)


F = TypeVar("F", bound=Callable[..., Any])
_PARAMETERS = {
    "ax": """matplotlib Axes, optional
    Where to draw. The default is a new figure.""",
    "which": """{"directions", "standardized_directions", "gamma"}, optional
    The estimates to draw. The default is "directions"; but bars for the most important of many
    predictors are standardized, so that their lengths do not depend on units.""",
    "directions": """pair of int
    Those to draw across and up, numbered from 1.""",
    "held_out": """bool, optional
    Whether each row is placed by a fit that did not see it, which may refit the model to each
    fold. That is the default for regularised fits, whose own rows can separate even in noise.""",
    "standardized": """bool, optional
    Whether slopes are per standard deviation of their predictor. By default bars are, so that
    they can be compared, and a curve is in the data's units.""",
    "kind": """{"bars", "curve"}, optional
    The default is a curve for over 30 predictors that are ordered: their names are wavelengths,
    or their estimates change smoothly. It has the numbers in the names as its axis, and is broken
    where a band was removed.""",
    "top": """int, optional
    Draw bars for this many predictors, those with the greatest `importance`. The default is all
    of up to 30, or else 20. Small Axes get as many as can be labelled.""",
}


def plot(method: F) -> F:
    """Complete a plot method's docstring, with the shared description of each parameter."""
    names = [own for own in inspect.signature(method).parameters if own in _PARAMETERS]
    described = "\n".join(f"{name} : {_PARAMETERS[name]}" for name in names)
    sections = f"Parameters\n----------\n{described}\n\nReturns\n-------\nmatplotlib Figure"
    method.__doc__ = f"{inspect.cleandoc(method.__doc__ or '')}\n\n{sections}"
    return method
