"""The probabilities of ordered classes, given the reduction."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..data.dataset import Data
from ..numerics.linalg import weighted_mean, whitening
from ..numerics.record import Array
from .rules import InverseRule

_UNEVEN = 2.0
"""The prior precision of a level's departure from even spacing, per standard deviation of z."""
_FINITE = 0.01
"""That of every parameter: just enough to keep them finite if the classes are separated."""


def level_rule(scores: Array, data: Data) -> InverseRule:
    """log P(level k | z) = aₖ + bₖ′z − constant, by penalised conditional likelihood.

    A normal z given the level implies this form, with bₖ = k·b. Real levels are seldom evenly
    spaced and real z seldom normal, so that line in k is only the prior mean of the slopes.
    """
    centre, white = weighted_mean(scores, data.weights), whitening(scores, data.weights)
    z = np.column_stack([np.ones(len(scores)), (scores - centre) @ white])
    seen = np.unique(data.y)
    members, shape = data.targets[:, seen], (len(seen), z.shape[1])
    weights = data.frequencies[:, None] * (data.effective_n / data.n)
    line = np.linalg.qr(np.column_stack([np.ones(len(seen)), seen]))[0]
    uneven = np.kron(np.eye(len(seen)) - line @ line.T, np.diag(np.arange(shape[1]) > 0))
    prior = _UNEVEN * uneven + _FINITE * np.eye(len(uneven))

    def loss(flat: Array) -> tuple[float, Array]:
        logs = log_softmax(z @ flat.reshape(shape).T, axis=1)
        slope = (weights * (np.exp(logs) - members)).T @ z
        value = flat @ prior @ flat / 2 - (weights * members * logs).sum()
        return value, prior @ flat + slope.ravel()

    def curvature(flat: Array) -> Array:
        chances = np.exp(log_softmax(z @ flat.reshape(shape).T, axis=1))
        products = (chances[:, :, None] * z[:, None]).reshape(len(z), -1)
        blocks = np.split((weights * products).T @ z, len(seen))
        return prior + block_diag(*blocks) - (weights * products).T @ products

    options = {"gtol": 1e-9 * data.effective_n, "initial_trust_radius": 100.0}
    best = minimize(
        loss, 0 * prior[0], jac=True, hess=curvature, method="trust-exact", options=options
    )
    offsets, slopes = best.x.reshape(shape)[:, 0], best.x.reshape(shape)[:, 1:] @ white.T
    return InverseRule(offsets - slopes @ centre, slopes, data.response.targets(seen))
