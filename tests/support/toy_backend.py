"""A backend that interprets the neutral statements in NumPy, registered as any third party's would be.

It models a machine of 128 partitions that computes only in its scratch memory, and it is strict: a stray access, an
oversized tile, arithmetic on global memory and an overfull scratch are all errors. Memory starts as garbage.
"""

import itertools
from typing import ClassVar

import attrs
import numpy as np

from tilefoundry import DType
from tilefoundry.codegen import Linkable, Linked
from tilefoundry.ir.hir.math import Binary, Unary
from tilefoundry.ir.hir.math.top_indices import ranking
from tilefoundry.ir.structured import BinaryKind, UnaryKind
from tilefoundry.ir.structured.scalar import Input, Literal, nodes_of
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.prim_function import Launch
from tilefoundry.ir.tir.stmts import Allocate, Barrier, Break, CheckIndex, Continue, For, If, Let, Sequential, While
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Gather, Iota, Map, Mma, Reduce, Scan, Scatter, TopK
from tilefoundry.ir.types.conversion import cast_array
from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import TileFacts
from tilefoundry.plugins import Backend, hookimpl
from tilefoundry.printer import print_tir
from tilefoundry.target import Architecture, Device, Target
from tilefoundry.utils.errors import IndexRangeError

tilefoundry_api_version = 1
SCRATCH = StorageKind("toy_scratch")
FACTS = TileFacts(units=2, lanes=128, scratch=SCRATCH, scratch_bytes=24 << 20, alignment=32, staged_tile=(128, 512))
_UFUNCS = {"SUM": np.add, "PROD": np.multiply, "MAX": np.maximum, "MIN": np.minimum}
_modules = {}  # the TIR behind each "binary", which is only its text


@attrs.frozen
class ToyTarget(Target):
    backend: ClassVar[str] = "toy"

    @classmethod
    def for_device(cls, device):
        return cls(Architecture("toy/1", "toy.core", (), {}), Device("toy/1", device, ("toy.core",), {}))


@hookimpl
def tilefoundry_register_targets(registry):
    registry.backend(Backend("toy", ToyTarget, "toy.chip"))


@hookimpl
def tilefoundry_register_facts(registry):
    registry.facts(ToyTarget, TileFacts, lambda target: FACTS)


@hookimpl
def tilefoundry_register_instructions(registry):
    registry.storage_kind(SCRATCH)


@hookimpl
def tilefoundry_register_emitters(registry):
    def generate(module, target):
        text = print_tir(module)
        _modules[text] = module
        return Linkable(text)

    registry.generator(ToyTarget, generate)
    registry.linker(ToyTarget, lambda unit, target: Linked({"text": unit.source.encode()}))
    registry.loader(ToyTarget, lambda linked, target, emulate: _Executable(_modules[linked.binaries["text"].decode()]))


class _Executable:
    def __init__(self, module):
        self.kernels = {kernel.name: kernel for kernel in module.kernels}
        self.hosts = {host.name: host for host in module.hosts}

    def synchronize(self):
        pass

    def bind(self, host, constants):
        host = self.hosts[host.name]

        def invoke(values, arrays):
            flat = [array.reshape(-1) for array in (*arrays, *constants)]
            with np.errstate(all="ignore"):
                _Unit(self.kernels, host, flat, dict(values)).run(host.body)

        return lambda values: lambda arrays: invoke(values, arrays)


class _Jump(Exception):
    """Carries a Break or a Continue out to its loop."""


