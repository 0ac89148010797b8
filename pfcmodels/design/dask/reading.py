"""A Dask array or frame to a sample.

The response, the weights and the row labels come to this process and take the usual pipeline.
The predictors stay on the workers, which report their gaps and an example of each factor level.
"""

import ast
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ...numerics.checks import needs_memory
from ...numerics.record import Array
from ..formula.coding import fitted_values, has_levels, is_predictable
from ..formula.encoder import Encoder, missing_rows
from ..formula.expressions import Expression
from ..formula.freezing import LearnsError
from ..formula.statistics import Weighting
from ..formula.terms import ROW_NUMBERS, Terms, expand
from ..matrices import Unnamed, as_matrix, reject_not_finite
from ..pipeline import build_sample
from ..response import ResponseSource
from ..rows import RowOptions, Sample, row_order
from ..table import Table
from .partitions import (
    DaskRows,
    compute_each,
    gathered,
    require_fixed_order,
    row_blocks,
    with_values,
)


def read_dask_formula(
    formula: str, frame: Any, namespace: Mapping[str, Any], options: RowOptions
) -> Sample:
    options, example = _in_memory(options), _example(frame)
    response, terms = expand(formula, example, namespace, options.columns)
    frame = frame.assign(**example.outside) if example.outside else frame
    source = _Frame(frame, [*response.variables, *options.columns])
    if None in options.named.values():
        require_fixed_order(frame, source.table.index)
    return _frame_sample(source, response, terms, options, formula)


def read_dask_arrays(endog: Any, exog: Any, options: RowOptions) -> Sample:
    options, endog = _in_memory(options), gathered(endog)
    if hasattr(exog, "columns"):
        source = _Frame(exog, options.columns)
        require_fixed_order(exog, source.table.index)
        if isinstance(endog, pd.Series | pd.DataFrame):
            endog = endog.take(row_order(endog.index, source.table.index, "endog"))
        response = ResponseSource.given(endog, source.table)
        terms = Terms.every_column(_example(exog), options.columns)
        return _frame_sample(source, response, terms, options, None)
    require_fixed_order(exog)
    blocks = row_blocks(exog)
    table = Table(None, labels=range(blocks.shape[0]))
    response = ResponseSource.given(endog, table)

    def sample(search: bool) -> Sample:
        parts, starts = list(blocks.to_delayed().ravel()), np.cumsum([0, *blocks.chunks[0]])
        x = DaskRows(exog, parts, starts, _block, blocks.shape, partial(_searched, sample))
        return build_sample(table, response, Unnamed(x, search), options)

    return sample(False)


def _frame_sample(
    source: "_Frame",
    response: ResponseSource,
    terms: Terms,
    options: RowOptions,
    formula: str | None,
) -> Sample:
    def sample(search: bool) -> Sample:
        predictors = _RemoteTerms(terms, source, search, partial(_searched, sample))
        return build_sample(
            source.table, response, predictors, options, formula, None, source.column
        )

    return sample(False)


def _searched(build: Callable[[bool], Sample]) -> Sample:
    sample = build(True)
    sample.x.map(partial(reject_not_finite, schema=sample.schema))
    return sample


def _in_memory(options: RowOptions) -> RowOptions:
    if options.subset is not None:
        raise ValueError("`subset` does not run on Dask collections. Filter the frame instead.")
    if options.adjust is not None:
        raise needs_memory("`adjust`")
    if options.missing == "model":
        raise needs_memory('missing="model"')
    return with_values(options)


def _block(number: int, block: Any, rows: Array | None) -> Any:
    return as_matrix(block) if rows is None else as_matrix(block)[rows]


def _example(frame: Any) -> Table:
    """Enough rows to tell numbers from labels: none, if the dtypes and names already do."""
    empty = {k: pd.Series(dtype=dtype) for k, dtype in enumerate(frame.dtypes)}
    rows = pd.DataFrame(empty).set_axis(frame.columns, axis=1)
    if any(dtype.kind not in "iufb" for dtype in frame.dtypes) or ROW_NUMBERS & set(frame.columns):
        heads = (
            part.map_partitions(pd.DataFrame.head, 1009).compute() for part in frame.partitions
        )
        rows = next(filter(len, heads), rows)
    table = Table(rows)
    table.lazy = frame
    return table


