"""Choose basis, dimension, Δ, sparsity and prediction rule together, by cross-validation.

Picking the least of many noisy errors overfits at small n. Instead the candidates vote, with
weights that fall off smoothly with their error and complexity, and the candidate whose held-out
predictions lie closest to the consensus is the one that is fitted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from ...data.bases import Basis
from ...data.dataset import Data
from ...numerics.checks import Unavailable
from ...numerics.linalg import softmax, weighted_cross, weighted_mean
from ...numerics.record import Array
from ...numerics.threads import cores_for_folds, one_blas_thread
from ...prediction.links import HeldOut
from ...prediction.rules import basis_predictor
from ...selection.curves import Tuning
from ...selection.folds import DEFAULT_FOLDS, Plan
from ...selection.validation import CrossValidation
from ..estimator import Estimator, Fitted, Selection
from .base import Candidate, PFCEstimator, Tuned, refitted
from .bayes import Bayes
from .diagonal import Diagonal
from .independent import Independent
from .isotropic import Isotropic
from .searches import SEARCHES, Search
from .shrunk import Shrunk, with_known_target
from .shrunk_path import shrunk_paths
from .shrunk_targets import PENALTIES
from .suited import is_ample, is_correlated

_TARGETS = {"identity": (0,), "total": (0, 1, 2, 3, 5, 9)}
"""For each target of a shrunk Δ, the numbers of relevance updates to try."""
_TEMPERATURE = 12.0
"""A candidate whose n·log(error) is higher by this much has 1/e of the vote."""
_COMPLEXITY = 2.0
"""Added to n·log(error) for a non-linear basis, and for each direction after the first."""
_RACED_ROWS = 100
"""From so many rows, a basis and dimension are first judged by their best target alone."""
_SUFFICIENT = 3
"""Rows a predictor at which correlated errors rule out an independent Δ, unless rows are few."""
_MOST_DOUBLES = 200_000
"""A candidate with more held-out probabilities keeps them in single precision."""
_COSTLY = 2500
"""With more rows and predictors a fold takes seconds, and four fifths of the rows tune as well."""


def default_folds(data: Data) -> int:
    """A fold costs the cube of the lesser side. Five take under half the time of ten."""
    return DEFAULT_FOLDS if min(data.x.shape) <= _COSTLY else 5


class _Entry(NamedTuple):
    search: Search
    candidate: Candidate
    method: str
    misfit: float | None
    """For a shrunk Δ: what ranks it among the other targets for its basis and dimension."""

    @property
    def family(self) -> tuple[int, int]:
        return id(self.search), len(self.candidate.axes)


class Automatic(Estimator):
    """A given basis, dimension or structure is kept, and the rest is chosen."""

    ndir: int | None = None
    given: PFCEstimator | None = None
    keeps_basis: bool = False
    title = "fit_auto()"

    def fit(self, data: Data, plan: Plan) -> Fitted:
        kind, cv = SEARCHES[type(data.response)], CrossValidation(data, plan)
        data.require_in_memory("fit_auto()")
        with one_blas_thread():
            searches = [
                kind(cv.of(own)) for own in ([data] if self.keeps_basis else kind.bases(data))
            ]
            found = list(self._candidates(searches))
            entries = [
                _Entry(at, own, rule, misfit) for at, own, misfit in found for rule in kind.methods
            ]
            entries += [
                _Entry(at, own, "linear", misfit)
                for at, own, misfit in found
                if at.cv.data.is_linear
            ]
            is_raced = len(searches) > 1 and (data.effective_n >= _RACED_ROWS or is_ample(data))
            entries, curve, votes, index = _election(cv, entries, is_raced)
        search, chosen, method, _ = entries[index]
        held_out = HeldOut(cv.scored, chosen.predicted)
        with cores_for_folds(data.size):
            final = with_known_target(chosen)
            fitted = final.at(len(chosen.axes), search.cv.data, plan, None, held_out)
        selection = Selection(
            bases=tuple(cast(Basis, own.search.cv.data.basis) for own in entries),
            estimators=tuple(replace(own.estimator, ndir=len(own.axes)) for _, own, *_ in entries),
            methods=tuple(own.method for own in entries),
            error=curve.error,
            se=curve.se,
            votes=votes,
            chosen=index,
        )
        floor = data.response.floor(data.y)
        fit = replace(fitted.fit, method=method, selection=selection, floor=floor)
        return replace(fitted, fit=fit)

    def _candidates(
        self, searches: Sequence[Search]
    ) -> Iterator[tuple[Search, Candidate, float | None]]:
        widest, given, options = searches[-1].cv, self.given, []
        for search in searches:
            most = min(search.cv.data.f.shape[1], widest.data.p)
            if self.ndir is None or self.ndir <= most:
                options.append((search, [self.ndir] if self.ndir else search.ndirs(most)))
        if not options:
            raise Unavailable(f"ndir={self.ndir} is more than any basis of this response allows.")

        least = np.inf
        if given is None or isinstance(given, Shrunk):
            for whole in shrunk_paths(widest, _TARGETS, widest.data.p * PENALTIES):
                for search, ndirs in options:
                    data = search.cv.data
                    path = whole.narrowed(weighted_cross(widest.data.f, data.f, data.weights))
                    best, misfits = search.best_penalties(path, ndirs[-1])
                    least = min(least, misfits[0]) if search is searches[0] else least
                    for d in ndirs:
                        yield search, Shrunk().on_path(path, best[d - 1], d), misfits[d - 1]
        rows = searches[0].cv.data
        suffice = is_ample(rows, _SUFFICIENT) if rows.effective_n >= _RACED_ROWS else is_ample(rows)
        if given is None and not (suffice and is_correlated(rows)):
            # Independent errors are tried with the simplest basis alone.
            (search, ndirs), *_ = options
            bayes = [Bayes(plain=Isotropic()), Bayes(plain=Diagonal())]
            if bayes := [own for own in bayes if not _is_hopeless(own, search.cv, least)]:
                yield from ((search, own, None) for own in refitted(search.cv, bayes, ndirs[-1]))
        elif given is not None and not isinstance(given, Shrunk):
            variants = [given, *([Bayes(plain=given)] if isinstance(given, Independent) else [])]
            for search, ndirs in options:
                if isinstance(given, Tuned):
                    table = given.candidates(search.cv, ndirs)
                else:
                    table = [refitted(search.cv, variants, ndir) for ndir in ndirs]
                yield from ((search, own, None) for row in table for own in row)


def _is_hopeless(estimator: Bayes, cv: CrossValidation, misfit: float) -> bool:
    """Whether it fits a number far worse in its own rows than a shrunk Δ predicts new ones.

    `misfit` is the log of that one's sum of squares. The vote that it would get is below e⁻⁵.
    """
    data = cv.data
    if not data.is_linear or data.f.shape[1] > 1:
        return False
    fit = estimator.estimate(data, 1)
    errors = fit.scores(data.x) @ basis_predictor(fit, data) - data.f
    total = weighted_mean(np.square(errors), data.weights)[0] * cv.responses.frequencies.sum()
    return data.effective_n * (np.log(total + 1e-300) - misfit) > 5 * _TEMPERATURE


def _election(
    cv: CrossValidation, entries: Sequence[_Entry], is_raced: bool
) -> tuple[list[_Entry], Tuning, Array, int]:
    """The entries that stood, their errors and votes, and the position of the winner.

    Links cost more than all else when predictors are few. So in a race each family of a basis and
    a dimension sends its best target, and only the family that wins sends the rest.
    """

    @cache
    def predicted(k: int) -> Array:
        search, candidate, method, _ = entries[k]
        values = candidate.predictions(method, search.prior, search.cv.responses)
        is_large = values.size > _MOST_DOUBLES and cv.data.response.is_discrete
        return values.astype(np.float32) if is_large else values

    def among(positions: Sequence[int]) -> tuple[list[_Entry], Tuning, Array, int]:
        standing, predictions = [entries[k] for k in positions], list(map(predicted, positions))
        curve = cv.curve("candidate", range(len(standing)), cv.scored_losses(predictions))
        complexity = [at.complexity(len(own.axes), rule) for at, own, rule, _ in standing]
        return standing, curve, *_vote(curve, predictions, np.array(complexity), cv.responses)

    if not is_raced:
        return among(range(len(entries)))
    least: dict[tuple[int, int], float] = {}
    for own in entries:
        if own.misfit is not None:
            least[own.family] = min(own.misfit, least.get(own.family, np.inf))
    leads = [own.misfit is None or own.misfit == least[own.family] for own in entries]
    standing, _, _, index = among([k for k, own in enumerate(leads) if own])
    winner = standing[index].family
    return among([k for k, own in enumerate(entries) if leads[k] or own.family == winner])


def _vote(
    curve: Tuning, predictions: Sequence[Array], complexity: Array, rows: Data
) -> tuple[Array, int]:
    """Each candidate's vote, and the position of the one that is nearest to the consensus."""
    deviance = rows.effective_n * np.log(curve.error + 1e-300) + _COMPLEXITY * complexity
    votes = softmax(-deviance / _TEMPERATURE)
    consensus = sum(vote * own for vote, own in zip(votes, predictions, strict=True))
    gaps = np.array([np.square(own - consensus).sum(axis=1) for own in predictions])
    distance = rows.effective_n * weighted_mean(gaps.T, rows.weights) / (curve.error.min() + 1e-300)
    index = int((distance + _COMPLEXITY * complexity / 2).argmin())
    if curve.rule == "1se":
        limit = max((curve.error + curve.se)[curve.error.argmin()], curve.error[index])
        index = int(np.lexsort((distance, complexity, curve.error > limit))[0])
    return votes, index
