"""A method's predictions for held-out rows, and how well they rank and weigh the classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.responses import Response
from ..numerics.record import Array
from .validation import CrossValidation

_BINS = 10
"""Of a calibration curve: the customary deciles."""
_ROWS_A_BIN = 15
"""With fewer, the standard error of a bin's share is over 0.13."""


class Predictions(NamedTuple):
    values: Array
    """Of the targets. For classes, the largest in a row marks the predicted one."""
    scores: Array | None = None
    """A column for each class, higher where that class is more likely."""
    probabilities: Array | None = None

    @classmethod
    def joined(cls, folds: Sequence["Predictions"]) -> "Predictions":
        def join(pieces: list[Array | None]) -> Array | None:
            known = [own for own in pieces if own is not None]
            return np.concatenate(known) if len(known) == len(pieces) else None

        return cls(
            np.concatenate([own.values for own in folds]),
            join([own.scores for own in folds]),
            join([own.probabilities for own in folds]),
        )

    def measures(self, response: Response, y: Array, weights: Array) -> dict[str, float]:
        """Those beside the error, for a class response."""
        found = {"auc": self.auc(y, weights), "log_loss": self.log_loss(y, weights)}
        return found | ({"rps": self.ranked_score(y, weights)} if response.has_order else {})

    def ranked_score(self, y: Array, weights: Array) -> float:
        """The mean, over the gaps between levels, of the Brier score for being below that gap."""
        if self.probabilities is None:
            return np.nan
        below = self.probabilities.cumsum(axis=1)[:, :-1]
        errors = below - (y[:, None] <= np.arange(below.shape[1]))
        return float(np.average(np.square(errors).mean(axis=1), weights=weights))

    def auc(self, y: Array, weights: Array) -> float:
        """The plain mean, over the classes in y, of the AUC of each against the rest."""
        if self.scores is None:
            return np.nan
        codes = judged_classes(y, self.scores.shape[1])
        return float(np.mean([auc(self.scores[:, k], y == k, weights) for k in codes]))

    def log_loss(self, y: Array, weights: Array) -> float:
        """With probabilities of at least the machine epsilon, as in scikit-learn."""
        if self.probabilities is None:
            return np.nan
        own = self.probabilities[np.arange(len(y)), y].clip(np.finfo(float).eps, 1)
        return float(np.average(-np.log(own), weights=weights))


def pooled_rows(cv: CrossValidation) -> tuple[Array, Array]:
    """The held-out rows, fold after fold, and their weights. Each row counts once in all."""
    tested = np.concatenate(cv.folds.tests)
    return tested, cv.data.frequencies[tested] / np.bincount(tested)[tested]


def judged_classes(y: Array, count: int) -> Array:
    """Probabilities that round to 1 tie, so two classes are ranked by the second alone."""
    return np.array([1]) if count == 2 else np.unique(y)


def roc(scores: Array, is_case: Array, weights: Array) -> tuple[Array, Array]:
    """False and true positive rates as the threshold falls; NaN without rows of that kind."""
    ranks = np.unique(-scores, return_inverse=True)[1] + 1
    others, cases = (np.bincount(ranks, weights * own).cumsum() for own in (~is_case, is_case))
    return others / (others[-1] or np.nan), cases / (cases[-1] or np.nan)


def auc(scores: Array, is_case: Array, weights: Array) -> float:
    """The chance that a case scores above another row, with a tie as a half."""
    false, true = roc(scores, is_case, weights)
    return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def calibration(probabilities: Array, is_case: Array, weights: Array) -> tuple[Array, Array]:
    """The mean probability and the share of cases, in bins of about equal weight."""
    count = int(np.clip(weights.sum() // _ROWS_A_BIN, 2, _BINS))
    ranks = np.unique(probabilities, return_inverse=True)[1]
    sizes = np.bincount(ranks, weights)
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    bins = np.unique(np.floor(count * middles), return_inverse=True)[1][ranks]
    totals = np.bincount(bins, weights)
    means, shares = (np.bincount(bins, weights * own) / totals for own in (probabilities, is_case))
    return means, shares
