"""How far rows are from the training data: T², Q and the flag."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..numerics.checks import Unavailable
from ..numerics.record import Array
from ..plots.canvas import plot
from ..plots.domain import draw_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Distances:
    """What `get_influence` and `get_prediction` both give.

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
        """Whether a row is over a limit, has a spike, or makes `predict` warn; NA if unknown."""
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
