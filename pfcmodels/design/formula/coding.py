"""Learn an encoder from the complete rows, with patsy's contrasts, names and column order."""

import ast
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ...numerics.checks import require_memory
from ..table import Table, is_number, is_time, reject_numeric_text
from .encoder import Encoder, Factor, Product, evaluated
from .expressions import Expression, parse
from .rowwise import ACROSS_ROWS, same_values
from .statistics import Weighting
from .syntax import Term, quoted

Coding = dict[str, Any] | None
"""The `contrast` and `levels` of C(), or None for a factor that is not wrapped in it."""
_Piece = tuple[Term, Mapping[str, Any], str]
"""The factors, contrasts and `term` of a Product."""


def observed_levels(values: pd.Series) -> tuple[Any, ...]:
    """The distinct values, in the order of their categories or else sorted."""
    return tuple(pd.factorize(values, sort=True)[1].tolist())


def has_levels(values: Any, coding: Coding) -> bool:
    return values.ndim == 1 and (coding is not None or values.dtype.kind not in "iuf")


def fitted_values(
    expression: Expression, table: Table, weighting: Weighting | None
) -> tuple[Expression, Any]:
    """The frozen expression, and its values with all these rows given to it at once."""
    expression = expression.frozen(table, weighting)
    together = replace(expression, one_by_one=False) if expression.one_by_one else expression
    values = evaluated(together, table)
    # Ranks and group means count each copy of a row. Lags, whose copies disagree, cannot.
    if weighting and expression.one_by_one and (copies := weighting.copies()) is not None:
        with suppress(ValueError):
            repeated = evaluated(together, table.take(copies))
            firsts = repeated.take(np.searchsorted(copies, np.arange(len(table))), axis=0)
            if same_values(firsts.take(copies, axis=0), repeated):
                values = firsts.reset_index(drop=True) if firsts.ndim == 1 else firsts
    if expression.code:
        _reject_nan(values, expression.name, table)
    return expression, values


def learn_factor(
    expression: Expression, coding: Coding, table: Table, weighting: Weighting | None
) -> tuple[Factor, Any]:
    """The factor, and its values on these rows."""
    (expression, values), name = fitted_values(expression, table, weighting), expression.name
    levels = None
    if has_levels(values, coding):
        if coding is None and not is_number(values):
            _reject_unlikely_levels(values, name)
        levels = observed_levels(values)
        if coding and coding.get("levels") is not None:
            levels = tuple(
                level for level in pd.Index(coding["levels"]).tolist() if level in levels
            )
    width = 1 if values.ndim == 1 else values.shape[1]
    inputs = (own for own in expression.variables if own in table.positions and levels is None)
    numeric = tuple(filter(table.holds_numbers, inputs))
    rowwise = is_predictable(expression, table, values)
    return Factor(expression, levels, width, numeric, rowwise), values


def _reject_nan(values: Any, name: str, table: Table) -> None:
    """An expression may not make gaps of its own: rows were dropped before it was learned."""
    if (gaps := np.asarray(pd.isna(values)).reshape(len(table), -1).any(axis=1)).any():
        row = table.index[[gaps.argmax()]].tolist()[0]
        raise ValueError(
            f"{name!r} is NaN in {gaps.sum():,} rows whose inputs are present, first in row "
            f"{row!r}. Change the expression, or leave those rows out with subset=."
        )


def _reject_unlikely_levels(values: pd.Series, name: str) -> None:
    if is_time(values):
        raise ValueError(
            f"Column {name!r} holds dates or times, such as {values.iloc[0]}. Leave it out with "
            f"'- {quoted(name)}', convert it to a number, or write C({quoted(name)}) for levels."
        )
    if values.dtype.kind == "c":
        raise ValueError(f"Column {name!r} is complex. Use its real and imaginary parts.")
    reject_numeric_text(values, name, f"write C({quoted(name)}) or give it the category dtype")


def is_predictable(expression: Expression, table: Table, values: Any) -> bool:
    """Whether the code is known to be row-wise, or gives every row its fitted value on its own."""
    if not expression.one_by_one:
        return True
    nodes = ast.walk(parse(expression.code, expression.name))
    if any(getattr(node, "attr", getattr(node, "arg", "")) in ACROSS_ROWS for node in nodes):
        return False
    values, found = np.asarray(values), []
    try:
        for count, value in enumerate(expression.each_row(table), 1):
            found.append(value)
            # Checking at each power of two ends the search early for code that uses other rows.
            is_due = count & (count - 1) == 0 or count == len(values)
            if is_due and not same_values(values[:count], np.concatenate(found)):
                return False
    except ValueError:
        return False
    return True


