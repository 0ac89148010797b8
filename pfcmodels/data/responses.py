"""The kinds of response. Each owns its targets, default basis, loss, strata and labels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..numerics.checks import Unavailable
from ..numerics.linalg import centred, weighted_mean
from ..numerics.record import Array, Record
from .bases import Basis, BasisValues, Categorical, Given, Linear, indicators, whiten


class SoftRange(Record):
    """Keeps values from `low` to `high` exact, and lets others go at most `margin` further."""

    low: Array
    high: Array
    margin: float

    def __call__(self, values: Array) -> Array:
        inside = values.clip(self.low, self.high)
        return inside + self.margin * np.tanh((values - inside) / self.margin)


class Simplex(Record):
    """Makes each row probabilities. None is 0, so that a log loss stays finite."""

    def __call__(self, values: Array) -> Array:
        positive = values.clip(1e-9)
        return positive / positive.sum(axis=1, keepdims=True)


class Response(Record):
    """A kind of response. Its coded values y have one entry per row."""

    name: str
    holds: ClassVar[str]
    """What it is, for messages."""
    default_basis: ClassVar[Basis] = Linear()
    plain_rule: ClassVar[str] = "linear"
    """The prediction rule that the smooth link corrects."""
    is_discrete: ClassVar[bool] = False
    """Whether each value is a stratum that every training set should hold."""
    has_order: ClassVar[bool] = True
    """Whether a basis of curves in y has a meaning."""
    loss_name: ClassVar[str]
    """Of the squared error in the targets, by which fits are tuned."""
    error_name: ClassVar[str]
    score_name: ClassVar[str]
    bounds: ClassVar[Simplex | None] = None
    """What keeps a curved link's predictions valid."""

    @property
    def columns(self) -> Sequence[Any] | None:
        """The labels of a class response."""
        return None

    @property
    def names(self) -> Sequence[str]:
        """Of the targets, if they are numbers."""
        return (self.name,)

    @property
    def scales(self) -> Array:
        """What one unit of each target is in the user's units."""
        return np.ones(1)

    def of(self, outcomes: Array | None) -> Self:
        """This kind, with the table that a sample's y points into, if it has one."""
        return self

    def learn(self, y: Array, weights: Array | None) -> Self:
        """With all that its targets take from the training rows."""
        return self

    def targets(self, y: Array) -> Array:
        """What a rule predicts, with a row for each row."""
        raise NotImplementedError

    def observed(self, y: Array) -> Array:
        """The response as the user gave it, with positions for classes."""
        return y

    def gaps(self, y: Array) -> Array | None:
        """Rows × targets: which were not observed. None if all were."""
        return None

    def strata(self, y: Array) -> Array:
        """What a scikit-learn splitter is given as y."""
        return self.observed(y)

    def errors(
        self, predicted: Array, y: Array, weights: Array | None = None, folds: Array | None = None
    ) -> Array:
        """Each row's error as a user would count it. Only a measure of pairs needs the options."""
        raise NotImplementedError

    def score(self, error: float, y: Array, weights: Array | None) -> float:
        """The goodness of a fit with this mean error: 1 is perfect."""
        return 1 - error

    def decode(self, predicted: Array) -> Array:
        """What each row of predicted targets stands for: numbers, or a class's position."""
        return predicted[:, 0]

    def floor(self, y: Array) -> float | Array | None:
        """The least value that an automatic fit to these responses may predict, if any."""
        return None

    def evaluate(self, basis: Basis, y: Array, weights: Array | None) -> BasisValues:
        return basis.evaluate(y, weights)

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        return self.names if isinstance(basis, Linear) else basis.names(y)

    def require_numbers(self, what: str, remedy: str = "For classes, use predict_proba.") -> None:
        """Refuse a response whose targets are not numbers."""
        if self.is_discrete:
            raise self.refusal(what, "a numeric response", remedy)

    def require_one_number(self, what: str, remedy: str) -> None:
        """Refuse several responses and censored times."""

    def refusal(self, what: str, needs: str, remedy: str) -> Unavailable:
        return Unavailable(f"{what} needs {needs}, but {self.name!r} holds {self.holds}. {remedy}")


