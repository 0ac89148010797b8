"""The drawing behind the `plot_*` methods. matplotlib is imported when a figure is first made."""

from typing import Any

import numpy as np
import pandas as pd

from .data.bases import Slices
from .data.dataset import Data
from .numerics.blocks import dense
from .numerics.linalg import reciprocal, weighted_cross, whitener
from .numerics.record import Array
from .selection.folds import Tuning

_MOST_BARS = 30
_MOST_POINTS = 5000
_ACCENT, _MUTED = "C3", "0.6"
_AXIS_NAMES = {
    "ndir": "number of directions",
    "ncomp": "number of components",
    "nfactors": "number of factors",
}


def axes(ax: Any, height: float = 4.2) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(figsize=(6.8, height), layout="constrained")[1]


def text(label: Any) -> str:
    """Dollar signs would start mathematics, and a leading underscore hides a legend entry."""
    escaped = str(label).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def _points(ax: Any, x: Array, y: Array, **style: Any) -> None:
    ax.scatter(x, y, **{"s": 18 if len(x) < 500 else 6, "alpha": 0.7, "linewidths": 0, **style})


def _require_directions(ndir: int) -> None:
    if not ndir:
        raise ValueError("A fit with ndir=0 has no reduction to plot. Fit with ndir=1.")


def summary(results: Any, ax: Any) -> Any:
    _require_directions(results.ndir)
    data, ax = results.model._data, axes(ax)
    rows = data.spaced_rows(_MOST_POINTS)
    scores, y, names = results._scores[rows], data.y[rows], results._axes
    ax.set_xlabel(f"reduction ({names[0]})")
    if results.classes is None:
        _points(ax, scores[:, 0], y, label="observed")
        fitted, order = results._rule(None)(scores)[:, 0], np.argsort(scores[:, 0])
        label = f"{results.method} prediction"
        if results.ndir == 1:
            ax.plot(scores[order, 0], fitted[order], color=_ACCENT, label=label)
        else:
            _points(
                ax,
                scores[:, 0],
                fitted,
                color=_ACCENT,
                s=5,
                label=f"{label} from {results.ndir} directions",
            )
        ax.set_ylabel(text(results.model.endog_names))
        ax.legend()
        return ax.figure
    height = (
        scores[:, 1]
        if results.ndir > 1
        else y + np.random.default_rng(0).uniform(-0.2, 0.2, len(y))
    )
    for code, label in enumerate(results.classes):
        _points(
            ax, scores[y == code, 0], height[y == code], label=text(label), marker="os^Dv"[code % 5]
        )
    if results.ndir > 1:
        ax.set_ylabel(f"reduction ({names[1]})")
        ax.legend(title=text(results.classes.name))
    else:
        ax.set_yticks(range(len(results.classes)), map(text, results.classes))
    return ax.figure


def loadings(values: pd.DataFrame, what: str, ax: Any) -> Any:
    _require_directions(values.shape[1])
    values, p = values.iloc[:, :3], len(values)
    ax, places = axes(ax, max(3.2, 0.24 * p) if p <= _MOST_BARS else 4.2), np.arange(p)
    label = "loading (Γ)" if what == "gamma" else "weight in the reduction"
    if p <= _MOST_BARS:
        thickness = 0.8 / values.shape[1]
        for k, name in enumerate(values):
            ax.barh(places - 0.4 + thickness * (k + 0.5), values[name], thickness, label=name)
        ax.set_yticks(places, map(text, values.index))
        ax.invert_yaxis()
        ax.axvline(0, color="k", linewidth=0.6)
        ax.set_xlabel(label)
    else:
        ax.axhline(0, color=_MUTED, linewidth=0.6)
        for name in values:
            ax.plot(places, values[name], linewidth=1.1, label=name)
        ticks = np.linspace(0, p - 1, 6).round().astype(int)
        ax.set_xticks(ticks, map(text, values.index[ticks]))
        ax.set(xlabel="predictor", ylabel=label)
    if values.shape[1] > 1:
        ax.legend()
    return ax.figure


