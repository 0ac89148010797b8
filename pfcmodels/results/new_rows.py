"""A predictor applied to new data, with its checks and labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.dataset import features
from ..design import Schema, new_predictors, reject_not_finite
from ..numerics.record import Array, Matrix
from ..prediction.predictor import Predictor
from ..prediction.watch import Watch


def checked_scores(
    schema: Schema, predictor: Predictor, x: Matrix, watch: Watch | None = None
) -> Array:
    """The scores of new rows. NaN passes through, and inf is an error that names its column."""
    seen = features(predictor.steps, x)
    scores = predictor.from_features(seen)
    if not np.isfinite(scores).all():
        reject_not_finite(x[np.flatnonzero(~np.isfinite(scores).all(axis=1))], schema, True)
    if watch is not None:
        watch.warn(seen, scores, stacklevel=5)  # At the line that called `predict`.
    return scores


def labelled(
    schema: Schema,
    predictor: Predictor,
    label: Callable[..., Any],
    adjust: Any,
    data: Any,
    watch: Watch | None = None,
) -> Any:
    x, index = new_predictors(schema, data, adjust)
    return label(predictor.from_scores(checked_scores(schema, predictor, x, watch)), index)
