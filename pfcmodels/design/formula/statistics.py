"""Statistics such as x.mean() under weights, equal to those of repeated rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...numerics.checks import require_memory
from ...numerics.linalg import weighted_mean
from ...numerics.record import Array


@dataclass(frozen=True)
class Weighting:
    """How much each row counts when a formula learns from the rows."""

    weights: Array | None = None
    """They add up to the number of rows that the sample stands for."""
    counts: Array | None = None

    @classmethod
    def of(cls, weights: Array | None, counts: Array | None) -> "Weighting":
        """The product of sampling weights and counts, free of the weights' scale."""
        if weights is None:
            return cls(counts, counts)
        product = weights / weights.max() * (1.0 if counts is None else counts)
        total = len(weights) if counts is None else counts.sum()
        return cls(product * (total / product.sum()), counts)

    def take(self, rows: Array) -> "Weighting":
        """That of these rows alone."""
        weights, counts = (
            None if own is None else own[rows] for own in (self.weights, self.counts)
        )
        return Weighting.of(
            weights if weights is None or counts is None else weights / counts, counts
        )

    def copies(self) -> Array | None:
        """Each row's position, as often as it counts. None unless the counts are whole."""
        if self.counts is None or (self.counts % 1).any():
            return None
        total = self.counts.sum()
        what = f"A formula's statistic of the {total:,.0f} rows that the counts stand for"
        require_memory(4 * total, what, "Compute it beforehand, and write its value.")
        return np.repeat(np.arange(len(self.counts)), self.counts.astype(np.intp))


def variance(x: Array, weights: Array | None, ddof: float) -> Any:
    n = len(x) if weights is None else weights.sum()
    return weighted_mean((x - weighted_mean(x, weights)) ** 2, weights) * n / (n - ddof)


def quantiles(x: Array, weights: Array | None, q: Any = 0.5) -> Any:
    """np.quantile of x with each value repeated by its weight.

    It averages the sorted values over a window one row wide, so it is continuous in the weights.
    """
    if weights is None:
        return np.quantile(x, q)
    order = np.argsort(x)
    x, ends = x[order], np.r_[0, np.cumsum(weights[order]).round(8)]
    values = []
    for start in max(ends[-1] - 1, 0) * np.ravel(q):
        shares = np.diff(np.clip(ends - start, 0, 1))
        first = x[(shares > 0).argmax()]
        values.append(first + shares @ (x - first) / shares.sum())
    return np.reshape(values, np.shape(q))[()]


def _count(x: Array, weights: Array) -> float:
    total = round(float(weights.sum()), 6)
    return int(total) if total.is_integer() else total


def _of_arrays(default_ddof: int) -> dict[str, Callable[..., Any]]:
    return {
        "mean": lambda x, w: weighted_mean(x, w),
        "sum": lambda x, w: w @ x,
        "var": lambda x, w, ddof=default_ddof: variance(x, w, ddof),
        "std": lambda x, w, ddof=default_ddof: np.sqrt(variance(x, w, ddof)),
        "median": lambda x, w: quantiles(x, w),
        "quantile": quantiles,
        "percentile": lambda x, w, q: quantiles(x, w, np.divide(q, 100)),
        "count": _count,
        "min": lambda x, w: x.min(),
        "max": lambda x, w: x.max(),
    }


OF_ARRAYS, OF_SERIES = _of_arrays(0), _of_arrays(1)
"""By name, as NumPy and as pandas define them. Each takes the values and their weights."""
