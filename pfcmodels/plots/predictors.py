"""A value for each predictor: a curve if they are ordered, and otherwise labelled bars."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..numerics.checks import check_choice, check_count
from ..numerics.record import Array
from .canvas import MUTED, legend, name_rows, new_axes, plain_text, rows_that_fit
from .headers import Scale, any_is_smooth, read_scale

Kind = Literal["bars", "curve"]

_MOST_BARS = 30
"""So many names still fit beside a figure of half a page."""
_LEADING = 20
"""The bars that are shown when there are more predictors than that."""
_NAMED_TICKS = 6
"""Names of about ten letters fit so many times across a figure."""


class Layout(NamedTuple):
    is_curve: bool
    scale: Scale | None
    top: int


def choose_layout(
    names: pd.Index, profiles: Sequence[Array], kind: Kind | None, top: int | None
) -> Layout:
    """`profiles` are estimates by predictor, such as the means, which a spectrum makes smooth."""
    if kind is not None:
        check_choice("kind", kind, ("bars", "curve"))
    if top is not None:
        if kind == "curve":
            raise ValueError('top counts bars, so it does not apply to kind="curve". Leave it out.')
        return Layout(False, None, check_count("top", top))
    is_few = len(names) <= _MOST_BARS
    scale = read_scale(list(names))
    is_ordered = not is_few and (bool(scale and scale.is_physical) or any_is_smooth(profiles))
    is_curve = is_ordered if kind is None else kind == "curve"
    return Layout(is_curve, scale, _MOST_BARS if is_few else _LEADING)


def draw_by_predictor(
    values: pd.DataFrame,
    importance: Array,
    layout: Layout,
    label: str,
    ax: Any,
    reference: float | None = None,
) -> Any:
    """A series for each column of `values`, and a dashed line at any `reference`."""
    if layout.is_curve:
        ax = new_axes(ax)
        series, line = _curves(values, layout.scale, label, ax), ax.axhline
    else:
        count = min(layout.top, len(values))
        if ax is None:
            # Inches: a line of text for each name, or more if it has several bars.
            ax = new_axes(None, max(3.2, 0.8 + count * max(0.22, 0.09 * values.shape[1])))
        count = min(count, rows_that_fit(new_axes(ax)))
        series, line = _bars(values, importance, count, label, ax), ax.axvline
    if not values.to_numpy().any():
        ax.text(0.5, 0.75, "all are zero", transform=ax.transAxes, ha="center")
    line(0, color=MUTED, linewidth=0.6, zorder=1)
    if reference is not None:
        line(reference, color=MUTED, linestyle="--", linewidth=0.9)
    if len(series) > 1:
        title = values.columns.name and plain_text(values.columns.name)
        legend(ax, series, list(map(plain_text, values.columns)), title=title)
    return ax.figure


def _curves(values: pd.DataFrame, scale: Scale | None, label: str, ax: Any) -> list[Any]:
    p, heights = len(values), values.to_numpy()
    if scale is None:
        ticks = np.unique(np.linspace(0, p - 1, _NAMED_TICKS).round().astype(int))
        ax.set_xticks(ticks, map(plain_text, values.index[ticks]))
        scale = Scale(np.arange(p, dtype=float), np.empty(0, int), "predictor", False)
    places, heights = (np.insert(own, scale.breaks, np.nan, 0) for own in (scale.places, heights))
    # A channel between two removed bands has no line through it.
    gaps = np.pad(np.isnan(places), 1, constant_values=True)
    alone = np.flatnonzero(gaps[:-2] & gaps[2:]).tolist()
    lines = ax.plot(places, heights, linewidth=1.1, marker=".", markevery=alone)
    if not alone:
        for line in lines:
            line.set_marker("")
    ax.xaxis.set_inverted(bool(places[0] > places[-1]))
    ax.set(xlabel=scale.label, ylabel=label)
    return lines


def _bars(values: pd.DataFrame, importance: Array, count: int, label: str, ax: Any) -> list[Any]:
    if count < (p := len(values)):
        # A sparse fit may have fewer to show.
        count = min(count, int(np.count_nonzero(importance)) or count)
        values = values.iloc[np.argsort(-importance, kind="stable")[:count]]
        ax.set_ylabel(f"the {count} most important of {p:,}")
    thickness = 0.8 / values.shape[1]
    bars = [
        ax.barh(np.arange(count) - 0.4 + thickness * (k + 0.5), own, thickness)
        for k, own in enumerate(values.to_numpy().T)
    ]
    name_rows(ax, list(values.index))
    ax.set_xlabel(label)
    return bars
