"""GELU of the first half of the last axis, times the second half.

Provides:
  - GeluAndMulFwdOp: output = gelu_and_mul(input, approximate)
"""

from collections.abc import Mapping
from typing import ClassVar

from tilefoundry.library.interfaces.elementwise import GatedCall, GatedInterface
from tilefoundry.library.kernels.elementwise import GatedKernel
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["GeluAndMulFwdOp"]


class GeluAndMulFwdOp(Op):
    """GELU of the first half of the last axis, times the second half."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"gated": GatedKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"gated": GatedInterface}

    def __init__(self, approximate: str = "none", *, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            approximate: `none` is the erf form, and `tanh` is its approximation.
            target: Where it runs. None is where its inputs lie.
        """
        self.approximate = approximate
        super().__init__(target=target)

    def forward(self, input: Tensor, out: Tensor | None = None) -> Tensor:
        call = GatedCall(spec_of(input), input.ndim - 1, gate=0, function="gelu", params=(self.approximate,))
        return self.kernel_for("gated", call)(input, out)