def inverse_response(results: Any, data: Data, columns: Array | None, ax: Any) -> Any:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    data = data.take(data.spaced_rows(1000))
    if columns is None:
        groups = (
            data.y if data.nclasses else Slices(min(6, len(np.unique(data.y)))).codes(data.y, None)
        )
        x = dense(data.x)
        means = np.array([x[groups == code].mean(axis=0) for code in np.unique(groups)])
        strength = means.std(axis=0) * reciprocal(x.std(axis=0)) * results._fit.varies
        columns = np.argsort(-strength)[:4]
    x, order = dense(data.x[:, columns]).astype(float), np.argsort(data.y)
    x = (x - x.mean(axis=0)) * reciprocal(x.std(axis=0))
    design = np.column_stack([np.ones(len(x)), data.f])
    fitted = design @ np.linalg.lstsq(design, x, rcond=None)[0]
    ax = axes(ax, 1.2 + 1.2 * len(columns))
    levels = -np.cumsum(np.append(0, x.max(axis=0)[1:] - x.min(axis=0)[:-1] + 0.7))
    jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(x)) * bool(data.nclasses)
    for k, level in enumerate(levels):
        _points(ax, data.y + jitter, x[:, k] + level, color=_MUTED, s=8)
        style = "_" if data.nclasses else "-"
        (basis,) = ax.plot(
            data.y[order], fitted[order, k] + level, style, color="C0", markersize=30
        )
        handles = {f"basis: {results.model.basis}": basis}
        if not data.nclasses:
            with np.errstate(invalid="ignore", divide="ignore"):
                smooth = lowess(x[:, k], data.y, frac=0.5, it=0, delta=0.01 * np.ptp(data.y))
            (handles["smoother"],) = ax.plot(
                smooth[:, 0], smooth[:, 1] + level, "--", color=_ACCENT
            )
    if data.nclasses:
        ax.set_xticks(range(data.nclasses), map(text, results.classes))
    ax.set_yticks(levels, map(text, results.model.schema.names[columns]))
    ax.set(xlabel=text(results.model.endog_names), ylabel="standardised predictors")
    ax.legend(
        handles.values(),
        handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
    )
    return ax.figure


def dimension(table: pd.DataFrame, ndir: int, ax: Any) -> Any:
    ax = axes(ax)
    for name, marker in (("aic", "o"), ("bic", "s")):
        ax.plot(table.index, table[name] - table[name].min(), marker=marker, label=name.upper())
    ax.axvline(ndir, color=_MUTED, linestyle=":", label="fitted")
    pvalues = ("" if np.isnan(value) else f"{value:.3f}" for value in table["pvalue"])
    ax.set_xticks(
        table.index, [f"{d}\n{value}" for d, value in zip(table.index, pvalues, strict=True)]
    )
    ax.set_yscale("symlog", linthresh=10)
    ax.set(
        xlabel="number of directions, and the p-value that they suffice",
        ylabel="excess over the least value",
    )
    ax.set_ylim(-1, 2 * ax.get_ylim()[1])
    ax.legend()
    return ax.figure


def _parameter_axis(ax: Any, name: str, grid: Array) -> None:
    ax.set_xlabel(_AXIS_NAMES.get(name, name))
    if name in _AXIS_NAMES:
        ax.xaxis.get_major_locator().set_params(integer=True)
    elif name == "shrinkage":
        ax.set_xscale("logit")
        ax.xaxis.get_major_locator().set_params(nbins=7)
    elif name == "penalty" and (grid > 0).all():
        ax.set_xscale("log")


def cv_curve(tuning: Tuning, is_classes: bool, ax: Any) -> Any:
    ax, grid, error = axes(ax), tuning.grid, tuning.error
    ax.fill_between(
        grid,
        error - tuning.se,
        error + tuning.se,
        alpha=0.2,
        linewidth=0,
        label="± 1 standard error",
    )
    ax.plot(grid, error, marker=".", markersize=4)
    for rule, style, label in (("min", "-", "least error"), ("1se", "--", "simplest within 1 SE")):
        color = _ACCENT if rule == tuning.rule else _MUTED
        ax.axvline(
            grid[tuning.position(rule)],
            color=color,
            linestyle=style,
            label=label + " (chosen)" * (rule == tuning.rule),
        )
    _parameter_axis(ax, tuning.name, grid)
    if error.max() > 20 * error.min() > 0:
        ax.set_yscale("log")
    ax.set_ylabel(f"cross-validated {'Brier score' if is_classes else 'mean squared error'}")
    ax.legend()
    return ax.figure


