"""Choose basis, dimension, Δ, sparsity and prediction rule together, by cross-validation.

Picking the least of many noisy errors overfits at small n. Instead the candidates vote, with
weights that fall off smoothly with their error and complexity, and the candidate whose held-out
predictions lie closest to the consensus is the one that is fitted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import ClassVar, cast

import numpy as np

from ...data.bases import Basis, Categorical, Linear, Polynomial, Spline
from ...data.censored import Censored
from ...data.dataset import Data
from ...data.responses import Classes, Numbers, Ordered, Response
from ...data.several import Several
from ...numerics.checks import Unavailable
from ...numerics.linalg import softmax, weighted_cross, weighted_mean
from ...numerics.record import Array
from ...numerics.threads import one_blas_thread
from ...prediction.links import HeldOut, on_basis
from ...prediction.rules import LinearRule
from ...selection.curves import Tuning
from ...selection.folds import Plan
from ...selection.validation import CrossValidation
from ..estimator import Estimator, Fitted, Selection
from .base import Candidate, PFCEstimator, Tuned, refitted
from .bayes import Bayes
from .diagonal import Diagonal
from .independent import Independent
from .isotropic import Isotropic
from .shrunk import Shrunk
from .shrunk_path import PENALTIES, ShrunkPath, shrunk_paths

_NESTED_BASES = (Linear(), Polynomial(2), Polynomial(3), Spline(5))
"""Each spans those before it, so one set of held-out predictions serves them all."""
_TARGETS = {"identity": (0,), "total": (0, 1, 2, 3, 5, 9)}
"""For each target of a shrunk Δ, the numbers of relevance updates to try."""
_TEMPERATURE = 12.0
"""A candidate whose n·log(error) is higher by this much has 1/e of the vote."""
_COMPLEXITY = 2.0
"""Added to n·log(error) for a non-linear basis, and for each direction after the first."""


@dataclass(frozen=True)
class _Search:
    """The search within one basis, for a response that is a number."""

    cv: CrossValidation
    methods: ClassVar[tuple[str, ...]] = ("smooth",)

    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        for k, basis in enumerate(_NESTED_BASES):
            try:
                wider = data.with_basis(basis)
            except Unavailable:
                return  # The response has too few values for this basis, and for the wider ones.
            if k and 4 * wider.f.shape[1] > data.effective_n:
                return
            yield wider

    @cached_property
    def prior(self) -> LinearRule:
        return on_basis(self.cv.data)

    def ndirs(self, most: int) -> Sequence[int]:
        """A link in more dimensions than these would have too few rows to learn from."""
        return range(1, min(most, 3 if self.cv.data.effective_n < 500 else 4) + 1)

    def best_penalties(self, path: ShrunkPath, ndir: int) -> Array:
        """For each dimension up to `ndir`, the position on the path that predicts best."""
        responses, axes = self.cv.responses, path.axes[:, :ndir].swapaxes(1, 2)
        misses = responses.frequencies @ np.square((path.predicted - responses.f) @ axes)
        return np.log(misses + 1e-300).cumsum(axis=1).argmin(axis=0)

    def complexity(self, ndir: int, method: str) -> float:
        # The smooth link is the linear rule when nothing bends, and it guards against outliers.
        curved = not isinstance(self.cv.data.basis, Linear)
        return curved + ndir - 1 + 0.5 * (method == "linear")


class _ClassSearch(_Search):
    methods = ("inverse", "smooth")

    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        yield data

    def ndirs(self, most: int) -> Sequence[int]:
        return sorted({most, max(most - 1, 1), (most + 1) // 2})

    def best_penalties(self, path: ShrunkPath, ndir: int) -> Array:
        candidates = (Shrunk().on_path(path, k, ndir) for k in range(len(path.penalties)))
        values = (own.predictions("inverse", self.prior, self.cv.responses) for own in candidates)
        return np.full(ndir, (self.cv.sizes @ self.cv.scored_losses(values)).argmin())

    def complexity(self, ndir: int, method: str) -> float:
        return float(method == "smooth")


class _OrderedSearch(_ClassSearch):
    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        """The levels' order; and indicators, in case the classes do not lie along one line."""
        return map(data.with_basis, (Linear(), Categorical()))

    def complexity(self, ndir: int, method: str) -> float:
        return _Search.complexity(self, ndir, method) + super().complexity(ndir, method)


class _CensoredSearch(_Search):
    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        yield data.with_basis(Linear())


class _SeveralSearch(_Search):
    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        return islice(super().bases(data), 2)

    def ndirs(self, most: int) -> Sequence[int]:
        count = min(most, len(self.cv.data.response.names))
        return sorted({*(2**k for k in range(count.bit_length())), count, min(count + 1, most)})

    def best_penalties(self, path: ShrunkPath, ndir: int) -> Array:
        """By the error in the responses, to which a faint contrast among them adds little."""
        responses, losses = self.cv.responses, []
        for predicted, axes in zip(path.predicted, path.axes[:, :ndir], strict=True):
            parts = (predicted @ axes.T).T[:, :, None] * (axes @ self.prior.slopes)[:, None]
            errors = parts.cumsum(axis=0) + self.prior.intercept - responses.targets
            losses.append(np.square(errors).sum(axis=2) @ responses.frequencies)
        return np.argmin(losses, axis=0)

    def complexity(self, ndir: int, method: str) -> float:
        return super().complexity(1, method) + (ndir - 1) / len(self.cv.data.response.names)


