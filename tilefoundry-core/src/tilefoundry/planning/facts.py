"""All that the general kernel families know about a machine."""

from __future__ import annotations

import attrs

from tilefoundry.ir.types.storage import StorageKind


@attrs.frozen
class TileFacts:
    """A machine as `units` that each run one task at a time, `lanes` f32 operations to an instruction.

    Each unit keeps its tiles in `scratch`, of which `scratch_bytes` are fast. If `staged_tile` is given, statements
    compute only on scratch, on at most that many (rows, columns), and `scratch_bytes` is a hard limit. A unit that has
    `fast_scalars` gathers in a plain loop, where another would work out a tile of offsets first.
    """

    units: int
    lanes: int
    scratch: StorageKind
    scratch_bytes: int
    alignment: int
    staged_tile: tuple[int, int] | None = None
    fast_scalars: bool = False
