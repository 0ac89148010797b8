"""Groups that are known only by their covariance matrices and sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..data.group_moments import Groups, require_size
from .formula.encoder import Encoder
from .schema import Schema


def from_covariances(covariances: Any, counts: Any) -> tuple[Schema, Groups]:
    """The schema and groups for a list or dict of covariance matrices, with a count for each."""
    named = dict(covariances) if isinstance(covariances, Mapping) else dict(enumerate(covariances))
    if (
        isinstance(covariances, Mapping)
        and isinstance(counts, Mapping | pd.Series)
        and set(counts.keys()) == set(named)
    ):
        counts = [counts[label] for label in named]
    elif isinstance(counts, Mapping):
        raise ValueError("counts and covariances name different groups. Use the same names.")
    counts = np.asarray(counts, float)
    if len(named) < 2 or counts.shape != (len(named),) or not np.isfinite(counts).all():
        raise ValueError("Give at least two covariance matrices, and one count for each.")
    first = next(iter(named.values()))
    columns = first.columns if isinstance(first, pd.DataFrame) else None
    p, roots = len(first), []
    for (label, matrix), count in zip(named.items(), counts, strict=True):
        if np.shape(matrix) != (p, p):
            raise ValueError(
                f"The covariance of group {label!r} must be {p} × {p}, not {np.shape(matrix)}."
            )
        values = np.asarray(matrix, float)
        if columns is not None and isinstance(matrix, pd.DataFrame):
            order = matrix.columns.get_indexer(columns)
            if (order < 0).any():
                raise ValueError(
                    f"Group {label!r} has no column {columns[order.argmin()]!r}. Rename it."
                )
            values = values[np.ix_(order, order)]
        require_size(repr(label), count, p)
        roots.append(_root(values, label))
    encoder = None
    if columns is not None:
        names = tuple(map(str, columns))
        encoder = Encoder(names, names, np.arange(p), {}, ())
    groups = Groups(
        counts, np.zeros((len(counts), p)), np.array(roots), np.zeros(p), np.ones(p, bool)
    )
    return Schema("group", tuple(named), p, encoder, None, 0), groups


def _root(matrix: np.ndarray, label: Any) -> np.ndarray:
    scale = np.sqrt(np.abs(matrix.diagonal()))
    if not (np.abs(matrix - matrix.T) <= 1e-5 * np.outer(scale, scale)).all():
        raise ValueError(
            f"The covariance of group {label!r} is not symmetric and finite. Correct it."
        )
    try:
        return np.linalg.cholesky((matrix + matrix.T) / 2).T
    except np.linalg.LinAlgError:
        raise ValueError(
            f"The covariance of group {label!r} is not positive definite. "
            "Remove collinear predictors."
        ) from None
