"""Learn an encoder from the complete rows, with patsy's contrasts, names and column order."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ...numerics.checks import require_memory
from ...numerics.record import Array
from ..table import Table, is_number, is_time, reject_numeric_text
from .encoder import Encoder, Factor, Product, evaluated
from .expressions import Expression
from .syntax import Term, quoted

Coding = dict[str, Any] | None
"""The `contrast` and `levels` of C(), or None for a factor that is not wrapped in it."""


def observed_levels(values: pd.Series) -> tuple[Any, ...]:
    """The distinct values, in the order of their categories or else sorted."""
    return tuple(pd.factorize(values, sort=True)[1].tolist())


def has_levels(values: Any, coding: Coding) -> bool:
    return values.ndim == 1 and (coding is not None or values.dtype.kind not in "iuf")


def learn_factor(
    expression: Expression, coding: Coding, table: Table, weights: Array | None
) -> tuple[Factor, Any]:
    """The factor, and its values on these rows."""
    expression, name = expression.frozen(table, weights), expression.name
    values = evaluated(expression, table)
    reject_nan(values, name, table)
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
    return Factor(
        expression, levels, width, numeric, _is_rowwise(expression, table, values)
    ), values


def reject_nan(values: Any, name: str, table: Table) -> None:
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


def _is_rowwise(expression: Expression, table: Table, values: Any) -> bool:
    """Try a few rows on their own: ranks, lags and data-driven bins then come out differently."""
    if "(" not in expression.code.replace("Q(", ""):
        return True
    rows = np.arange(len(table))[:: -max(len(table) // 7, 2)][1:]
    try:
        again = np.asarray(evaluated(expression, table.take(rows)))
    except ValueError:
        return False
    first = np.asarray(values)[rows]
    if first.dtype.kind == again.dtype.kind == "f":
        return np.allclose(again, first, 1e-9, 1e-12 * np.abs(first).max(initial=0))
    return np.array_equal(again, first)


def learn_encoder(
    terms: Sequence[Term],
    columns: Sequence[str],
    factors: Mapping[str, Factor],
    codings: Mapping[str, Coding],
    nrows: int,
) -> Encoder:
    """`columns` are the terms that are numeric columns as they stand; `factors` serve the rest."""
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
        pieces: list[tuple[Term, Mapping[str, Any]]] = [(term, {}) for term in group]
        if any(not categorical.isdisjoint(term) for term in group):
            pieces = _contrasts(group if numeric else [(), *group], factors, codings)
        for term, contrasts in pieces:
            if len(term) == 1 and term[0] in direct:
                places[term[0]] = len(names)
                names.append(term[0])
                continue
            labels = [_labels(name, factors[name], contrasts.get(name)) for name in term]
            names += [":".join(parts[::-1]) for parts in itertools.product(*labels[::-1])]
            matrices = (contrasts[name].matrix if name in contrasts else None for name in term)
            products.append(Product(term, tuple(matrices)))
    column_places = np.array([places[name] for name in columns], np.intp)
    return Encoder(tuple(names), tuple(columns), column_places, dict(factors), tuple(products))


def _labels(name: str, factor: Factor, contrast: Any) -> list[str]:
    if contrast is not None:
        return [name + suffix for suffix in contrast.column_suffixes]
    return [name] if factor.width == 1 else [f"{name}[{k}]" for k in range(factor.width)]


def _contrasts(
    terms: Sequence[Term], factors: Mapping[str, Factor], codings: Mapping[str, Coding]
) -> list[tuple[Term, Mapping[str, Any]]]:
    """Ask patsy which factors each term needs, and with which contrast matrices."""
    lookups, example = {}, {}
    for name in {name for term in terms for name in term}:
        levels = factors[name].levels
        if levels is None:
            lookups[name], example[name] = patsy.LookupFactor(name), np.zeros(1)
        else:
            contrast = (codings.get(name) or {}).get("contrast")
            lookups[name] = patsy.LookupFactor(name, True, contrast, levels)
            example[name] = pd.Series(levels[:1], dtype=object)
    described = [patsy.Term([lookups[name] for name in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders([described], lambda: iter([example]), 0)
    except patsy.PatsyError as error:
        raise ValueError(
            f"The factors {sorted(lookups)} cannot be coded: {error.message}"
        ) from None
    pieces: list[tuple[Term, Mapping[str, Any]]] = []
    for subterm in itertools.chain.from_iterable(info.term_codings.values()):
        term = tuple(factor.name() for factor in subterm.factors)
        contrasts = {factor.name(): matrix for factor, matrix in subterm.contrast_matrices.items()}
        if term and subterm.num_columns:
            pieces.append((term, contrasts))
        elif len(term) == 1:
            # A factor with one level is a constant column, to be reported like any other.
            pieces.append((term, {term[0]: patsy.ContrastMatrix(np.ones((1, 1)), [""])}))
    return pieces
