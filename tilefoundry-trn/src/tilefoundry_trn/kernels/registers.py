"""Integers that only the device knows: the count of a loop that comes from a tensor, and that loop's index."""

from __future__ import annotations

from typing import TypeVar

import attrs

from tilefoundry.fusion.regions import Region
from tilefoundry.ir.structured.access import atoms_in, substituted
from tilefoundry.ir.structured.scalar import Loaded
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, Symbol, atoms_of, maximum, minimum
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines.core import Core

_T = TypeVar("_T")


def is_in_register(atom: Atom) -> bool:
    """Whether it is the count of a loop that comes from a tensor, or the index of such a loop."""
    return any(map(is_in_register, atoms_of(atom.extent))) if isinstance(atom, Axis) else isinstance(atom, Symbol)


def with_registers_read(core: Core, record: _T) -> _T:
    """A register cannot enter an offset, so each is stored, and then looked up as an index in a tensor would be."""
    registers = sorted(filter(is_in_register, atoms_in(record)), key=str)
    if isinstance(record, Region) and not set(registers).isdisjoint(_own_axes(record)):
        raise CompileError(
            "on Trainium a tensor's size cannot depend on a loop whose count comes from a tensor",
            fix="work on the largest size, and mask with tf.where",
        )
    looked_up: dict[Atom, Dim] = {}
    for atom in registers:
        staged, kept = core.on_chip("register", DType.i32).tile(1), core.in_hbm("register", DType.i32, [])
        core.emit(instructions.READ_REGISTER, staged, atom)
        core.emit(instructions.STORE, Tile(kept.source, 0, (1, 1), (1, 1)), staged)
        looked_up[atom] = _within(Loaded(kept), *atom.bounds)
    return substituted(record, looked_up)


def _within(index: Loaded, low: int, high: int) -> Dim:
    """An index that is known to lie in a range, in a form whose bounds say so."""
    return minimum(maximum(index, low), high)


def _own_axes(region: Region) -> list[Axis]:
    """The axes that the region itself runs over, as against those of the loops around it."""
    parts = [region, *getattr(region, "stages", ()), *getattr(region, "products", ())]
    fields = (value for part in parts for name, value in attrs.asdict(part, recurse=False).items() if name != "visible")
    return [
        each for value in fields for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, Axis)
    ]
