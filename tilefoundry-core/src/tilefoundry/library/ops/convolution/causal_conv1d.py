"""Each channel's own cross-correlation, in which a position sees only itself and those before it.

Provides:
  - CausalConv1dFwdOp: output = causal_conv1d(input, weight, bias, activation)
"""

from collections.abc import Mapping
from typing import ClassVar

from tilefoundry.library.interfaces.convolution import CausalConvCall, CausalConvInterface
from tilefoundry.library.kernels.convolution import CausalConvKernel
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["CausalConv1dFwdOp"]


class CausalConv1dFwdOp(Op):
    """Each channel's own cross-correlation, in which a position sees only itself and those before it."""

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"causal_conv": CausalConvKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"causal_conv": CausalConvInterface}

    def __init__(self, activation: str | None = None, *, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            activation: What is applied to the result: `silu`, or None.
            target: Where it runs. None is where its inputs lie.
        """
        self.activation = activation
        super().__init__(target=target)

    def forward(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        call = CausalConvCall(spec_of(input), spec_of(weight), spec_of(bias), self.activation)
        return self.kernel_for("causal_conv", call)(input, weight, bias)
