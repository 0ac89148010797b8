"""Δ = LL′ + Ψ with a few factors, estimated from the residuals of the whole basis."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...data.dataset import Data
from ...numerics.checks import Unavailable, check_count
from ...numerics.covariance import Covariance
from ...numerics.linalg import column_squares, descending_eigh
from ...numerics.moments import Detail, Moments
from ...numerics.record import Array
from ...prediction.reductions import PFCFit
from ...prediction.rules import Rule
from ...selection.compact import residual_rows
from ...selection.training_sets import whole_training
from ...selection.validation import CrossValidation
from ..estimator import Fitted
from .base import Candidate, Tuned, as_candidates
from .likelihood import given_covariance

_LEAST_UNIQUE = 1e-7
"""Ψ is kept above this share of each variance."""

_COUNTS = (0, 1, 2, 3, 5, 8, 12, 18, 27)
"""The numbers of factors to try: each is half as many again as the last."""


class Factors(Tuned):
    nfactors: int | None = None
    name, parameter = "factor", "nfactors"

    def facts(self) -> dict[str, Any]:
        return {"Factors": self.nfactors}

    def check(self, data: Data) -> None:
        super().check(data.require_in_memory('structure="factor"'))

    def row(self) -> dict[str, Any]:
        return super().row() | {"structure": f"factor({self.nfactors})"}

    def solve(self, data: Data, m: Moments, ndir: int) -> PFCFit:
        return _factor_fits(data, ndir, [self.nfactors or 0])[0]

    def linear_rule(self, fitted: Fitted, fit: PFCFit) -> Rule:
        return self.linked_rule(fitted, fit, "linear")

    def candidates(self, cv: CrossValidation, ndirs: Sequence[int]) -> list[list[Candidate]]:
        p, df = cv.data.p, cv.folds.smallest_training - cv.data.f.shape[1] - 1
        # Every training set must keep some residual variation.
        counts = [k for k in _COUNTS if k == 0 or k < min(p, df / 2 + 1)]
        if self.nfactors is not None:
            counts, most = [check_count("nfactors", self.nfactors, 0)], min(p, df) - 1
            if counts[0] > most:
                raise Unavailable(
                    f"nfactors={counts[0]} is more than this data can support. Use {most} or less."
                )
        estimators = [replace(self, nfactors=count) for count in counts]
        fits = (partial(_factor_fits, ndir=ndir, counts=counts) for ndir in ndirs)
        return [
            as_candidates(estimators, cv.predict_basis(own), ndir)
            for own, ndir in zip(fits, ndirs, strict=True)
        ]


def _factor_fits(data: Data, ndir: int, counts: list[int]) -> list[PFCFit]:
    """One fit for each number of factors."""
    m = data.moments(Detail.DIAGONAL)
    training = whole_training(data, data.f)
    rows, residuals = training.x[:, m.varies], residual_rows(training, data.f.shape[1])[:, m.varies]
    floor = _LEAST_UNIQUE * m.active.variances
    variances = np.maximum(column_squares(residuals), floor)
    components = descending_eigh((residuals / variances) @ residuals.T)[1]
    fits = []
    for count in counts:
        delta, converged = _factor_analysis(residuals, variances, floor, components[:, :count])
        fits.append(
            replace(given_covariance(m, min(ndir, m.max_ndir), delta, rows), converged=converged)
        )
    return fits


def _factor_analysis(
    residuals: Array, variances: Array, floor: Array, components: Array
) -> tuple[Covariance, bool]:
    """Alternate the best L for Ψ, by one step of subspace iteration, with the Ψ that L leaves."""
    unique, previous = variances, np.inf
    for _ in range(500):
        loadings = residuals.T @ components
        values, rotation = np.linalg.eigh((loadings.T / unique) @ loadings)
        values, loadings = np.maximum(values, 1.0), loadings @ rotation
        deviance = (np.log(unique) + variances / unique).sum() + (np.log(values) - values + 1).sum()
        delta = Covariance(unique, loadings * np.sqrt(1 - 1 / values))
        if abs(previous - deviance) < 1e-5 * len(unique):
            return delta, True
        unique, previous = np.maximum(variances - column_squares(delta.factor.T), floor), deviance
        components = np.linalg.qr(residuals @ (loadings / unique[:, None]))[0]
    return delta, False
