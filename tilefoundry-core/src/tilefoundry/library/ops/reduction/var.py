"""The variance over some axes.

Provides:
  - VarFwdOp: output = var(input, dim, correction, keepdim)
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from tilefoundry.library.interfaces.reduction import ReduceCall, ReduceInterface
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.kernels.reduction import ReduceKernel
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.shapes import normalize_axes
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["VarFwdOp"]


class VarFwdOp(Op):
    """The variance over some axes."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"reduce": ReduceKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"reduce": ReduceInterface}

    def __init__(
        self,
        dim: int | Sequence[int] | None = None,
        *,
        correction: float = 1,
        keepdim: bool = False,
        target: Target = None,
    ) -> None:
        """Fix the op's parameters.

        Args:
            dim: The axes to reduce. None, or an empty sequence, is all of them.
            correction: What is taken from the count that divides the sum.
            keepdim: Whether the reduced axes stay, with a size of 1.
            target: Where it runs. None is where its inputs lie.
        """
        self.dim = dim
        self.correction = correction
        self.keepdim = keepdim
        super().__init__(target=target)

    def forward(self, input: Tensor) -> Tensor:
        axes = normalize_axes(self.dim, input.ndim)
        call = ReduceCall(spec_of(input), axes, self.keepdim, "var", (self.correction,))
        return self.kernel_for("reduce", call)(input)
