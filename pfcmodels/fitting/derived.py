"""What results compute from the training rows on demand, and keep when the rows are gone."""

from dataclasses import dataclass, field

from ..inference.errors.intervals import ErrorSizes
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.checks import Unavailable
from ..numerics.record import Array
from ..prediction.domain import Domain
from ..prediction.hazard import Hazard
from ..prediction.rules import Rule
from ..prediction.watch import Watch


class DataRemovedError(Unavailable, AttributeError):
    """The training rows are needed and are gone."""


@dataclass
class Derived:
    rules: dict[str, Rule] = field(default_factory=dict)
    intervals: dict[str, ErrorSizes] = field(default_factory=dict)
    """By method; for several responses, by method and position, as in "linear 1"."""
    errors: StandardErrors | None = None
    covariance: Array | None = None
    training_error: float | None = None
    score: float | None = None
    spreads: Array | None = None
    score_spreads: Array | None = None
    importance: Array | None = None
    explained: Array | None = field(default=None, kw_only=True)
    """The shares of variance of PLS components."""
    activity: Array | None = None
    misfit: float | None = None
    """The p-value of the quick test of Δ."""
    gap_variance: Array | None = None
    """What missing cells add to the squared error of an average training row."""
    domain: Domain | None = None
    watch: Watch | None = None
    hazards: dict[str, Hazard] = field(default_factory=dict)
    """Like `rules`, by method."""
    scores: Array | None = None
    """The training R² of each of several responses."""
    censoring: Array | None = None
    """The positions of the predictors that censoring depends on."""
