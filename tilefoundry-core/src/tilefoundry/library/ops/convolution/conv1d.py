"""Cross-correlation along one axis.

Provides:
  - Conv1dFwdOp: output = conv1d(input, weight, bias, stride, padding, dilation, groups)
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from tilefoundry.library.interfaces.convolution import ConvolutionCall, ConvolutionInterface
from tilefoundry.library.kernels.convolution import ConvolutionKernel
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["Conv1dFwdOp"]


class Conv1dFwdOp(Op):
    """Cross-correlation along one axis."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"convolution": ConvolutionKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"convolution": ConvolutionInterface}

    def __init__(
        self,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        target: Target = None,
    ) -> None:
        """Fix the op's parameters.

        Args:
            stride: The step from window to window.
            padding: The zeros on both sides of each axis. `valid` is none, and `same` keeps the sizes.
            dilation: The step within a window.
            groups: How many separate groups the channels form.
            target: Where it runs. None is where its inputs lie.
        """
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.groups = groups
        super().__init__(target=target)

    def forward(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        call = ConvolutionCall(
            spec_of(input), spec_of(weight), spec_of(bias), self.stride, self.padding, self.dilation, self.groups
        )
        return self.kernel_for("convolution", call)(input, weight, bias)
