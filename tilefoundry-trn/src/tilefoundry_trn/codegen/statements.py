"""One emitter for each statement."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from tilefoundry.ir.structured.access import dims_in
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.prim_function import Launch
from tilefoundry.ir.tir.stmts import Allocate, Break, CheckIndex, Continue, For, If, Let, Sequential, Stmt, While
from tilefoundry.ir.tir.uses import declared_by
from tilefoundry.ir.types.dim import Atom, Dim, Min, atoms_of, highest
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.codegen.integers import condition_text
from tilefoundry_trn.codegen.printer import Printer
from tilefoundry_trn.tile.memories import NKI_DTYPES, ON_CHIP, PARTITIONS, compact, held, is_on_chip, width_of
from tilefoundry_trn.tile.nodes import IndirectCopy, IsaCall, RecordFailure

FAILURES = "failures"


def dtype_text(buffer: Buffer) -> str:
    return f"nl.{NKI_DTYPES[held(buffer.dtype)]}"


def _sequence(stmt: Sequential, printer: Printer) -> None:
    for child in stmt.body:
        printer.statement(child)


def _for(stmt: For, printer: Printer) -> None:
    axis = stmt.axis
    if axis.extent not in printer.registers:
        with printer.block(f"for {axis} in range({printer.integer(axis.extent)})"):
            for size in _repeated_sizes(stmt):
                printer.name(size)
            printer.statement(stmt.body)
        return
    if any(isinstance(each, Break | Continue) for each in walk_stmts(stmt.body)):
        raise CompileError("on Trainium a loop whose count comes from a tensor cannot break or continue")
    printer.registers.add(axis)
    with printer.block(f"def {axis}_trip({axis})"):
        printer.statement(stmt.body)
    printer.line(f"nl.fori_loop(0, {axis.extent}, {axis}_trip)")


def _repeated_sizes(loop: For) -> list[Atom]:
    """The sizes of edge tiles that follow from this loop's index, where its body spells them out more than once."""
    inner = {getattr(stmt, "axis", declared_by(stmt)) for stmt in walk_stmts(loop.body)}
    counts = Counter(atom for dim in dims_in(loop.body) for atom in atoms_of(dim) if isinstance(atom, Min))
    own = (
        atom for atom, count in counts.items() if count > 2 and loop.axis in atom.atoms and inner.isdisjoint(atom.atoms)
    )
    return sorted(own, key=lambda atom: (len(atom.atoms), str(atom)))


def _while(stmt: While, printer: Printer) -> None:
    with printer.block("while True"):
        printer.statement(stmt.body)


def _if(stmt: If, printer: Printer) -> None:
    condition = printer.known(stmt.condition)
    if isinstance(condition, int):
        printer.statement(stmt.then if condition >= 0 else stmt.otherwise)
        return
    tests = [condition_text(condition)]
    while stmt.otherwise == Sequential() and (inner := _lone_test(stmt.then)):
        tests.append(condition_text(printer.known(inner.condition)))
        stmt = inner
    with printer.block(f"if {' and '.join(tests)}"):
        printer.statement(stmt.then)
    if stmt.otherwise != Sequential():
        with printer.block("else"):
            printer.statement(stmt.otherwise)


def _lone_test(body: Stmt) -> If | None:
    only = body.body[0] if isinstance(body, Sequential) and len(body.body) == 1 else body
    return only if isinstance(only, If) and only.otherwise == Sequential() else None


def _let(stmt: Let, printer: Printer) -> None:
    if isinstance(stmt.value, Tile):
        printer.line(f"{stmt.name} = nisa.register_alloc()")
        printer.line(f"nisa.register_load(dst={stmt.name}, src={printer.view(compact(stmt.value))})")
    else:
        printer.line(f"{stmt.name} = {printer.integer_or_register(stmt.value)}")
    if isinstance(stmt.value, Tile) or stmt.value in printer.registers:
        printer.registers.add(stmt.name)


