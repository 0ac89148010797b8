"""The two ways in: a formula with a frame, or `endog` with `exog`."""

from typing import Any

import pandas as pd

from .dask.partitions import gathered, is_dask, with_values
from .dask.reading import read_dask_arrays, read_dask_formula
from .formula.names import caller_namespace
from .formula.terms import Terms, expand
from .matrices import Unnamed, as_matrix
from .pipeline import build_sample
from .response import Response, as_response
from .rows import RowOptions, Sample, subset_rows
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
    response, as_classes, terms = expand(formula, table, caller_namespace(), options.columns)
    return build_sample(table, Response(response, as_classes), terms, options, formula)


def read_arrays(endog: Any, exog: Any, options: RowOptions) -> Sample:
    """The sample for a response and an array, sparse matrix, frame or Dask collection."""
    if is_dask(exog):
        return read_dask_arrays(endog, exog, options)
    endog, options = gathered(endog), with_values(options)
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    frame = as_frame(exog)
    x = as_matrix(exog) if frame is None else frame
    if 0 in x.shape:
        raise ValueError(f"exog has shape {x.shape}. It needs rows and at least one column.")
    table = Table(frame, copy=True, labels=range(x.shape[0]))
    response = Response.given(as_response(endog), table)
    labelled = [own.index for own in (endog, exog) if isinstance(own, pd.Series | pd.DataFrame)]
    if labelled and not labelled[0].equals(labelled[-1]):
        raise ValueError(
            "endog and exog have different indexes. Align them with endog.loc[exog.index], "
            "or pass endog.to_numpy() to match rows by position."
        )
    table.labels = labelled[-1] if labelled else table.labels
    table = _subset(table, options)
    if frame is None:
        return build_sample(table, response, Unnamed(x, options.missing == "drop"), options)
    return build_sample(table, response, Terms.every_column(table, options.columns), options)


def _subset(table: Table, options: RowOptions) -> Table:
    return table if options.subset is None else table.take(subset_rows(options.subset, table.index))