class _Frame:
    """A Dask frame, with its row labels and the `local` columns in a table in this process."""

    def __init__(self, frame: Any, local: Sequence[str]) -> None:
        self.frame, self.local = frame, [label for label in frame.columns if str(label) in local]
        work = partial(_local_columns, labels=self.local)
        found = compute_each(work, [(part,) for part in self._parts(())])
        pieces, self._fingerprints = zip(*found, strict=True)
        self._starts = np.cumsum([0, *map(len, pieces)])
        self.table = Table(_joined(pieces))

    def column(self, name: str) -> pd.Series:
        """Another column, in this process."""
        table = _Frame(self.frame, [name]).table
        require_fixed_order(self.frame, table.index)
        return table.variable(name).set_axis(table.index)

    def tables(self, names: Collection[str] | None, complete: Callable[[], Sample]) -> DaskRows:
        """The partitions as tables with these columns, or with all."""
        read = partial(_table, self.local, self._fingerprints)
        shape = (len(self.table), len(self.frame.columns))
        return DaskRows(self.frame, self._parts(names), self._starts, read, shape, complete)

    def _parts(self, names: Collection[str] | None) -> list[Any]:
        import dask

        frame = self.frame
        if names is not None:
            wanted = [own for own in frame.columns if str(own) in names or own in self.local]
            frame = frame[wanted or list(frame.columns[:1])]
        # Tuning would merge the partitions of a narrow read, which must match the wide ones.
        with dask.config.set({"optimization.tune.active": False}):
            parts = frame.to_delayed()
            return parts if len(parts) == self.frame.npartitions else self.frame.to_delayed()


def _local_columns(part: pd.DataFrame, labels: list[Any]) -> tuple[pd.DataFrame, int]:
    """The columns, and a number that changes with their order, so that x stays with its y."""
    hashes = pd.util.hash_pandas_object(part[labels] if labels else part.index)
    return part[labels].copy(), zlib.crc32(hashes.to_numpy().tobytes())


def _table(
    local: list[Any], fingerprints: Sequence[int], number: int, part: Any, rows: Array | None
) -> Table:
    if _local_columns(part, local)[1] != fingerprints[number]:
        raise ValueError(
            "The Dask frame gave other rows, or another order, when it was computed again. "
            "Call .persist() on it, or write it to Parquet and read that."
        )
    return Table(part) if rows is None else Table(part).take(rows)


class _RemoteTerms:
    """The predictors of `pipeline.build_sample`, for a Dask frame.

    Unless `search` is set, plain numeric columns are not read, and are taken to be complete.
    """

    def __init__(
        self, terms: Terms, source: _Frame, search: bool, complete: Callable[[], Sample]
    ) -> None:
        self.terms, self.search, self.wide = terms, search, source.tables(None, complete)
        self.inputs = terms.expression_inputs
        self.narrow = source.tables(self.inputs, complete) if self.inputs else None
        self.examples = pd.DataFrame()

    def incomplete(self, table: Table, in_use: Array) -> Array | bool:
        tables = self.wide if self.search else self.narrow
        if tables is None:
            return False
        found = tables.map(partial(_survey, self.terms, self.inputs, self.search), in_use)
        self.examples = _joined([examples for _, examples in found])
        return np.concatenate([incomplete for incomplete, _ in found])

    def gaps(self, table: Table) -> pd.Series:
        return pd.concat(self.wide.map(self.terms.gaps)).groupby(level=0, sort=False).sum()

    def encode(self, table: Table, weighting: Weighting) -> tuple[Encoder, DaskRows]:
        encoder, read = self.terms.learn(Table(self.examples), None, len(table))[0], self.wide.read
        shape = (len(table), len(encoder.names))
        x = replace(self.wide, read=lambda *part: encoder.matrix(read(*part)), shape=shape)
        return encoder, x if table.rows is None else x[table.rows]


def _survey(
    terms: Terms, inputs: Collection[str], search: bool, table: Table, in_use: Array
) -> tuple[Array, pd.DataFrame]:
    """A partition's incomplete rows, and some of its other rows that show every level."""
    expressions = list(terms.expressions.values())
    incomplete = terms.incomplete(table, in_use) if search else missing_rows(expressions, table)
    rows = np.flatnonzero(in_use & ~incomplete)
    table, shown = table.take(rows), np.arange(len(rows)) < 20
    for name, expression in terms.expressions.items() if len(rows) else ():
        try:
            frozen, values = fitted_values(expression, table, None)
        except LearnsError:
            frozen = None
        if frozen is None or not is_predictable(frozen, table, values):
            raise needs_memory(f"{name!r}, which is computed from all rows,")
        keys = [expression.evaluate(table, code) for code in _lookup_keys(expression)]
        for own in keys + [values] * has_levels(values, terms.codings[name]):
            shown |= ~own.duplicated().to_numpy()
    return incomplete, table.frame.iloc[
        rows[shown], sorted(map(table.positions.__getitem__, inputs))
    ]


def _lookup_keys(expression: Expression) -> Iterator[str]:
    """The code of g in each g.map(lookup), whose fitted entries are kept like levels."""
    for node in ast.walk(ast.parse(expression.code)):
        match node:
            case ast.Call(ast.Attribute(keys, "map"), [ast.Name(name)]):
                if isinstance(expression.constants.get(name), dict | pd.Series):
                    yield ast.unparse(keys)


def _joined(pieces: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of all partitions, which may each know only their own categories."""
    pieces = [own for own in pieces if len(own)] or pieces[:1]
    joined = pd.concat(pieces)
    for label, dtype in pieces[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and joined[label].dtype != dtype:
            own = [piece[label] for piece in pieces]
            joined[label] = union_categoricals(own, sort_categories=True, ignore_order=True)
    return joined
