"""Whether any element over some axes differs from 0.

Provides:
  - AnyFwdOp: output = any(input, dim, keepdim)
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

__all__ = ["AnyFwdOp"]


class AnyFwdOp(Op):
    """Whether any element over some axes differs from 0."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"reduce": ReduceKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"reduce": ReduceInterface}

    def __init__(self, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            dim: The axes to reduce. None is all of them.
            keepdim: Whether the reduced axes stay, with a size of 1.
            target: Where it runs. None is where its inputs lie.
        """
        self.dim = dim
        self.keepdim = keepdim
        super().__init__(target=target)

    def forward(self, input: Tensor) -> Tensor:
        axes = normalize_axes(self.dim, input.ndim)
        call = ReduceCall(spec_of(input), axes, self.keepdim, "any")
        return self.kernel_for("reduce", call)(input)
