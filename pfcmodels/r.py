"""A bridge to R through rpy2. Names and values cross as data, never as R source."""

import os
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from .data.adjust import Adjust
from .data.completion import without_completion
from .numerics.checks import Unavailable
from .numerics.record import Array
from .results.base import Results

__all__ = ["from_r", "to_r"]
_MAX_DELTA = 2000
"""`Deltahat` is left out beyond this many predictors."""

_HELPERS = """
{
  flatten <- function(frame) {
    if (is.matrix(frame)) frame <- as.data.frame(unclass(frame), optional = FALSE)
    if (!is.data.frame(frame)) stop("not a data frame")
    pieces <- Map(function(column, name) {
      if (length(dim(column)) != 2) return(stats::setNames(list(column), name))
      inner <- if (is.null(colnames(column))) seq_len(ncol(column)) else colnames(column)
      labels <- paste(name, inner, sep = ".")
      if (ncol(column) == 1 && is.null(colnames(column))) labels <- name
      stats::setNames(lapply(seq_along(labels), function(k) column[, k, drop = TRUE]), labels)
    }, as.list(frame), names(frame))
    rows <- if (.row_names_info(frame) > 0) row.names(frame) else character()
    list(do.call(c, unname(pieces)), rows)
  }
  describe <- function(column) {
    if (inherits(column, "POSIXlt")) column <- as.POSIXct(column)
    if (is.factor(column) && anyNA(levels(column))) {
      levels(column)[is.na(levels(column))] <- "<NA>"
    }
    kind <- if (is.ordered(column)) "ordered" else if (is.factor(column)) "factor"
      else if (inherits(column, "Date")) "date" else if (inherits(column, "POSIXct")) "time"
      else typeof(column)
    values <- if (kind %in% c("character", "list", "complex", "raw")) enc2utf8(as.character(column))
      else as.double(unclass(column))
    list(kind, values, as.double(is.na(column)), enc2utf8(as.character(levels(column))))
  }
  finish <- function(fields) {
    predictors <- function(newdata) {
      wanted <- rownames(as.matrix(fields$coefficients))[-1]
      if (is.data.frame(newdata)) newdata <- list2DF(flatten(newdata)[[1]])
      if (is.null(dim(newdata))) newdata <- t(newdata)
      if (!is.null(colnames(newdata))) {
        absent <- setdiff(wanted, colnames(newdata))
        if (length(absent)) stop("newdata has no column ", absent[1], call. = FALSE)
        newdata <- newdata[, wanted, drop = FALSE]
      }
      if (ncol(newdata) != length(wanted)) stop("newdata needs ", length(wanted), " columns")
      as.matrix(newdata)
    }
    fields$reduce <- function(newdata) {
      sweep(predictors(newdata), 2, fields$centre) %*% fields$weights
    }
    fields$predict <- function(newdata) drop(cbind(1, predictors(newdata)) %*% fields$coefficients)
    method <- function(object, newdata, ...) object$predict(newdata)
    registerS3method("predict", "pfcmodels", method, envir = asNamespace("stats"))
    structure(fields, class = "pfcmodels")
  }
  list(flatten = flatten, describe = describe, finish = finish)
}
"""


@cache
def robjects() -> Any:
    """rpy2's high-level interface, or an error that says what to install."""
    before = os.environ.get("LD_LIBRARY_PATH", "")
    try:
        from rpy2 import robjects
    except Exception as error:  # Without R, rpy2 fails in many ways besides ImportError.
        raise ImportError(
            "pfcmodels.r needs R and rpy2. Install R (on Debian: apt install r-base-dev), then "
            f"pip install rpy2; with R older than 4.5, pip install 'rpy2<3.6'. ({error})"
        ) from error
    finally:
        # rpy2 extends this path, which can make worker processes load another libpython.
        os.environ["LD_LIBRARY_PATH"] = before
    return robjects


@cache
def _helper(name: str) -> Any:
    # In an environment of their own, where no variable of the user's hides a function of R's.
    with robjects().default_converter.context():
        return (
            robjects()
            .r(f"base::local({_HELPERS}, base::new.env(parent = base::baseenv()))")
            .rx2(name)
        )


def from_r(frame: Any) -> pd.DataFrame:
    """An R data frame or matrix as a pandas frame.

    Factors become categories and NA becomes a missing value. A matrix column such as
    `gasoline$NIR` becomes one column for each of its own, named as in R: "NIR.900 nm".

    Parameters
    ----------
    frame : rpy2 data frame or matrix

    Returns
    -------
    DataFrame
    """
    r = robjects()
    with r.default_converter.context():
        if not isinstance(frame, r.rinterface.Sexp) or not {"data.frame", "matrix"} & set(
            r.baseenv["class"](frame)
        ):
            raise TypeError(
                f"from_r needs an R data frame, such as rpy2.robjects.r['iris'], "
                f"not {type(frame).__name__}."
            )
        columns, rows = _helper("flatten")(frame)
        result = pd.DataFrame(
            {k: _column(*_helper("describe")(column)) for k, column in enumerate(columns)}
        )
        result.columns = list(columns.names)
        return result.set_axis(list(rows)) if len(rows) else result


