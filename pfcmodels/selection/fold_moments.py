"""Each fold's training moments, from one pass over the predictors."""

from functools import partial

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import over_parts, take_rows
from ..numerics.moments import Detail, Moments, merge, part_moments
from ..numerics.record import Array, Matrix
from .folds import Folds


def fold_moments(data: Data, folds: Folds, detail: Detail, whole: bool = False) -> list[Moments]:
    """With `whole`, those of all the rows come first."""
    masks = folds.test if folds.is_partition else folds.train
    if whole and not folds.is_partition:
        masks = np.hstack([np.ones((len(masks), 1), bool), masks])
    parts = over_parts(data.x, partial(_masked, detail=detail), data.f, data.weights, masks)
    merged = [merge([m for m in fold if m is not None]) for fold in zip(*parts, strict=True)]
    if not folds.is_partition:
        return merged
    first = [merge(merged)] if whole else []
    return first + [merge(merged[:k] + merged[k + 1 :]) for k in range(len(folds))]


def _masked(
    x: Matrix, f: Array, weights: Array | None, masks: Array, detail: Detail
) -> list[Moments | None]:
    def of(rows: Array) -> Moments:
        own = None if weights is None else weights[rows]
        return part_moments(take_rows(x, rows), f[rows], own, detail)

    return [of(rows) if len(rows) else None for rows in map(np.flatnonzero, masks.T)]