def _check_index(stmt: CheckIndex, printer: Printer) -> None:
    index, extent = printer.integer(stmt.index), printer.integer(stmt.extent)
    message = json.dumps(f"{stmt.what} is out of range")
    printer.line(f"{stmt.name} = {printer.utility('checked')}({index}, {extent}, {stmt.wraps}, {message})")


def _allocate(stmt: Allocate, printer: Printer) -> None:
    buffer = stmt.buffer
    if buffer.storage in ON_CHIP:
        assert stmt.offset is not None
        width = printer.widths[buffer] = max(highest(width_of(stmt)), 1)
        place = f"{width}, {dtype_text(buffer)}, at={highest(stmt.offset) // PARTITIONS}"
        printer.line(f"{buffer} = {printer.utility(buffer.storage.name)}({place})")
    else:
        size = max(highest(stmt.requirements.bytes) // buffer.dtype.bytes, 1)
        printer.line(f"{buffer} = {printer.utility('hbm')}({size}, {dtype_text(buffer)})")


def _launch(stmt: Launch, printer: Printer) -> None:
    call = printer.calls[stmt.kernel]
    arguments = [str(stmt.buffers[number].buffer) for number in call.order]
    arguments += [printer.integer(stmt.buffers[number].offset) for number in call.moved]
    arguments += map(printer.integer_or_register, stmt.scalars)
    arguments += [FAILURES] * call.may_fail
    if not call.has_tasks:
        printer.line(f"{stmt.kernel}({', '.join(arguments)})")
        return
    with printer.block(f"for task in range({printer.integer(stmt.grid)})"):
        printer.line(f"{stmt.kernel}({', '.join([*arguments, 'task'])})")


def _isa_call(stmt: IsaCall, printer: Printer) -> None:
    arguments = [f"dst={printer.view(stmt.dst)}"]
    for name, value in zip(stmt.names, stmt.values, strict=True):
        text = _register(value, printer) if stmt.function == "register_store" else printer.value(value)
        if name in stmt.viewed:
            text = text.replace(str(value.buffer), f"{value.buffer}.view(nl.{stmt.view})", 1)
        arguments.append(f"{name}={text}")
    printer.line(f"nisa.{stmt.function}({', '.join(arguments)})")


def _register(value: Dim, printer: Printer) -> str:
    """The one that holds the value, or else a new one."""
    return str(value) if value in printer.registers else f"nisa.register_alloc({printer.integer(value)})"


def _indirect_copy(stmt: IndirectCopy, printer: Printer) -> None:
    def side(tile: Tile) -> str:
        if is_on_chip(tile):
            return printer.view(tile)
        indirection = f"vector_offset={printer.view(stmt.starts)}, indirect_dim=0"
        return f"{printer.utility('flat')}({tile.buffer}).ap({printer.pattern(tile)}, {indirection})"

    mode = ", oob_mode=nisa.oob_mode.skip" * stmt.skips
    printer.line(f"nisa.dma_copy(dst={side(stmt.dst)}, src={side(stmt.src)}{mode})")


def _record_failure(stmt: RecordFailure, printer: Printer) -> None:
    column = printer.failures.setdefault(stmt.what, len(printer.failures))
    record = f"{FAILURES}[0:{printer.integer(stmt.flags.shape[0])}, {column}:{column + 1}]"
    printer.line(f"nisa.tensor_tensor(dst={record}, data1={record}, data2={printer.view(stmt.flags)}, op=nl.maximum)")


EMITTERS: Mapping[type, Callable[[Any, Printer], None]] = {
    Sequential: _sequence,
    For: _for,
    While: _while,
    If: _if,
    Break: lambda stmt, printer: printer.line("break"),
    Continue: lambda stmt, printer: printer.line("continue"),
    Let: _let,
    CheckIndex: _check_index,
    Allocate: _allocate,
    Launch: _launch,
    IsaCall: _isa_call,
    IndirectCopy: _indirect_copy,
    RecordFailure: _record_failure,
}