class Tabulated(Response):
    """One with several numbers a row. y holds positions in a sorted table of the distinct ones.

    So equal outcomes have equal y, and folds that spread y evenly spread the first column evenly.
    """

    _: KW_ONLY
    outcomes: Array = field(default_factory=lambda: np.empty((0, 0)))
    """Empty in a schema, which outlives the rows."""
    values: Array = field(default_factory=lambda: np.empty((0, 0)))
    """The targets of each outcome."""

    def of(self, outcomes: Array | None) -> Self:
        return self if outcomes is None else replace(self, outcomes=outcomes)

    def targets(self, y: Array) -> Array:
        return self.values[y]

    def observed(self, y: Array) -> Array:
        return self.outcomes[y]

    def evaluate(self, basis: Basis, y: Array, weights: Array | None) -> BasisValues:
        return whiten(self._columns(basis, y, weights)[0], weights)

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        return None if isinstance(basis, Given) else self._columns(basis, y, None)[1]

    def require_one_number(self, what: str, remedy: str) -> None:
        raise self.refusal(what, "one response that is fully observed", remedy)

    def _columns(self, basis: Basis, y: Array, weights: Array | None) -> tuple[Array, list[str]]:
        """The basis, and the names of its columns."""
        raise NotImplementedError


def tabulate(columns: Array) -> tuple[Array, Array]:
    """Each row's position among the distinct rows, and those. NaN sorts last and equals itself."""
    keys = np.nan_to_num(columns, nan=np.inf)
    order = np.lexsort(keys.T[::-1])
    is_new = np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    positions = np.empty(len(order), np.intp)
    positions[order] = is_new.cumsum() - 1
    return positions, columns[order[is_new]]


class Numbers(Response):
    holds = "numbers"
    loss_name, error_name, score_name = "mean sq. error", "mean squared error", "R-squared"

    def targets(self, y: Array) -> Array:
        return y[:, None]

    def errors(
        self, predicted: Array, y: Array, weights: Array | None = None, folds: Array | None = None
    ) -> Array:
        return np.square(predicted[:, 0] - y)

    def score(self, error: float, y: Array, weights: Array | None) -> float:
        return float(1 - error / weighted_mean(np.square(centred(y, weights)), weights))

    def floor(self, y: Array) -> float | None:
        return 0.0 if y.min() >= 0 else None


class Classes(Response):
    """y holds positions in `labels`, and the targets are an indicator for each class."""

    labels: tuple[Any, ...]
    holds, plain_rule, is_discrete, has_order = "classes", "inverse", True, False
    default_basis: ClassVar[Basis] = Categorical()
    loss_name, error_name, score_name = "Brier score", "share misclassified", "Accuracy"
    bounds = Simplex()

    @property
    def columns(self) -> Sequence[Any]:
        return self.labels

    def targets(self, y: Array) -> Array:
        return indicators(y, len(self.labels))

    def errors(
        self, predicted: Array, y: Array, weights: Array | None = None, folds: Array | None = None
    ) -> Array:
        return 1.0 * (self.decode(predicted) != y)

    def decode(self, predicted: Array) -> Array:
        return predicted.argmax(axis=1)

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        if isinstance(basis, Categorical):
            return [str(self.labels[code]) for code in np.unique(y)[1:]]
        return super().basis_names(basis, y)


class Ordered(Classes):
    """Classes in order. A basis is a function of 0, 1, 2, … for the levels that occur."""

    levels: tuple[Any, ...]
    """All the categories, also those that no row has."""
    default_basis, has_order = Linear(), True

    @property
    def names(self) -> Sequence[str]:
        return ("level",)
