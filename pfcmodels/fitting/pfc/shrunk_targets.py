"""The diagonal T that a shrunk Δ is pulled toward, and the updates that make it sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from ...data.bases import Categorical, Linear
from ...data.dataset import Data
from ...data.several import Several
from ...numerics.checks import require_variation
from ...numerics.least_squares import LeastSquares, Solver
from ...numerics.linalg import centred, column_squares, reciprocal, whitener, whitening
from ...numerics.record import Array
from ...numerics.ridge_solvers import LARGE, MEDIUM, solver
from ...numerics.spectrum import Grade, Spectrum
from ...selection.compact import Training

PENALTIES = np.geomspace(1e1, 1e-10, 34)
"""κ/p, from a nearly diagonal Δ to a nearly unstructured one."""

_CLEAR = 10.0
"""A deviance that is higher by this much at the floor rules out the penalties below it."""
_NEGLIGIBLE = 1e-5
"""A predictor whose weight falls below this share of the largest is dropped."""
_MANY, _SPARED = 100, 0.02
"""Beyond so many predictors, the lightest are dropped too, up to this share of all the weight.

They would go a few updates later, and until then cost as much as those that matter.
"""


def with_response(data: Data) -> Array:
    """The basis, then the whitened response, which guides the sparse targets.

    A basis that is the response already serves as both.
    """
    targets = centred(data.targets, data.weights)
    if isinstance(data.response, Several):
        # Whitened, their faintest contrast would count in full.
        return np.hstack([data.f, targets])
    if isinstance(data.basis, Categorical if data.response.is_discrete else Linear):
        return data.f
    return np.hstack([data.f, targets @ whitening(targets, data.weights)])


@dataclass(frozen=True)
class Scaled:
    """The regression of f on the predictors that are kept, each divided by √T."""

    precision: Array
    """1/T, and 0 for the others."""
    kept: Array
    scale: Array
    problem: LeastSquares

    @classmethod
    def of(cls, training: Training, precision: Array, densely: bool = False) -> "Scaled":
        (kept,) = precision.nonzero()
        scale = np.sqrt(precision[kept])
        return cls(precision, kept, scale, training.problem(kept, scale, densely))


def scaling(training: Training, r: int, target: str, updates: int) -> Scaled:
    """After so many relevance updates. The first r columns of f are the basis."""
    if not updates:
        return Scaled.of(training, _precision(training, r, target))
    return next(islice(relevance_updates(training, r, target), updates, None))[0]


def _precision(training: Training, r: int, target: str) -> Array:
    """1/T, and 0 for a constant."""
    variances = training.variances
    require_variation(p := np.count_nonzero(variances))
    if target == "residual":
        gram, cross = training.gram_f, training.cross
        if r == 1 and gram[0, 0] > 0:
            fitted = np.square(cross[:, 0]) / gram[0, 0]
        else:
            fitted = column_squares((cross[:, :r] @ whitener(gram[:r, :r])).T)
        variances = np.maximum(variances - fitted, 1e-8 * variances)
    elif target == "identity":
        return (variances > 0) * p / variances.sum()
    return 1 / variances if p == len(variances) else reciprocal(variances)


def relevance_updates(training: Training, r: int, target: str) -> Iterator[tuple[Scaled, Spectrum]]:
    """The scaling for `target`, and then ever sparser ones; each with a spectrum for a search.

    Each step is a relevance update (MacKay's): it compares a predictor's squared coefficient
    with the share of a degree of freedom that it uses.
    """
    variances, precision = training.variances, _precision(training, r, target)
    p, guide, grade = int(np.count_nonzero(precision)), _guide(training, r), Grade.ROUGH
    for step in count():
        scaled = Scaled.of(training, precision, densely=True)
        spectrum, penalty = _searched(training, r, scaled, grade, is_first=not step)
        grade = Grade.ROUGH if spectrum.suits(Grade.ROUGH) else Grade.SEARCH
        yield scaled, spectrum
        squares = np.square(spectrum.slopes(penalty, guide)[:, 0]).sum(axis=1)
        gain = squares * reciprocal(spectrum.freedom(penalty[0]))
        # The first two steps go half-way, since the first coefficients are the least reliable.
        own = variances[scaled.kept]
        relevance = own * scaled.scale**2 * (np.sqrt(gain) if step < 2 else gain)
        if relevance.any():
            relevance[relevance < _least_kept(relevance)] = 0.0
            precision = np.zeros(len(variances))
            precision[scaled.kept] = relevance / own * (p / relevance.sum())


def path_solver(training: Training, r: int, scaled: Scaled, penalties: Array) -> Solver:
    """For the penalties of one target, which has had no update."""
    problem = scaled.problem
    # Nearly square rows are the costliest, and only the very squarest defeat Lanczos's method.
    gap = (0.06 if problem.order > LARGE else 0.25) * problem.order
    is_square = abs(training.n - len(scaled.kept)) < gap
    if is_square and problem.order > MEDIUM and not problem.is_sparse and len(penalties) > 1:
        return _searched(training, r, scaled, Grade.ROUGH, is_first=True)[0]
    return solver(problem, penalties, Grade.SEARCH, training.is_fold)


def _guide(training: Training, r: int) -> slice:
    """The columns that hold the response, in what `with_response` gives."""
    return slice(r % len(training.gram_f), None)


def _searched(
    training: Training, r: int, scaled: Scaled, grade: Grade, is_first: bool
) -> tuple[Spectrum, Array]:
    """A spectrum with digits enough for a search, and the penalty with the most evidence.

    Single precision does not do if there is little noise, or collinearity that could hide a signal.
    """
    p, guide = int(np.count_nonzero(training.variances)), _guide(training, r)
    penalties, total = p * PENALTIES, training.gram_f[guide, guide].trace()
    spectrum = Spectrum(scaled.problem, penalties[-1], grade)
    deviances = spectrum.deviances(penalties, guide, total, training.n)
    penalty = penalties[[deviances.argmin()]]
    is_open = spectrum.floor > 0 and deviances[-1] < deviances.min() + _CLEAR
    if spectrum.grade is Grade.ROUGH and (
        is_open or (is_first and _is_collinear(spectrum, training.n, p))
    ):
        return _searched(training, r, scaled, Grade.SEARCH, is_first)
    return spectrum, penalty


def _is_collinear(spectrum: Spectrum, n: float, p: int) -> bool:
    """Whether more eigenvalues are too small to trust than a nearly square matrix has by chance.

    Those of chance are a tenth of all at most, or else their number grows as the root of the limit.
    """
    found, by_chance = spectrum.near_floor(3), max(0.1 * min(n, p) - abs(n - p) / 2, 0)
    return found > by_chance and not (by_chance and found < 0.6 * spectrum.near_floor(12))


def _least_kept(relevance: Array) -> float:
    least = _NEGLIGIBLE * relevance.max()
    if len(relevance) <= _MANY:
        return least
    ordered = np.sort(relevance)
    spared = np.searchsorted(ordered.cumsum(), _SPARED * ordered.sum())
    return max(least, ordered[min(int(spared), len(ordered) - _MANY)])
