"""Plots of a fit: its basis and its residuals."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.bases import Slices
from ..data.dataset import Data
from ..fitting.estimator import Fitted
from ..fitting.leverage import sway_of
from ..numerics.blocks import dense
from ..numerics.linalg import reciprocal
from ..numerics.record import Array
from .canvas import (
    ACCENT,
    MOST_POINTS,
    MUTED,
    is_small,
    label_points,
    legend,
    new_axes,
    plain_text,
    points,
    short_names,
)
from .responses import response_panels


def draw_inverse_response(data: Data, names: pd.Index, columns: Array | None, ax: Any) -> Any:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    varies, classes = data.moments().varies, data.response.columns
    rows = data.spaced_rows(1000)
    f, data = (data if data.covariates is None else data.source or data).f[rows], data.take(rows)
    if columns is None:
        groups = data.y if classes else Slices(min(6, len(np.unique(data.y)))).codes(data.y, None)
        x = dense(data.x)
        means = np.array([x[groups == code].mean(axis=0) for code in np.unique(groups)])
        strength = means.std(axis=0) * reciprocal(x.std(axis=0)) * varies
        columns = np.argsort(-strength)[:4]
    x, order = dense(data.x[:, columns]).astype(float), np.argsort(data.y)
    line = np.linalg.lstsq(np.column_stack([np.ones(len(x)), data.f]), x, rcond=None)[0]
    # Partial residuals: giving back what covariates took of the basis makes it a curve in y again.
    x = x + (f - data.f) @ line[1:]
    x, fitted = (np.array([x, line[0] + f @ line[1:]]) - x.mean(axis=0)) * reciprocal(x.std(axis=0))
    ax = new_axes(ax, 1.2 + 1.2 * len(columns))
    levels = -np.cumsum(np.append(0, x.max(axis=0)[1:] - x.min(axis=0)[:-1] + 0.7))
    jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(x)) * bool(classes)
    for k, level in enumerate(levels):
        points(ax, data.y + jitter, x[:, k] + level, color=MUTED, s=8)
        style = "_" if classes else "-"
        (basis,) = ax.plot(
            data.y[order], fitted[order, k] + level, style, color="C0", markersize=30
        )
        handles = {f"basis: {data.basis}": basis}
        if not classes:
            with np.errstate(invalid="ignore", divide="ignore"):
                smooth = lowess(x[:, k], data.y, frac=0.5, it=0, delta=0.01 * np.ptp(data.y))
            (handles["smoother"],) = ax.plot(smooth[:, 0], smooth[:, 1] + level, "--", color=ACCENT)
    if classes:
        ax.set_xticks(range(len(classes)), short_names(ax, classes, 1 / len(classes)))
    ax.set_yticks(levels, short_names(ax, names[columns]))
    ax.set(xlabel=plain_text(data.response.name), ylabel="standardised predictors")
    legend(
        ax,
        handles.values(),
        handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=1 if is_small(ax) else 2,
        frameon=False,
        markerscale=0.4,
    )
    return ax.figure


def draw_diagnostics(fitted: Fitted, values: Array, index: pd.Index, ax: Any) -> Any:
    """Cook's distance is in the regression on the reduction, unless the fit is least squares."""
    response = fitted.data.response
    if response.is_discrete or len(response.names) == 1:
        return _draw_misfits(fitted, values, index, 0, new_axes(ax))
    for k, panel in enumerate(response_panels(ax, len(response.names))):
        figure = _draw_misfits(fitted, values[:, [k]] * response.scales[k], index, k, panel)
        panel.set_xlabel(f"fitted {plain_text(response.names[k])}")
    return figure


def _draw_misfits(fitted: Fitted, values: Array, index: pd.Index, k: int, ax: Any) -> Any:
    data, gaps = fitted.data.as_number(k), fitted.data.response.gaps(fitted.data.y)
    if data.response.is_discrete:
        y = values[np.arange(len(values)), data.y]
        x = (sway := sway_of(fitted, 1 - y)).leverage
        ax.set(xlabel="leverage in the reduction", ylabel="probability of the row's own class")
        ax.set_ylim(-0.05, 1.1)
    else:
        x, y = values[:, 0], data.y - values[:, 0]
        sway = sway_of(fitted, y)
        ax.axhline(0, color=MUTED, linewidth=0.8)
        ax.set(xlabel="fitted value", ylabel="residual")
    distance = np.nan_to_num(sway.cook)
    rows = data.spaced_rows(MOST_POINTS)
    rows = rows if gaps is None else rows[~gaps[rows, k]]
    points(ax, x[rows], y[rows])
    # 4/n is the customary line for Cook's distance.
    worst = [row for row in np.argsort(-distance)[:5] if distance[row] > 4 / data.n]
    worst = worst or [distance.argmax()]
    ax.scatter(x[worst], y[worst], color=ACCENT, s=28, label="largest Cook's distance")
    label_points(ax, x[worst], y[worst], index[worst])
    ax.margins(0.08)
    if not is_small(ax):  # There it would hide the points that it explains.
        legend(ax)
    return ax.figure
