"""LAD and CORE: reductions for groups whose covariances differ."""

from dataclasses import field, replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np

from ..data.adjust import Adjust
from ..data.bases import Cuts, indicators
from ..data.dataset import Data, FeatureMap
from ..data.group_moments import Groups, group_parameters, summarise
from ..inference.hypotheses.family_dimension import core_pvalue, lad_pvalue, wishart_pvalue
from ..inference.ladder import Ladder, Reference
from ..numerics.covariance import maximum
from ..numerics.linalg import (
    column_squares,
    descending_eigh,
    embed,
    leading_signs,
    orthonormalise,
    solve_upper,
    triangular_root,
    unit_columns,
    whitening,
)
from ..numerics.record import Array
from ..numerics.subspaces import STARTS, LogDeterminants, best_subspace
from ..prediction.reductions import LikelihoodFit
from ..prediction.rules import InverseRule, Rule
from .estimator import Fitted
from .reducer import Reducer


class GroupFit(LikelihoodFit):
    groups: Groups


class CORE(Reducer):
    """The group of a row is the number of `cuts` below its y."""

    cuts: Array = field(default_factory=lambda: np.empty(0))
    labels: tuple[Any, ...] = ()
    starts: int = STARTS
    seed: int | None = 0
    title = "Covariance Reduction"
    with_means: ClassVar[bool] = False

    def most(self, data: Data) -> int:
        return data.p

    def default_ndir(self, data: Data) -> int:
        return min(len(self.labels) - 1, data.p)

    def dimensions(self, data: Data) -> range:
        """Differences in spread can add directions to the h − 1 that the means give."""
        return range(1, min(data.p, len(self.labels) + 2) + 1)

    def _groups(self, data: Data) -> Groups:
        return summarise(data, self.cuts, [repr(label) for label in self.labels])

    def _members(self, data: Data) -> Array:
        """Rows × groups indicators."""
        return indicators(np.searchsorted(self.cuts, data.y), len(self.labels))

    def estimate(self, data: Data, ndir: int) -> GroupFit:
        return self.from_groups(self._groups(data), ndir)

    def from_groups(self, groups: Groups, ndir: int) -> GroupFit:
        return _fit_groups(groups, self.with_means, ndir, self.starts, self.seed)

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        ladder = self.group_ladder(self._groups(data), reference)
        if reference is None or reference.is_exact:
            return ladder
        test = lad_pvalue if self.with_means else core_pvalue
        codes = np.searchsorted(self.cuts, data.y)
        return replace(ladder, pvalue=lambda fit, _: test(data, fit, codes))

    def group_ladder(self, groups: Groups, reference: Reference | None) -> Ladder:
        """From the groups' moments alone, and so with tests that assume normal errors."""

        def pvalue(null: GroupFit, statistic: float) -> float:
            return wishart_pvalue(groups, self.with_means, null.ndir, statistic)

        p, n = groups.gaps.shape[1], groups.counts.sum()
        return Ladder(partial(self.from_groups, groups), p, n, reference and pvalue)

    def choose_among(self, groups: Groups) -> int:
        """The dimension, when there are no rows."""
        if isinstance(self.ndir, str):
            return self.group_ladder(groups, Reference()).choose(self.ndir)
        return min(groups.gaps.shape[1], len(self.labels) - 1 if self.ndir is None else self.ndir)

    def rule(self, fitted: Fitted, method: str) -> Rule:
        if method != "inverse":
            return super().rule(fitted, method)
        fit, data = cast(GroupFit, fitted.fit.reduction), fitted.data
        shares = self._members(data).T * data.frequencies
        return replace(
            group_rule(fit),
            values=shares @ data.response.targets(data.y) / shares.sum(axis=1)[:, None],
        )

    def adjustment(self, count: int) -> FeatureMap:
        """A is estimated within the groups, so that their differences stay in the predictors."""
        return Adjust(count, Cuts(self.cuts) if len(self.cuts) else None)

    def adjusted_rule(self, fitted: Fitted, method: str) -> Rule:
        """The covariates, which the scores are independent of given y, set the prior odds."""
        if method != "inverse":
            return super().adjusted_rule(fitted, method)
        data, own = fitted.data, cast(InverseRule, self.rule(fitted, method))
        w = cast(Array, data.covariates)
        members = self._members(data)
        means = (members.T * data.frequencies) @ w / (data.frequencies @ members)[:, None]
        white = whitening(w - members @ means, data.weights)
        points, pad = means @ white, ((0, 0), (0, w.shape[1]), (0, w.shape[1]))
        slopes = np.hstack([own.slopes, points @ white.T])
        offsets = own.offsets - column_squares(points.T) / 2
        return InverseRule(offsets, slopes, own.values, np.pad(cast(Array, own.curvatures), pad))


class LAD(CORE):
    title, with_means = "Likelihood Acquired Directions", True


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


def _fit_groups(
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


def group_rule(fit: GroupFit) -> InverseRule:
    """Each group's probability, by quadratic discriminant analysis of the scores."""
    groups, directions = fit.groups, fit.directions[fit.varies]
    through, centres = groups.roots @ directions, groups.gaps @ directions
    precisions = np.linalg.inv(through.swapaxes(1, 2) @ through)
    slopes = (precisions @ centres[:, :, None])[:, :, 0]
    offsets = (
        np.log(groups.shares)
        + (np.linalg.slogdet(precisions)[1] - (slopes * centres).sum(axis=1)) / 2
    )
    return InverseRule(offsets, slopes, np.eye(len(offsets)), -precisions / 2)


def group_importance(fit: GroupFit) -> Array:
    """From the groups' moments alone."""
    groups, roots = fit.groups, np.sqrt(fit.groups.shares)[:, None]
    rows = embed(
        np.vstack([*(groups.roots * roots[..., None]), groups.gaps * roots]).T, fit.varies
    ).T
    return fit.importance(np.sqrt(column_squares(rows)), column_squares(rows @ fit.directions))
