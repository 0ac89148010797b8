"""The rows that a robust fit gives no weight, and what is left without them."""

from dataclasses import replace

import numpy as np

from ..data.dataset import Data
from ..numerics.checks import Unavailable
from ..numerics.record import Array, Record
from ..selection.folds import Folds, Plan


class Outliers(Record):
    rows: Array
    """Their positions, in order."""
    in_predictors: Array
    """Whether each is far out in x. Otherwise it is its y that does not fit."""
    scores: Array
    is_chosen: bool = False
    """Whether the data called for a robust fit, rather than the user."""

    def kept(self, count: int) -> Array:
        """The positions of the others, among this many rows."""
        return np.delete(np.arange(count), self.rows)

    def removed_from(self, data: Data) -> Data:
        """The other rows, with the basis and the steps learned from them alone."""
        if not len(self.rows):
            return data
        rest = (data.source or data).take(self.kept(len(data.y)))
        if rest.weights is not None:
            total = rest.row_counts.sum()
            rest = replace(rest, weights=rest.weights * (total / rest.weights.sum()))
        return rest.with_basis(data.basis, data.steps)

    def narrowed(self, plan: Plan) -> Plan:
        """The same folds, for the other rows."""
        if not (isinstance(plan.cv, Folds) and len(self.rows)):
            return plan
        train, test = (np.delete(own, self.rows, axis=0) for own in (plan.cv.train, plan.cv.test))
        usable = (train.sum(axis=0) > 1) & test.any(axis=0)
        if usable.sum() < 2:
            raise Unavailable(
                "Without the rows that have gross errors, cv leaves fewer than two folds. "
                "Use other folds, or robust=False."
            )
        return replace(plan, cv=Folds(train[:, usable], test[:, usable]))
