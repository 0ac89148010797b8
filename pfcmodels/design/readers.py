"""The two ways in: a formula with a frame, or `endog` with `exog`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .covariates import Covariates
from .dask.partitions import gathered, is_dask, with_values
from .dask.reading import read_dask_arrays, read_dask_formula
from .formula.names import caller_namespace
from .formula.terms import Terms, expand
from .matrices import Unnamed, as_matrix
from .pipeline import build_sample
from .response import ResponseSource
from .rows import RowOptions, Sample, subset_rows
from .survival import Surv
from .table import Table, as_frame


def read_formula(formula: str, data: Any, options: RowOptions) -> Sample:
    """The sample for a formula, whose other names are the variables of the package's caller."""
    if is_dask(data) and hasattr(data, "columns"):
        return read_dask_formula(formula, data, caller_namespace(), options)
    if (frame := as_frame(data)) is None:
        raise TypeError(
            f"data must be a data frame or a dict of columns, not {type(data).__name__}. "
            "For arrays, use the model's class, as in PFCModel(endog, exog)."
        )
    options = with_values(options)
    table = _subset(Table(frame, copy=True), options)
    covariates = Covariates.read(options.adjust, table)
    reserved = _reserved(options, covariates)
    response, terms = expand(formula, table, caller_namespace(), reserved)
    if covariates:
        for part in response.parts:
            covariates.check_apart_from(part, terms)
    column = partial(_column, data)
    return build_sample(table, response, terms, options, formula, covariates, column)


def read_arrays(endog: Any, exog: Any, options: RowOptions) -> Sample:
    """The sample for a response and an array, sparse matrix, frame or Dask collection."""
    if is_dask(exog):
        return read_dask_arrays(endog, exog, options)
    endog, options = gathered(endog), with_values(options)
    is_vector = getattr(exog, "ndim", 2) == 1
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    frame = as_frame(exog)
    x = as_matrix(exog) if frame is None else frame
    if 0 in x.shape:
        raise ValueError(f"exog has shape {x.shape}. It needs rows and at least one column.")
    table = Table(frame, copy=True, labels=range(x.shape[0]))
    response = ResponseSource.given(endog, table)
    if response.parts[1:] and is_vector and not response.is_censored:
        raise ValueError(
            f"endog has {len(response.parts):,} columns and exog is a vector. Is it exog? For "
            "several responses and one predictor, pass exog as a matrix of one column."
        )
    pandas_like = (own for own in (endog, exog) if isinstance(own, pd.Series | pd.DataFrame | Surv))
    labelled = [own.index for own in pandas_like if own.index is not None]
    if labelled and not labelled[0].equals(labelled[-1]):
        raise ValueError(
            "endog and exog have different indexes. Align them with endog.loc[exog.index], "
            "or pass endog.to_numpy() to match rows by position."
        )
    table.labels = labelled[-1] if labelled else table.labels
    table = _subset(table, options)
    covariates = Covariates.read(options.adjust, table)
    if frame is None:
        if (
            options.missing == "model"
            and sparse.issparse(x)
            and response.parts[1:]
            and np.isfinite(x.data).all()
        ):
            options = replace(options, missing=None)  # Only responses can be missing.
        elif options.missing == "model" and sparse.issparse(x):
            raise ValueError(
                'missing="model" fills the gaps of a dense matrix, and this one is sparse. Pass '
                'exog.toarray(), or missing="drop".'
            )
        predictors = Unnamed(x, options.missing in ("drop", None))
        return build_sample(table, response, predictors, options, None, covariates)
    terms = Terms.every_column(table, _reserved(options, covariates))
    return build_sample(table, response, terms, options, None, covariates, partial(_column, exog))


def _reserved(options: RowOptions, covariates: Covariates | None) -> set[str]:
    """The columns that leave the dot."""
    return {*options.columns, *(covariates.terms.inputs if covariates else ())}


def _column(data: Any, name: str) -> Any:
    """A column with its row labels, or as an array if the frame's library has none."""
    values = Table(as_frame(data)).variable(name)
    return values.set_axis(data.index) if isinstance(data, pd.DataFrame) else values.to_numpy()


def _subset(table: Table, options: RowOptions) -> Table:
    return table if options.subset is None else table.take(subset_rows(options.subset, table.index))
