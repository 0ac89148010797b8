"""The labels and the coding of a model's variables, which outlive its rows."""

import re
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.responses import Classes, Numbers, Response
from ..numerics.checks import suggestion
from ..numerics.record import Array, Record
from .formula.encoder import Encoder

_LAST_DIGITS = np.array([f"{k:02}" for k in range(100)], object)


class Schema(Record):
    """What the response and the predictors are called, and how new rows are encoded."""

    response: str
    classes: tuple[Any, ...] | None
    width: int
    encoder: Encoder | None
    """None if the predictors came without names."""
    formula: str | None
    dropped: int
    """Rows dropped for missing values."""
    covariates: Encoder | None = None
    row_options: dict[str, str | None] = field(default_factory=dict)
    """For each of weights, freq_weights and groups that was given: its column's name, or None."""
    missing_cells: int | None = None
    """Gaps among the coded predictors of the rows in use. None unless missing="model"."""
    special: Response | None = None
    """The kind of response, unless it is plain numbers or classes."""

    @classmethod
    def of(cls, kind: Response, *rest: Any) -> "Schema":
        """For this response, with the fields that follow `classes`."""
        schema = cls(kind.name, tuple(kind.columns or ()) or None, *rest)
        return schema if type(kind) in (Numbers, Classes) else replace(schema, special=kind)

    @property
    def has_plain_rows(self) -> bool:
        """Whether rows are independent and of equal weight. They may have counts."""
        return self.row_options.keys() <= {"freq_weights"}

    @cached_property
    def names(self) -> pd.Index:
        """The predictors."""
        return self.param_names[1 : 1 + self.width]

    @cached_property
    def covariate_names(self) -> pd.Index:
        return self.param_names[1 + self.width :]

    @cached_property
    def kind(self) -> Response:
        name, classes = self.response, self.classes
        return self.special or (Numbers(name) if classes is None else Classes(name, classes))

    @cached_property
    def param_names(self) -> pd.Index:
        """The intercept, the predictors and the covariates."""
        if self.encoder:
            names = np.array(["Intercept", *self.encoder.names], object)
        else:
            # Joining prepared halves is three times faster than formatting every number.
            stems = np.array([f"x{k}" for k in range(self.width // 100 + 1)], object)
            names = (stems[:, None] + _LAST_DIGITS).ravel()[: self.width + 1]
            names[:100] = ["Intercept", *(f"x{k}" for k in range(1, min(len(names), 100)))]
        if self.covariates:
            names = np.append(names, np.array(self.covariates.names, object))
        return pd.Index(names, dtype=object, copy=False)

    def term_positions(self) -> dict[str, Array]:
        """Where the columns of each term are in `param_names`. The intercept is not a term."""
        terms = self.encoder.terms() if self.encoder else list(self.names)
        terms += self.covariates.terms() if self.covariates else []
        positions: dict[str, list[int]] = {}
        for position, term in enumerate(terms, 1):
            positions.setdefault(term, []).append(position)
        return {term: np.array(own) for term, own in positions.items()}

    def positions(self, name: str) -> Array:
        """Where the predictor is, or all columns of the factor or spline with this name."""
        found = self.names == name
        if not found.any():
            found = self.names.str.fullmatch(
                rf"(C\({re.escape(name)}(,.*)?\)|{re.escape(name)})\[[^\]]*\]+"
            )
        if not found.any():
            raise ValueError(
                f"{name!r} is not a predictor of this model.{suggestion(name, self.names)}"
            )
        return np.flatnonzero(found)

    @cached_property
    def class_index(self) -> pd.Index:
        return pd.Index(self.classes, name=self.response, tupleize_cols=False)
