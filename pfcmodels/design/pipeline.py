"""The steps that every input takes once it is read and expanded: drop rows, learn, encode."""

from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from ..numerics.record import Array, Matrix
from .formula.encoder import Encoder, missing_rows
from .formula.statistics import Weighting
from .missing import usable_rows
from .response import Response
from .rows import RowOptions, Sample, per_row, read_weights
from .schema import Schema
from .table import Table


class Predictors(Protocol):
    """The terms of a formula or a bare matrix, in memory or on Dask workers."""

    def incomplete(self, table: Table, in_use: Array) -> Array | bool:
        """Which rows lack a value. False leaves the search to the first pass of the fit."""

    def gaps(self, table: Table) -> pd.Series:
        """How many values each variable lacks."""

    def encode(self, table: Table, weighting: Weighting) -> tuple[Encoder | None, Matrix]:
        """Learn the coding from the table's rows, which are complete, and apply it."""


def build_sample(
    table: Table,
    response: Response,
    predictors: Predictors,
    options: RowOptions,
    formula: str | None = None,
) -> Sample:
    """The sample of the table's rows that are complete and have a weight."""
    name, weights = response.expression.name, options.weights
    absent, counted = {name: missing_rows([response.expression], table)}, np.ones(len(table), bool)
    if isinstance(weights, str):
        weights = read_weights(table.variable(weights).to_numpy())
    elif weights is not None:
        weights = read_weights(table.in_use(per_row(weights, table.labels, "weights")))
    if weights is not None:
        absent["weights"], counted = np.isnan(weights), weights != 0

    search = partial(predictors.incomplete, table), partial(predictors.gaps, table)
    rows, dropped = usable_rows(counted, absent, *search, options.missing)
    if rows is not None:
        table, weights = table.take(rows), None if weights is None else weights[rows]

    weighting = Weighting(weights, weights)
    y, classes = response.read(table, weighting)
    encoder, x = predictors.encode(table, weighting)
    schema = Schema(name, classes, x.shape[1], encoder, formula, dropped)
    return Sample(schema, x, y, weights, table.labels, table.rows)
