"""What the moe ops ask of a kernel."""

import abc
from typing import Any

import attrs

from tilefoundry.library.kernels.kernel_base import Call, KernelInterface
from tilefoundry.library.tensors import Spec, Tensor


@attrs.frozen
class RoutingCall(Call):
    logits: Spec
    top_k: int
    renormalize: bool


class RoutingInterface(KernelInterface):
    call_type = RoutingCall

    @abc.abstractmethod
    def forward(self, logits: Tensor) -> Any:
        """(weights, experts)."""


@attrs.frozen
class PermuteCall(Call):
    input: Spec
    topk_ids: Spec
    num_experts: int


class PermuteInterface(KernelInterface):
    call_type = PermuteCall

    @abc.abstractmethod
    def forward(self, input: Tensor, topk_ids: Tensor) -> Any:
        """(the sorted copies, where each expert's rows end, each copy's row)."""


@attrs.frozen
class UnpermuteCall(Call):
    input: Spec
    rows: Spec
    topk_weights: Spec


class UnpermuteInterface(KernelInterface):
    call_type = UnpermuteCall

    @abc.abstractmethod
    def forward(self, input: Tensor, rows: Tensor, topk_weights: Tensor) -> Any:
        """Each token's weighted sum."""


@attrs.frozen
class ExpertsCall(Call):
    input: Spec
    gate_up: Spec
    down: Spec
    topk_weights: Spec
    topk_ids: Spec


class ExpertsInterface(KernelInterface):
    call_type = ExpertsCall

    @abc.abstractmethod
    def forward(self, input: Tensor, gate_up: Tensor, down: Tensor, topk_weights: Tensor, topk_ids: Tensor) -> Any:
        """Each token's weighted sum of its experts' answers."""