def used_contrast(coding: Coding, values: Any, levels: Sequence[Any] | None) -> Any:
    """The contrast for the levels in use. Its positions and rows count the declared levels."""
    contrast, declared = (coding or {}).get("contrast"), (coding or {}).get("levels")
    if contrast is None or levels is None:
        return None
    if declared is None:
        declared = values.cat.categories if values.dtype == "category" else levels
    declared = pd.Index(declared).tolist()
    used = [declared.index(level) for level in levels if level in declared]
    if isinstance(contrast, patsy.Treatment | patsy.Sum):
        level = contrast.reference if isinstance(contrast, patsy.Treatment) else contrast.omit
        if (
            isinstance(level, int)
            and level not in declared
            and -len(declared) <= level < len(declared)
        ):
            level = declared[level]
        if level in declared and level not in levels:
            raise ValueError(f"The reference level {level!r} is in no row in use. Choose another.")
        return type(contrast)(level)
    if isinstance(contrast, patsy.Poly) and np.size(contrast.scores) == len(declared) > 1:
        return patsy.Poly(np.take(contrast.scores, used))
    if isinstance(contrast, list | tuple | np.ndarray | pd.DataFrame):
        matrix = np.asarray(contrast, float).reshape(len(contrast), -1)
        contrast = patsy.ContrastMatrix(matrix, [f"[custom{k}]" for k in range(matrix.shape[1])])
    if isinstance(contrast, patsy.ContrastMatrix) and len(contrast.matrix) != len(levels):
        if len(contrast.matrix) != len(declared):
            raise ValueError(
                f"A contrast matrix has {len(contrast.matrix)} rows for the {len(declared)} "
                f"levels {declared[:8]}. Give it one row for each."
            )
        return patsy.ContrastMatrix(contrast.matrix[used], contrast.column_suffixes)
    return contrast


def learn_encoder(
    terms: Sequence[Term],
    columns: Sequence[str],
    factors: Mapping[str, Factor],
    chosen: Mapping[str, Any],
    nrows: int,
) -> Encoder:
    """`columns` are the terms that are numeric columns as they stand; `factors` serve the rest.

    `chosen` holds each factor's contrast, or None for the default.
    """
    if not factors:
        return Encoder(tuple(columns), tuple(columns), np.arange(len(columns)), {}, ())
    what = f"A matrix of {nrows:,} rows for the terms of this formula"
    remedy = "Leave out factors with very many levels, or their interactions."
    sizes = {name: len(f.levels) if f.levels else f.width for name, f in factors.items()}
    width = sum(np.prod([sizes[name] for name in t], dtype=float) for t in terms if t[0] in sizes)
    require_memory(nrows * (width + len(columns)) + max(sizes.values()) ** 2, what, remedy)

    categorical = {name for name, factor in factors.items() if factor.levels is not None}
    # patsy groups terms by their numeric factors and codes each group by itself.
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        groups.setdefault(frozenset(term) - categorical, []).append(term)

    names: list[str] = []
    places, products, direct = {}, [], set(columns)
    for numeric, group in groups.items():
        pieces: list[_Piece] = [(term, {}, "") for term in group]
        if any(not categorical.isdisjoint(term) for term in group):
            pieces = _contrasts(group if numeric else [(), *group], factors, chosen)
        for term, contrasts, whole in pieces:
            if len(term) == 1 and term[0] in direct:
                places[term[0]] = len(names)
                names.append(term[0])
                continue
            labels = [_labels(name, factors[name], contrasts.get(name)) for name in term]
            names += [":".join(parts[::-1]) for parts in itertools.product(*labels[::-1])]
            matrices = (contrasts[name].matrix if name in contrasts else None for name in term)
            products.append(Product(term, tuple(matrices), whole))
    column_places = np.array([places[name] for name in columns], np.intp)
    return Encoder(tuple(names), tuple(columns), column_places, dict(factors), tuple(products))


def _labels(name: str, factor: Factor, contrast: Any) -> list[str]:
    if contrast is not None:
        return [name + suffix for suffix in contrast.column_suffixes]
    return [name] if factor.width == 1 else [f"{name}[{k}]" for k in range(factor.width)]


def _contrasts(
    terms: Sequence[Term], factors: Mapping[str, Factor], chosen: Mapping[str, Any]
) -> list[_Piece]:
    """Ask patsy which factors each term needs, and with which contrast matrices."""
    lookups, example = {}, {}
    for name in {name for term in terms for name in term}:
        levels = factors[name].levels
        if levels is None:
            lookups[name], example[name] = patsy.LookupFactor(name), np.zeros(1)
        else:
            lookups[name] = patsy.LookupFactor(name, True, chosen[name], levels)
            example[name] = pd.Series(levels[:1], dtype=object)
    described = [patsy.Term([lookups[name] for name in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders([described], lambda: iter([example]), 0)
    except patsy.PatsyError as error:
        raise ValueError(
            f"The factors {sorted(lookups)} cannot be coded: {error.message}"
        ) from None
    pieces: list[_Piece] = []
    for written, subterms in info.term_codings.items():
        for subterm in subterms:
            term = tuple(factor.name() for factor in subterm.factors)
            whole = written.name() if len(term) < len(written.factors) else ""
            contrasts = {own.name(): matrix for own, matrix in subterm.contrast_matrices.items()}
            if term and subterm.num_columns:
                pieces.append((term, contrasts, whole))
            elif len(term) == 1:
                # A factor with one level is a constant column, to be reported like any other.
                pieces.append((term, {term[0]: patsy.ContrastMatrix(np.ones((1, 1)), [""])}, whole))
    return pieces
