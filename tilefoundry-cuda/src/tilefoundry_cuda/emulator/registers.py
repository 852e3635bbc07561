"""Where each register lies in a warp's register file, and which ones must be watched for wgmma's sake."""

from __future__ import annotations

from collections import defaultdict

import attrs

from tilefoundry_cuda.emulator.flow import Block
from tilefoundry_cuda.emulator.steps import Register, Step

_LANES = 32
_FIRST_FRAGMENT = 10  # of a wgmma's operands


@attrs.define
class RegisterFile:
    """A slot is an offset in bytes, plus 1 for a wide register. Those below `lasting_bytes` start as zero."""

    slots: dict[Register, int] = attrs.Factory(dict)
    size: int = 0
    lasting_bytes: int = 0

    def new_slot(self, wide: bool) -> int:
        offset, self.size = self.size, self.size + _LANES * (8 if wide else 4)
        return offset + wide


def _is_move(step: Step) -> bool:
    return step.statement.opcode.startswith("mov.") and not isinstance(step.handler, str)


def watch_wgmma_registers(blocks: list[Block]) -> None:
    """Puts a check before each step that touches a wgmma's register or a copy of one.

    The check has the register as an input, so that it is read before it is written and gets a slot of its own.
    """
    steps = [step for block in blocks for step in block.steps]
    products = {step for step in steps if step.statement.opcode.startswith("wgmma.mma_async")}
    if not products:
        return
    fragments = [attrs.evolve(step, operands=step.operands[_FIRST_FRAGMENT:]) for step in products]
    watched = _with_copies([each for step in fragments for each in step.reads() + step.writes()], steps)
    for block in blocks:
        block.steps = [
            each for step in block.steps for each in ([step] if step in products else _checked(step, watched))
        ]


def _with_copies(registers: list[Register], steps: list[Step]) -> set[Register]:
    """Those, and all that a chain of moves leads to from one of them."""
    copies: dict[Register, list[Register]] = defaultdict(list)
    for step in filter(_is_move, steps):
        for register in step.reads():
            copies[register] += step.writes()
    found, pending = set(), list(registers)
    while pending:
        if (register := pending.pop()) not in found:
            found.add(register)
            pending += copies[register]
    return found


def _checked(step: Step, watched: set[Register]) -> list[Step]:
    reads, writes = ([each for each in registers if each in watched] for registers in (step.reads(), step.writes()))
    if not reads and not writes:
        return [step]
    handler = "watch_move" if _is_move(step) else "watch_use"
    return [attrs.evolve(step, handler=handler, operands=[len(reads), len(writes), *reads, *writes]), step]


def allocate(blocks: list[Block]) -> RegisterFile:
    """Registers that live within one block share slots, which keeps the file in the host's cache."""
    homes: dict[Register, Block | None] = {}  # None for one that outlives a block, or is read before it is written
    last_uses: dict[Register, Step] = {}
    for block in blocks:
        for step in block.steps:
            writes = step.writes()
            # A guarded write keeps the old value in the other lanes, so it counts as a read too.
            for register in [*step.reads(), *([step.guard, *writes] if step.guard else ())]:
                if homes.get(register) is not block:
                    homes[register] = None
                last_uses[register] = step
            for register in writes:
                if homes.setdefault(register, block) is not block or step.handler == "wgmma":
                    homes[register] = None
                last_uses[register] = step
    file = RegisterFile()
    file.slots = {each: file.new_slot(each.wide) for each, home in homes.items() if not home and not each.source}
    file.lasting_bytes = file.size
    file.slots |= {register: file.new_slot(register.wide) for register in homes if register.source}
    dying = defaultdict(list)
    for register, home in homes.items():
        if home:
            dying[last_uses[register]].append(register)
    _share_slots(file, [step for block in blocks for step in block.steps], dying)
    return file


def _share_slots(file: RegisterFile, steps: list[Step], dying: dict[Step, list[Register]]) -> None:
    free: dict[bool, list[int]] = {False: [], True: []}  # by whether they are wide
    for step in steps:
        for register in step.writes():
            if register not in file.slots:
                spare = free[register.wide]
                file.slots[register] = spare.pop() if spare else file.new_slot(register.wide)
        for register in dying.get(step, ()):
            free[register.wide].append(file.slots[register])
