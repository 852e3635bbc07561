"""Operands that a map writes out before their product, so that it can copy them asynchronously in whole vectors."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from tilefoundry.fusion.regions import ContractionRegion, MapRegion
from tilefoundry.fusion.rows import map_region
from tilefoundry.ir.structured import Scalar, convert
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv, product
from tilefoundry.planning import OperatorPlan
from tilefoundry.planning.tiling import strided
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.kernels.operands import Operand


@attrs.frozen
class StoredOperandsPlan(OperatorPlan):
    """The operands that need it are stored as `dtype`, in aligned rows, for a product under `product`."""

    dtype: DType
    product: OperatorPlan


def with_stored_operands(
    region: ContractionRegion, dtype: DType, allocate: Callable[[Dim], Buffer]
) -> tuple[ContractionRegion, list[MapRegion]]:
    """The product that reads the stored operands, and the maps that write them into what `allocate` gives.

    A right operand is stored only if it is just misaligned. One that is dequantised, gathered or made of an image's
    windows would grow.
    """
    maps: list[MapRegion] = []

    def stored(value: Scalar, free: Axis, *, may_grow: bool) -> Scalar:
        operand, used = Operand.of(value, free, region.depth, dtype), atoms_in(value)
        axes = [*(axis for axis in region.batch if axis in used), *operand.axes]
        load = operand.value
        is_matrix = isinstance(load, Load) and load.dtype is dtype and strided(load.offset, axes) is not None
        if operand.copied * dtype.bytes == VECTOR_BYTES or not (may_grow or is_matrix):
            return value
        step = VECTOR_BYTES // dtype.bytes
        shape = [*(axis.extent for axis in axes[:-1]), ceildiv(axes[-1].extent, step) * step]
        element = allocate(product(shape))[linearize(indices_of(axes), row_major(shape))]
        maps.append(map_region(axes, element, convert(value, dtype, rounds=False)))
        return convert(element, value.dtype, rounds=False)

    lhs = stored(region.lhs, region.rows, may_grow=True)
    products = tuple(
        attrs.evolve(each, rhs=tuple(stored(rhs, each.columns, may_grow=False) for rhs in each.rhs))
        for each in region.products
    )
    return attrs.evolve(region, lhs=lhs, products=products), maps
