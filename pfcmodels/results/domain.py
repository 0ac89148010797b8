"""The measuring of rows against the training data, for the results of every model."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..data.dataset import features
from ..fitting.leverage import is_least_squares, sway_of
from ..numerics.checks import Unavailable
from ..numerics.record import Array, Matrix
from ..plots.canvas import plot
from ..prediction.domain import Domain
from ..prediction.predictor import Predictor
from ..prediction.watch import Watch
from ..selection.domain import Survey, survey
from .distances import Measured
from .influence import Influence
from .saving import SavedResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class DomainResults(SavedResults):
    """Adds T², Q and the flag on far rows."""

    def get_influence(self) -> Influence:
        """T², Q and `outside` of the training rows, each measured while it is held out.

        A fit that is least squares also has leverage, studentised residuals and Cook's distance.

        Returns
        -------
        Influence
            Call its `summary_frame()` or `plot_influence()`.
        """
        index, fitted, outliers = self.model.sample.index, self._checked(), self._fit.outliers
        rows, sway = outliers.kept(len(index)) if outliers else np.arange(len(index)), None
        if is_least_squares(fitted) and fitted.data.in_memory:
            sway = sway_of(fitted, fitted.data.y - self._values()[:, 0])
        return Influence(*self._measured(None, index), sway, rows)

    @plot
    def plot_influence(self, ax: "Axes | None" = None) -> "Figure":
        """Q against T² for the training rows, with their limits, and the farthest labelled."""
        return self.get_influence().plot_influence(ax)

    @property
    def watch(self) -> Watch | None:
        """The quick check for far rows that `predict` makes, for use beside `predictor`."""
        return self._watch()

    @cached_property
    def _survey(self) -> Survey:
        return survey(self._checked().data, self._plan)

    def _domain(self) -> Domain | None:
        """None for too few rows, or a file that has neither rows nor limits."""
        if self._derived.domain is None and self.model.has_rows:
            with suppress(Unavailable):
                self._derived.domain = self._survey.domain
        return self._derived.domain

    def _measured(self, x: Matrix | None, index: pd.Index | None) -> Measured:
        """Of these coded predictors, or of the training rows."""
        domain = self._survey.domain if x is None else self._domain()
        limits = np.full(2, np.nan) if domain is None else domain.limits
        values = self._of_training() if x is None else self._of_new(features(self._fit.steps, x))
        t2, q = (pd.Series(values[:, k], index, name=name) for k, name in enumerate(("t2", "q")))
        return t2, q, float(limits[0]), float(limits[1]), values[:, 2] > 0

    def _of_new(self, x: Matrix) -> Array:
        """From features: T², Q, and whether the row fails one of the other checks."""
        if (domain := self._domain()) is None:
            return np.full((x.shape[0], 3), np.nan)
        fails = (
            np.zeros(x.shape[0], bool) if domain.spikes is None else domain.spikes.heights(x) > 1
        )
        if (watch := self._watch()) is not None:
            fails |= watch.is_far(x, Predictor((), self._fit.reduction).scores(x))
        return np.column_stack([domain.subspace.distances(x), fails])

    def _of_training(self) -> Array:
        found, data = self._survey, self._checked().data
        x = data.x if data.covariates is None else np.hstack([data.x, data.covariates])
        values = np.pad(found.domain.subspace.distances(x), [(0, 0), (0, 1)])
        if found.domain.spikes is not None and data.in_memory:
            values[:, 2] = found.domain.spikes.heights(x) > 1
        values[found.rows] = np.column_stack([found.distances, found.is_spiked])
        if (outliers := self._fit.outliers) and len(outliers.rows):
            # The fit never saw these rows, so they are measured as new ones.
            left_out = self._of_new(features(self._fit.steps, self.model.sample.x[outliers.rows]))
            values = np.insert(values, outliers.rows - np.arange(len(left_out)), left_out, 0)
        return values

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        self._domain()
