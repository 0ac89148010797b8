"""Dense copies of the predictors, for the work that cannot do without them."""

import numpy as np

from ..numerics.blocks import gather
from ..numerics.checks import require_memory
from ..numerics.record import Array
from .dataset import Data


def dense_matrix(data: Data) -> Array:
    n, p = data.x.shape
    require_memory(
        4.0 * n * p,
        f"This fit works on dense copies of the {n:,} × {p:,} predictors and",
        'PFC with structure="isotropic" or "diagonal" makes no copy.',
    )
    return gather(data.x, slice(None))


def centred_matrix(data: Data) -> Array:
    x = np.subtract(dense_matrix(data), data.moments().mean, order="C")
    x[:, ~data.moments().varies] = 0.0
    return x
