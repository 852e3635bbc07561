"""A kernel, translated and laid out for the runtime."""

from __future__ import annotations

import re
from functools import lru_cache

import attrs
import numpy as np
from numpy.typing import NDArray

from tilefoundry.utils.errors import suggest
from tilefoundry_cuda.emulator.errors import EmulationError
from tilefoundry_cuda.emulator.flow import Block, arrange, main_loop_blocks
from tilefoundry_cuda.emulator.forms import Form
from tilefoundry_cuda.emulator.native import load_native
from tilefoundry_cuda.emulator.registers import RegisterFile, allocate, watch_wgmma_registers
from tilefoundry_cuda.emulator.scalars import Declaration
from tilefoundry_cuda.emulator.spaces import DYNAMIC_SHARED, Spaces
from tilefoundry_cuda.emulator.steps import PRESET_SOURCES, Label, Register, Written
from tilefoundry_cuda.emulator.syntax import Function, Module, Statement, parse_module
from tilefoundry_cuda.emulator.translation import Translation

_ASYNCHRONOUS = ("mbarrier", "bulk", "wgmma", "proxy_fence", "copy_arrive")  # handlers that need the longer clocks
_TALKS_TO_BLOCKS = re.compile(r"(atom|red)\.(?!.*shared)|(ld|st)\.(?!.*shared).*(volatile|relaxed|acquire|release)")
_OPERAND_BYTES = 8
_NO_GUARD = 2**64 - 1  # in place of a predicate's slot
_HINTS = ("minnctapersm", "maxnreg", "maxnctapersm", "maxclusterrank", "pragma", "noreturn")


@attrs.frozen(eq=False)
class Program:
    name: str
    module: Module
    parameters: list[tuple[Declaration, int]]  # with their offsets
    thread_limits: dict[str, tuple[int, ...]]
    spaces: Spaces
    steps: NDArray[np.uint64]  # of tf_step
    operands: NDArray[np.int64]  # which the steps point into
    presets: NDArray[np.uint64]  # of tf_preset
    register_bytes: int
    lasting_bytes: int
    statements: list[Statement]  # by step, as is the next
    in_main_loop: list[bool]
    is_asynchronous: bool
    has_independent_blocks: bool


@lru_cache(maxsize=512)
def load_program(ptx: str, name: str) -> Program:
    module = parse_module(ptx)
    kernels = {function.name: function for function in module.functions.values() if function.is_kernel}
    if name not in kernels:
        raise EmulationError(f"the PTX has no kernel named {name!r}", fix=suggest(name, kernels))
    thread_limits = _thread_limits(kernels[name])
    translation = Translation(module, kernels[name])
    spaces = translation.builder.spaces
    blocks = arrange(translation.builder.items)
    main_loops = main_loop_blocks(blocks)
    watch_wgmma_registers(blocks)
    file = allocate(blocks)
    steps = [step for block in blocks for step in block.steps]
    handlers = {step.handler for step in steps}
    table, operands = _encode(blocks, file)
    return Program(
        name=name,
        module=module,
        parameters=translation.parameters,
        thread_limits=thread_limits,
        spaces=spaces,
        steps=table,
        operands=operands,
        presets=_presets(file, spaces),
        register_bytes=file.size,
        lasting_bytes=file.lasting_bytes,
        statements=[step.statement for step in steps],
        in_main_loop=[block in main_loops for block in blocks for _ in block.steps],
        is_asynchronous=any(isinstance(handler, str) and handler.startswith(_ASYNCHRONOUS) for handler in handlers),
        has_independent_blocks=not any(map(_TALKS_TO_BLOCKS.match, {step.statement.opcode for step in steps})),
    )


def _thread_limits(kernel: Function) -> dict[str, tuple[int, ...]]:
    limits = {}
    for name, text in re.findall(r"\.(\w+)([^.]*)", kernel.directives):
        values = tuple(map(int, re.findall(r"\d+", text)))
        if name in ("reqntid", "maxntid"):
            limits[name] = (*values, 1, 1, 1)[:3]
        elif name not in _HINTS and (name != "reqnctapercluster" or set(values) != {1}):
            message = f"unknown-instruction in kernel {kernel.name}: the emulator does not know the directive .{name}"
            raise EmulationError(message, "unknown-instruction", line=kernel.line)
    return limits


def _encode(blocks: list[Block], file: RegisterFile) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    native, steps = load_native(), [step for block in blocks for step in block.steps]
    native.require(each for step in steps for each in (step.handler, *step.operands) if type(each) is Form)
    numbers: dict[Register | Label, int] = dict(file.slots.items())
    start = 0
    for block in blocks:
        numbers[block.label], start = start, start + len(block.steps)
    rows, values = [], list[int]()
    for step in steps:
        guard = numbers[step.guard] if step.guard else _NO_GUARD
        rows.append((native.addresses[step.handler], _OPERAND_BYTES * len(values), guard, step.negated))
        for operand in step.operands:
            if isinstance(operand, Register | Label):
                values.append(numbers[operand])
            elif isinstance(operand, Written):
                values.append(numbers[operand.register])
            else:
                values.append(native.addresses[operand] if isinstance(operand, Form) else operand)
    table, operands = np.array(rows, np.uint64), np.array([value % 2**64 for value in values], np.uint64)
    table[:, 1] += operands.ctypes.data  # offsets become pointers
    return table, operands.view(np.int64)


def _presets(file: RegisterFile, spaces: Spaces) -> NDArray[np.uint64]:
    """By source, so that those which the runtime fills again for each block come last."""
    rows = []
    for register, slot in file.slots.items():
        source, value = register.source, register.value
        if source == DYNAMIC_SHARED:
            source, value = "literal", spaces.dynamic_start + value
        if source:
            rows.append((slot, PRESET_SOURCES.index(source), value % 2**64))
    return np.array(sorted(rows, key=lambda row: row[1]), np.uint64)
