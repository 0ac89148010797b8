"""The fit for predictors from exponential families, whose inverse rule comes with it."""

from dataclasses import replace
from typing import Self

from ..numerics.record import Array
from .reductions import BasisFit
from .rules import InverseRule


class FamilyFit(BasisFit):
    intercepts: Array
    dispersions: Array
    """σⱼ² for a normal predictor, and 1 for the others."""
    separated: Array
    interactions: Array | None
    rule: InverseRule

    def oriented(self, signs: Array) -> Self:
        rule = replace(self.rule, slopes=self.rule.slopes * signs)
        return replace(super().oriented(signs), rule=rule)
