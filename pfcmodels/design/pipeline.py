"""The steps that every input takes once it is read and expanded: drop rows, learn, encode."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..numerics.record import Matrix
from .covariates import Covariates, with_covariates
from .formula.encoder import Encoder
from .formula.statistics import Weighting
from .matrices import reject_not_finite
from .missing import Searchable, empty_error, usable_rows
from .response import ResponseSource
from .rows import RowOptions, Sample, group_codes
from .schema import Schema
from .table import Table


class Predictors(Searchable, Protocol):
    """The terms of a formula or a bare matrix, in memory or on Dask workers."""

    def encode(self, table: Table, weighting: Weighting) -> tuple[Encoder | None, Matrix]:
        """Learn the coding from the table's rows, and apply it. Gaps stay NaN."""


def build_sample(
    table: Table,
    response: ResponseSource,
    predictors: Predictors,
    options: RowOptions,
    formula: str | None = None,
    covariates: Covariates | None = None,
    read_column: Callable[[str], Any] | None = None,
) -> Sample:
    """The sample of the table's rows that are complete and have a weight."""
    given = options.read(table)
    counted = np.ones(len(table), bool)
    for option in given.keys() - {"groups"}:
        counted &= given[option] != 0
    absent = {option: pd.isna(values) for option, values in given.items()}
    for name, lacking in response.absent(table, options.missing).items():
        absent[name] = absent.get(name, False) | lacking
    keeps_gaps = options.missing == "model"
    parts: list[tuple[Predictors, Table]] = [] if keeps_gaps else [(predictors, table)]
    if covariates:
        parts.append((covariates.terms, covariates.rows_of(table)))
    rows, dropped = usable_rows(counted, absent, parts, options.missing)
    if rows is not None:
        table, given = table.take(rows), {option: own[rows] for option, own in given.items()}

    weights, counts = given.get("weights"), given.get("freq_weights")
    weighting = Weighting.of(weights, counts)
    y, kind, outcomes = response.read(table, weighting)
    if keeps_gaps and (gaps := predictors.gaps(table)).max() == len(table):
        raise empty_error(str(gaps.idxmax()))
    encoder, x = predictors.encode(table, weighting)
    width, adjusted = x.shape[1], None
    if covariates:
        adjusted, columns = covariates.terms.encode(covariates.rows_of(table), weighting)
        x = with_covariates(x, columns)
    schema = Schema.of(kind, width, encoder, formula, dropped, adjusted, options.named)
    if keeps_gaps:
        reject_not_finite(np.where(cells := np.isnan(x), 0, x), schema)
        schema = replace(schema, missing_cells=int(cells.sum()))
    if covariates and (repeated := schema.param_names.duplicated()).any():
        raise ValueError(
            f"{schema.param_names[repeated][0]!r} is both a predictor and a covariate. "
            "Remove it from one, or rename it."
        )
    groups = group_codes(given["groups"]) if "groups" in given else None
    return Sample(
        schema, x, y, weights, table.labels, table.rows, None, counts, groups, read_column, outcomes
    )
