"""Choose basis, dimension, Δ, sparsity and prediction rule together, by cross-validation.

Picking the least of many noisy errors overfits at small n. Instead the candidates vote, with
weights that fall off smoothly with their error and complexity, and the candidate whose held-out
predictions lie closest to the consensus is the one that is fitted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.bases import Basis, Linear, Polynomial, Spline
from ...data.dataset import Data
from ...numerics.linalg import softmax, thin_svd, weighted_cross
from ...numerics.record import Array, Record
from ...numerics.threads import one_blas_thread
from ...prediction.links import Solution, link, on_basis, trusts_its_scale
from ...prediction.rules import LinearRule
from ...selection.folds import Plan
from ...selection.held_out import HeldOut, ShrunkPath, Validation
from ...selection.tuning import factor_counts, leading_axes, shrinkage_errors
from .estimate import Settings, estimate
from .factor import factor_fits
from .shrunk import PENALTIES

_NESTED_BASES = (Linear(), Polynomial(2), Polynomial(3), Spline(5))
"""Each spans those before it, so one set of held-out predictions serves them all."""
_TARGETS = {"identity": (0,), "total": (0, 1, 2, 3, 5, 9)}
"""For each target of a shrunk Δ, the numbers of relevance updates to try."""
_TEMPERATURE = 12.0
"""A candidate whose n·log(error) is higher by this much has 1/e of the vote."""
_COMPLEXITY = 2.0
"""Added to n·log(error) for a non-linear basis, and for each direction after the first."""


class Selection(Record):
    """One entry per candidate."""

    bases: tuple[Basis, ...]
    settings: tuple[Settings, ...]
    methods: tuple[str, ...]
    error: Array
    se: Array
    votes: Array
    chosen: int


@dataclass(frozen=True)
class _Space:
    """One basis: the data with it, and the map from the widest basis to it."""

    basis: Basis
    data: Data
    responses: Data
    prior: LinearRule
    narrow: Array
    ndirs: Sequence[int]


@dataclass(frozen=True)
class _Candidate:
    space: _Space
    settings: Settings
    predicted: Array
    axes: Array


def select(
    data: Data, basis: Basis | None, ndir: int | None, structure: str | None, plan: Plan
) -> tuple[Solution, Selection]:
    """A given basis (already in `data`), dimension or structure is kept; None is chosen."""
    with one_blas_thread():
        options = [(basis, data)] if basis else _numeric_bases(data)
        validation = Validation(options[-1][1], plan)
        spaces = [_space(own, rows, validation, ndir) for own, rows in options]
        spaces = [space for space in spaces if space.ndirs]
        if not spaces:
            raise ValueError(f"ndir={ndir} is more than any basis of this response allows.")
        candidates = list(_candidates(spaces, structure, validation))
        methods = ("inverse", "smooth") if data.nclasses else ("smooth",)
        entries = [(own, method) for own in candidates for method in methods]
        entries += [(own, "linear") for own in candidates if isinstance(own.space.basis, Linear)]
        predictions = np.array([_predict(own, method) for own, method in entries])

    errors = np.transpose([validation.fold_errors(values) for values in predictions])
    curve = plan.tuning("candidate", np.arange(len(entries)), errors, data)
    complexity = np.array([_complexity(own, method) for own, method in entries])
    deviance = validation.responses.n * np.log(curve.error + 1e-300) + _COMPLEXITY * complexity
    votes = softmax(-deviance / _TEMPERATURE)
    gaps = np.square(predictions - np.tensordot(votes, predictions, 1)).sum(axis=2)
    distance = gaps @ validation.responses.frequencies / (curve.error.min() + 1e-300)
    index = int((distance + _COMPLEXITY * complexity / 2).argmin())
    if plan.rule == "1se":
        close = curve.error <= max(
            (curve.error + curve.se)[curve.error.argmin()], curve.error[index]
        )
        index = int(np.lexsort((distance, complexity, ~close))[0])

    chosen, method = entries[index]
    held_out = HeldOut(validation.rows, chosen.predicted)
    fit = estimate(chosen.space.data, chosen.settings)
    selection = Selection(
        bases=tuple(own.space.basis for own, _ in entries),
        settings=tuple(own.settings for own, _ in entries),
        methods=tuple(method for _, method in entries),
        error=curve.error,
        se=curve.se,
        votes=votes,
        chosen=index,
    )
    return Solution(fit, chosen.settings, method, None, held_out), selection


def _numeric_bases(data: Data) -> list[tuple[Basis, Data]]:
    options: list[tuple[Basis, Data]] = []
    for basis in _NESTED_BASES:
        try:
            f = basis.evaluate(data.y, data.weights).white
        except ValueError:
            break  # The response has too few values for this basis, and so for the wider ones.
        if options and 4 * f.shape[1] > data.n:
            break
        options.append((basis, replace(data, f=f)))
    return options


def _space(basis: Basis, data: Data, validation: Validation, ndir: int | None) -> _Space:
    most = min(data.f.shape[1], int(validation.data.moments_at_hand().varies.sum()))
    if ndir is not None:
        ndirs = [ndir] if ndir <= most else []
    elif data.nclasses:
        ndirs = sorted({most, max(most - 1, 1), (most + 1) // 2})
    else:
        ndirs = list(range(1, min(most, 3 if data.n < 500 else 4) + 1))
    narrow = weighted_cross(validation.data.f, data.f, data.weights)
    return _Space(basis, data, data.responses(validation.rows), on_basis(data), narrow, ndirs)


def _candidates(
    spaces: Sequence[_Space], structure: str | None, validation: Validation
) -> Iterator[_Candidate]:
    if structure in (None, "shrunk"):
        penalties = validation.data.moments_at_hand().varies.sum() * PENALTIES
        for path in validation.shrunk_paths(_TARGETS, penalties):
            for space in spaces:
                yield from _shrunk(path, space, validation)
    if structure == "shrunk":
        return
    # Independent errors are tried with the simplest basis alone unless they were asked for.
    for space in spaces if structure else spaces[:1]:
        for ndir in space.ndirs if structure else space.ndirs[-1:]:
            yield from _refitted(space, ndir, structure, validation)


def _shrunk(path: ShrunkPath, space: _Space, validation: Validation) -> Iterator[_Candidate]:
    """For each dimension, the candidate with the best shrinkage."""
    narrow, responses = space.narrow, space.responses
    path = replace(
        path, predicted=path.predicted @ narrow, explained=narrow.T @ path.explained @ narrow
    )
    axes = leading_axes(path, narrow.shape[1], space.ndirs[-1])
    if responses.nclasses:
        errors = shrinkage_errors(validation, path, space.ndirs[-1], "inverse")
        best = np.full(
            space.ndirs[-1], (validation.plan.folds.sizes(space.data.weights) @ errors).argmin()
        )
    else:
        misses = responses.frequencies @ np.square(
            (path.predicted - responses.f) @ axes.swapaxes(1, 2)
        )
        best = np.log(misses + 1e-300).cumsum(axis=1).argmin(axis=0)
    for ndir in space.ndirs:
        k = best[ndir - 1]
        shrinkage = float(path.shrinkages[k])
        settings = Settings(
            "shrunk", ndir, shrinkage=shrinkage, target=path.target, sparsity=path.sparsity
        )
        yield _Candidate(space, settings, path.predicted[k].copy(), axes[k, :ndir])


def _refitted(
    space: _Space, ndir: int, structure: str | None, validation: Validation
) -> Iterator[_Candidate]:
    if structure == "factor":
        counts = factor_counts(space.data, validation.plan)
        choices = [Settings("factor", ndir, nfactors=count) for count in counts]
        predictions = validation.refits(lambda rows: factor_fits(rows, ndir, counts), space.data)
    else:
        if structure is None:
            choices = [Settings(name, ndir, "bayes") for name in ("isotropic", "diagonal")]
        else:
            choices = [Settings(structure, ndir)]
            choices += [Settings(structure, ndir, "bayes")] * (structure == "diagonal")
        predictions = validation.refits(
            lambda rows: [estimate(rows, s) for s in choices], space.data
        )
    for settings, predicted in zip(choices, predictions, strict=True):
        yield _Candidate(space, settings, predicted, thin_svd(predicted)[2][:ndir])


def _predict(candidate: _Candidate, method: str) -> Array:
    prior = candidate.space.prior if trusts_its_scale(candidate.settings) else None
    return link(method, candidate.predicted, candidate.axes, prior, candidate.space.responses)[1]


def _complexity(candidate: _Candidate, method: str) -> float:
    if candidate.space.data.nclasses:
        return float(method == "smooth")
    # The smooth link is the linear rule when nothing bends, and it guards against outliers.
    curved = not isinstance(candidate.space.basis, Linear)
    return curved + candidate.settings.ndir - 1 + 0.5 * (method == "linear")
