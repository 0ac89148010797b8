"""The `ndir` option, and the table of dimensions behind its criteria."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..inference.references import chi_square
from ..numerics.checks import check_choice, check_count

CRITERIA = ("aic", "bic", "lrt", "cv")
LEVEL = 0.05
"""Of each test in the sequence behind ndir="lrt"."""


def check_ndir(ndir: Any, most: int, limit: str) -> int | str | None:
    if isinstance(ndir, str):
        check_choice("ndir", ndir, CRITERIA)
    elif ndir is not None:
        ndir = check_count("ndir", ndir, 0)
        if ndir > most:
            raise ValueError(f"ndir={ndir} is above {limit}. Use ndir={most} or less.")
    return ndir


class Ladder:
    """One model's fits at dimensions 0 to `most`, each made when it is first needed."""

    def __init__(
        self,
        fit: Callable[[int], Any],
        most: int,
        n: float,
        pvalue: Callable[[Any, float], float] | None,
        full: int | None = None,
    ) -> None:
        self._fit, self.most, self.n, self._pvalue = fit, most, n, pvalue
        self._full = most if full is None else full
        self._fits: dict[int, Any] = {}

    def __getitem__(self, ndir: int) -> Any:
        if ndir not in self._fits:
            self._fits[ndir] = self._fit(ndir)
        return self._fits[ndir]

    def rows(self, ndirs: Iterable[int]) -> Iterator[tuple[float, ...]]:
        """llf, AIC, BIC, and the test of each dimension against the unrestricted model."""
        for ndir in ndirs:
            fit, full = self._likelihood_fit(ndir), self._likelihood_fit(self._full)
            statistic, df = max(2 * (full.llf - fit.llf), 0.0), full.nparams - fit.nparams
            pvalue = (
                self._pvalue(fit, statistic) if self._pvalue and df else chi_square(statistic, df)
            )
            yield (
                fit.llf,
                fit.criterion("aic", self.n),
                fit.criterion("bic", self.n),
                statistic,
                df,
                pvalue,
            )

    def choose(self, name: str) -> int:
        ndirs = range(self.most + 1)
        if name == "lrt":
            accepted = (d for d, row in enumerate(self.rows(ndirs)) if not row[-1] <= LEVEL)
            return next(accepted, self.most)
        # No fit beats the full model's likelihood, which bounds the criterion further on.
        ceiling, best, least = self._likelihood_fit(self._full).llf, 0, np.inf
        for ndir in ndirs:
            value = self._likelihood_fit(ndir).criterion(name, self.n)
            if value < least:
                best, least = ndir, value
            if value - 2 * (ceiling - self[ndir].llf) >= least:
                break
        return best

    def _likelihood_fit(self, ndir: int) -> Any:
        if self[ndir].nparams is None:
            raise ValueError(
                "This fit does not maximise a likelihood, so it has no AIC, BIC or likelihood "
                'ratio test. Give ndir as a number, or use ndir="cv".'
            )
        return self[ndir]
