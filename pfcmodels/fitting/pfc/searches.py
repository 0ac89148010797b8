"""What `fit_auto` tries for each kind of response: its bases, dimensions, rules and their cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import ClassVar

import numpy as np

from ...data.bases import Categorical, Linear, Polynomial, Spline
from ...data.censored import Censored
from ...data.dataset import Data
from ...data.responses import Classes, Numbers, Ordered, Response
from ...data.several import Several
from ...numerics.checks import Unavailable
from ...numerics.linalg import weighted_cross
from ...numerics.record import Array
from ...prediction.links import on_basis
from ...prediction.rules import LinearRule
from ...selection.validation import CrossValidation
from .shrunk import Shrunk
from .shrunk_path import ShrunkPath

_NESTED_BASES = (Linear(), Polynomial(2), Polynomial(3), Spline(5))
"""Each spans those before it, so one set of held-out predictions serves them all."""
_ROWS_AN_AXIS = 20
"""With fewer, the held-out rows shape the axes enough to flatter a fit that keeps only some."""


@dataclass(frozen=True)
class Search:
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

    def best_penalties(self, path: ShrunkPath, ndir: int) -> tuple[Array, Array]:
        """For each dimension up to `ndir`, the position that predicts best, and its misfit."""
        axes = path.axes[:, :ndir]
        misses = (axes @ path.misses * axes).sum(axis=2)
        misfits = np.log(misses.clip(1e-300)).cumsum(axis=1)
        return misfits.argmin(axis=0), misfits.min(axis=0)

    def complexity(self, ndir: int, method: str) -> float:
        # The smooth link is the linear rule when nothing bends, and it guards against outliers.
        curved = not isinstance(self.cv.data.basis, Linear)
        return curved + ndir - 1 + 0.5 * (method == "linear")


class _ClassSearch(Search):
    methods = ("inverse", "smooth")

    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        yield data

    def ndirs(self, most: int) -> Sequence[int]:
        return sorted({most, max(most - 1, 1), (most + 1) // 2})

    def best_penalties(self, path: ShrunkPath, ndir: int) -> tuple[Array, Array]:
        candidates = (Shrunk().on_path(path, k, ndir) for k in range(len(path.penalties)))
        values = (own.predictions("inverse", self.prior, self.cv.responses) for own in candidates)
        errors = self.cv.sizes @ self.cv.scored_losses(values)
        return np.full(ndir, errors.argmin()), np.full(ndir, errors.min())

    def complexity(self, ndir: int, method: str) -> float:
        return float(method == "smooth")


class _OrderedSearch(_ClassSearch):
    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        """The levels' order; and indicators, in case the classes do not lie along one line."""
        return map(data.with_basis, (Linear(), Categorical()))

    def complexity(self, ndir: int, method: str) -> float:
        return Search.complexity(self, ndir, method) + super().complexity(ndir, method)


class _CensoredSearch(Search):
    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        yield data.with_basis(Linear())


class _SeveralSearch(Search):
    @classmethod
    def bases(cls, data: Data) -> Iterator[Data]:
        return islice(super().bases(data), 2)

    def ndirs(self, most: int) -> Sequence[int]:
        """Fewer than one a response only if the rows settle the axes, which all folds share."""
        data = self.cv.data
        count = min(most, len(data.response.names))
        is_settled = data.effective_n >= _ROWS_AN_AXIS * data.f.shape[1]
        fewer = [2**k for k in range(count.bit_length()) if is_settled]
        return sorted({*fewer, count, min(count + 1, most)})

    def best_penalties(self, path: ShrunkPath, ndir: int) -> tuple[Array, Array]:
        """By the error in the responses, to which a faint contrast among them adds little."""
        responses, losses = self.cv.responses, []
        weights, gaps = responses.weights, responses.targets - self.prior.intercept
        for k, axes in enumerate(path.axes[:, :ndir]):
            scores, slopes = path.at(k) @ axes.T, axes @ self.prior.slopes
            # ‖gaps − Σ scoreⱼ·slopeⱼ‖² over the first d directions, less its constant part.
            products = weighted_cross(scores, scores, weights) * (slopes @ slopes.T)
            fitted = (weighted_cross(scores, gaps, weights) * slopes).sum(axis=1)
            losses.append(products.cumsum(axis=0).cumsum(axis=1).diagonal() - 2 * fitted.cumsum())
        return np.argmin(losses, axis=0), np.min(losses, axis=0)

    def complexity(self, ndir: int, method: str) -> float:
        return super().complexity(1, method) + (ndir - 1) / len(self.cv.data.response.names)


SEARCHES: dict[type[Response], type[Search]] = {
    Numbers: Search,
    Classes: _ClassSearch,
    Ordered: _OrderedSearch,
    Censored: _CensoredSearch,
    Several: _SeveralSearch,
}
