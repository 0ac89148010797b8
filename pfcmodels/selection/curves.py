"""The choice of a tuning value from its cross-validated errors."""

from ..numerics.record import Array, Record


class Tuning(Record):
    """Cross-validated errors along a grid that runs from the simplest fit to the richest."""

    name: str
    grid: Array
    error: Array
    se: Array
    rule: str

    def position(self, rule: str) -> int:
        best = int(self.error.argmin())
        # Rounding must not decide between equal fits.
        margin = self.se[best] if rule == "1se" else 1e-12 * self.error[best]
        return int((self.error <= self.error[best] + margin).argmax())

    @property
    def index(self) -> int:
        return self.position(self.rule)

    @property
    def chosen(self) -> float:
        return self.grid[self.index].item()
