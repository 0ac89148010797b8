"""What the tests read from a fit. The estimators call the tests, so these cannot import them."""

from typing import Protocol

from ..numerics.covariance import Covariance
from ..numerics.record import Array


class Subspace(Protocol):
    @property
    def varies(self) -> Array: ...
    @property
    def directions(self) -> Array: ...
    @property
    def gamma(self) -> Array: ...


class NormalFit(Subspace, Protocol):
    @property
    def beta(self) -> Array: ...
    @property
    def delta(self) -> Covariance: ...
    @property
    def eigenvalues(self) -> Array: ...
    @property
    def llf(self) -> float: ...


class ExponentialFit(Subspace, Protocol):
    @property
    def beta(self) -> Array: ...
    @property
    def intercepts(self) -> Array: ...
    @property
    def dispersions(self) -> Array: ...
