"""The paper's model, X = β·y·Γ′ + noise, and its exact prediction errors."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..numerics.checks import check_choice, check_count, check_number
from ..numerics.record import Array


class Scenario(NamedTuple):
    """One cell of the study: its `case`, its n × p size and its slope `beta`."""

    case: str
    n: int
    p: int
    beta: float

    @property
    def gamma(self) -> Array:
        """1/√p for "large" n; ones for "dense"; ten ones and then zeros for "sparse"."""
        check_choice("case", self.case, ("large", "dense", "sparse"))
        if self.case == "sparse":
            return 1.0 * (np.arange(self.p) < 10)
        return np.full(self.p, 1.0 if self.case == "dense" else self.p**-0.5)


SCENARIOS = tuple(
    Scenario(case, n, p, beta)
    for case, sizes in (
        ("large", ((100, 25), (300, 25), (600, 25))),
        ("dense", ((100, 100), (100, 200), (100, 400))),
        ("sparse", ((100, 100), (100, 200), (100, 400))),
    )
    for beta in (0.1, 0.4, 1.0)
    for n, p in sizes
)


def draw(n: int, slopes: Array, sigma: float, sigma_y: float, seed: Any) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    y = sigma_y * rng.normal(size=n)
    return y, y[:, None] * slopes + sigma * rng.normal(size=(n, len(slopes)))


def generate(
    n: int,
    gamma: Any,
    beta: float = 1.0,
    sigma: float = 1.0,
    sigma_y: float = 1.0,
    seed: Any = None,
) -> pd.DataFrame:
    """Draw rows of equation (11): y ~ N(0, σ_y²) and x = β·y·Γ + N(0, σ²I).

    Parameters
    ----------
    n : int
    gamma : array-like
        The p loadings Γ.
    beta, sigma, sigma_y : float
        The slope, and the standard deviations of the noise and of y.
    seed : int, optional

    Returns
    -------
    DataFrame
        With columns y, x1, x2, …
    """
    slopes = _slopes(gamma, beta, sigma, sigma_y)
    y, x = draw(check_count("n", n), slopes, sigma, sigma_y, seed)
    return pd.DataFrame(
        np.column_stack([y, x]), columns=["y", *(f"x{k + 1}" for k in range(len(slopes)))]
    )


def lower_bound(gamma: Any, beta: float = 1.0, sigma: float = 1.0, sigma_y: float = 1.0) -> float:
    """Equation (10): Var(y | x), which no prediction's expected squared error can be below.

    Parameters
    ----------
    gamma : array-like
        The p loadings Γ.
    beta, sigma, sigma_y : float
        The slope, and the standard deviations of the noise and of y.

    Returns
    -------
    float
    """
    slopes = _slopes(gamma, beta, sigma, sigma_y)
    return float(sigma_y**2 * sigma**2 / (sigma**2 + sigma_y**2 * slopes @ slopes))


def prediction_error(
    params: Any, gamma: Any, beta: float = 1.0, sigma: float = 1.0, sigma_y: float = 1.0
) -> float:
    """The exact expected squared error, on new rows, of the linear rule with these `params`.

    Parameters
    ----------
    params : array-like
        An intercept and p slopes.
    gamma : array-like
        The p loadings Γ.
    beta, sigma, sigma_y : float
        The slope, and the standard deviations of the noise and of y.

    Returns
    -------
    float
    """
    slopes, params = _slopes(gamma, beta, sigma, sigma_y), np.asarray(params, float)
    if params.shape != (len(slopes) + 1,):
        raise ValueError(
            f"params must hold an intercept and {len(slopes)} slopes, not {params.size} numbers."
        )
    intercept, weights = params[0], params[1:]
    return float(
        sigma_y**2 * (1 - weights @ slopes) ** 2 + sigma**2 * weights @ weights + intercept**2
    )


def _slopes(gamma: Any, beta: float, sigma: float, sigma_y: float) -> Array:
    check_number("sigma", sigma, 0)
    check_number("sigma_y", sigma_y, 0)
    loadings = np.squeeze(np.asarray(gamma, float))
    if np.ndim(gamma) == 0 or loadings.ndim > 1 or not np.isfinite(loadings * beta).all():
        raise ValueError("gamma must be a vector of p finite loadings, such as np.ones(p).")
    return beta * np.atleast_1d(loadings)
