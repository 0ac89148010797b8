"""The base of every option and estimate, and the array types."""

from dataclasses import Field, dataclass
from typing import Any, ClassVar, TypeAlias, dataclass_transform

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""Predictors: a NumPy array of any real type, a SciPy CSR array, or `blocks.Partitioned`."""


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """A frozen dataclass. To be saved, it needs an entry in `io.schema`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)
