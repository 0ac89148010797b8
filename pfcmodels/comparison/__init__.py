"""Does PFC predict better than the usual methods, or than any other, on this data?"""

from .methods import METHODS
from .nested import compare
from .table import Comparison

__all__ = ["METHODS", "Comparison", "compare"]
