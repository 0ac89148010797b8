"""Seeded data and independent reference calculations."""

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

import pfcmodels as pm

LIKELIHOOD_STRUCTURES = ["isotropic", "diagonal", "unstructured", "envelope"]
FITS = {
    "default": lambda f, df, **k: pm.pfc(f, df, **k).fit(),
    "isotropic": lambda f, df, **k: pm.pfc(f, df, structure="isotropic", **k).fit(),
    "diagonal": lambda f, df, **k: pm.pfc(f, df, pm.basis.poly(3), 1, "diagonal", **k).fit(),
    "unstructured": lambda f, df, **k: pm.pfc(
        f, df, pm.basis.spline(4), 2, "unstructured", **k
    ).fit(),
    "envelope": lambda f, df, **k: pm.pfc(f, df, pm.basis.poly(2), 1, "envelope", **k).fit(),
    "shrunk": lambda f, df, **k: pm.pfc(f, df, structure="shrunk", **k).fit(),
    "factor": lambda f, df, **k: pm.pfc(f, df, structure="factor", **k).fit(nfactors=1),
    "threshold": lambda f, df, **k: pm.pfc(f, df, **k).fit_regularized("threshold"),
    "bayes": lambda f, df, **k: pm.pfc(f, df, **k).fit_regularized("bayes"),
    "auto": lambda f, df, **k: pm.pfc(f, df, **k).fit_auto(),
    "cases": lambda f, df, **k: pm.pfc(f, df, pm.basis.cases(), 2, **k).fit(),
    "ols": lambda f, df, **k: pm.ols(f, df, **k).fit(),
    "ridge": lambda f, df, **k: pm.ridge(f, df, **k).fit(),
    "lasso": lambda f, df, **k: pm.lasso(f, df, **k).fit(),
    "pls": lambda f, df, **k: pm.pls(f, df, **k).fit(),
    "lad": lambda f, df, **k: pm.lad(f, df, 1, 2, **k).fit(),
    "gpfc": lambda f, df, **k: pm.gpfc(f, df, pm.basis.poly(2), 1, **k).fit(),
}


def arrays(n=80, p=6, seed=0, rho=0.5, scales=True):
    """y and X with two directions, correlated errors and unequal scales."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    noise = np.sqrt(1 - rho) * rng.normal(size=(n, p)) + np.sqrt(rho) * rng.normal(size=(n, 1))
    x = np.c_[y, y**2 / 2] @ rng.normal(size=(2, p)) + noise
    return 3 + 2 * y, (x + rng.normal(size=p)) * (rng.uniform(0.5, 3, p) if scales else 1)


def frame(n=80, p=6, seed=0, **options):
    y, x = arrays(n, p, seed, **options)
    return pd.DataFrame(x, columns=[f"x{k + 1}" for k in range(p)]).assign(y=y)


def direct_llf(x, results):
    means = (
        results.mu.to_numpy()
        + results.basis_values.to_numpy() @ (results.gamma @ results.beta).to_numpy().T
    )
    root = np.linalg.cholesky(results.delta.to_numpy())
    white = np.linalg.solve(root, (np.asarray(x) - means).T).T
    density = multivariate_normal(np.zeros(len(root))).logpdf(white).sum()
    return density - len(white) * np.log(root.diagonal()).sum()


def angle(a, b):
    return subspace_angles(*(np.asarray(m, float).reshape(len(m), -1) for m in (a, b))).max()


def close(actual, expected, tolerance=1e-9):
    """Equal relative to the size of the whole quantity."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(
        actual, expected, 0, tolerance * np.nanmax(np.abs(expected), initial=0)
    )


def cube(x):
    """A user's own function, in a module."""
    return x**3
