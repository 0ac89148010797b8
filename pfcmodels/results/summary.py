"""Summary tables, rendered here because statsmodels escapes HTML and LaTeX only in part."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

from ..numerics.checks import check_count, check_number
from ..numerics.record import Array

_WIDTH = 78
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}


@dataclass(frozen=True)
class _Section:
    title: str
    header: Sequence[str] | None
    rows: Sequence[Sequence[str]]
    aligns: str

    @property
    def lines(self) -> list[Sequence[str]]:
        return [self.header, *self.rows] if self.header else list(self.rows)

    def as_text(self, width: int) -> str:
        widths = [max(map(len, column)) for column in zip(*self.lines, strict=True)]
        spare, extra = divmod(
            max(width - sum(widths) - 2 * (len(widths) - 1), 0), self.aligns.count("r")
        )
        if self.header and spare > 8:
            spare, extra = 8, 0
        widths = [
            own + spare * (align == "r") for own, align in zip(widths, self.aligns, strict=True)
        ]
        widths[0] += extra
        lines = [
            "  ".join(
                cell.ljust(own) if align == "l" else cell.rjust(own)
                for cell, own, align in zip(line, widths, self.aligns, strict=True)
            ).rstrip()
            for line in self.lines
        ]
        if not self.header:
            return "\n".join([self.title.center(width).rstrip(), "=" * width, *lines, "=" * width])
        return "\n".join([self.title, lines[0], "-" * width, *lines[1:], "=" * width])

    def as_html(self) -> str:
        def row(cells: Sequence[str], tags: Sequence[str]) -> str:
            sides = ("left" if align == "l" else "right" for align in self.aligns)
            parts = zip(cells, tags, sides, strict=True)
            return (
                "<tr>"
                + "".join(
                    f'<{t} style="text-align: {s}">{html.escape(c)}</{t}>' for c, t, s in parts
                )
                + "</tr>"
            )

        head = [row(self.header, ["th"] * len(self.aligns))] if self.header else []
        body = [
            row(cells, ["th" if align == "l" else "td" for align in self.aligns])
            for cells in self.rows
        ]
        return "\n".join(
            [
                '<table class="simpletable">',
                f"<caption>{html.escape(self.title)}</caption>",
                *head,
                *body,
                "</table>",
            ]
        )

    def as_latex(self) -> str:
        lines = [" & ".join(map(latex, cells)) + r" \\" for cells in self.lines]
        if self.header:
            lines.insert(1, r"\hline")
        table = [
            rf"\begin{{tabular}}{{{self.aligns}}}",
            r"\hline",
            *lines,
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join(
            [
                r"\begin{center}",
                rf"\textbf{{{latex(self.title)}}}\par\smallskip",
                *table,
                r"\end{center}",
            ]
        )


class Report(StatsmodelsSummary):
    """Titled tables and notes, in which every cell and note is text."""

    def __init__(self) -> None:
        super().__init__()
        self._sections: list[_Section] = []
        self.notes: list[str] = []

    def add_facts(self, title: str, left: dict[str, Any], right: dict[str, Any]) -> None:
        pairs = (
            [(f"{name}:", cell(value, 6)) for name, value in side.items()] for side in (left, right)
        )
        rows = [(*a, *b) for a, b in zip_longest(*pairs, fillvalue=("", ""))]
        self._add(_Section(title, None, rows, "lrlr"))

    def add_rows(self, title: str, header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> None:
        body = [[cell(value) for value in row] for row in rows]
        self._add(_Section(title, ["", *map(cell, header)], body, "l" + "r" * len(header)))

    def _add(self, section: _Section) -> None:
        self._sections.append(section)
        self.tables.append(SimpleTable(list(section.rows), section.header, title=section.title))

    def as_text(self) -> str:
        natural = (len(line) for own in self._sections for line in own.as_text(0).splitlines())
        width = max(_WIDTH, *natural)
        notes = [
            textwrap.fill(
                note, width, initial_indent="* ", subsequent_indent="  ", break_on_hyphens=False
            )
            for note in self.notes
        ]
        return "\n".join([*(section.as_text(width) for section in self._sections), *notes])

    def as_html(self) -> str:
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # The classes stop notebooks from reading a pair of dollar signs as mathematics.
        parts = [*(section.as_html() for section in self._sections), *notes]
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        notes = [rf"\noindent {latex(note)}" for note in self.notes]
        return "\n\n".join([*(section.as_latex() for section in self._sections), *notes])

    def as_csv(self) -> str:
        rows = [line for own in self._sections for line in ([own.title], *own.lines)]
        return pd.DataFrame([*rows, *([note] for note in self.notes)]).to_csv(
            header=False, index=False
        )


class Summary(Report):
    """The summary of one fit. Each results class adds its own facts, tables and notes."""

    def __init__(self, results: Any, alpha: float, top: int | None) -> None:
        super().__init__()
        self.alpha = check_number("alpha", alpha, 0, 1)
        self._results, p = results, len(results._fit.mean)
        self._top = (p if p <= 20 else 10) if top is None else min(check_count("top", top), p)

    def add_header(self, title: str, settings: dict[str, Any], measures: dict[str, Any]) -> None:
        results, schema = self._results, self._results._schema
        left = {"Response": schema.response, **settings}
        right = {
            "Observations": results.nobs,
            "Dropped (missing)": schema.dropped,
            "Predictors": schema.width,
            **measures,
        }
        if "score" in results._memo or results.model._sample is not None:
            right["Accuracy (training)" if schema.classes else "R-squared (training)"] = round(
                results._training_score(), 4
            )
        tuning = results._tuning
        if tuning is not None:
            right["CV Brier score" if schema.classes else "CV mean sq. error"] = tuning.error[
                tuning.index
            ]
        self.add_facts(title, left, right)

    def largest(self, importance: Array) -> tuple[Array, str]:
        """The positions of the predictors to show, and words for the table's title."""
        if self._top == len(importance):
            return np.arange(self._top), ""
        shown = np.argsort(-importance, kind="stable")[: self._top]
        return shown, f": the {self._top} largest of {len(importance):,}"

    def add_by_predictor(self, title: str, columns: dict[str, Array], importance: Array) -> None:
        shown, suffix = self.largest(importance)
        names = self._results._schema.names[shown]
        rows = list(zip(names, *(values[shown] for values in columns.values()), strict=True))
        self.add_rows(title + suffix, list(columns), rows)

    def finished(self) -> "Summary":
        if len(constant := self._results.constant):
            self.notes.append(f"Constant, so left out of the fit: {listed(constant)}.")
        if not getattr(self._results, "converged", True):
            self.notes.append("The iterations stopped before they converged.")
        self.extra_txt = "\n".join(self.notes) or None
        self._results = None
        return self


def listed(names: Sequence[Any]) -> str:
    shown = ", ".join(cell(name) for name in names[:6])
    return shown if len(names) <= 6 else f"{shown} and {len(names) - 6:,} more"


def cell(value: Any, digits: int = 4) -> str:
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return (
            f"{value:.1f}" if 10**digits <= abs(float(value)) < 1e9 else f"{value + 0.0:.{digits}g}"
        )
    return " ".join(str(value).splitlines())


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
