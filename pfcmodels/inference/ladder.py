"""A model's likelihood at each dimension: information criteria and likelihood ratio tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..numerics.checks import Unavailable
from ..prediction.reductions import LikelihoodFit
from .hypotheses.references import chi_square

_LEVEL = 0.05
"""Of each test in the sequence behind ndir="lrt"."""


class Reference(NamedTuple):
    """Which null distribution a test uses in place of the classical χ²."""

    is_exact: bool = False
    """Whether it is the one for independent rows of equal variance, and not the robust one."""
    permutations: int = 999
    seed: int | None = 0


@dataclass(frozen=True)
class Ladder:
    """One model's fits at dimensions 0 to `most`, each made when it is first needed."""

    estimate: Callable[[int], LikelihoodFit]
    most: int
    n: float
    pvalue: Callable[[Any, float], float] | None = None
    """Of a fit and its likelihood ratio. Without it the reference is the classical χ²."""
    beyond: int = 0
    """How far above `most` the unrestricted model lies."""

    @cached_property
    def _fits(self) -> dict[int, LikelihoodFit]:
        return {}

    def __getitem__(self, ndir: int) -> LikelihoodFit:
        if ndir not in self._fits:
            self._fits[ndir] = self.estimate(ndir)
        if self._fits[ndir].nparams is None:
            raise Unavailable(
                "This fit does not maximise a likelihood, so it has no AIC, BIC or likelihood "
                'ratio test. Give ndir as a number, or use ndir="cv".'
            )
        return self._fits[ndir]

    def row(self, ndir: int) -> tuple[float, ...]:
        """llf, AIC, BIC, and the test of this dimension against the unrestricted model."""
        fit, full = self[ndir], self[self.most + self.beyond]
        statistic = max(2 * (full.llf - fit.llf), 0.0)
        df = (full.nparams or 0) - (fit.nparams or 0)
        pvalue = self.pvalue(fit, statistic) if self.pvalue and df else chi_square(statistic, df)
        criteria = (fit.criterion(name, self.n) for name in ("aic", "bic"))
        return fit.llf, *criteria, statistic, df, pvalue

    def choose(self, name: str) -> int:
        ndirs = range(self.most + 1)
        if name == "lrt":
            return next((d for d in ndirs if not self.row(d)[-1] <= _LEVEL), self.most)
        # No fit beats the full model's likelihood, which bounds the criterion further on.
        ceiling, best, least = self[self.most + self.beyond].llf, 0, np.inf
        for ndir in ndirs:
            value = self[ndir].criterion(name, self.n)
            if value < least:
                best, least = ndir, value
            if value - 2 * (ceiling - self[ndir].llf) >= least:
                break
        return best


def only_robust(
    reference: Reference | None, pvalue: Callable[[Any], float]
) -> Callable[[Any, float], float] | None:
    """A ladder's test, for a model that has no exact one."""
    if reference and reference.is_exact:
        raise Unavailable('This model has no exact test. Use method="calibrated".')
    return reference and (lambda fit, _: pvalue(fit))
