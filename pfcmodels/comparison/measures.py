"""A method's predictions for held-out rows, and how well they rank and weigh the classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.record import Array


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

    def auc(self, y: Array, weights: Array) -> float:
        """The plain mean, over the classes in y, of the AUC of each against the rest."""
        if self.scores is None or len(codes := np.unique(y)) < 2:
            return np.nan
        # Probabilities that round to 1 tie, so two classes are ranked by the second alone.
        codes = codes[1:] if self.scores.shape[1] == 2 else codes
        return float(np.mean([_auc(self.scores[:, k], y == k, weights) for k in codes]))

    def log_loss(self, y: Array, weights: Array) -> float:
        """With probabilities of at least the machine epsilon, as in scikit-learn."""
        if self.probabilities is None:
            return np.nan
        own = self.probabilities[np.arange(len(y)), y].clip(np.finfo(float).eps, 1)
        return float(np.average(-np.log(own), weights=weights))


def _auc(scores: Array, is_case: Array, weights: Array) -> float:
    """The chance that a case scores above another row, with a tie as a half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    cases, others = (np.bincount(ranks, weights * own) for own in (is_case, ~is_case))
    return cases @ (others.cumsum() - others / 2) / (cases.sum() * others.sum())
