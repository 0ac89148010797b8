"""The models that PFC is compared with: OLS, ridge, LASSO and PLS."""

from typing import Any, ClassVar

import numpy as np

from ..design import RowOptions, read_formula
from ..docstrings import documented
from ..fitting.linear.lasso import Lasso
from ..fitting.linear.ols import OLS
from ..fitting.linear.penalised import Penalised
from ..fitting.linear.pls import PLS
from ..fitting.linear.plsda import PLSDA
from ..fitting.linear.ridge import Ridge
from ..numerics.checks import check_count, check_flag, check_number
from ..results.linear import OLSResults, PenalisedResults, PLSResults
from ..selection.folds import Plan
from .base import Model, as_sample
from .plans import CVRule


@documented
class OLSModel(Model, tag="model.ols"):
    """Ordinary least squares with an intercept.

    Parameters
    ----------
    {arrays}
    {preprocess}
    {array rows}
    """

    _has_basis = True

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        preprocess: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        super().__init__(
            as_sample(
                endog, exog, RowOptions(missing, weights, None, freq_weights, groups, adjust)
            ),
            OLS(),
            preprocess=preprocess,
        )

    def fit(self) -> OLSResults:
        """Fit by least squares.

        Returns
        -------
        OLSResults
        """
        return self._fit(OLSResults, self.estimator, Plan())


class _PenalisedModel(Model):
    _kind: ClassVar[type[Penalised]]

    def __init__(
        self,
        endog: Any,
        exog: Any,
        penalty: Any = None,
        standardize: bool = True,
        *,
        preprocess: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        if penalty is not None:
            values = [check_number("penalty", value, 0) for value in np.ravel(penalty).tolist()]
            if not values:
                raise ValueError(
                    "penalty is empty. Give a number, several to choose from, or None."
                )
            penalty = np.unique(values) if np.ndim(penalty) else values[0]
        estimator = self._kind(penalty, check_flag("standardize", standardize))
        super().__init__(
            as_sample(
                endog, exog, RowOptions(missing, weights, None, freq_weights, groups, adjust)
            ),
            estimator,
            preprocess=preprocess,
        )

    @documented
    def fit(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> PenalisedResults:
        """Fit the path and, unless one penalty was given, choose by cross-validation.

        Parameters
        ----------
        {cv}
        {n_jobs}

        Returns
        -------
        PenalisedResults
        """
        return self._fit(PenalisedResults, self.estimator, self.plan(cv, rule, seed, n_jobs))


@documented
class RidgeModel(_PenalisedModel, tag="model.ridge"):
    """Minimise RSS/(2n) + penalty·‖b‖²/2.

    Parameters
    ----------
    {arrays}
    {penalty}
    {preprocess}
    {array rows}
    """

    _kind = Ridge


@documented
class LassoModel(_PenalisedModel, tag="model.lasso"):
    """Minimise RSS/(2n) + penalty·‖b‖₁, exactly.

    Parameters
    ----------
    {arrays}
    {penalty}
    {preprocess}
    {array rows}
    """

    _kind = Lasso


@documented
class PLSModel(Model, tag="model.pls"):
    """Partial least squares, or for a class response PLS discriminant analysis.

    Classes are predicted by LDA on the scores, with probabilities that are calibrated on held-out
    rows. The rule "linear" instead takes the class whose fitted indicator is largest.

    Parameters
    ----------
    {arrays}
    {ncomp}
    {preprocess}
    {array rows}
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        ncomp: Any = None,
        standardize: bool = False,
        *,
        preprocess: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        adjust: Any = None,
        missing: str = "raise",
    ) -> None:
        if ncomp is not None:
            counts = [check_count("ncomp", count) for count in np.ravel(ncomp).tolist()]
            ncomp = np.unique(counts) if np.ndim(ncomp) else counts[0]
        rows = RowOptions(missing, weights, None, freq_weights, groups, adjust)
        sample = as_sample(endog, exog, rows)
        kind = PLSDA if sample.schema.classes else PLS
        estimator = kind(ncomp, check_flag("standardize", standardize))
        super().__init__(sample, estimator, preprocess=preprocess)

    @documented
    def fit(
        self, *, cv: Any = 10, rule: CVRule = "min", seed: int | None = 0, n_jobs: int | None = None
    ) -> PLSResults:
        """Fit and, unless one `ncomp` was given, choose it by cross-validation.

        For classes the choice is by the Brier score, and the folds also calibrate probabilities.

        Parameters
        ----------
        {cv}
        {n_jobs}

        Returns
        -------
        PLSResults
        """
        return self._fit(PLSResults, self.estimator, self.plan(cv, rule, seed, n_jobs))


@documented
def ols(
    formula: str,
    data: Any,
    *,
    preprocess: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> OLSModel:
    """Ordinary least squares, from a formula.

    Parameters
    ----------
    {formula}
    {preprocess}
    {formula rows}

    Returns
    -------
    OLSModel
        Call its `fit` method.

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, chapter 3.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.ols("alcohol ~ hue + proline", pm.datasets.wine()).fit().df_resid
    175
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return OLSModel(sample, None, preprocess=preprocess)


@documented
def ridge(
    formula: str,
    data: Any,
    penalty: Any = None,
    standardize: bool = True,
    *,
    preprocess: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> RidgeModel:
    """Ridge regression, from a formula.

    Parameters
    ----------
    {formula}
    {penalty}
    {preprocess}
    {formula rows}

    Returns
    -------
    RidgeModel
        Call its `fit` method.

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, chapter 3.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.ridge("alcohol ~ .", pm.datasets.wine(), penalty=0.1).fit().penalty
    0.1
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return RidgeModel(sample, None, penalty, standardize, preprocess=preprocess)


@documented
def lasso(
    formula: str,
    data: Any,
    penalty: Any = None,
    standardize: bool = True,
    *,
    preprocess: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> LassoModel:
    """The LASSO, from a formula.

    Parameters
    ----------
    {formula}
    {penalty}
    {preprocess}
    {formula rows}

    Returns
    -------
    LassoModel
        Call its `fit` method.

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, chapter 3.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> list(pm.lasso("alcohol ~ hue + ash + proline", pm.datasets.wine(), 0.3).fit().selected)
    ['proline']
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return LassoModel(sample, None, penalty, standardize, preprocess=preprocess)


@documented
def pls(
    formula: str,
    data: Any,
    ncomp: Any = None,
    standardize: bool = False,
    *,
    preprocess: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    groups: Any = None,
    adjust: Any = None,
    subset: Any = None,
    missing: str | None = None,
) -> PLSModel:
    """Partial least squares, from a formula. For a class response it is PLS-DA: see `PLSModel`.

    Parameters
    ----------
    {formula}
    {ncomp}
    {preprocess}
    {formula rows}

    Returns
    -------
    PLSModel
        Call its `fit` method.

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, chapter 3.

    Examples
    --------
    >>> import pfcmodels as pm
    >>> pm.pls("fat ~ . - water - protein", pm.datasets.tecator(), 5).fit().transform().shape
    (215, 5)
    """
    sample = read_formula(
        formula, data, RowOptions(missing, weights, subset, freq_weights, groups, adjust)
    )
    return PLSModel(sample, None, ncomp, standardize, preprocess=preprocess)
