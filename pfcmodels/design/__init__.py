"""From frames, formulas and arrays to numbers: the only layer that knows patsy, dtypes and NaN.

`readers` read the input and expand its formula. `pipeline` then drops rows, learns the coding
and encodes, in the same way for every kind of input.
"""

from .covariances import from_covariances
from .dask.partitions import DaskRows, is_dask, lazily
from .formula.encoder import Encoder, Factor, Product
from .formula.expressions import Expression
from .matrices import as_matrix, reject_not_finite
from .new_data import new_predictors
from .readers import read_arrays, read_formula
from .rows import RowOptions, Sample
from .schema import Schema
from .survival import Surv

__all__ = [
    "DaskRows", "Encoder", "Expression", "Factor", "Product", "RowOptions", "Sample", "Schema",
    "Surv", "as_matrix", "from_covariances", "is_dask", "lazily", "new_predictors",
    "read_arrays", "read_formula", "reject_not_finite",
]  # fmt: skip
