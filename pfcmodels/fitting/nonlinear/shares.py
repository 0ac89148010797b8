"""How much each of several fits counts in their average, from their held-out errors.

Errors are fits × rows × columns of the basis.
"""

import numpy as np
from scipy.optimize import nnls

from ...data.dataset import Data
from ...numerics.record import Array

_PRIOR_ROWS = 20.0
"""The pull toward the preferred shares is worth about this many rows."""
_NEGLIGIBLE = 0.03
"""A smaller share is not worth the fit's cost in every prediction."""


def best_shares(errors: Array, rows: Data, preferred: Array) -> Array:
    """Shares s ≥ 0, with Σs = 1, that minimise n·MSE(s)/MSE(best fit) + κ‖s − preferred‖²."""
    count = len(errors)
    flat = (errors * np.sqrt(_tempered(errors, rows.frequencies))[:, None]).reshape(count, -1)
    gram = flat @ flat.T
    gram *= rows.effective_n / max(gram.diagonal().min(), 1e-12 * gram.trace(), 1e-300)
    # Since Σs = 1, s − preferred = Ds, and the whole is s′Gs. That is least at a multiple of the
    # s ≥ 0 that minimises s′Gs − 2Σs. The ones add a constant, and make G invertible.
    gaps = np.eye(count) - preferred[:, None]
    root = np.linalg.cholesky(gram + _PRIOR_ROWS * gaps.T @ gaps + 1)
    shares = nnls(root.T, np.linalg.solve(root, np.ones(count)))[0]
    shares[shares < _NEGLIGIBLE * shares.sum()] = 0.0
    return shares / shares.sum()


def is_clear_gain(old: Array, new: Array, rows: Data) -> bool:
    """Whether new held-out predictions beat old ones by a standard error of their difference."""
    errors = np.array([old, new]) - rows.targets
    (first, second), weights = np.square(errors).sum(axis=2), _tempered(errors, rows.frequencies)
    gain = weights @ (first - second)
    influences = weights * (first - second - gain)
    spread = np.linalg.norm(
        influences if rows.units is None else np.bincount(rows.units, influences)
    )
    # A gain in the sixth decimal of R² can be very regular, but is not worth a kernel.
    return bool(gain > max(spread, 1e-6 * rows.targets.var(axis=0).sum()))


def _tempered(errors: Array, weights: Array) -> Array:
    """Row weights that add up to 1, and are lower where all the fits miss by far.

    Otherwise the few largest misses would decide alone.
    """
    squares = np.square(errors).sum(axis=2).mean(axis=0)
    weights = weights / (1 + squares / (2 * np.average(squares, weights=weights) + 1e-300))
    return weights / weights.sum()
