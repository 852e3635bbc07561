"""What the quantization ops ask of a kernel."""

import abc
from typing import Any

import attrs

from tilefoundry.library.kernels.kernel_base import Call, KernelInterface
from tilefoundry.library.tensors import Spec, Tensor


@attrs.frozen
class AffineQuantCall(Call):
    """An `out_dtype` of None is the input's."""

    input: Spec
    scale: float
    zero_point: int
    out_dtype: Any = None
    limits: tuple[int, int] | None = None


class AffineQuantInterface(KernelInterface):
    call_type = AffineQuantCall

    @abc.abstractmethod
    def forward(self, input: Tensor) -> Any:
        """A float input is quantized, within `limits` if there are any. Then, for a float result, it is dequantized."""


@attrs.frozen
class GroupQuantCall(Call):
    input: Spec
    group_size: int | None
    out_dtype: Any


class GroupQuantInterface(KernelInterface):
    call_type = GroupQuantCall

    @abc.abstractmethod
    def forward(self, input: Tensor) -> Any:
        """(values, scales)."""


@attrs.frozen
class GroupDequantCall(Call):
    values: Spec
    scales: Spec
    out_dtype: Any


class GroupDequantInterface(KernelInterface):
    call_type = GroupDequantCall

    @abc.abstractmethod
    def forward(self, values: Tensor, scales: Tensor) -> Any:
        """The scaled values."""
