"""`input / other`, perhaps rounded to a whole number.

Provides:
  - DivFwdOp: output = div(input, other, rounding_mode)
"""

from collections.abc import Mapping
from typing import ClassVar

from tilefoundry.library.interfaces.elementwise import BinaryCall, BinaryInterface
from tilefoundry.library.kernels.elementwise import BinaryKernel
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["DivFwdOp"]


class DivFwdOp(Op):
    """`input / other`, perhaps rounded to a whole number.

    Rounded integers that are divided by 0 give 0, where torch raises.
    """

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"binary": BinaryKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"binary": BinaryInterface}

    def __init__(self, *, rounding_mode: str | None = None, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            rounding_mode: `trunc` rounds towards 0, and `floor` down. None does not round.
            target: Where it runs. None is where its inputs lie.
        """
        self.rounding_mode = rounding_mode
        super().__init__(target=target)

    def forward(self, input: Tensor, other: Tensor, out: Tensor | None = None) -> Tensor:
        call = BinaryCall(spec_of(input), spec_of(other), "div", (self.rounding_mode,))
        return self.kernel_for("binary", call)(input, other, out)
