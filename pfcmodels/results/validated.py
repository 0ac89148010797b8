"""Cross-validation of a whole fit, for the results of every model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..fitting.estimator import Estimator, refit_and_predict
from ..numerics.checks import Unavailable, check_choice
from ..numerics.record import Array
from ..numerics.threads import one_blas_thread, run_tasks
from ..selection.folds import Plan
from ..selection.validation import CrossValidation
from .held_out import HeldOutResults, require_two_classes
from .held_out_kinds import held_out_kind
from .plotted import PlottedResults


class ValidatedResults(PlottedResults):
    """Adds `cross_validate`. The results of every model extend this class."""

    def cross_validate(
        self,
        cv: Any = None,
        *,
        method: str | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> HeldOutResults:
        """Predict each row from the whole fit, made again without it.

        Each fold repeats the preprocessing, the adjustment, the tuning and any automatic choice
        on its training rows alone, with the options of this fit. So the errors are free of the
        optimism in `cv_curve`, and this takes as long as one fit for each fold. Groups and
        copies of a row are held out together, and weights count in the fits and the measures.
        Only the formula's coding, and LAD's slices of the response, stay those of all rows.

        Parameters
        ----------
        cv : int, str, array-like, splitter or (train, test) pairs, optional
            The outer folds, as for `fit`. The default is the fit's own `cv`.
        method : str, optional
            As for `predict`. The default is the rule that each fold's fit chooses.
        seed : int, optional
            For the outer folds, if `cv` is a count.
        n_jobs : int, optional
            joblib's workers, for the outer folds. The results do not depend on it.

        Returns
        -------
        HeldOutResults
            With `predictions`, `metrics`, `summary()` and `plot()`.

        Examples
        --------
        >>> import pfcmodels as pm
        >>> fit = pm.pls("fat ~ . - water - protein", pm.datasets.tecator()).fit()
        >>> fit.cross_validate().predictions.shape
        (215,)
        """
        model, inner = self.model, self._plan
        model.require_unchanged()
        data = model.data.require_in_memory("cross_validate()")
        if method is not None:
            check_choice("method", method, self.methods)
            if method == "linear" and self.classes is not None:
                raise ValueError(
                    "The linear rule gives no probabilities to judge. Leave out method."
                )
        plan = model.plan(cv, inner.rule, seed, n_jobs)
        plan, rows = replace(plan, cv=inner.cv) if cv is None else plan, np.arange(len(data.y))
        if isinstance(plan.cv, int) and isinstance(inner.cv, int) and not self._fit.outliers:
            rows, data = data.untallied()
        outer = CrossValidation(data, plan, is_outer=True)
        require_two_classes(outer, model.endog[rows])
        work = partial(_predicted, self._request, method, outer, inner)
        pieces = []
        for k, own in enumerate(run_tasks(work, range(len(outer.folds)), n_jobs, "folds"), 1):
            if isinstance(own, Unavailable):
                raise Unavailable(
                    f"The fit failed without fold {k} of {len(outer.folds)}, which leaves "
                    f"{outer.folds.train[:, k - 1].sum():,} rows. Use more folds or a simpler "
                    f"model. The cause: {own.named(self._schema.names)}"
                )
            pieces.append(own)
        title, outliers = self._fit.estimator.title, self._fit.outliers
        return held_out_kind(self._response)(
            self._schema, title, model.sample.index[rows], outer, pieces, outliers
        )


def _predicted(
    request: Estimator, method: str | None, outer: CrossValidation, inner: Plan, k: int
) -> Array | Unavailable:
    """Tuning follows the fit's own plan, whatever the outer folds are."""
    plan = inner.within(outer.folds.train[:, k].nonzero()[0])
    with one_blas_thread():
        return refit_and_predict(request, [method], replace(outer.fold(k), plan=plan))[0]
