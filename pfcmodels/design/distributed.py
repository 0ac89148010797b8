"""A Dask array or frame to a sample.

The response and the weights, one number per row each, come to this process, along with an
example of each factor level. That fixes the coding, the basis and the folds before the pass
over the predictors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.record import Array, Matrix
from .arrays import as_matrix, as_response, nan_rows, reject_not_finite, usable_rows
from .encoder import Encoder, evaluated, missing_rows
from .expressions import Expression
from .formula import Parsed, Terms, response_values
from .partitions import DaskRows, PartReader, compute_each, fingerprint, needs_memory, row_blocks
from .sample import (
    Sample,
    Schema,
    empty_error,
    missing_error,
    read_response,
    read_weights,
    reject_infinite,
)
from .syntax import quoted
from .table import Table, plain


def from_collections(
    endog: Any, exog: Any, weights: Any, missing: str, thorough: bool = False
) -> Sample:
    endog, weights = _gathered(endog), _gathered(weights)
    name = str(getattr(endog, "name", None) or "y") if isinstance(endog, pd.Series) else "y"
    if hasattr(exog, "columns"):
        terms = Terms.every_column(Table(_example(exog)))
        return _FrameJob(terms, Expression.column(name), False, None, missing).sample(
            exog, endog, weights
        )
    blocks, y = row_blocks(exog), as_response(endog)
    parts, (n, p) = list(blocks.to_delayed().ravel()), blocks.shape
    if len(y) != n:
        raise ValueError(f"endog has {len(y):,} rows and exog has {n:,}. They must match.")
    frequencies, gaps = read_weights(weights, range(n)), np.asarray(pd.isna(y))
    if thorough:
        check = partial(_block_gaps, schema=Schema(name, None, p, None, None, 0), missing=missing)
        gaps = gaps | np.concatenate(compute_each(check, [(part,) for part in parts]))
    rows, dropped = usable_rows(None, gaps, name, frequencies, missing)
    readers = [PartReader(None, length) for length in blocks.chunks[0]]
    if rows is not None:
        y, frequencies = y.take(rows), None if frequencies is None else frequencies[rows]
        starts = np.cumsum([0, *blocks.chunks[0]])
        pieces = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        readers = [
            PartReader(own - start, len(own)) for own, start in zip(pieces, starts, strict=False)
        ]
    codes, classes = read_response(y, name)
    x = DaskRows(
        exog,
        parts,
        readers,
        (len(y), p),
        partial(from_collections, endog, exog, weights, missing, True),
    )
    return Sample(
        Schema(name, classes, p, None, None, dropped), x, codes, frequencies, range(n), rows
    )


def from_dask_formula(
    text: str, frame: Any, namespace: Mapping[str, Any], subset: Any, weights: Any, missing: str
) -> Sample:
    if subset is not None or not hasattr(frame, "columns"):
        raise ValueError(
            "A formula needs a Dask data frame, and no `subset`: filter the frame instead."
        )
    table = Table(_example(frame))
    parsed = Parsed(text, table, namespace, weights)
    if table.outside:
        raise needs_memory(f"The variable {next(iter(table.outside))!r}, which is not a column,")
    job = _FrameJob(parsed.terms, parsed.response, parsed.as_classes, text, missing)
    return job.sample(frame, None, _gathered(weights))


def _gathered(values: Any) -> Any:
    return values.compute() if hasattr(values, "dask") else values


def _block_gaps(block: Matrix, schema: Schema, missing: str) -> Array:
    x = as_matrix(block)
    reject_not_finite(x, schema, allow_nan=missing == "drop")
    return nan_rows(x)


def _example(frame: Any) -> pd.DataFrame:
    """Enough rows to tell numbers from labels: none, if the dtypes already do."""
    if any(dtype.kind not in "iufb" for dtype in frame.dtypes):
        for part in frame.partitions:
            if len(rows := part.map_partitions(pd.DataFrame.head, 1009).compute()):
                return rows
    return pd.DataFrame(
        {k: pd.Series(dtype=dtype) for k, dtype in enumerate(frame.dtypes)}
    ).set_axis(frame.columns, axis=1)


@dataclass(frozen=True)
class _Survey:
    """What one partition reports."""

    length: int
    rows: Array | None
    dropped: int
    gaps: pd.Series
    y: pd.Series
    weights: Array | None
    examples: pd.DataFrame
    fingerprint: int


@dataclass(frozen=True)
class _FrameJob:
    terms: Terms
    response: Expression
    as_classes: bool
    formula: str | None
    missing: str

    def sample(self, frame: Any, endog: Any, weights: Any, thorough: bool = False) -> Sample:
        import dask

        read = [*self.terms.expressions.values(), *([self.response] if endog is None else [])]
        names = {name for expression in read for name in expression.variables}
        narrow = [label for label in frame.columns if str(label) in names]
        wanted = [
            label
            for label in frame.columns
            if str(label) in names or (isinstance(weights, str) and str(label) == weights)
        ]
        witnesses = tuple(
            label for label in narrow if endog is None and str(label) in self.response.variables
        )
        # Tuning would merge the partitions of a narrow read, which must match the wide ones.
        with dask.config.set({"optimization.tune.active": False}):
            parts = frame.to_delayed()
            light = parts if thorough else frame[wanted or list(frame.columns[:1])].to_delayed()
        light = light if len(light) == len(parts) else parts
        given = zip(
            _by_partition(endog, light, "endog"),
            _by_partition(weights, light, "weights"),
            strict=True,
        )
        work = partial(self._survey, narrow=narrow, witnesses=witnesses, thorough=thorough)
        surveys = compute_each(work, [(part, *own) for part, own in zip(light, given, strict=True)])

        used, total = [own for own in surveys if len(own.y)], sum(own.length for own in surveys)
        if not used:
            gaps = pd.concat([own.gaps for own in surveys]).groupby(level=0).sum()
            if total and len(gaps) and gaps.max() == total:
                raise empty_error(gaps.idxmax(), f"Leave it out with '- {quoted(gaps.idxmax())}'.")
            raise ValueError("There are no complete rows to fit. Check the data and `weights`.")
        y, classes = read_response(
            _joined([own.y for own in used]), self.response.name, self.as_classes
        )
        encoder = self._encoder([own.examples for own in used], len(y))
        dropped = sum(own.dropped for own in surveys)
        schema = Schema(
            self.response.name, classes, len(encoder.names), encoder, self.formula, dropped
        )
        readers = [
            PartReader(own.rows, len(own.y), encoder, witnesses, own.fingerprint) for own in surveys
        ]

        def complete_sample() -> Sample:
            sample = self.sample(frame, endog, weights, thorough=True)
            sample.x.map(partial(reject_infinite, schema=sample.schema))
            return sample

        rows = None
        if len(y) < total:
            starts = np.cumsum([0, *(own.length for own in surveys)])
            rows = np.concatenate(
                [
                    start + (np.arange(own.length) if own.rows is None else own.rows)
                    for start, own in zip(starts, surveys, strict=False)
                ]
            )
        x = DaskRows(frame, parts, readers, (len(y), schema.width), complete_sample)
        frequencies = (
            None if weights is None else np.hstack([np.asarray(own.weights) for own in used])
        )
        return Sample(schema, x, y, frequencies, range(total), rows)

    def _survey(
        self,
        part: pd.DataFrame,
        endog: Any,
        weights: Any,
        narrow: list[Any],
        witnesses: tuple[Any, ...],
        thorough: bool,
    ) -> _Survey:
        table, terms = Table(part), self.terms
        if isinstance(endog, pd.Series) and not endog.index.equals(part.index):
            raise ValueError(
                "endog and exog have different indexes. Put y in the frame, and use a formula."
            )
        weights = read_weights(
            table.variable(weights).to_numpy() if isinstance(weights, str) else weights, part.index
        )
        y = None if endog is None else plain(pd.Series(as_response(endog)))
        absent = {
            self.response.name: missing_rows([self.response], table)
            if y is None
            else y.isna().to_numpy()
        }
        absent |= {name: missing_rows([own], table) for name, own in terms.expressions.items()}
        if weights is not None:
            absent["weights"] = np.isnan(weights)
        gaps = pd.Series({name: rows.sum() for name, rows in absent.items()})
        incomplete = np.any(list(absent.values()), axis=0)
        if thorough and len(part):
            gaps, incomplete = (
                gaps.combine_first(terms.gaps(table)),
                incomplete | terms.incomplete(table),
            )
        counted = np.ones(len(part), bool) if weights is None else weights != 0
        dropped = int((incomplete & counted).sum())
        if dropped and self.missing != "drop":
            raise missing_error(gaps.idxmax())
        keep = counted & ~incomplete
        rows = np.flatnonzero(keep)
        table, examples = table if keep.all() else table.take(rows), [np.arange(min(len(rows), 20))]
        if y is not None or not len(rows):
            y = pd.Series([]) if y is None else y.take(rows)
        else:
            if self.response.frozen(table, None).code != self.response.code:
                raise needs_memory(f"{self.response.name!r}, which is computed from all rows,")
            y = response_values(self.response, table, None)
        for name, expression in terms.expressions.items() if len(rows) else ():
            values = evaluated(expression, table)
            if values.ndim == 1 and (
                terms.codings[name] is not None or values.dtype.kind not in "iuf"
            ):
                examples.append(np.flatnonzero(~values.duplicated()))
        return _Survey(
            length=len(part),
            rows=None if keep.all() else rows,
            dropped=dropped,
            gaps=gaps,
            y=y.reset_index(drop=True),
            weights=None if weights is None else weights[rows],
            examples=part[narrow].iloc[rows[np.unique(np.concatenate(examples))]],
            fingerprint=fingerprint(part, witnesses),
        )

    def _encoder(self, examples: list[pd.DataFrame], n: int) -> Encoder:
        columns = {
            label: _joined([own[label] for own in examples]) for label in examples[0].columns
        }
        encoder = self.terms.learn(Table(pd.DataFrame(columns)), None, n)[0]
        for name, factor in encoder.factors.items():
            if factor.expression.code != self.terms.expressions[name].code or not factor.rowwise:
                raise needs_memory(f"{name!r}, which is computed from all rows,")
        return encoder


def _by_partition(values: Any, parts: list[Any], what: str) -> list[Any]:
    """In-memory values, cut to the lengths of the partitions."""
    if values is None or isinstance(values, str):
        return [values] * len(parts)
    ends = np.cumsum([0, *compute_each(len, [(part,) for part in parts])])
    if len(values) != ends[-1]:
        raise ValueError(
            f"{what} has {len(values):,} rows and the frame has {ends[-1]:,}. They must match."
        )
    rows = values.iloc if isinstance(values, pd.Series) else np.asarray(values)
    return [rows[start:end] for start, end in pairwise(ends)]


def _joined(pieces: list[pd.Series]) -> pd.Series:
    """Partitions may each know only their own categories."""
    if isinstance(pieces[0].dtype, pd.CategoricalDtype) and len({own.dtype for own in pieces}) > 1:
        return pd.Series(
            pd.api.types.union_categoricals(pieces, sort_categories=True, ignore_order=True)
        )
    return pd.concat(pieces, ignore_index=True)
