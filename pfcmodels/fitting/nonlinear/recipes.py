"""The kernel fits that are worth making of a data set, and the making of one."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...data.dataset import Data, features
from ...data.responses import Numbers
from ...data.spectra import SNV, SavitzkyGolay, is_spectrum, usual_steps
from ...numerics.blocks import dense
from ...numerics.checks import require_memory
from ...numerics.linalg import centred, descending_eigh, regress, weighted_cross, weighted_mean
from ...numerics.record import Array
from ...prediction.rules import LinearRule
from ..estimator import Estimator
from ..pfc.shrunk import Shrunk
from .coordinates import Columns, Coordinates, Principal
from .power import Transformed
from .reduction import Part
from .ridge import Rows, kernel_ridge

_MOST_COLUMNS = 300
"""The rows say too little about each of more weights than this to be worth the search."""
_SPECTRAL_COMPONENTS = 40
"""Later components of a spectrum are the instrument's noise."""
_COMPONENTS = 200
"""The most that are kept of wide data that are not spectra."""
_COORDINATE_ROWS = 5000
"""Means, ranks and principal axes are settled by this many rows."""


class Member(NamedTuple):
    """A fit, and its held-out predictions of the centred basis."""

    part: Part
    predicted: Array

    def times(self, matrix: Array) -> "Member":
        own = self.part.to_basis
        to_basis = LinearRule(own.intercept @ matrix, own.slopes @ matrix)
        return Member(replace(self.part, to_basis=to_basis), self.predicted @ matrix)


class Recipe(Estimator):
    """One kernel ridge regression of the basis, or of a transformed response."""

    inputs: str
    """For the columns: "additive", "scores" or "ranks". Or plain, scaled or spectral components."""
    steps: tuple[SNV | SavitzkyGolay, ...] = ()
    transforms: bool = False
    ndir: int = 1

    def row(self) -> dict[str, Any]:
        """Its line in a table of candidates."""
        kind = "additive" if self.inputs == "additive" else f"kernel on {self.inputs}"
        words = [kind, *map(str, self.steps), *["Box-Cox response"] * self.transforms]
        return Shrunk(self.ndir).row() | {"target": "", "features": ", ".join(words)}

    def member(self, rows: Rows) -> Member:
        cv, data = rows.cv, rows.cv.data
        view, sample = partial(features, self.steps), rows.order[:_COORDINATE_ROWS]
        what = f"A kernel fit to {data.x.shape[1]:,} predictors"
        require_memory(6.0 * len(sample) * data.x.shape[1], what, 'Use features="linear".')
        coordinates = self._coordinates(view(dense(data.x[sample])), data.frequencies[sample])
        if self.transforms:
            y = Transformed.of(data.y, data.weights)
            surface, scores = kernel_ridge(rows, view, coordinates, y.values)
            link = y.smearing((y.values[cv.scored] - scores)[:, 0], cv.responses.frequencies)
            predicted, to_basis = link(scores), onto_basis(data.targets, data)
        else:
            target = targets(data)
            surface, predicted = kernel_ridge(rows, view, coordinates, target)
            link, to_basis = None, onto_basis(target, data)
        return Member(Part(self.steps, surface, link, to_basis), to_basis(predicted))

    def _coordinates(self, x: Array, weights: Array) -> Coordinates:
        if not self.inputs.endswith("components"):
            return Columns.learn(
                x, weights, "nothing" if self.inputs == "additive" else self.inputs
            )
        most = _SPECTRAL_COMPONENTS if self.inputs == "spectral components" else _COMPONENTS
        return Principal.learn(x, weights, most, self.inputs == "scaled components")


def recipes(
    data: Data, kind: str, searches: bool, preprocesses: bool, has_rival: bool
) -> list[Recipe]:
    """The fits to average. The arguments are the fields of `Nonlinear`."""
    is_one = isinstance(data.response, Numbers) and data.is_linear
    transforms = searches and is_one and Transformed.of(data.y, data.weights).power < 1
    if kind == "additive":
        return [Recipe("additive"), *[Recipe("additive", transforms=True)] * transforms]
    if is_spectrum(data.source or data):  # Before any steps, since derivatives are rough.
        views = usual_steps(data.x.shape[1]) if preprocesses else [()]
        return [Recipe("spectral components", steps) for steps in views]
    found, is_wide = [], data.p > min(_MOST_COLUMNS, data.effective_n / 2)
    # With a weight for nearly every row, held-out errors flatter a kernel even after their
    # correction for leverage, so that it would win against a linear fit when it should not.
    if data.p <= _MOST_COLUMNS and not (is_wide and has_rival):
        # Standard scores suit smooth laws; ranks suit skewed predictors and sharp changes.
        found += [Recipe("scores"), Recipe("ranks", transforms=transforms)]
    if is_wide:
        # Like the linear search, a search also tries the predictors in the units they came in.
        found += [Recipe("scaled components"), *[Recipe("components")] * searches]
    return found


def targets(data: Data) -> Array:
    """Centred columns that span the basis, with variances that average 1.

    Whitened class indicators would give a rare class huge values, which would then choose the
    kernel. So for classes, or several responses, the columns have the variances that they explain.
    """
    f = centred(data.f, data.weights)
    if data.targets.shape[1] == 1:
        return f
    cross = weighted_cross(f, data.targets, data.weights)
    values, vectors = descending_eigh(cross @ cross.T)
    return f @ vectors * np.sqrt(values.clip(1e-6 * values[0]) / values.mean())


def onto_basis(columns: Array, data: Data) -> LinearRule:
    """The regression of the centred basis on these columns."""
    level = weighted_mean(columns, data.weights)
    slopes = regress(columns - level, centred(data.f, data.weights), data.weights)
    return LinearRule(-level @ slopes, slopes)
