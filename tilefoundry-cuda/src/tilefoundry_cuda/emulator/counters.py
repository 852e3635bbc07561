from __future__ import annotations

from collections import Counter

import attrs


@attrs.frozen
class Conflict:
    """The extra wavefronts of one PTX line. A main loop is the innermost loop around an mma or a wgmma."""

    kernel: str
    line: int
    text: str
    in_main_loop: bool
    wavefronts: int


@attrs.frozen
class Counters:
    """The memory traffic of some launches. A sector is 32 bytes, and counts once for each request that touches it."""

    global_bytes_read: int = 0
    global_bytes_written: int = 0
    global_sectors_read: int = 0
    global_sectors_written: int = 0
    shared_bytes_read: int = 0
    shared_bytes_written: int = 0
    conflicts: tuple[Conflict, ...] = ()

    @property
    def global_bytes(self) -> int:
        return self.global_bytes_read + self.global_bytes_written

    @property
    def global_sectors(self) -> int:
        return self.global_sectors_read + self.global_sectors_written

    @property
    def shared_bytes(self) -> int:
        return self.shared_bytes_read + self.shared_bytes_written

    @property
    def bank_conflicts(self) -> int:
        return sum(conflict.wavefronts for conflict in self.conflicts)

    @property
    def main_loop_conflicts(self) -> int:
        return sum(conflict.wavefronts for conflict in self.conflicts if conflict.in_main_loop)

    def __add__(self, other: Counters) -> Counters:
        if not isinstance(other, Counters):
            return NotImplemented
        by_line: Counter[Conflict] = Counter()
        for conflict in self.conflicts + other.conflicts:
            by_line[attrs.evolve(conflict, wavefronts=0)] += conflict.wavefronts
        totals = {name: getattr(self, name) + getattr(other, name) for name in TOTALS}
        return Counters(**totals, conflicts=tuple(attrs.evolve(key, wavefronts=n) for key, n in by_line.items()))


TOTALS = tuple(field.name for field in attrs.fields(Counters) if field.name != "conflicts")
