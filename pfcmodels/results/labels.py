"""Predicted targets as the labelled objects that users get, for each kind of response."""

import numpy as np
import pandas as pd

from ..data.censored import Censored
from ..data.responses import Numbers, Ordered
from ..design import Schema
from ..numerics.checks import Unavailable
from ..numerics.record import Array


def as_table(columns: pd.Index, values: Array, index: pd.Index | None) -> pd.DataFrame:
    return pd.DataFrame(values, index, columns, copy=False)


def as_response(schema: Schema, values: Array, index: pd.Index | None) -> pd.Series | pd.DataFrame:
    response = schema.kind
    y = response.decode(values)
    if y.ndim > 1:
        return as_table(pd.Index(response.names), y, index)
    if schema.classes is None:
        name = "risk" if isinstance(response, Censored) else response.name
        return pd.Series(y, index, name=name, copy=False)
    return as_labels(schema, np.where(np.isnan(values[:, 0]), -1, y), index)


def as_labels(schema: Schema, codes: Array, index: pd.Index | None) -> pd.Series:
    """From positions among the classes, with −1 for none. Ordered ones keep their order."""
    labels = pd.Series(schema.class_index.take(codes), index, name=schema.response)
    if isinstance(response := schema.kind, Ordered):
        ordered = pd.CategoricalDtype(list(response.levels), ordered=True)
        return labels.astype(ordered).mask(codes < 0)
    return labels.astype(object).mask(codes < 0) if (codes < 0).any() else labels


def not_classes(schema: Schema, what: str) -> Unavailable:
    remedy = "Wrap it in C(), or give it the category dtype."
    if not isinstance(response := schema.kind, Numbers):
        remedy = f"See predict{'_survival' * isinstance(response, Censored)}."
    return response.refusal(what, "a class response", remedy)


def require_single(schema: Schema, what: str, remedy: str) -> None:
    """Refuse several responses. Censored times count as one."""
    if len(schema.kind.names) > 1:
        raise schema.kind.refusal(what, "one response", remedy)


def require_measured(schema: Schema, what: str, for_classes: str) -> None:
    """Refuse a response that a prediction cannot be subtracted from."""
    schema.kind.require_numbers(what, for_classes)
    if isinstance(schema.kind, Censored):
        raise schema.kind.refusal(what, "observed numbers", "See cross_validate() or plot_summary.")
