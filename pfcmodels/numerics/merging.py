"""Work on parts of the rows whose results can be merged where they lie."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any


class Mergeable(ABC):
    """A function for `Partitioned.map`, which may then return fewer results than it has parts.

    A p × p result from each of many parts would not fit in the calling process.
    """

    @abstractmethod
    def merged(self, results: Sequence[Any]) -> Any:
        """The result for some neighbouring parts taken together, from theirs in order."""
