"""What a contraction multiplies, over all of its products."""

from __future__ import annotations

from tilefoundry.fusion.regions import ContractionRegion
from tilefoundry.ir.structured import Scalar


def multiplicands(region: ContractionRegion) -> list[Scalar]:
    """The left operand, and then every right one."""
    return [region.lhs, *(rhs for each in region.products for rhs in each.rhs)]


def most_factors(region: ContractionRegion) -> int:
    """The most right operands that any one product has, and so the most sums that it keeps for each result."""
    return max(len(each.rhs) for each in region.products)
