"""Plots for several responses, and for censored times."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numerics.record import Array
from .canvas import legend, new_axes, new_panels, plain_text
from .held_out import draw_predicted

_MOST_PANELS = 6
"""In a new figure. More Axes that the caller passes show more responses."""
_GROUPS = ("low", "middle", "high")
_MOST_MARKS = 200
"""Marks of censoring beyond this many on a curve would hide it."""


def response_panels(ax: Any, count: int) -> list[Any]:
    """Axes for the first responses, each on its own scale."""
    count = min(count, _MOST_PANELS) if ax is None else count
    return new_panels(ax, count, 3.2 if count < 4 else 5.4, shared=False)


def draw_responses(
    observed: Array,
    predicted: Array,
    names: Sequence[str],
    facts: Sequence[str],
    note: str,
    ax: Any,
) -> Any:
    """Predicted against observed, in a panel for each response."""
    for k, panel in enumerate(response_panels(ax, len(names))):
        rows = ~np.isnan(observed[:, k])
        figure = draw_predicted(observed[rows, k], predicted[rows, k], names[k], facts[k], panel)
        panel.set_ylabel(f"predicted {plain_text(names[k])}{note}")
    return figure


def risk_groups(risk: Array, weights: Array) -> Array:
    """0, 1 or 2 for the thirds of the risk. Equal risks share a group."""
    ranks = np.unique(risk, return_inverse=True)[1]
    sizes = np.bincount(ranks, weights)
    return (len(_GROUPS) * (sizes.cumsum() - sizes / 2) / sizes.sum()).astype(int)[ranks]


def draw_risk_groups(risk: Array, outcomes: Array, weights: Array, title: str, ax: Any) -> Any:
    """Kaplan–Meier curves for each third of the risk, with a mark where a row is censored."""
    from statsmodels.duration.survfunc import SurvfuncRight

    ax, groups = new_axes(ax), risk_groups(risk, weights)
    for k in np.unique(groups):
        (times, events), own = outcomes[groups == k].T, weights[groups == k]
        steps, heights = np.zeros(1), np.ones(1)
        if events.any():
            with np.errstate(divide="ignore", invalid="ignore"):  # In its standard errors.
                curve = SurvfuncRight(times, events, freq_weights=own)
            steps, heights = np.append(0, curve.surv_times), np.append(1, curve.surv_prob)
        label = f"{_GROUPS[k]}: {events.sum():,.0f} events in {len(times):,}"
        style: dict[str, Any] = {"color": f"C{k}", "where": "post", "label": label}
        ax.step(np.append(steps, times.max()), np.append(heights, heights[-1]), **style)
        if len(marks := np.unique(times[events == 0])) <= _MOST_MARKS:
            levels = heights[np.searchsorted(steps, marks, "right") - 1]
            ax.plot(marks, levels, "|", color=f"C{k}", markersize=5)
    ax.set(xlabel="time", ylabel="share without the event", ylim=(0, 1.03), xlim=(0, None))
    legend(ax, title=title)
    return ax.figure
