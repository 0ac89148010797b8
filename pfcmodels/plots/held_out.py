"""Plots of held-out predictions: against the observed values, or as ROC and calibration curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.responses import Response
from ..numerics.record import Array
from ..selection.measures import auc, calibration, judged_classes, roc
from .canvas import MARKERS, MOST_POINTS, MUTED, legend, new_axes, new_panels, plain_text, points

_DIAGONAL: dict[str, Any] = {"color": MUTED, "linestyle": "--", "linewidth": 0.9, "zorder": 1}


def draw_predicted(observed: Array, predicted: Array, name: str, facts: str, ax: Any) -> Any:
    ax, name = new_axes(ax), plain_text(name)
    rows = slice(None)
    if len(observed) > MOST_POINTS:
        # Evenly through the errors, so that the worst on each side are among them.
        spaced = np.linspace(0, len(observed) - 1, MOST_POINTS).round().astype(int)
        rows = np.argsort(predicted - observed)[spaced]
    points(ax, observed[rows], predicted[rows])
    ends = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    ax.plot(ends, ends, **_DIAGONAL)
    ax.set(xlabel=f"observed {name}", ylabel=f"predicted {name}, held out")
    legend(ax, [], [], title=facts, loc="upper left", frameon=False)
    return ax.figure


def draw_classes(
    probabilities: Array,
    y: Array,
    weights: Array,
    response: Response,
    kinds: Sequence[str],
    ax: Any,
) -> Any:
    """Each class against the rest, in a panel for each of `kinds` that `ax` has room for."""
    panels, labels = new_panels(ax, len(kinds), height=3.6), list(response.columns or ())
    for panel, kind in zip(panels, kinds, strict=False):
        panel.plot([0, 1], [0, 1], **_DIAGONAL)
        for k in judged_classes(y, len(labels)):
            rows, label = (probabilities[:, k], y == k, weights), plain_text(labels[k])
            if kind == "roc":
                panel.plot(*roc(*rows), label=f"{label}: AUC {auc(*rows):.3f}")
            else:
                style: dict[str, Any] = {"marker": MARKERS[k % len(MARKERS)], "markersize": 4}
                panel.plot(*calibration(*rows), linewidth=1, label=label, **style)
        if kind == "roc":
            panel.set(xlabel="false positive rate", ylabel="true positive rate")
        else:
            panel.set(xlabel="held-out probability", ylabel="observed share")
        corner = "lower right" if kind == "roc" else "best"
        legend(panel, title=plain_text(response.name), loc=corner)
    return panels[0].figure