class _Unit:
    """One run of a host function, or one task of a kernel. Only a kernel has scratch."""

    def __init__(self, kernels, function, arrays, values):
        self.kernels, self.values = kernels, values
        self.memory = dict(zip(function.buffers, arrays, strict=True))
        own = (kind for kind in function.arenas if (kind == SCRATCH) == (function.task is not None))
        self.arenas = {kind: np.full(self.number(function.arenas[kind]), 0xFF, np.uint8) for kind in own}
        assert len(self.arenas.get(SCRATCH, ())) <= FACTS.scratch_bytes

    def number(self, dim):
        return evaluate_dim(dim, self.values)

    def offsets(self, tile):
        grids = np.indices([self.number(size) for size in tile.shape], sparse=True)
        steps = (grid * self.number(stride) for grid, stride in zip(grids, tile.strides, strict=True))
        offsets = np.asarray(sum(steps, self.number(tile.offset)))
        assert isinstance(tile, Ramp) or ((offsets >= 0) & (offsets < len(self.memory[tile.buffer]))).all()
        return offsets

    def read(self, tile):
        values = self.offsets(tile) if isinstance(tile, Ramp) else self.memory[tile.buffer][self.offsets(tile)]
        return np.asarray(values).astype(tile.dtype.compute.numpy)

    def write(self, tile, values):
        self.memory[tile.buffer][self.offsets(tile)] = values

    def compute(self, stmt):
        assert all(isinstance(each, Ramp) or each.buffer.storage == SCRATCH for each in (stmt.dst, *stmt.operands))
        shape = self.offsets(stmt.dst).shape
        assert len(shape) <= 2 and all(
            0 < size <= most for size, most in zip(shape[::-1], FACTS.staged_tile[::-1], strict=False)
        )
        values = {}
        for node in nodes_of(stmt.body):
            if isinstance(node, Input):
                result = self.read(stmt.operands[node.number])
            else:
                result = node.value if isinstance(node, Literal) else _apply(node, [values[arg] for arg in node.args])
            values[node] = np.asarray(result).astype(node.dtype.compute.numpy)
        return np.broadcast_to(values[stmt.body], shape)

    def run(self, stmt):
        match stmt:
            case Sequential():
                for child in stmt.body:
                    self.run(child)
            case For() | While():
                for index in range(self.number(stmt.axis.extent)) if isinstance(stmt, For) else itertools.count():
                    self.values[getattr(stmt, "axis", None)] = index
                    try:
                        self.run(stmt.body)
                    except _Jump as jump:
                        if isinstance(jump.args[0], Break):
                            break
            case Break() | Continue():
                raise _Jump(stmt)
            case If():
                self.run(stmt.then if self.number(stmt.condition) >= 0 else stmt.otherwise)
            case Let():
                value = int(self.read(stmt.value)) if isinstance(stmt.value, Tile) else self.number(stmt.value)
                assert stmt.name.bounds[0] <= value <= stmt.name.bounds[1], stmt
                self.values[stmt.name] = value
            case CheckIndex():
                index, extent = self.number(stmt.index), self.number(stmt.extent)
                lowest = -extent if stmt.wraps else 0
                if not lowest <= index < extent:
                    raise IndexRangeError(f"{stmt.what} {index} is out of range")
                self.values[stmt.name] = index % extent
            case Allocate():
                start, size = self.number(stmt.offset), self.number(stmt.requirements.bytes)
                arena = self.arenas[stmt.buffer.storage]
                self.memory[stmt.buffer] = arena[start : start + size].view(stmt.buffer.dtype.numpy)
            case Launch():
                kernel = self.kernels[stmt.kernel]
                arrays = [self.memory[tile.buffer][self.number(tile.offset) :] for tile in stmt.buffers]
                scalars = dict(zip(kernel.scalars, map(self.number, stmt.scalars), strict=True))
                for task in reversed(range(self.number(stmt.grid))):
                    _Unit(self.kernels, kernel, arrays, scalars | {kernel.task: task}).run(kernel.body)
            case _:
                self.run_tiles(stmt)

    def run_tiles(self, stmt):
        match stmt:
            case Copy():
                self.write(stmt.dst, self.read(stmt.src))
            case Fill() | Iota():
                self.run(stmt.as_map())
            case Map():
                self.write(stmt.dst, self.compute(stmt))
            case Reduce():
                _UFUNCS[stmt.combiner.name].at(self.memory[stmt.dst.buffer], self.offsets(stmt.dst), self.compute(stmt))
            case Mma():
                assert all(tile.buffer.storage == SCRATCH for tile in (stmt.acc, stmt.lhs, stmt.rhs))
                old = self.read(stmt.acc) if self.number(stmt.accumulate) >= 0 else 0
                self.write(stmt.acc, old + self.read(stmt.lhs) @ self.read(stmt.rhs))
            case Gather():
                offsets, source = self.read(stmt.offsets), self.memory[stmt.src.buffer][self.number(stmt.src.offset) :]
                values = np.zeros(offsets.shape, source.dtype)
                values[offsets >= 0] = source[offsets[offsets >= 0]]
                self.write(stmt.dst, values)
            case Scatter():
                memory, offsets = self.memory[stmt.dst.buffer], self.read(stmt.offsets) + self.number(stmt.dst.offset)
                assert (offsets >= 0).all()
                _UFUNCS[stmt.combiner.name].at(memory, offsets, self.read(stmt.src))
            case Scan():
                assert all(tile.buffer.storage == SCRATCH for tile in (stmt.dst, stmt.src, stmt.carry))
                values = np.column_stack([self.read(stmt.carry), self.read(stmt.src)])
                values = _UFUNCS[stmt.combiner.name].accumulate(values, 1, values.dtype)
                self.write(stmt.dst, values[:, 1:])
                self.write(stmt.carry, values[:, -1])
            case TopK():
                self.write(stmt.dst, ranking(self.read(stmt.src), 1, stmt.largest)[:, : self.number(stmt.dst.shape[1])])
            case _:
                assert isinstance(stmt, Barrier), stmt


def _apply(node, args):
    if isinstance(node.kind, UnaryKind | BinaryKind):
        return (Unary if len(args) == 1 else Binary)(node.kind).reference(*args)
    if node.kind == "cast":
        return cast_array(args[0], DType.from_name(node.dtype))
    return {"select": np.where, "convert": np.asarray, "decay": np.exp}[node.kind](*args)
