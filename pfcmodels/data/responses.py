"""The kinds of response. Each owns its targets, default basis, loss, strata and labels."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..numerics.checks import Unavailable
from ..numerics.linalg import centred, weighted_mean
from ..numerics.record import Array, Record
from .bases import Basis, Categorical, Linear, indicators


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
    default_basis: ClassVar[Basis]
    plain_rule: ClassVar[str]
    """The prediction rule that the smooth link corrects."""
    is_discrete: ClassVar[bool]
    """Whether each value is a stratum that every training set should hold."""
    loss_name: ClassVar[str]
    """Of the squared error in the targets, by which fits are tuned."""
    error_name: ClassVar[str]
    score_name: ClassVar[str]
    bounds: ClassVar[Simplex | None] = None
    """What keeps a curved link's predictions valid."""

    @property
    def columns(self) -> Sequence[Any] | None:
        """Labels of the targets, if there are several."""
        return None

    def targets(self, y: Array) -> Array:
        """What a rule predicts, with a row for each row."""
        raise NotImplementedError

    def errors(self, predicted: Array, y: Array) -> Array:
        """Each row's error as a user would count it."""
        raise NotImplementedError

    def score(self, error: float, y: Array, weights: Array | None) -> float:
        """The goodness of a fit with this mean error: 1 is perfect."""
        raise NotImplementedError

    def decode(self, predicted: Array) -> Array:
        """The coded value that each row of predicted targets stands for."""
        raise NotImplementedError

    def floor(self, y: Array) -> float | None:
        """The least value that an automatic fit to these responses may predict, if any."""
        return None

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        return basis.names(y)

    def require_numbers(self, what: str, remedy: str = "For classes, use predict_proba.") -> None:
        raise Unavailable(
            f"{what} needs a numeric response, but {self.name!r} holds classes. {remedy}"
        )


class Numbers(Response):
    default_basis, plain_rule, is_discrete = Linear(), "linear", False
    loss_name, error_name, score_name = "mean sq. error", "mean squared error", "R-squared"

    def targets(self, y: Array) -> Array:
        return y[:, None]

    def errors(self, predicted: Array, y: Array) -> Array:
        return np.square(predicted[:, 0] - y)

    def score(self, error: float, y: Array, weights: Array | None) -> float:
        return float(1 - error / weighted_mean(np.square(centred(y, weights)), weights))

    def decode(self, predicted: Array) -> Array:
        return predicted[:, 0]

    def floor(self, y: Array) -> float | None:
        return 0.0 if y.min() >= 0 else None

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        return [self.name] if isinstance(basis, Linear) else basis.names(y)

    def require_numbers(self, what: str, remedy: str = "") -> None:
        pass


class Classes(Response):
    """y holds positions in `labels`, and the targets are an indicator for each class."""

    labels: tuple[Any, ...]
    default_basis, plain_rule, is_discrete = Categorical(), "inverse", True
    loss_name, error_name, score_name = "Brier score", "share misclassified", "Accuracy"
    bounds = Simplex()

    @property
    def columns(self) -> Sequence[Any]:
        return self.labels

    def targets(self, y: Array) -> Array:
        return indicators(y, len(self.labels))

    def errors(self, predicted: Array, y: Array) -> Array:
        return 1.0 * (self.decode(predicted) != y)

    def score(self, error: float, y: Array, weights: Array | None) -> float:
        return 1 - error

    def decode(self, predicted: Array) -> Array:
        return predicted.argmax(axis=1)

    def basis_names(self, basis: Basis, y: Array) -> Sequence[str] | None:
        is_own = isinstance(basis, Categorical)
        return [str(self.labels[code]) for code in np.unique(y)[1:]] if is_own else None
