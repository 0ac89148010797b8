"""The predictors that matter given the others, with the false discovery rate held to a level."""

from dataclasses import dataclass

import numpy as np

from ...data.dataset import Data
from ...numerics.record import Array
from .conditional import conditional_tests


@dataclass(frozen=True)
class Discoveries:
    """An entry for each predictor. The numbers are NaN for one that is constant."""

    statistic: Array
    """The robust F statistic for the predictor, given the others."""
    pvalue: Array
    qvalue: Array
    """The least `fdr` at which the predictor is selected."""
    selected: Array


def select(data: Data, fdr: float) -> Discoveries:
    """Test each predictor given the others, and adjust for their number. Nothing is random."""
    if not 0 < fdr < 1:
        raise ValueError(f"fdr={fdr!r} must be a share between 0 and 1, such as 0.1.")
    statistic, pvalue = conditional_tests(data)
    tested, qvalue = ~np.isnan(pvalue), np.full(len(pvalue), np.nan)
    qvalue[tested] = step_down(pvalue[tested])
    return Discoveries(statistic, pvalue, qvalue, qvalue <= fdr)


def step_down(pvalues: Array) -> Array:
    """q-values of the adaptive step-down procedure of Gavrilov, Benjamini and Sarkar.

    The i-th smallest of m p-values passes at level q if p ≤ iq/(m + 1 − i(1 − q)), and so did all
    before it. That is Benjamini and Hochberg's iq/m, with m replaced by about the number of
    hypotheses still standing. No q-value is let below its own p-value.
    """
    order, m = np.argsort(pvalues), len(pvalues)
    p, i = pvalues[order], np.arange(1, m + 1)
    least = p * (m + 1 - i) / (i * np.maximum(1 - p, 1e-300))
    return np.maximum.accumulate(least.clip(p, 1))[np.argsort(order)]
