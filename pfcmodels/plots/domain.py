"""T² against Q."""

from typing import Any

import numpy as np

from ..numerics.record import Array
from .canvas import ACCENT, MUTED, new_axes, plain_text, points

_LABELLED = 5
"""More labels would crowd a small plot."""
_APART = (0.12, 0.06)
"""The room that a label takes, as shares of the axes' width and height."""


def draw_distances(distances: Array, limits: Array, outside: Array, labels: Any, ax: Any) -> Any:
    """On log axes, since a bad row can be thousands of times as far out as the others."""
    ax, shown = new_axes(ax), np.maximum(distances, limits / 1000)
    points(ax, *shown[~outside].T)
    points(ax, *shown[outside].T, color=ACCENT)
    ax.axvline(limits[0], color=MUTED, linestyle="--", linewidth=1)
    ax.axhline(limits[1], color=MUTED, linestyle="--", linewidth=1)
    ax.set(xscale="log", yscale="log", xlabel="T², within the subspace", ylabel="Q, from it")
    ax.set_title(f"{outside.sum():,} of {len(outside):,} rows outside")
    ax.margins(0.08)
    ax.tick_params(which="minor", labelbottom=False, labelleft=False)
    lows, highs = np.log([ax.get_xlim(), ax.get_ylim()]).T
    places, taken = (np.log(shown) - lows) / (highs - lows), list[int]()
    for row in np.argsort(-np.nan_to_num(distances / limits).max(axis=1))[:_LABELLED]:
        if outside[row] and (np.abs(places[taken] - places[row]) > _APART).any(axis=1).all():
            taken.append(row)
            side, align = (-4, "right") if places[row, 0] > 0.5 else (4, "left")
            style = {"textcoords": "offset points", "ha": align, "va": "center", "size": "small"}
            ax.annotate(plain_text(labels[row]), shown[row], (side, 0), **style)
    return ax.figure
