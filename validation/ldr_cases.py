"""Agreement with ldr, after converting its divisor n − 1 to the maximum likelihood n."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import pfcmodels as pm
from pfcmodels.fitting.groups import group_objective
from pfcmodels.fitting.pfc.envelope import envelope_objective
from pfcmodels.numerics.covariance import LOG_2PI, maximum
from pfcmodels.numerics.moments import Detail

from . import data
from .checks import CLOSED_FORM, ITERATIVE, Case, Check, agree, no_lower, same_span

Ask = Callable[..., Any]
SHORT = {"isotropic": "iso", "diagonal": "aniso", "unstructured": "unstr", "envelope": "unstr2"}
BASES = {
    "linear": None,
    "poly": pm.basis.poly(3),
    "spline": pm.basis.spline(4),
    "fourier": pm.basis.fourier(1),
    "slices": pm.basis.slices(3),
    "piecewise": pm.basis.piecewise(1, 2),
    "classes": None,
}


def shift(n: int, p: int) -> float:
    """What ldr's divisor takes off a log-likelihood."""
    return n * p / 2 * np.log(n / (n - 1))


def fitted(
    structure: str, shape: tuple[int, int], basis: str, ndir: int, seed: int = 0
) -> tuple[Any, dict]:
    """Our fit, and the arguments that ask ldr for the same one."""
    y, x = data.regression(*shape, seed)
    codes = np.digitize(y, [8, 12])
    res = pm.PFCModel(
        pd.Categorical(codes) if basis == "classes" else y, x, BASES[basis], ndir, structure
    ).fit()
    return res, {
        "x": x,
        "y": y,
        "f": res.basis_values.to_numpy(),
        "ndir": ndir,
        "structure": SHORT[structure],
    }


def pfc(ask: Ask, structure: str, shape: tuple[int, int], basis: str, ndir: int) -> Iterator[Check]:
    res, question = fitted(structure, shape, basis, ndir)
    theirs, (n, p) = ask("ldr_pfc", **question), shape
    c, is_diagonal = n / (n - 1), structure == "diagonal"
    tolerance = ITERATIVE if is_diagonal and ndir < res.beta.shape[1] else CLOSED_FORM
    lost = 0 if is_diagonal else shift(n, p)
    yield agree("mu", res.mu, theirs["Muhat"])
    yield same_span("subspace", res.gamma, theirs["Gammahat"], tolerance)
    if not is_diagonal:  # ldr's is wrong: see ldr_errors.
        yield agree(
            "Gamma beta",
            res.gamma @ res.beta,
            theirs["Gammahat"] @ np.atleast_2d(theirs["Betahat"]),
        )
    yield agree("Delta", res.delta, theirs["Deltahat"] / (1 if is_diagonal else c), tolerance)
    yield agree(
        "eigenvalues",
        res.eigenvalues,
        theirs["evalues"] / (1 if structure == "unstructured" else c),
        tolerance,
    )
    yield agree("llf", res.llf, theirs["loglik"] + lost, tolerance)
    yield agree("nparams", res.nparams, theirs["numpar"])
    yield agree("AIC", res.aic, theirs["aic"] - 2 * lost, tolerance)
    yield agree("BIC", res.bic, theirs["bic"] - 2 * lost, tolerance)
    yield same_span("reduction", res.transform(), theirs["R"] - theirs["R"].mean(axis=0), tolerance)


def tests(ask: Ask, structure: str) -> Iterator[Check]:
    res, question = fitted(structure, data.SHAPES["n>p"], "poly", 3)
    # The first row of ldr's diagonal test is wrong: see ldr_errors.
    rows = slice(int(structure == "diagonal"), 3)
    ours, theirs = res.dimension_test("chisq")[rows], ask("ldr_dimension_test", **question)
    yield agree(
        "dimension LR",
        ours["statistic"],
        theirs["Stat"][rows],
        ITERATIVE if rows.start else CLOSED_FORM,
    )
    yield agree("dimension df", ours["df"], theirs["df"][rows])
    if structure == "isotropic":
        null = question.pop("structure")
        theirs = ask("ldr_structure_test", null=null, wider="unstr", **question)
        ours = res.structure_test("chisq").loc["isotropic", "unstructured"]
        yield agree("structure LR", ours["statistic"], theirs["Stat"])
        yield agree("structure df", ours["df"], theirs["df"])


def screen(ask: Ask, shape: tuple[int, int]) -> Iterator[Check]:
    """ldr rounds to five decimals, so ours are rounded alike."""
    res, question = fitted("isotropic", shape, "poly", 1)
    theirs, ours = (
        ask("ldr_screen", x=question["x"], f=question["f"]),
        res.screen(method="exact").round(5),
    )
    yield agree("F", ours["statistic"], theirs["statistic"])
    yield agree("p-value", ours["pvalue"], theirs["pvalue"])


