"""How far rows are from the training data: T², Q and the flag."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..data.dataset import features
from ..numerics.checks import Unavailable
from ..numerics.record import Array, Matrix
from ..plots.canvas import plot
from ..plots.domain import draw_distances
from ..prediction.domain import Domain
from ..prediction.predictor import Predictor
from ..selection.domain import Survey, survey
from .base import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Distances:
    """What `get_influence` returns, and what every prediction has.

    Attributes
    ----------
    t2 : Series
        Hotelling's T², within the leading principal components of the standardised predictors.
    q : Series
        The squared distance from those components.
    t2_limit, q_limit : float
        About 99% of ordinary new rows are under each.
    """

    t2: pd.Series
    q: pd.Series
    t2_limit: float
    q_limit: float
    _far: Array

    @property
    def outside(self) -> pd.Series:
        """Whether a row is over either limit, or `predict` would warn of it; NA if not known."""
        over = (self.t2 > self.t2_limit) | (self.q > self.q_limit) | self._far
        return over.astype("boolean").mask(self.q.isna().to_numpy()).rename("outside")

    def summary_frame(self) -> pd.DataFrame:
        """A table of `t2`, `q` and `outside`."""
        return self._after(pd.DataFrame(index=self.q.index))

    @plot
    def plot_influence(self, ax: "Axes | None" = None) -> "Figure":
        """Q against T², with their limits, and the farthest rows labelled."""
        if np.isnan(self.q_limit):
            raise Unavailable("This fit was saved without its rows or limits. Fit it again.")
        limits = np.array([self.t2_limit, self.q_limit])
        distances, outside = np.column_stack([self.t2, self.q]), self.outside.fillna(False)
        return draw_distances(distances, limits, outside.to_numpy(bool), self.q.index, ax)

    def _after(self, table: pd.DataFrame) -> pd.DataFrame:
        own = {"t2": self.t2.array, "q": self.q.array, "outside": self.outside.array}
        return table.assign(**own)


Measured = tuple[pd.Series, pd.Series, float, float, Array]
"""The fields of `Distances`."""


class DomainResults(Results):
    def get_influence(self) -> Distances:
        """T², Q and `outside` of the training rows, each measured while it is held out.

        Returns
        -------
        Distances
            Call its `summary_frame()` or `plot_influence()`.
        """
        return Distances(*self._measured(None, self.model.sample.index))

    @plot
    def plot_influence(self, ax: "Axes | None" = None) -> "Figure":
        """Q against T² for the training rows, with their limits, and the farthest labelled."""
        return self.get_influence().plot_influence(ax)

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
        far = np.zeros(len(self.model.data.y) if x is None else x.shape[0], bool)
        if x is None:
            values, limits = self._training_distances(), self._survey.domain.limits
        elif (domain := self._domain()) is None:
            values, limits = np.full((x.shape[0], 2), np.nan), np.full(2, np.nan)
        else:
            x, scorer = features(self._fit.steps, x), Predictor((), self._fit.reduction)
            values, limits = domain.subspace.distances(x), domain.limits
            if (watch := self._watch()) is not None:
                far = watch.is_far(x, scorer.scores(x))
        t2, q = (pd.Series(values[:, k], index, name=name) for k, name in enumerate(("t2", "q")))
        return t2, q, float(limits[0]), float(limits[1]), far

    def _training_distances(self) -> Array:
        found, data = self._survey, self._checked().data
        x = data.x if data.covariates is None else np.hstack([data.x, data.covariates])
        distances = found.domain.subspace.distances(x)
        distances[found.rows] = found.distances
        if outliers := self._fit.outliers:
            # The fit never saw these rows, so they are measured as new ones.
            left_out = features(self._fit.steps, self.model.sample.x[outliers.rows])
            places = outliers.rows - np.arange(len(outliers.rows))
            distances = np.insert(distances, places, found.domain.subspace.distances(left_out), 0)
        return distances

    def _learn_from_rows(self) -> None:
        super()._learn_from_rows()
        self._domain()
