"""Estimators that fit a reduction of a given dimension, and the one choice of that dimension."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ..data.bases import Basis
from ..data.dataset import Data
from ..inference.ladder import Ladder, Reference
from ..numerics.checks import Unavailable, check_choice, check_count
from ..numerics.linalg import leading_signs
from ..numerics.record import Array
from ..prediction.links import HeldOut, smooth_on
from ..prediction.reductions import BasisFit, LikelihoodFit
from ..prediction.rules import Rule, least_squares_rule
from ..selection.curves import Tuning
from ..selection.folds import Plan
from ..selection.validation import CrossValidation, Fold
from .estimator import Estimator, Fit, Fitted

BY_LIKELIHOOD = ("aic", "bic", "lrt")
CRITERIA = (*BY_LIKELIHOOD, "cv")


class Reducer(Estimator):
    ndir: int | str | None = None
    methods = ("inverse", "linear", "smooth")

    def estimate(self, data: Data, ndir: int) -> LikelihoodFit:
        """The fit at one dimension, or at a lower one if a resample cannot support it."""
        raise NotImplementedError

    def most(self, data: Data) -> int:
        return min(data.f.shape[1], data.p)

    def check_ndir(self, most: int) -> None:
        if isinstance(self.ndir, str):
            check_choice("ndir", self.ndir, CRITERIA)
        elif self.ndir is not None and check_count("ndir", self.ndir, 0) > most:
            raise Unavailable(
                f"ndir={self.ndir} is above {most}, the lesser of the number of predictors and "
                f"of basis columns, if there is a basis. Use ndir={most} or less."
            )

    def dimensions(self, data: Data) -> range:
        """Those that ndir="cv" tries."""
        return range(1, self.most(data) + 1)

    def default_ndir(self, data: Data) -> int:
        return self.most(data)

    def ladder(self, data: Data, reference: Reference | None) -> Ladder:
        """The fits by dimension. Without `reference`, its tests are the classical χ²."""
        raise Unavailable(
            "This fit has no likelihood ratio test of dimension. Test with a basis of y and "
            'structure="diagonal" or "unstructured", or choose by ndir="cv".'
        )

    def fit(self, data: Data, plan: Plan) -> Fitted:
        ndirs: Sequence[int]
        if self.ndir == "cv":
            ndirs = self.dimensions(data.require_in_memory('ndir="cv"'))
        elif isinstance(self.ndir, str):
            ndirs = [self.ladder(data, Reference()).choose(self.ndir)]
        else:
            ndirs = [self.default_ndir(data) if self.ndir is None else int(self.ndir)]
        return self.tune(CrossValidation(data, plan), ndirs)

    def tune(self, cv: CrossValidation, ndirs: Sequence[int]) -> Fitted:
        """The fit at the best of these dimensions, with anything else that it tunes."""

        def losses(fold: Fold) -> Array:
            fits = (self.at(ndir, fold.training, fold.plan) for ndir in ndirs)
            return cv.loss(
                np.array([own.predictor()(fold.x) for own in fits]), fold.test, whole=True
            )

        curve = cv.curve("ndir", ndirs, cv.map(losses)) if self.ndir == "cv" else None
        return self.at(ndirs[curve.index if curve else 0], cv.data, cv.plan, curve)

    def at(
        self,
        ndir: int,
        data: Data,
        plan: Plan,
        tuning: Tuning | None = None,
        held_out: HeldOut | None = None,
    ) -> Fitted:
        """The fit at this dimension, with every other setting as it stands."""
        reduction, method = self.estimate(data, ndir), self.default_method(data)
        fit = Fit(replace(self, ndir=ndir), reduction, method, data.steps, tuning, held_out)
        return Fitted(self.finish(fit, data), data, plan)

    def default_method(self, data: Data) -> str:
        return self.methods[0]

    def activity(self, data: Data, fit: LikelihoodFit) -> Array:
        """Per predictor: whether it has a part in the fit, or the probability that it does."""
        return fit.kept

    def redraw(self, ndir: int, data: Data) -> tuple[Array, Array, Array]:
        """What the bootstrap keeps of a fit to a resample."""
        fit = self.estimate(data, ndir)
        return fit.gamma, fit.directions, self.activity(data, fit)

    def finish(self, fit: Fit, data: Data) -> Fit:
        return fit

    def rule(self, fitted: Fitted, method: str) -> Rule:
        """The linear and smooth rules, as regressions on the training scores."""
        is_smooth = method == "smooth" and fitted.fit.reduction.ndir
        return (smooth_on if is_smooth else least_squares_rule)(fitted.scores, fitted.data)


class BasisReducer(Reducer):
    """One that regresses the predictors on a basis of the response."""

    def finish(self, fit: Fit, data: Data) -> Fit:
        """Put β in the user's coordinates, with the largest entry of each row positive."""
        reduction, triangle = cast(BasisFit, fit.reduction), data.triangle
        if np.count_nonzero(triangle) == len(triangle):
            beta = reduction.beta / triangle.diagonal()
        else:
            beta = np.linalg.solve(triangle, reduction.beta.T).T
        signs = leading_signs(beta)
        names = data.response.basis_names(cast(Basis, data.basis), data.y)
        return replace(
            fit,
            reduction=reduction.oriented(signs) if (signs < 0).any() else reduction,
            beta=beta * signs[:, None],
            basis_names=tuple(names or (f"f{k + 1}" for k in range(len(triangle)))),
        )