def _value(objective: Any, gamma: np.ndarray) -> float:
    return objective.value(gamma.reshape(1, len(gamma), -1))[0]


def envelope(ask: Ask, shape: tuple[int, int], basis: str, ndir: int, seed: int) -> Iterator[Check]:
    res, question = fitted("envelope", shape, basis, ndir, seed)
    theirs = ask("ldr_pfc", **question)
    objective, root = envelope_objective(res.model.data.moments(Detail.ROOT))
    at_theirs = maximum(
        *shape, np.log(root.diagonal() ** 2).sum() + _value(objective, theirs["Gammahat"])
    )
    # ldr rounds Γ and its complement Γ₀ separately, so each half of the objective takes its own.
    inside, outside = (theirs[name].reshape(shape[1], -1) for name in ("Gammahat", "Gammahat0"))
    halves = (
        inside.T @ objective.matrices[0] @ inside,
        outside.T @ np.linalg.solve(objective.matrices[1], outside),
    )
    rounded = maximum(*shape, sum(np.linalg.slogdet(half)[1] for half in halves))
    yield agree("llf at ldr's Gamma", rounded, theirs["loglik"] + shift(*shape), ITERATIVE)
    yield agree(
        "llf is the density",
        res.llf,
        data.pfc_density(question["x"], question["f"], res.gamma @ res.beta, res.delta),
    )
    yield no_lower("maximum", res.llf, at_theirs)
    yield agree("nparams", res.nparams, theirs["numpar"])


def _group_llf(res: Any, with_means: bool, gamma: np.ndarray) -> float:
    objective, root = group_objective(res._reduction.groups, with_means)
    return maximum(
        res.nobs, len(root), np.log(root.diagonal() ** 2).sum() + _value(objective, root @ gamma)
    )


def lad(ask: Ask, n: int, p: int, count: int, ndir: int) -> Iterator[Check]:
    codes, x = data.groups(n, p, count)
    res, theirs = (
        pm.LADModel(pd.Categorical(codes), x, ndir).fit(),
        ask("ldr_lad", x=x, groups=codes, ndir=ndir, nslices=count),
    )
    sizes, at_theirs = res.counts.to_numpy(), _group_llf(res, True, theirs["Gammahat"])
    lost = shift(n, p - ndir) + sum(shift(size, ndir) for size in sizes)
    yield agree("llf at ldr's Gamma", at_theirs, theirs["loglik"] + lost, ITERATIVE)
    yield agree("llf is the density", res.llf, data.lad_density(x, codes, res.gamma.to_numpy()))
    yield no_lower("maximum", res.llf, at_theirs)
    yield agree("nparams", res.nparams, theirs["numpar"])


def core(ask: Ask, n: int, p: int, count: int, ndir: int) -> Iterator[Check]:
    codes, x = data.groups(n, p, count)
    covariances = [np.cov(x[codes == code].T) for code in np.unique(codes)]
    res = pm.COREModel.from_covariances(covariances, np.bincount(codes)[1:], ndir).fit()
    theirs = ask("ldr_core", x=x, groups=codes, ndir=ndir)
    at_theirs = _group_llf(res, False, theirs["Gammahat"])
    yield agree(
        "llf at ldr's Gamma", at_theirs, theirs["loglik"] - n * p / 2 * (1 + LOG_2PI), ITERATIVE
    )
    yield no_lower("maximum", res.llf, at_theirs)
    yield agree("nparams", res.nparams, theirs["numpar"])


def _pfc_cases() -> Iterator[Case]:
    widths = {
        "linear": 1,
        "poly": 3,
        "spline": 4,
        "fourier": 2,
        "slices": 2,
        "piecewise": 2,
        "classes": 2,
    }
    for structure in ("isotropic", "diagonal", "unstructured"):
        for size, shape in data.SHAPES.items():
            if structure == "unstructured" and size != "n>p":
                continue
            for basis in BASES if size == "n>p" else ("linear", "poly", "classes"):
                for ndir in range(1, widths[basis] + 1):
                    yield Case(
                        "ldr",
                        f"pfc {structure} {size} {basis} d={ndir}",
                        pfc,
                        (structure, shape, basis, ndir),
                    )
        yield Case("ldr", f"tests {structure}", tests, (structure,))


CASES = [
    *_pfc_cases(),
    *(Case("ldr", f"screen {size}", screen, (shape,)) for size, shape in data.SHAPES.items()),
    *(
        Case("ldr", f"envelope p={p} {basis} d={ndir}", envelope, ((80, p), basis, ndir, p))
        for p in (5, 12)
        for basis, ndir in (("linear", 1), ("poly", 1), ("poly", 2), ("classes", 2))
    ),
    *(
        Case("ldr", f"{function.__name__} p={p} d={ndir}", function, (n, p, count, ndir))
        for function in (lad, core)
        for n, p, count in ((90, 5, 3), (160, 12, 4))
        for ndir in (1, 2, 3)
    ),
]