def _column(kind: Any, values: Any, missing: Any, levels: Any) -> Any:
    kind, absent = kind[0], np.array(missing, bool)
    if kind == "character":
        return pd.Series(list(values), dtype=object).mask(absent).infer_objects()
    if kind in ("list", "complex", "raw"):
        raise TypeError(f"from_r cannot convert a column of type {kind}. Drop or convert it in R.")
    numbers = np.where(absent, np.nan, np.array(values, float))
    if kind in ("factor", "ordered"):
        return pd.Categorical.from_codes(
            np.nan_to_num(numbers).astype(int) - 1, list(levels), kind == "ordered"
        )
    if kind in ("date", "time"):
        return pd.to_datetime(numbers, unit="D" if kind == "date" else "s", utc=kind == "time")
    if kind == "logical":
        return pd.array(numbers, "boolean") if absent.any() else numbers.astype(bool)
    return numbers.astype(int) if kind == "integer" and not absent.any() else numbers


def as_r(value: Any) -> Any:
    """Text, a number, a vector or a matrix as the plain R equivalent, with its labels."""
    r = robjects()
    if isinstance(value, str):
        return r.StrVector([value])
    if isinstance(value, bool):
        return r.BoolVector([value])
    array = np.asarray(value, float)
    vector = r.FloatVector(array.ravel(order="F"))
    labels = [r.StrVector(list(map(str, axis))) for axis in getattr(value, "axes", ())]
    if array.ndim == 2:
        return r.baseenv["matrix"](
            vector, *array.shape, dimnames=r.baseenv["list"](*labels) if labels else r.NULL
        )
    return r.baseenv["names<-"](vector, *labels) if labels else vector


def _reduction(results: Results) -> tuple[Array, pd.DataFrame]:
    """The reduction as (x − centre) @ weights, with x the predictors and then any covariates."""
    predictor, directions = results.predictor(), results.directions
    centre, weights = predictor.reduction.mean, directions.to_numpy()
    for step in without_completion(predictor.steps):
        if not isinstance(step, Adjust):
            raise ValueError("to_r needs a fit that is linear in the predictors.")
        centre = np.append(centre, step.centre)
        weights = np.vstack([weights, -step.white @ step.slopes @ weights])
    return centre, pd.DataFrame(weights, results.model.exog_names[1:], directions.columns)


def _has(results: Results, name: str) -> bool:
    try:
        return hasattr(results, name)
    except Unavailable:
        return False


def to_r(results: Results) -> Any:
    """An R list with ldr's field names, where the model has them, and the true estimates.

    `fit$reduce(newdata)` gives the reduction and `predict(fit, newdata)` the linear prediction.
    Both take the predictors as they are named in `params`.

    Parameters
    ----------
    results : Results
        Of any model.

    Returns
    -------
    rpy2 list
        Of R class "pfcmodels".
    """
    if not isinstance(results, Results):
        raise TypeError(
            f"to_r needs fitted results, not {type(results).__name__}. Call fit() first."
        )
    names = {
        "Muhat": "mu",
        "Gammahat": "gamma",
        "Betahat": "beta",
        "evalues": "eigenvalues",
        "loglik": "llf",
        "aic": "aic",
        "bic": "bic",
        "numpar": "nparams",
        "numdir": "ndir",
        "directions": "directions",
        "coefficients": "params",
        "R": "transform",
        "fy": "basis_values",
        "sigma2": "sigma2",
    }
    if len(results.mu) <= _MAX_DELTA:
        names["Deltahat"] = "delta"
    if not (results.model.has_rows and results.model.data.in_memory):
        del names["R"], names["fy"]
    fields = {field: getattr(results, name) for field, name in names.items() if _has(results, name)}
    if "R" in fields:
        fields["R"] = fields["R"]()
    fields["centre"], fields["weights"] = _reduction(results)
    fields["model"] = type(results.model).__name__.removesuffix("Model").lower()
    if structure := getattr(results, "structure", None):
        short = {
            "isotropic": "iso",
            "diagonal": "aniso",
            "unstructured": "unstr",
            "envelope": "unstr2",
        }
        fields["structure"] = short.get(structure, structure)
    r = robjects()
    with r.default_converter.context():
        return _helper("finish")(
            r.ListVector({field: as_r(value) for field, value in fields.items()})
        )
