"""Summary tables, rendered here because statsmodels escapes HTML and LaTeX only in part."""

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

from ..data.censored import Censored
from ..data.responses import Ordered, Response
from ..design import Schema
from ..numerics.checks import check_count, check_number
from ..numerics.record import Array

T = TypeVar("T")
_WIDTH = 78
"""That of statsmodels' summaries."""

_FORMULA = re.compile(r"^(?=\s*[-+=@])(?![-+]?([\d.]+(e[-+]?\d+)?|inf)\]?$)")
"""The start of a cell that a spreadsheet would run. A signed number is not one."""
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


class _Table(SimpleTable):
    """An entry of `Summary.tables`, which renders as the summary does."""

    def __init__(self, section: _Section) -> None:
        super().__init__(list(section.rows), section.header, title=section.title)
        self.section = section

    def as_html(self, **_: Any) -> str:
        return self.section.as_html()

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        return self.section.as_latex()

    def as_csv(self, **_: Any) -> str:
        return _csv(self.section.lines)


def _csv(rows: Sequence[Sequence[str]]) -> str:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    safe = (dict(enumerate(_FORMULA.sub("'", own) for own in row)) for row in rows)
    return pd.DataFrame(safe).to_csv(header=False, index=False)


class Report(StatsmodelsSummary):
    """Titled tables and notes, in which every cell and note is text."""

    lead: tuple[str, ...] = ()
    """Notes that follow the first table."""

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
        self.tables.append(_Table(section))

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Add notes below the tables."""
        self.notes += etext

    def _parts(self, table: Callable[[_Section], T], note: Callable[[str], T]) -> list[T]:
        first, *rest = map(table, self._sections)
        return [first, *map(note, self.lead), *rest, *map(note, self.notes)]

    def as_text(self) -> str:
        natural = (len(line) for own in self._sections for line in own.as_text(0).splitlines())
        width = max(_WIDTH, *natural)
        indents: dict[str, Any] = {"initial_indent": "* ", "subsequent_indent": "  "}
        wrapper = textwrap.TextWrapper(width, break_on_hyphens=False, **indents)
        return "\n".join(self._parts(lambda own: own.as_text(width), wrapper.fill))

    def as_html(self) -> str:
        parts = self._parts(_Section.as_html, lambda note: f"<p>{html.escape(note)}</p>")
        # The classes stop notebooks from reading a pair of dollar signs as mathematics.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        return "\n\n".join(self._parts(_Section.as_latex, lambda note: rf"\noindent {latex(note)}"))

    def as_csv(self) -> str:
        parts: list[Any] = self._parts(lambda own: [[own.title], *own.lines], lambda note: [[note]])
        return _csv([row for part in parts for row in part])


class Summary(Report):
    """The summary of one fit. Each results class adds its own facts, tables and notes."""

    def __init__(self, names: pd.Index, importance: Array, alpha: float, top: int | None) -> None:
        super().__init__()
        self.alpha, p = check_number("alpha", alpha, 0, 1), len(names)
        top = (p if p <= 20 else 10) if top is None else min(check_count("top", top), p)
        self.shown = np.arange(p) if top == p else np.argsort(-importance, kind="stable")[:top]
        """The positions of the predictors that the tables show."""
        self.suffix = "" if top == p else f": the {top} largest of {p:,}"
        self._names, self.importance = names[self.shown], importance

    def add_by_predictor(self, title: str, columns: dict[str, Array]) -> None:
        columns = columns | {"importance": self.importance}
        rows = zip(self._names, *(values[self.shown] for values in columns.values()), strict=True)
        self.add_rows(title + self.suffix, list(columns), list(rows))


def design_notes(schema: Schema) -> tuple[str, ...]:
    """What the summary says of weights, groups and covariates."""
    kinds = {
        "weights": "Rows have sampling weights{}",
        "freq_weights": "Rows are counted by frequency weights{}",
        "groups": "Rows are independent only between groups{}",
    }
    notes = [
        kinds[name].format(f" ({own})" if own else "") for name, own in schema.row_options.items()
    ]
    if schema.covariates:
        notes.append(f"Adjusted for {listed(list(dict.fromkeys(schema.covariates.terms())))}")
    return (". ".join(notes) + ".",) if notes else ()


def response_notes(response: Response, has_fills: bool) -> list[str]:
    """What a reader must know of a response that is not one plain column."""
    if isinstance(response, Censored):
        return [
            "The risk score predicts the normal score of the time, which is high for an early "
            "event. Censoring is taken to be independent of the time and of the predictors. See "
            "predict_survival()."
        ]
    if isinstance(response, Ordered):
        return [f"The classes are in order, from {response.labels[0]} to {response.labels[-1]}."]
    filling = (
        "A missing response is filled by a fit to that response alone, which flatters the CV "
        "error and leaves no log-likelihood. cross_validate() and the tests use only those seen."
    )
    return [filling] * has_fills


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
