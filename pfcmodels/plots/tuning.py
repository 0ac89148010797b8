"""Plots of a choice: dimensions, cross-validation curves, candidates and paths."""

from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Array
from ..selection.curves import Tuning
from .canvas import (
    ACCENT,
    MUTED,
    is_small,
    legend,
    name_rows,
    new_axes,
    rows_that_fit,
    short_names,
)

_AXIS_NAMES = {
    "ndir": "number of directions",
    "ncomp": "number of components",
    "nfactors": "number of factors",
}


def draw_dimension(table: pd.DataFrame, ndir: int, ax: Any) -> Any:
    ax = new_axes(ax)
    for name, marker in (("aic", "o"), ("bic", "s")):
        ax.plot(table.index, table[name] - table[name].min(), marker=marker, label=name.upper())
    ax.axvline(ndir, color=MUTED, linestyle=":", label="fitted")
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
    legend(ax)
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


def draw_cv_curve(tuning: Tuning, loss: str, ax: Any) -> Any:
    ax, grid, error = new_axes(ax), tuning.grid, tuning.error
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
        color = ACCENT if rule == tuning.rule else MUTED
        ax.axvline(
            grid[tuning.position(rule)],
            color=color,
            linestyle=style,
            label=label + " (chosen)" * (rule == tuning.rule),
        )
    _parameter_axis(ax, tuning.name, grid)
    if error.max() > 20 * error.min() > 0:
        ax.set_yscale("log")
    ax.set_ylabel(f"cross-validated {loss}")
    legend(ax)
    return ax.figure


def draw_error_bars(
    labels: list[str], errors: Any, se: Any, marked: int, xlabel: str, ax: Any
) -> Any:
    ax = new_axes(ax, 1.2 + 0.3 * len(labels))
    for k, (error, own) in enumerate(zip(errors, se, strict=True)):
        ax.errorbar(error, k, xerr=own, fmt="o", color=ACCENT if k == marked else "C0")
    name_rows(ax, labels, 0.9)
    ax.set_xlabel(xlabel)
    ax.grid(axis="x", alpha=0.3)
    return ax.figure


def draw_selection(table: pd.DataFrame, ax: Any) -> Any:
    best = table.head(12 if ax is None else min(12, rows_that_fit(new_axes(ax))))
    parts = [
        [
            str(row.basis),
            f"d = {row.ndir}",
            f"{row.structure} {row.target or row.loadings}",
            *[f"sparsity {row.sparsity}"] * bool(row.sparsity),
            str(row.method),
        ]
        if row.features == "linear"
        else [str(row.features)]
        for row in best.itertuples()
    ]
    # Where room is short, it goes to what tells the candidates apart.
    shared = set(parts[0]).intersection(*parts) if ax is not None and is_small(ax) else set()
    labels = [", ".join([part for part in own if part not in shared] or own) for own in parts]
    return draw_error_bars(
        labels, best["error"], best["se"], 0, "CV error ± 1 SE (chosen in red)", ax
    )


def draw_path(values: pd.DataFrame, chosen: float, ylabel: str, ax: Any) -> Any:
    ax, grid = new_axes(ax), values.index.to_numpy()
    order = np.argsort(-np.abs(values.to_numpy()[np.abs(grid - chosen).argmin()]), kind="stable")
    if len(order) > 6:
        ax.plot(grid, values.iloc[:, order[6:500]], color="0.8", linewidth=0.6)
    for column, name in zip(
        order[:6], short_names(ax, values.columns[order[:6]], 0.3), strict=True
    ):
        ax.plot(grid, values.iloc[:, column], label=name)
    ax.axvline(chosen, color="k", linestyle=":", label="chosen")
    _parameter_axis(ax, values.index.name, grid)
    ax.set_ylabel(ylabel)
    if is_small(ax) or ax.figure.get_layout_engine() is None:
        legend(ax)  # Outside, it would lie on the next subplot or take most of the room.
    else:
        legend(ax, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax.figure
