"""LAD and CORE: reductions for groups whose covariances differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.dataset import Data
from ..numerics.checks import ColumnError
from ..numerics.linalg import descending_eigh, solve_upper, triangular_root, unit_columns
from ..numerics.moments import Detail, Moments, merge, part_moments
from ..numerics.record import Array, Record
from ..numerics.subspaces import LogDeterminants, best_subspace
from ..prediction.rules import InverseRule
from .pfc.likelihood import (
    LikelihoodFit,
    covariance_root,
    embed,
    leading_signs,
    maximum,
    orthonormalise,
)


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


class GroupFit(LikelihoodFit):
    eigenvalues: Array
    groups: Groups


def summarise(data: Data, codes: Array, labels: Sequence[str]) -> Groups:
    varies = data.moments_at_hand().varies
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
        raise ValueError(
            f"Group {label} has {count:g} rows, and its covariance of {p} predictors needs at "
            f"least {p + 1}. Merge groups, use fewer slices or predictors, or use pfc()."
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


def group_objective(groups: Groups, with_means: bool) -> tuple[LogDeterminants, Array]:
    """Σ(n_g/n)·log|G′S_gG| − log|G′G| for whitened predictors, and the root that whitens them.

    That root is of the marginal covariance for LAD (`with_means`), and the pooled one for CORE.
    """
    weights = np.sqrt(groups.shares)
    rows = [*(groups.roots * weights[:, None, None]), groups.gaps * weights[:, None] * with_means]
    root = triangular_root(np.vstack(rows))
    white = [solve_upper(root, own.T, transposed=True) for own in groups.roots]
    matrices = np.array([*(own @ own.T for own in white), np.eye(len(root))])
    return LogDeterminants(np.append(groups.shares, -1.0), matrices), root


def group_parameters(p: int, h: int, ndir: int, with_means: bool) -> int:
    covariances = p * (p + 1) // 2 + ndir * (p - ndir) + (h - 1) * ndir * (ndir + 1) // 2
    return covariances + with_means * (p + (h - 1) * ndir)


def fit_groups(
    groups: Groups, with_means: bool, ndir: int, starts: int, seed: int | None
) -> GroupFit:
    objective, root = group_objective(groups, with_means)
    p, shares = len(root), groups.shares
    gaps = solve_upper(root, groups.gaps.T, transposed=True).T * with_means
    excess = objective.matrices[:-1] - np.eye(p)
    second = excess + gaps[:, :, None] * gaps[:, None]
    sir = (gaps.T * shares) @ gaps
    save = np.tensordot(shares, excess @ excess, 1)
    directional = np.tensordot(shares, second @ second, 1) + sir @ sir + np.trace(sir) * sir
    kernels = [save, directional, sir] if with_means else [save]
    guides = [descending_eigh(kernel)[1] for kernel in kernels]
    span, converged = best_subspace(objective, ndir, guides, starts, seed)

    # Order the axes by how far the groups' moments along them are from the common ones.
    inner = span.T @ excess @ span
    eigenvalues, rotation = descending_eigh(
        np.tensordot(shares, inner @ inner, 1) + span.T @ sir @ span
    )
    directions = unit_columns(solve_upper(root, span @ rotation))
    directions = directions * leading_signs(
        (root.T @ span @ rotation / np.linalg.norm(root, axis=0)[:, None]).T
    )
    logdet = np.log(root.diagonal() ** 2).sum() + objective.value(span[None])[0]
    return GroupFit(
        mean=groups.mean,
        directions=embed(directions, groups.varies),
        varies=groups.varies,
        gamma=embed(orthonormalise(directions)[0], groups.varies),
        llf=maximum(groups.counts.sum(), p, logdet),
        nparams=group_parameters(p, len(shares), ndir, with_means),
        converged=converged,
        eigenvalues=eigenvalues,
        groups=groups,
    )


def group_rule(fit: GroupFit, values: Array | None = None) -> InverseRule:
    """Quadratic discriminant analysis of the scores: probabilities, or the mean of `values`."""
    groups, directions = fit.groups, fit.directions[fit.varies]
    through, centres = groups.roots @ directions, groups.gaps @ directions
    precisions = np.linalg.inv(through.swapaxes(1, 2) @ through)
    slopes = (precisions @ centres[:, :, None])[:, :, 0]
    offsets = (
        np.log(groups.shares)
        + (np.linalg.slogdet(precisions)[1] - (slopes * centres).sum(axis=1)) / 2
    )
    rule = InverseRule(offsets, slopes, np.eye(len(offsets)), -precisions / 2)
    return rule if values is None else replace(rule, values=values)
