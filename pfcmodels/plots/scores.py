"""Plots of the rows in the reduction."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.responses import Response
from ..numerics.record import Array
from .canvas import (
    ACCENT,
    MARKERS,
    MUTED,
    legend,
    name_rows,
    new_axes,
    new_panels,
    plain_text,
    points,
)


class Scores(NamedTuple):
    """The rows that are drawn."""

    values: Array
    y: Array
    response: Response
    labels: list[str]
    """Of the axis for each direction."""


def draw_summary(scores: Scores, predicted: Array, label: str, is_curve: bool, ax: Any) -> Any:
    """A number against each of two directions. `is_curve` if one direction decides `predicted`."""
    count = min(len(scores.labels), 2, 2 if ax is None else np.size(ax))
    panels = new_panels(ax, count, height=4.2 if count == 1 else 3.6)
    for panel, x, xlabel in zip(panels, scores.values.T, scores.labels, strict=False):
        points(panel, x, scores.y, label="observed")
        if is_curve:
            order = np.argsort(x)
            panel.plot(x[order], predicted[order], color=ACCENT, label=label)
        else:
            points(panel, x, predicted, color=ACCENT, s=5, label=label)
        panel.set_xlabel(xlabel)
    panels[0].set_ylabel(plain_text(scores.response.name))
    if ax is None and count > 1:
        entries = panels[0].get_legend_handles_labels()
        panels[0].figure.legend(*entries, loc="outside upper center", ncols=2, frameon=False)
    else:
        legend(panels[0])
    return panels[0].figure


def draw_scores(scores: Scores, shown: list[int], ax: Any) -> Any:
    """The plane of two directions, coloured by the response; or the classes along one."""
    ax, y, classes = new_axes(ax), scores.y, scores.response.columns
    x, name = scores.values[:, shown[0]], plain_text(scores.response.name)
    ax.set_xlabel(scores.labels[shown[0]])
    if len(shown) > 1:
        height = scores.values[:, shown[1]]
        ax.set_ylabel(scores.labels[shown[1]])
    else:
        height = y + np.random.default_rng(0).uniform(-0.2, 0.2, len(y))
    if classes is None:
        ax.figure.colorbar(points(ax, x, height, c=y, alpha=0.9), ax=ax, label=name)
        return ax.figure
    for code, label in enumerate(classes):
        marker = MARKERS[code % len(MARKERS)]
        points(ax, x[y == code], height[y == code], label=plain_text(label), marker=marker)
    if len(shown) > 1:
        legend(ax, title=name)
    else:
        name_rows(ax, classes)
        ax.set_ylabel(name)
    return ax.figure


def draw_explained(shares: pd.DataFrame, response: str, ax: Any) -> Any:
    """Bars for each component's share of the variance, and a line for their running total."""
    ax, places = new_axes(ax), np.arange(1, len(shares) + 1)
    for k, (own, name) in enumerate(
        zip(shares.to_numpy().T, ("predictors", response), strict=True)
    ):
        label = f"{plain_text(name)}: {own.sum():.1%} in all"
        ax.bar(places + 0.4 * k - 0.2, 100 * own, 0.4, color=f"C{k}", label=label)
        ax.plot(places, 100 * own.cumsum(), color=f"C{k}", marker=".", linewidth=1)
    ax.plot([], [], color=MUTED, marker=".", linewidth=1, label="cumulative")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="component", ylabel="variance explained (%)")
    ax.set(xlim=(0.5, len(shares) + 0.5), ylim=(0, 104))
    legend(ax)
    return ax.figure
