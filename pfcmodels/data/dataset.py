"""The rows of one problem, as the estimators see them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from ..numerics.blocks import Partitioned, gather, take_rows
from ..numerics.checks import Unavailable, needs_memory
from ..numerics.linalg import centred, column_squares, reciprocal, weighted_cross
from ..numerics.moments import Detail, Moments, moments
from ..numerics.record import Array, Matrix, Record
from .bases import Basis, Given, Linear, whiten
from .copies import are_coincidences, connected, copies
from .responses import Numbers, Response

_FEW_COLUMNS = 250
"""For so few, X′X costs less than reading partitions again, and it saves the second read."""
_MOST_UNTALLIED = 5e7
"""Numbers: 400 MB."""


class FeatureMap(Record):
    """A step from the predictors to features. What it learns, it learns again in each fold."""

    learns: ClassVar[bool] = True
    """Otherwise it is the same in every fold, and all can share the features of all rows."""

    def learn(self, data: "Data") -> Self:
        """This map with all that it needs from the training rows."""
        return self

    def __call__(self, x: Matrix) -> Matrix:
        """The features; then any columns that pass the reduction by and go to the rule."""
        raise NotImplementedError

    def prepare(self, data: "Data") -> "Data":
        """The training rows as the next step, or the estimator, is to see them."""
        return replace(data, x=self(data.x))

    def pull_back(self, coefficients: Array) -> Array:
        """From an intercept and slopes on its output, those on its input."""
        raise Unavailable("The fit is not linear in the predictors, so it has no coefficients.")

    def concealed(self, rows: int) -> Self:
        """Without any part from which one of that many training rows could be rebuilt."""
        return self


def features(steps: Sequence[FeatureMap], x: Matrix) -> Matrix:
    return reduce(lambda own, step: step(own), steps, x)


@dataclass(frozen=True, eq=False)
class Data:
    x: Matrix
    y: Array
    """Coded as `response` says."""
    f: Array
    """The whitened basis; no columns for a model that has none."""
    weights: Array | None
    """Each row's count times its sampling weight. They add up to the number of observations."""
    response: Response
    basis: Basis | None = None
    triangle: Array = field(default_factory=lambda: np.empty((0, 0)))
    """The centred basis, in the user's coordinates, is f @ triangle."""
    counts: Array | None = None
    """How many observations each row stands for."""
    groups: Array | None = None
    """Codes from 0 for rows that are not independent."""
    covariates: Array | None = None
    """Centred and whitened. x and f are what is left after a regression on them."""
    baseline: Array | None = None
    """The covariates' part of the targets."""
    steps: tuple[FeatureMap, ...] = ()
    source: "Data | None" = None
    """The rows before the steps, if there are any."""
    efficiency: float | None = None
    """`effective_n` over `n`, for rows that were parted from their predictors."""

    @cached_property
    def n(self) -> float:
        # Rounded, since weights that were scaled to a whole number miss it in the last digits.
        return float(len(self.y) if self.weights is None else f"{self.weights.sum():.13g}")

    @property
    def p(self) -> int:
        """How many predictors vary."""
        return int(np.count_nonzero(self.moments().varies))

    @property
    def has_learned_steps(self) -> bool:
        return any(step.learns for step in self.steps)

    @property
    def in_memory(self) -> bool:
        return not isinstance(self.x, Partitioned)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether a step has filled missing cells."""
        x = self.source and self.source.x
        return isinstance(x, np.ndarray) and bool(np.isnan(x).any())

    def require_complete(self, what: str) -> "Data":
        if self.has_gaps:
            raise Unavailable(
                f"{what} would take the missing cells for observed ones. Use bootstrap() or "
                'cross-validation, which allow for them, or fit with missing="drop".'
            )
        return self

    def require_in_memory(self, what: str) -> "Data":
        if not self.in_memory:
            raise needs_memory(what)
        return self

    @property
    def size(self) -> int:
        return self.x.shape[0] * self.x.shape[1]

    @cached_property
    def frequencies(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def row_counts(self) -> Array:
        """`counts`, or ones if there are none."""
        return np.ones(len(self.y)) if self.counts is None else self.counts

    @cached_property
    def targets(self) -> Array:
        """What a rule predicts, less what the covariates explain of it."""
        targets = self.response.targets(self.y)
        return targets if self.baseline is None else targets - self.baseline

    @property
    def is_linear(self) -> bool:
        """Whether the basis is the numeric targets, so that a prediction of those is one of f."""
        return not self.response.is_discrete and isinstance(self.basis, Linear)

    @property
    def ncovariates(self) -> int:
        return 0 if self.covariates is None else self.covariates.shape[1]

    @property
    def is_plain(self) -> bool:
        """Whether the observations are independent and of equal weight."""
        counts = 1.0 if self.counts is None else self.counts
        return self.groups is None and (self.weights is None or np.allclose(self.weights, counts))

    @cached_property
    def units(self) -> Array | None:
        """Codes from 0 for rows that must be held out together: groups, and copies of a row."""
        raw = self.source or self
        return connected(self.groups, None if raw._are_tallies else raw._copies)

    @cached_property
    def _copies(self) -> Array | None:
        return None if self.x is None else copies(self.x, self.y)

    @property
    def distinct_rows(self) -> int:
        return len(self.y) if self._copies is None else int(self._copies.max()) + 1

    @cached_property
    def _are_tallies(self) -> bool:
        """Whether equal rows, or a row's count, are separate observations that happen to agree."""
        if self.x is None or (self._copies is None and self.counts is None):
            return False
        codes = np.arange(len(self.y)) if self._copies is None else self._copies
        return are_coincidences(self.x, self.y, codes, self.row_counts)

    @cached_property
    def kish_n(self) -> float:
        """(Σw)²/Σw², with copies of a row as one: the worth of rows that are independent."""
        raw, weights = self.source or self, self.frequencies
        if raw._are_tallies:
            return float(self.n**2 / (weights @ (weights / self.row_counts)))
        weights = weights if raw._copies is None else np.bincount(raw._copies, weights)
        return float(self.n**2 / (weights @ weights))

    @cached_property
    def effective_n(self) -> float:
        """How many independent rows the data are worth, for a regression of y on x.

        Groups of m rows divide that by 1 + (m − 1)ρₓρᵧ, with ρ the correlation within groups.
        """
        if self.efficiency is not None:
            return self.efficiency * self.n
        if self.groups is None:
            return self.kish_n
        weights, varying = self.frequencies, np.flatnonzero(self.moments().varies)
        summed = sparse.csr_array((weights, (self.groups, np.arange(len(weights)))))
        size = column_squares(summed @ np.ones((len(weights), 1)))[0] / (weights @ weights)

        def excess(values: Array) -> float:
            """(m − 1)ρ."""
            values = centred(values, weights)
            ratios = column_squares(summed @ values) * reciprocal(weights**2 @ values**2)
            return float(np.clip(ratios.mean() - 1, 0, size - 1))

        of_x = excess(gather(self.x, slice(None), varying[:: len(varying) // 20 + 1]))
        effect = 1 + of_x * excess(self.targets) / max(size - 1, 1e-9)
        return min(self.kish_n, self.n**2 / (weights @ weights) / effect)

    @cached_property
    def known_moments(self) -> dict[Detail, Moments]:
        return {}

    def moments(self, detail: Detail = Detail.TRACE) -> Moments:
        """The moments with at least this detail. A pass over x is made only once for each."""
        known = self.known_moments
        if not known or max(known) < detail:
            if not self.in_memory and self.x.shape[1] <= _FEW_COLUMNS:
                detail = Detail.ROOT
            known[detail] = moments(self.x, self.f, self.weights, detail)
        return known[max(known)]

    def with_basis(self, basis: Basis | None, steps: Sequence[FeatureMap] = ()) -> "Data":
        """The rows with their targets, this basis and then their steps learned again from them."""
        raw = self.source or self
        if (response := raw.response.learn(raw.y, raw.weights)) is not raw.response:
            raw = replace(raw, response=response)
        elif basis is None:
            return self.prepared(steps)
        if basis is None:
            return raw.prepared([*self.steps, *steps])
        if isinstance(basis, Given):
            f, triangle = whiten(raw.f @ raw.triangle, raw.weights)
        else:
            f, triangle = response.evaluate(basis, raw.y, raw.weights)
        raw = replace(raw, f=f, triangle=triangle, basis=basis)
        data = raw.prepared([*self.steps, *steps])
        if data.covariates is None:
            return data
        if np.linalg.eigvalsh(weighted_cross(data.f, data.f, data.weights))[0] < 1e-10:
            raise Unavailable(
                f"The covariates determine {self.response.name!r}, or part of its basis, which "
                "leaves nothing to reduce. Adjust for fewer, or use a smaller basis."
            )
        # Folds start from the source, and must predict f in these same coordinates.
        f, step = whiten(data.f, data.weights)
        raw = replace(raw, f=np.linalg.solve(step.T, raw.f.T).T, triangle=step @ triangle)
        return replace(data, f=f, triangle=raw.triangle, source=raw)

    def prepared(self, steps: Sequence[FeatureMap], learn: bool = True) -> "Data":
        """The rows after these further steps, each learned from what those before it leave."""
        data = self
        for step in steps:
            step = step.learn(data) if learn else step
            data = replace(
                step.prepare(data), steps=(*data.steps, step), source=self.source or self
            )
        return data

    def take(self, rows: Array) -> "Data":
        """These rows as they are: nothing is learned again."""
        return self._rows(rows, take_rows(self.x, rows), self.groups)

    def untallied(self) -> tuple[Array, "Data"]:
        """A table of counts as a row for each observation, and the table's row behind each.

        Holding out a whole cell would hide it from the fit, which would then do worse than chance.
        """
        raw, counts = self.source or self, self.counts
        is_whole = (
            counts is not None
            and not (counts % 1).any()
            and self.n * raw.x.shape[1] < _MOST_UNTALLIED
        )
        if counts is None or not (is_whole and self.groups is None and raw._are_tallies):
            return np.arange(len(self.y)), self
        rows = np.arange(len(counts)).repeat(counts.astype(int))
        each = replace(raw, weights=raw.frequencies / counts, counts=None).take(rows)
        return rows, each.with_basis(self.basis, self.steps)

    def responses(self, rows: Array) -> "Data":
        """These rows without their predictors, which is all that a prediction rule needs."""
        own, efficiency = self._rows(rows, None, self.units), self.effective_n / self.n
        source = self.source and replace(
            self.source._rows(rows, None, self.units), efficiency=efficiency
        )
        return replace(own, source=source, efficiency=efficiency)

    def as_number(self, k: int = 0) -> "Data":
        """The same rows with one of their targets as a plain response, in the user's units."""
        response = self.response
        if response.is_discrete or isinstance(response, Numbers):
            return self
        y = response.targets(self.y)[:, k] * response.scales[k]
        source = self.source and self.source.as_number(k)
        baseline = None if self.baseline is None else self.baseline[:, [k]] * response.scales[k]
        own = Numbers(response.names[k])
        return replace(self, y=y, response=own, source=source, baseline=baseline)

    def _rows(self, rows: Array, x: Matrix, groups: Array | None) -> "Data":
        weights, counts, groups, covariates, baseline = (
            None if own is None else own[rows]
            for own in (self.weights, self.counts, groups, self.covariates, self.baseline)
        )
        groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        y, f, kept = self.y[rows], self.f[rows], (self.response, self.basis, self.triangle)
        return Data(x, y, f, weights, *kept, counts, groups, covariates, baseline)

    def spaced_rows(self, most: int) -> Array:
        """All rows, or about `most` of them evenly spaced in y, with every class present."""
        if len(self.y) <= most:
            return np.arange(len(self.y))
        order = stable_order(self.y)
        spaced = order[np.linspace(0, len(order) - 1, most).round().astype(int)]
        firsts = np.unique(self.y, return_index=True)[1] if self.response.is_discrete else spaced
        return np.union1d(spaced, firsts)

    def resampled(self, rng: np.random.Generator) -> "Data":
        """A bootstrap sample of whole groups, or else of observations, with its steps learned."""
        raw, n = self.source or self, len(self.y)
        times: Array
        if self.groups is not None:
            count = self.groups.max() + 1
            times = np.bincount(rng.integers(count, size=count), minlength=count)[self.groups]
        elif self.counts is None:
            times = np.bincount(rng.integers(n, size=n), minlength=n)
        else:
            times = rng.multinomial(round(self.n), self.counts / self.counts.sum()) / self.counts
        drawn = replace(raw, weights=self.frequencies * times, counts=self.row_counts * times)
        return drawn.take(np.flatnonzero(times)).prepared(self.steps)


def stable_order(y: Array, among_ties: Array | None = None) -> Array:
    """The rows by y, with equal ones in their own order or in the given one."""
    order = np.argsort(y)
    if np.diff(y[order]).all():
        return order
    # The fast sort orders ties differently from one machine to another.
    among_ties = np.arange(len(y)) if among_ties is None else among_ties
    return among_ties[np.argsort(y[among_ties], kind="stable")]
