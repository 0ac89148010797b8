"""Plots of a fit: its reduction, its loadings, its basis and its residuals."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.bases import Slices
from ..data.dataset import Data
from ..fitting.estimator import Fitted
from ..fitting.nonlinear.reduction import NonlinearFit
from ..numerics.blocks import dense
from ..numerics.linalg import centred, reciprocal, whitening
from ..numerics.record import Array
from .canvas import ACCENT, MUTED, new_axes, plain_text, points

_MOST_BARS = 30


_MOST_POINTS = 5000


def _require_directions(ndir: int) -> None:
    if not ndir:
        raise ValueError("A fit with ndir=0 has no reduction to plot. Fit with ndir=1.")


def draw_summary(fitted: Fitted, values: Array, names: pd.Index, ax: Any) -> Any:
    _require_directions(len(names))
    data, ax = fitted.data, new_axes(ax)
    rows = data.spaced_rows(_MOST_POINTS)
    scores, y, classes = fitted.scores[rows], data.y[rows], data.response.columns
    is_linear = not isinstance(fitted.fit.reduction, NonlinearFit)
    reduction = "reduction" if is_linear else "nonlinear reduction"
    ax.set_xlabel(f"{reduction} ({names[0]})")
    if classes is None:
        points(ax, scores[:, 0], y, label="observed")
        predicted, order = values[rows, 0], np.argsort(scores[:, 0])
        label = f"{fitted.fit.method} prediction" if is_linear else "prediction"
        if data.covariates is not None:
            # The covariates move each row's prediction, which is then no curve in the reduction.
            points(ax, scores[:, 0], predicted, color=ACCENT, s=5, label=f"{label} with covariates")
        elif len(names) == 1:
            ax.plot(scores[order, 0], predicted[order], color=ACCENT, label=label)
        else:
            points(
                ax,
                scores[:, 0],
                predicted,
                color=ACCENT,
                s=5,
                label=f"{label} from {len(names)} directions",
            )
        ax.set_ylabel(plain_text(data.response.name))
        ax.legend()
        return ax.figure
    height = (
        scores[:, 1] if len(names) > 1 else y + np.random.default_rng(0).uniform(-0.2, 0.2, len(y))
    )
    for code, label in enumerate(classes):
        points(
            ax,
            scores[y == code, 0],
            height[y == code],
            label=plain_text(label),
            marker="os^Dv"[code % 5],
        )
    if len(names) > 1:
        ax.set_ylabel(f"{reduction} ({names[1]})")
        ax.legend(title=plain_text(data.response.name))
    else:
        ax.set_yticks(range(len(classes)), map(plain_text, classes))
    return ax.figure


def draw_loadings(values: pd.DataFrame, label: str, ax: Any) -> Any:
    _require_directions(values.shape[1])
    values, p = values.iloc[:, :3], len(values)
    ax, places = new_axes(ax, max(3.2, 0.24 * p) if p <= _MOST_BARS else 4.2), np.arange(p)
    if p <= _MOST_BARS:
        thickness = 0.8 / values.shape[1]
        for k, name in enumerate(values):
            ax.barh(places - 0.4 + thickness * (k + 0.5), values[name], thickness, label=name)
        ax.set_yticks(places, map(plain_text, values.index))
        ax.invert_yaxis()
        ax.axvline(0, color="k", linewidth=0.6)
        ax.set_xlabel(label)
    else:
        ax.axhline(0, color=MUTED, linewidth=0.6)
        for name in values:
            ax.plot(places, values[name], linewidth=1.1, label=name)
        ticks = np.linspace(0, p - 1, 6).round().astype(int)
        ax.set_xticks(ticks, map(plain_text, values.index[ticks]))
        ax.set(xlabel="predictor", ylabel=label)
    if values.shape[1] > 1:
        ax.legend()
    return ax.figure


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
        ax.set_xticks(range(len(classes)), map(plain_text, classes))
    ax.set_yticks(levels, map(plain_text, names[columns]))
    ax.set(xlabel=plain_text(data.response.name), ylabel="standardised predictors")
    ax.legend(
        handles.values(),
        handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
    )
    return ax.figure


def draw_diagnostics(fitted: Fitted, values: Array, index: pd.Index, ax: Any) -> Any:
    """Influence is Cook's distance in the regression on the reduction."""
    data, scores, ax = fitted.data, fitted.scores, new_axes(ax)
    white = centred(scores, data.weights) @ whitening(scores, data.weights)
    leverage = np.minimum((1 + np.square(white).sum(axis=1)) / data.n, 0.999)
    if data.response.is_discrete:
        x, y = leverage, values[np.arange(len(values)), data.y]
        misfit = 1 - y
        ax.set(xlabel="leverage in the reduction", ylabel="probability of the row's own class")
    else:
        x, y = values[:, 0], data.y - values[:, 0]
        misfit = y
        ax.axhline(0, color=MUTED, linewidth=0.8)
        ax.set(xlabel="fitted value", ylabel="residual")
    variance = data.frequencies @ misfit**2 / data.n + np.finfo(float).tiny
    distance = misfit**2 / variance * leverage / (1 - leverage) ** 2 / (scores.shape[1] + 1)
    rows = data.spaced_rows(_MOST_POINTS)
    points(ax, x[rows], y[rows])
    worst = [row for row in np.argsort(-distance)[:5] if distance[row] > 4 / data.n] or [
        distance.argmax()
    ]
    ax.scatter(x[worst], y[worst], color=ACCENT, s=28, label="largest Cook's distance")
    for k, row in enumerate(sorted(worst, key=x.__getitem__)):
        shift = (4, 4) if k % 2 else (-4, -4)
        align = {"ha": "left", "va": "bottom"} if k % 2 else {"ha": "right", "va": "top"}
        ax.annotate(
            plain_text(index[row]),
            (x[row], y[row]),
            shift,
            textcoords="offset points",
            fontsize=8,
            **align,
        )
    ax.margins(0.08)
    ax.legend()
    return ax.figure
