"""The means and covariances of the classes or slices of the response."""

from collections.abc import Sequence

import numpy as np

from ..numerics.checks import ColumnError, Unavailable
from ..numerics.covariance import covariance_root
from ..numerics.moments import Detail, Moments, merge, part_moments
from ..numerics.record import Array, Record
from .dataset import Data


class Groups(Record):
    """Each group's size, mean less the overall mean, and covariance root, for columns that vary."""

    counts: Array
    gaps: Array
    roots: Array
    mean: Array
    varies: Array

    @property
    def shares(self) -> Array:
        return self.counts / self.counts.sum()


def summarise(data: Data, cuts: Array, labels: Sequence[str]) -> Groups:
    """The group of a row is the number of cuts below its y."""
    varies, codes = data.moments().varies, np.searchsorted(cuts, data.y)
    parts = []
    for code, label in enumerate(labels):
        group = data.take(np.flatnonzero(codes == code))
        require_size(label, group.n, int(varies.sum()))
        parts.append(part_moments(group.x, group.f[:, :0], group.weights, Detail.ROOT))
    mean = merge(parts).mean
    return Groups(
        counts=np.array([part.n for part in parts]),
        gaps=np.array([(part.mean - mean)[varies] for part in parts]),
        roots=np.array(
            [_root(part, varies, label) for part, label in zip(parts, labels, strict=True)]
        ),
        mean=mean,
        varies=varies,
    )


def require_size(label: str, count: float, p: int) -> None:
    if count <= p:
        raise Unavailable(
            f"Group {label} has {count:g} rows, and its covariance of {p} predictors needs at "
            f"least {p + 1}. Merge groups or slices, use fewer predictors, or use pfc()."
        )


def _root(group: Moments, varies: Array, label: str) -> Array:
    if (constant := varies & ~group.varies).any():
        raise ColumnError(
            f"Predictor {{column}} is constant within group {label}, whose covariance is then "
            "singular. Remove it, merge groups, or use pfc().",
            constant.argmax(),
        )
    try:
        return covariance_root(group, "merge groups")
    except ColumnError as error:
        raise ColumnError(f"Within group {label}: {error.template}", error.column) from None


def group_parameters(p: int, h: int, ndir: int, with_means: bool) -> int:
    covariances = p * (p + 1) // 2 + ndir * (p - ndir) + (h - 1) * ndir * (ndir + 1) // 2
    return covariances + with_means * (p + (h - 1) * ndir)
