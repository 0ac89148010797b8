"""Timing, and Markdown tables that replace their marked blocks in the docs."""

import re
import time
from pathlib import Path

import numpy as np
import pandas as pd

DOCS = Path(__file__).parent.parent / "docs"


def seconds(work, budget=1.0):
    """The median time of as many calls as fit the budget, and at least three, after a warm-up."""
    work()
    times, start = [], time.perf_counter()
    while len(times) < 3 or time.perf_counter() - start < budget:
        before = time.perf_counter()
        work()
        times.append(time.perf_counter() - before)
    return float(np.median(times))


def figure(value):
    """Three significant digits, with no exponent for large numbers."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def publish(name, table: pd.DataFrame):
    rows = [list(table.columns), ["---"] * table.shape[1], *table.itertuples(index=False)]
    text = "\n".join(f"| {' | '.join(map(figure, row))} |" for row in rows)
    print(f"\n{name}\n{text}", flush=True)
    block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        old = page.read_text(encoding="utf-8")
        page.write_text(
            block.sub(lambda found: f"{found[1]}{text}\n{found[2]}", old), encoding="utf-8"
        )
