"""A function whose result shows which of its variants ran."""

from tilefoundry import DimVar, DimVarRangePat, func
from tilefoundry.dsl import Tensor

N = DimVar("n", 1, 20)
Vector = Tensor[(N,), "f32"]


def base(*ranges):
    """A function with a variant for each range of n. They multiply by 1, 2, and so on."""

    @func
    def scale(x: Vector) -> Vector:
        pass

    for factor, (lo, hi) in enumerate(ranges, 1):

        @scale.specialize(DimVarRangePat("n", lo, hi))
        def _(x: Vector):
            return x * factor  # noqa: B023 (it is parsed at once)

    return scale
