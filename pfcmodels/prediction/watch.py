"""A check for rows that are far outside, cheap enough to run in every `predict`.

It reads a few evenly spaced features, whose Mahalanobis distance shows a fault of the whole row,
and the leading scores, which show any other fault that is large enough to move the prediction.
A blank row is recognised as such: among spectra that differ in brightness it is not very distant.
"""

import warnings

import numpy as np

from ..data.dataset import Data
from ..numerics.blocks import gather, spans
from ..numerics.linalg import column_squares, reciprocal, weighted_cross, weighted_mean
from ..numerics.record import Array, Matrix, Record

_COLUMNS, _SCORES = 8, 2
"""With so few, the cost for a row does not grow with the fit."""
_ROWS_PER_COLUMN = 4
"""Fewer would fix the columns' covariance badly."""
_FAR = 3.0
"""A row is far outside at this many times the distance of the farthest training row."""
_FEW_ROWS = 60
"""The farthest of fewer rows says little, and the margin grows as 1/√n."""
_RIDGE = 1e-8
"""Added to the correlations, so that rounding cannot break an exact relation between columns."""
_BLANK_COLUMNS = 4
"""Fewer could all be 0 in a row that is not blank."""
_BLOCK = 4096
"""Rows whose few columns stay in cache."""


class OutsideWarning(UserWarning):
    """Some rows are far outside the training data, so their predictions are not to be trusted."""


class Watch(Record):
    """A row is far outside if ‖(columns − centre)·white‖ or ‖scores·on_scores‖ is over 1."""

    columns: Array
    centre: Array
    white: Array
    on_scores: Array
    rejects_blank: bool
    """Whether a row of zeros is far too, since 0 is beyond the range of each of the columns."""

    @classmethod
    def learn(cls, data: Data, varies: Array, scores: Array) -> "Watch":
        """From the training features, which of them vary, and their scores."""
        units = len(data.y) if data.units is None else int(data.units.max()) + 1
        candidates, margin = np.flatnonzero(varies), _FAR * max(_FEW_ROWS / units, 1) ** 0.5
        count = min(_COLUMNS, len(candidates), max(units // _ROWS_PER_COLUMN, 1))
        columns = candidates[((np.arange(count) + 0.5) * len(candidates) / count).astype(int)]
        x = gather(data.x, slice(None), columns).astype(float, copy=False)
        excludes_zero = count >= _BLANK_COLUMNS and bool((x * np.sign(x[0]) > 0).all())
        centre = weighted_mean(x, data.weights)
        x -= centre
        covariance = weighted_cross(x, x, data.weights)
        scale = reciprocal(np.sqrt(covariance.diagonal()))
        values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
        white = scale[:, None] * vectors / np.sqrt(values + _RIDGE)
        x = x @ white
        squares = np.einsum("ij,ij->i", x, x)
        # Held out, a row of leverage h lies at D²/(1 − h). The floor is for a category of one row.
        squares /= np.maximum(1 - (1 + squares) * data.frequencies / data.n, 0.1)
        # Scores that pile up at a few responses have a spread, but no tail: allow two deviations.
        leading = np.square(scores[:, :_SCORES])
        reach = np.maximum(leading.max(axis=0), 4 * weighted_mean(leading, data.weights))
        on_scores = np.eye(scores.shape[1], len(reach)) * reciprocal(margin * np.sqrt(reach))
        white /= margin * np.sqrt(squares.max() or 1)
        return cls(columns, centre, white, on_scores, excludes_zero)

    def is_far(self, x: Matrix, scores: Array) -> Array:
        """For each row of features. One that lacks a feature is not far."""
        far = np.empty(len(scores), bool)
        for rows in spans(len(scores), _BLOCK):
            own = self._columns(x[rows])
            a, b = self._parts(own, scores[rows])
            far[rows] = np.maximum(column_squares(a), column_squares(b)) > 1
            if self.rejects_blank and not own[0].all():
                far[rows] |= ~own.any(axis=0)
        return far

    def warn(self, x: Matrix, scores: Array, stacklevel: int) -> None:
        """Warn once if any of these rows is far outside."""
        if len(scores) == 1:  # Settles most rows without the fixed costs of blocks.
            a, b = self._parts(own := self._columns(x), scores)
            if float(np.vdot(a, a)) + float(np.vdot(b, b)) <= 1 and np.count_nonzero(own):
                return
        if len(far := np.flatnonzero(self.is_far(x, scores))):
            warnings.warn(
                f"{len(far):,} of {len(scores):,} rows {'is' if len(far) == 1 else 'are'} far "
                f"outside the training data (the first at position {far[0]}), where predictions "
                "are unreliable. See `outside` in get_prediction(data).summary_frame().",
                OutsideWarning,
                stacklevel + 1,
            )

    def _columns(self, x: Matrix) -> Array:
        """Transposed, since NumPy is slow along a short last axis."""
        return x.T[self.columns] if isinstance(x, np.ndarray) else x[:, self.columns].toarray().T

    def _parts(self, own: Array, scores: Array) -> tuple[Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.white.T.dot(own - self.centre[:, None]), self.on_scores.T.dot(scores.T)
