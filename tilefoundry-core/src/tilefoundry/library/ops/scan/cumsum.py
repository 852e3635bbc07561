"""The running sum along an axis.

Provides:
  - CumsumFwdOp: output = cumsum(input, dim)
"""

from collections.abc import Mapping
from typing import ClassVar

from tilefoundry.library.interfaces.scan import ScanCall, ScanInterface
from tilefoundry.library.kernels.kernel_base import Kernel, KernelInterface
from tilefoundry.library.kernels.scan import OnePassScanKernel
from tilefoundry.library.ops.op_base import Op
from tilefoundry.library.placement import Target
from tilefoundry.library.shapes import normalize_axis
from tilefoundry.library.tensors import Tensor, spec_of

__all__ = ["CumsumFwdOp"]


class CumsumFwdOp(Op):
    """The running sum along an axis.

    Integers and bools add up in i64.
    """

    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {"one_pass": OnePassScanKernel}
    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {"scan": ScanInterface}

    def __init__(self, dim: int = -1, *, target: Target = None) -> None:
        """Fix the op's parameters.

        Args:
            dim: The axis to run along.
            target: Where it runs. None is where its inputs lie.
        """
        self.dim = dim
        super().__init__(target=target)

    def forward(self, input: Tensor) -> Tensor:
        dim = normalize_axis(self.dim, input.ndim)
        call = ScanCall(spec_of(input), dim, "cumsum")
        return self.kernel_for("scan", call)(input)
