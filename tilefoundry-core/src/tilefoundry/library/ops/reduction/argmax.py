"""The position of the first largest element.

Provides:
  - ArgmaxFwdOp: output = argmax(input, dim, keepdim)
"""

from collections.abc import Mapping
from typing import ClassVar

from tilefoundry.library.interfaces.reduction import ReduceCall, ReduceInterface
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.kernels.reduction import ReduceKernel
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.shapes import normalize_axes
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["ArgmaxFwdOp"]


class ArgmaxFwdOp(Op):
    """The position of the first largest element."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"reduce": ReduceKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"reduce": ReduceInterface}

    def __init__(self, dim: int | None = None, keepdim: bool = False, *, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            dim: The axis to search. With None, the position is in the flattened input.
            keepdim: Whether the reduced axes stay, with a size of 1.
            target: Where it runs. None is where its inputs lie.
        """
        self.dim = dim
        self.keepdim = keepdim
        super().__init__(target=target)

    def forward(self, input: Tensor) -> Tensor:
        axes = normalize_axes(self.dim, input.ndim)
        call = ReduceCall(spec_of(input), axes, self.keepdim, "argmax")
        return self.kernel_for("reduce", call)(input)