_SEARCHES: dict[type[Response], type[_Search]] = {
    Numbers: _Search,
    Classes: _ClassSearch,
    Ordered: _OrderedSearch,
    Censored: _CensoredSearch,
    Several: _SeveralSearch,
}


class Automatic(Estimator):
    """A given basis, dimension or structure is kept, and the rest is chosen."""

    ndir: int | None = None
    given: PFCEstimator | None = None
    keeps_basis: bool = False
    title = "fit_auto()"

    def fit(self, data: Data, plan: Plan) -> Fitted:
        kind, cv = _SEARCHES[type(data.response)], CrossValidation(data, plan)
        data.require_in_memory("fit_auto()")
        with one_blas_thread():
            searches = [
                kind(cv.of(own)) for own in ([data] if self.keeps_basis else kind.bases(data))
            ]
            found = list(self._candidates(searches))
            entries = [(*own, method) for own in found for method in kind.methods]
            entries += [(*own, "linear") for own in found if own[0].cv.data.is_linear]
            predictions = np.array(
                [own.predictions(rule, at.prior, at.cv.responses) for at, own, rule in entries]
            )
        curve = cv.curve("candidate", range(len(entries)), cv.scored_losses(predictions))
        complexity = np.array([at.complexity(len(own.axes), rule) for at, own, rule in entries])
        votes, index = _vote(curve, predictions, complexity, cv.responses)

        search, chosen, method = entries[index]
        held_out = HeldOut(cv.scored, chosen.predicted)
        fitted = chosen.estimator.at(len(chosen.axes), search.cv.data, plan, None, held_out)
        selection = Selection(
            bases=tuple(cast(Basis, at.cv.data.basis) for at, _, _ in entries),
            estimators=tuple(replace(own.estimator, ndir=len(own.axes)) for _, own, _ in entries),
            methods=tuple(rule for _, _, rule in entries),
            error=curve.error,
            se=curve.se,
            votes=votes,
            chosen=index,
        )
        floor = data.response.floor(data.y)
        fit = replace(fitted.fit, method=method, selection=selection, floor=floor)
        return replace(fitted, fit=fit)

    def _candidates(self, searches: Sequence[_Search]) -> Iterator[tuple[_Search, Candidate]]:
        widest, given, options = searches[-1].cv, self.given, []
        for search in searches:
            most = min(search.cv.data.f.shape[1], widest.data.p)
            if self.ndir is None or self.ndir <= most:
                options.append((search, [self.ndir] if self.ndir else search.ndirs(most)))
        if not options:
            raise Unavailable(f"ndir={self.ndir} is more than any basis of this response allows.")

        if given is None or isinstance(given, Shrunk):
            for whole in shrunk_paths(widest, _TARGETS, widest.data.p * PENALTIES):
                for search, ndirs in options:
                    data = search.cv.data
                    path = whole.narrowed(weighted_cross(widest.data.f, data.f, data.weights))
                    best = search.best_penalties(path, ndirs[-1])
                    yield from ((search, Shrunk().on_path(path, best[d - 1], d)) for d in ndirs)
        if given is None:
            # Independent errors are tried with the simplest basis alone.
            (search, ndirs), *_ = options
            bayes = [Bayes(plain=Isotropic()), Bayes(plain=Diagonal())]
            yield from ((search, own) for own in refitted(search.cv, bayes, ndirs[-1]))
        elif not isinstance(given, Shrunk):
            variants = [given, *([Bayes(plain=given)] if isinstance(given, Independent) else [])]
            for search, ndirs in options:
                if isinstance(given, Tuned):
                    table = given.candidates(search.cv, ndirs)
                else:
                    table = [refitted(search.cv, variants, ndir) for ndir in ndirs]
                yield from ((search, own) for row in table for own in row)


def _vote(curve: Tuning, predictions: Array, complexity: Array, rows: Data) -> tuple[Array, int]:
    """Each candidate's vote, and the position of the one that is nearest to the consensus."""
    deviance = rows.effective_n * np.log(curve.error + 1e-300) + _COMPLEXITY * complexity
    votes = softmax(-deviance / _TEMPERATURE)
    gaps = np.square(predictions - np.tensordot(votes, predictions, 1)).sum(axis=2)
    distance = rows.effective_n * weighted_mean(gaps.T, rows.weights) / (curve.error.min() + 1e-300)
    index = int((distance + _COMPLEXITY * complexity / 2).argmin())
    if curve.rule == "1se":
        limit = max((curve.error + curve.se)[curve.error.argmin()], curve.error[index])
        index = int(np.lexsort((distance, complexity, curve.error > limit))[0])
    return votes, index
