"""The Gaussian error linear unit.

Provides:
  - GeluFwdOp: output = gelu(input, approximate)
"""

from collections.abc import Mapping
from typing import ClassVar

from tilefoundry.library.interfaces.elementwise import UnaryCall, UnaryInterface
from tilefoundry.library.kernels.elementwise import UnaryKernel
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["GeluFwdOp"]


class GeluFwdOp(Op):
    """The Gaussian error linear unit."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"unary": UnaryKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"unary": UnaryInterface}

    def __init__(self, approximate: str = "none", *, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            approximate: `none` is the erf form, and `tanh` is its approximation.
            target: Where it runs. None is where its inputs lie.
        """
        self.approximate = approximate
        super().__init__(target=target)

    def forward(self, input: Tensor) -> Tensor:
        call = UnaryCall(spec_of(input), "gelu", (self.approximate,))
        return self.kernel_for("unary", call)(input, None)
