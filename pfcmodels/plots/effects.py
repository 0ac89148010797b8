"""Each predictor's effect on the prediction, as accumulated local effects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.responses import Tabulated
from ..fitting.estimator import Fitted
from ..numerics.blocks import dense, gather, take_rows
from ..numerics.record import Array
from ..prediction.predictor import Predictor
from .canvas import MARKERS, MUTED, legend, new_panels, plain_text

_INTERVALS = 20
"""Between quantiles. With more, each would hold too few rows for a steady mean."""
_MOST_ROWS = 1000
"""That is 50 rows for each interval's mean. Each row costs two predictions."""
_MOST_CELLS = 10_000_000
"""Very wide rows are made dense, so fewer of them are used."""
_MOST_TICKS = 5
"""A predictor with no more values than this is marked at each."""


class Effect(NamedTuple):
    values: Array
    """Of the predictor, in increasing order."""
    heights: Array
    """Values × targets."""


def local_effect(
    predict: Callable[[Array], Array], x: Array, column: int, weights: Array
) -> Effect:
    """Move each row across its own interval of the column, and add up the mean changes."""
    values, codes = np.unique(x[:, column], return_inverse=True)
    if len(values) > _INTERVALS + 1:
        below = np.cumsum(np.bincount(codes, weights))
        inner = np.searchsorted(below, below[-1] * np.arange(1, _INTERVALS) / _INTERVALS)
        values = np.unique(values[[0, *inner, -1]])
    intervals = np.searchsorted(values, x[:, column]).clip(min=1) - 1
    moved, ends = np.array(x, float), []
    for side in (0, 1):
        moved[:, column] = values[intervals + side]
        ends.append(predict(moved))
    members = (intervals == np.arange(len(values) - 1)[:, None]) * weights
    rises = members @ (ends[1] - ends[0]) / members.sum(axis=1, keepdims=True)
    heights = np.vstack([np.zeros(rises.shape[1]), rises.cumsum(axis=0)])
    levels = [np.average(np.interp(x[:, column], values, own), 0, weights) for own in heights.T]
    return Effect(values, heights - levels)


def effect_of(fitted: Fitted, predictor: Predictor, column: int, term: Array) -> Effect:
    """The effect of one of the columns of a term, with any covariates held as they are."""
    data = fitted.data.require_in_memory("plot_effects()")
    if data.covariates is None:
        # Like `importance`, effects are those of a spectrum's prepared columns.
        x, predictor = data.x, replace(predictor, steps=())
    else:
        x = (data.source or data).x
    block = gather(x, slice(None), term)
    own, rows = block[:, list(term).index(column)], np.arange(len(block))
    if np.isin(block, (0, 1)).all() and block.sum(axis=1).max() == 1 > block.sum(axis=1).min():
        # No row is in two levels of a factor, so a level is compared with the reference alone.
        rows = np.flatnonzero(block.sum(axis=1) == own)
    rows = rows[np.argsort(own[rows], kind="stable")]
    count = min(len(rows), int(np.clip(_MOST_CELLS // x.shape[1], _INTERVALS, _MOST_ROWS)))
    rows = np.sort(rows[np.linspace(0, len(rows) - 1, count).round().astype(int)])
    return local_effect(predictor, dense(take_rows(x, rows)), column, data.frequencies[rows])


def draw_effects(
    effects: Sequence[Effect], names: Sequence[str], fitted: Fitted, method: str, ax: Any
) -> Any:
    response, panels = fitted.data.response, new_panels(ax, len(effects))
    classes, what = list(response.columns or ()), f"predicted {response.name}"
    if classes:
        what = "score" if method == "linear" else "probability"
    elif isinstance(response, Tabulated):
        what = "risk" if len(response.names) == 1 else "prediction, in standard deviations"
    # The second of two classes mirrors the first.
    labels = classes or response.names
    shown = [1] if len(classes) == 2 else range(len(labels))
    if len(classes) == 2:
        what += f" of {response.name} = {classes[1]}"
    for panel, name, (values, heights) in zip(panels, names, effects, strict=True):
        panel.axhline(0, color=MUTED, linewidth=0.6)
        has_few = len(values) <= _MOST_TICKS
        for k in shown:
            style = {"marker": MARKERS[k % len(MARKERS)], "linestyle": ":"} if has_few else {}
            label = plain_text(labels[k]) if labels[1:] else None
            panel.plot(values, heights[:, k], label=label, **style)
        if has_few:
            panel.set_xticks(values, [f"{own:.4g}" for own in values])
            panel.margins(x=0.25)
        else:
            panel.locator_params(axis="x", nbins=4)
            marks = {"color": MUTED, "transform": panel.get_xaxis_transform()}
            panel.vlines(values, 0, 0.04, linewidth=0.7, **marks)
        panel.set_xlabel(plain_text(name))
    figure, label = panels[0].figure, plain_text(f"effect on {what}")
    if ax is None:
        figure.supylabel(label, fontsize="medium")
    else:
        panels[0].set_ylabel(label)
    if len(shown) > 1:
        entries = panels[0].get_legend_handles_labels()
        title = plain_text(response.name) if classes else None
        if ax is None:
            figure.legend(*entries, title=title, loc="outside right upper", frameon=False)
        else:
            legend(panels[0], *entries, title=title)
    return figure
