from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from tilefoundry.codegen.c_family import CPrinter
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.target import Target
from tilefoundry_cpu.facts import SimdFacts

_ELEMENT_TYPES = {
    DType.f64: "double", DType.f32: "float", DType.f16: "uint16_t", DType.bf16: "uint16_t", DType.i8: "int8_t",
    DType.u8: "uint8_t", DType.i32: "int32_t", DType.i64: "int64_t", DType.bool: "uint8_t",
    DType.fp8e4m3: "uint8_t", DType.f8e8m0: "uint8_t", DType.f4e2m1: "uint8_t",
}  # fmt: skip


class CpuPrinter(CPrinter):
    """It also keeps the micro-kernels: small functions that are written once, however many kernels call them."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, _ELEMENT_TYPES)
        self.simd = target.as_facts(SimdFacts)
        self.in_host = False
        self.arguments: Sequence[Buffer] = ()  # of the current kernel
        self.reduced: set[Buffer] = set()  # those of them that a reduction has read so far
        self.micro_kernels: dict[Hashable, tuple[str, str]] = {}

    def micro_kernel(self, key: Hashable, hint: str, write: Callable[[CpuPrinter, str], None]) -> str:
        """The name of the function for `key`. The first time, `write(printer, name)` defines it."""
        if key not in self.micro_kernels:
            name, own = f"{hint}_{len(self.micro_kernels)}", CpuPrinter(self.target)
            write(own, name)
            self.micro_kernels[key] = name, own.take_text()
        return self.micro_kernels[key][0]
