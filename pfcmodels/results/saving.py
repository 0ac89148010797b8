"""Saving results, and letting go of their training rows."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..io.archive import save
from ..numerics.checks import Unavailable
from ..prediction.reductions import Reduction
from .base import Results


class SavedResults(Results):
    """A subclass that computes more from the rows on demand extends `_learn_from_rows`."""

    def save(self, path: str | os.PathLike[str], remove_data: bool = False) -> None:
        """Write a file for `pfcmodels.load`. A failure leaves an existing file as it was.

        Parameters
        ----------
        path : str or path
        remove_data : bool
            Whether to save the results as `remove_data()` would leave them.
        """
        save(self._without_rows() if remove_data else self, path)

    def remove_data(self) -> None:
        """Let go of the training rows, after computing what should outlive them.

        Estimates, standard errors, the summary, every prediction rule and its intervals remain.
        Prediction intervals refit the model once for each fold, so this takes that long.

        No training row can be rebuilt from what is kept. So when p ≥ n, a shrunk Δ keeps only
        its diagonal, and ridge and PLS only the chosen point of their `path`. The inverse rule
        averages the training responses: it keeps them if it is the default rule, and otherwise
        the mean and spread of every four, which changes its predictions slightly. The smooth
        link keeps up to 80 values of the reduction. For T² and Q, principal axes are kept: at most
        one for every five rows, and none that is mostly one row.

        A kernel fit, which `fit_auto` may choose, predicts from training rows and so refuses. An
        additive fit keeps 24 quantiles of each predictor, and refuses if they would give rows away.
        """
        self.__dict__ = self._without_rows().__dict__

    def __getstate__(self) -> dict[str, Any]:
        if self.model.has_rows:
            if not self.model.data.in_memory:
                return self._without_rows().__getstate__()
            self.model.require_unchanged()
        parts = {"model": self.model, "request": self._request, "plan": self._plan}
        return parts | {"fit": self._fit, "nobs": self.nobs, "derived": self._derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        keys = ("model", "request", "fit", "derived", "nobs", "plan")
        Results.__init__(self, *(state[key] for key in keys))

    def _learn_from_rows(self) -> None:
        """Compute all that should outlive the training rows."""
        _ = self._score(), self.rsquared
        self._derived.importance = self.importance.to_numpy()
        self._spreads()
        self._learn_watch()
        for method in self.methods:
            with suppress(Unavailable):
                self.predictor(method)

    def _concealed(self) -> Reduction:
        """The reduction without what could rebuild a training row, or else a refusal."""
        return self._fit.reduction.concealed(self._fitted.data.distinct_rows)

    def _without_rows(self) -> Self:
        if not self.model.has_rows:
            return self
        reduction = self._concealed()
        self._learn_from_rows()
        steps = tuple(own.concealed(self.model.data.distinct_rows) for own in self._fit.steps)
        fit = replace(self._fit, reduction=reduction, steps=steps, held_out=None)
        fit = fit if fit.filled is None else replace(fit, filled=np.empty(0))
        rules = {
            name: rule if name == self.method else rule.summarised()
            for name, rule in self._derived.rules.items()
        }
        derived = replace(self._derived, rules=rules)
        return type(self)(self.model.without_rows(), self._request, fit, derived, self.nobs)
