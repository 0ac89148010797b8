"""Descriptions of the arguments that several public functions share, written once."""

import re
import textwrap
from typing import TypeVar

F = TypeVar("F")
_ROWS = """weights : str or array-like, optional
    Relative sampling weights: their scale changes nothing, and inference is by the sandwich. Like
    the next two, a column's name or a value for each row. A Series is matched by its index.
freq_weights : str or array-like, optional
    Counts: 2 equals the row twice.
groups : str or array-like, optional
    A label that rows which are not independent share, such as their subject. Folds, standard
    errors, tests, the bootstrap and intervals all keep a group together.
adjust : str, list of str or array-like, optional
    Covariates, as a formula's right side, column names or values. They are in the model and the
    prediction, and are never penalised, screened or reduced."""
_SHARED = {
    "arrays": """endog : array-like
    The response: numbers; class labels (text, bool or category), whose order counts if the
    category has one; a column for each of several numbers; or `Surv` for censored times.
exog : array-like, data frame, sparse matrix or Dask collection
    The n × p predictors, with no constant. An array is not copied.""",
    "formula": """formula : str
    In R's style, such as "y ~ . - id". The left side may be cbind(a, b) or Surv(time, event).
data : data frame or dict of columns
    pandas, Polars, Arrow or Dask.""",
    "array rows": f"""{_ROWS}
missing : {{"raise", "drop", "model"}}
    What to do with missing values. With "model", PFC fits and predicts from the observed cells.""",
    "formula rows": f"""{_ROWS}
subset : array-like, optional
    A boolean mask, or row labels.
missing : {{"drop", "raise", "model"}}, optional
    What to do with missing values. With "model", PFC fits and predicts from the observed cells.
    By default incomplete rows are dropped, unless they are over half, which is an error. A row
    that has some of several responses is kept, unless "drop" is given.""",
    "basis": """basis : Basis, callable or array, optional
    f(y): from `pfcmodels.basis`, a function of y, or an n × r array. The default is y − ȳ, an
    indicator for each class, the number of an ordered level, or a censored time's normal score.
ndir : int or {"aic", "bic", "lrt", "cv"}, optional
    The dimension d of the reduction, or how to choose it. The default is min(r, p).""",
    "structure": """\
structure : {"auto", "isotropic", "diagonal", "unstructured", "envelope", "shrunk", "factor"}
    The form of Δ. "auto" takes the simplest that the data support: isotropic, diagonal,
    unstructured if the rows suffice, or else shrunk. "isotropic" is the paper's model.
    "unstructured" and "envelope" need p ≤ n − r − 1.""",
    "features": """features : {"linear", "additive", "kernel"}, optional
    What is reduced: the predictors, a learned curve in each, or those and their interactions.
    Nonlinear features have a shrunk Δ. By default `fit` is linear and `fit_auto` decides.
preprocess : step or sequence of steps, optional
    From `pfcmodels.spectra`, applied in order. By default `fit` has none, and `fit_auto` tries
    the usual ones in its kernel fits if the predictors look like a spectrum.""",
    "preprocess": """preprocess : step or sequence of steps, optional
    From `pfcmodels.spectra`, applied in order and learned again in each fold. Coefficients are
    those of the prepared columns. It cannot be combined with `adjust`.""",
    "robust": """robust : bool, optional
    Whether to give no weight to rows with gross errors in the predictors or the response. The
    results list them in `outliers`. By default only `fit_auto` does, when the data call for it.""",
    "family": """family : str or mapping, optional
    "bernoulli", "poisson" or "normal" for all predictors, or a mapping from predictor to family.
    Predictors without one are Bernoulli if they hold only 0 and 1, and otherwise normal. "ising"
    is the quadratic exponential model for dependent binary predictors.""",
    "group ndir": """ndir : int or {"aic", "bic", "lrt", "cv"}, optional
    The dimension, or how to choose it. The default is one less than the number of groups, or p
    if that is smaller.""",
    "slices": """slices : int, optional
    For a numeric response: how many slices to cut it into. The default is 5, or fewer if the
    slices would be too small for their covariances.""",
    "penalty": """penalty : float or sequence, optional
    One penalty, or several to choose from by CV. By default a grid is made, and extended while
    the CV error is least at one of its ends.
standardize : bool
    Whether the penalty is on the slopes of predictors scaled to variance 1 (divisor n).
    `params` is always in the data's units.""",
    "ncomp": """ncomp : int or sequence, optional
    The number of components, or several to choose from by CV. By default as many are tried as
    lower the CV error.
standardize : bool
    Whether to scale the predictors to variance 1 first.""",
    "cv": """cv : int, str, array-like, splitter or (train, test) pairs
    A fold count, "loo", a fold label for each row or the name of a column of them, or a
    scikit-learn splitter, which is given the model's `groups`.
rule : {"min", "1se"}
    The least CV error, or the simplest fit within one standard error of it.
seed : int, optional
    For folds, permutations and random starts.""",
    "hypotheses": """r_matrix : str, array or tuple
    As in statsmodels: text such as "x1 = x2, x3 = 0", a matrix R for R·params = 0, or (R, q) for
    R·params = q.""",
    "n_jobs": """n_jobs : int, optional
    Threads for the folds. The default is joblib's `parallel_config`, or else every core.""",
}


def documented(target: F) -> F:
    """Replace each line of the docstring that reads {name} with that shared description."""

    def fill(line: re.Match[str]) -> str:
        return textwrap.indent(_SHARED[line[2]], line[1])

    target.__doc__ = re.sub(r"(?m)^( *)\{([a-z_ ]+)\}$", fill, target.__doc__ or "")
    return target