def error_bars(labels: list[str], errors: Any, se: Any, marked: int, xlabel: str, ax: Any) -> Any:
    ax = axes(ax, 1.2 + 0.3 * len(labels))
    for k, (error, own) in enumerate(zip(errors, se, strict=True)):
        ax.errorbar(error, k, xerr=own, fmt="o", color=_ACCENT if k == marked else "C0")
    ax.set_yticks(range(len(labels)), map(text, labels))
    ax.set(xlabel=xlabel, ylim=(len(labels) - 0.5, -0.5))
    ax.grid(axis="x", alpha=0.3)
    return ax.figure


def selection(table: pd.DataFrame, ax: Any) -> Any:
    best = table.head(12)
    labels = [
        f"{row.basis}, d = {row.ndir}, {row.structure} {row.target or row.loadings}"
        + f", sparsity {row.sparsity}" * bool(row.sparsity)
        + f", {row.method}"
        for row in best.itertuples()
    ]
    return error_bars(labels, best["error"], best["se"], 0, "CV error ± 1 SE (chosen in red)", ax)


def path(values: pd.DataFrame, chosen: float, ylabel: str, ax: Any) -> Any:
    ax, grid = axes(ax), values.index.to_numpy()
    order = np.argsort(-np.abs(values.to_numpy()[np.abs(grid - chosen).argmin()]), kind="stable")
    if len(order) > 6:
        ax.plot(grid, values.iloc[:, order[6:500]], color="0.8", linewidth=0.6)
    for column in order[:6]:
        ax.plot(grid, values.iloc[:, column], label=text(values.columns[column]))
    ax.axvline(chosen, color="k", linestyle=":", label="chosen")
    _parameter_axis(ax, values.index.name, grid)
    ax.set_ylabel(ylabel)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax.figure


def diagnostics(results: Any, ax: Any) -> Any:
    """Influence is Cook's distance in the regression on the reduction."""
    data, scores, ax = results.model._data, results._scores, axes(ax)
    values, index = results._rule(None)(scores), results.model.sample.index
    centred = scores - data.frequencies @ scores / data.n
    white = centred @ whitener(weighted_cross(centred, centred, data.weights))
    leverage = np.minimum((1 + np.square(white).sum(axis=1)) / data.n, 0.999)
    if data.nclasses:
        x, y = leverage, values[np.arange(len(values)), data.y]
        misfit = 1 - y
        ax.set(xlabel="leverage in the reduction", ylabel="probability of the row's own class")
    else:
        x, y = values[:, 0], data.y - values[:, 0]
        misfit = y
        ax.axhline(0, color=_MUTED, linewidth=0.8)
        ax.set(xlabel="fitted value", ylabel="residual")
    variance = data.frequencies @ misfit**2 / data.n + np.finfo(float).tiny
    distance = misfit**2 / variance * leverage / (1 - leverage) ** 2 / (results.ndir + 1)
    rows = data.spaced_rows(_MOST_POINTS)
    _points(ax, x[rows], y[rows])
    worst = [row for row in np.argsort(-distance)[:5] if distance[row] > 4 / data.n] or [
        distance.argmax()
    ]
    ax.scatter(x[worst], y[worst], color=_ACCENT, s=28, label="largest Cook's distance")
    for k, row in enumerate(sorted(worst, key=x.__getitem__)):
        shift = (4, 4) if k % 2 else (-4, -4)
        align = {"ha": "left", "va": "bottom"} if k % 2 else {"ha": "right", "va": "top"}
        ax.annotate(
            text(index[row]),
            (x[row], y[row]),
            shift,
            textcoords="offset points",
            fontsize=8,
            **align,
        )
    ax.margins(0.08)
    ax.legend()
    return ax.figure
