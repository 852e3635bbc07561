"""Where the values that outlive a stage are kept: in a call's arguments and results, or in the unit's arena."""

from __future__ import annotations

import attrs

from tilefoundry.passes.distribute.stages import Compute, Stage, StagedProgram, Value
from tilefoundry.utils.graph import postorder, unique


@attrs.frozen
class Boundary:
    """The values that a stage's kernels are given, and those that they leave."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]


class Homes:
    """A value's `owner` is the one whose memory it has: itself, or the last of a chain of updates in place.

    `donations` has, for a result at the end of such a chain, the argument that it starts from.
    """

    def __init__(self, program: StagedProgram) -> None:
        self._program = program
        reads = [self._reads(stage) for stage in program.stages]
        # The clock ticks for each stage's exchange, and again for its kernels.
        self._first: dict[Value, int] = {}
        self._last: dict[Value, int] = {}
        for number, (stage, inputs) in enumerate(zip(program.stages, reads, strict=True)):
            self._first |= {each.target: 2 * number for each in stage.deliveries}
            self._last |= {value: 2 * number for each in stage.deliveries for value in (each.source, each.target)}
            self._first |= {value: 2 * number + 1 for each in stage.instructions for value in each.outputs}
            self._last |= dict.fromkeys(inputs, 2 * number + 1)
        self._last |= dict.fromkeys(program.results, 2 * len(program.stages))
        self.boundaries = [
            Boundary(
                inputs, tuple(value for each in stage.instructions for value in each.outputs if value in self._last)
            )
            for stage, inputs in zip(program.stages, reads, strict=True)
        ]
        self.owner = {value: value for value in (*program.parameters, *self._last)}
        self.donations: dict[Value, Value] = {}
        self._chain_updates()
        self.in_arena = [
            value for value, owner in self.owner.items() if owner in self._first and owner not in program.results
        ]

    def blocks(self) -> list[tuple[list[Value], int, int]]:
        """The arena's values by the memory that they share, each with its first and last ticks, in order."""
        sharing: dict[Value, list[Value]] = {}
        for value in self.in_arena:
            sharing.setdefault(self.owner[value], []).append(value)
        found = [(own, min(self._first[each] for each in own), self._last[owner]) for owner, own in sharing.items()]
        return sorted(found, key=lambda block: block[1])

    def _reads(self, stage: Stage) -> tuple[Value, ...]:
        constants = self._program.constants
        made = {value for each in stage.instructions for value in each.outputs}
        read = postorder(
            (value for each in stage.instructions for value in each.inputs),
            lambda value: own.inputs if (own := constants.get(value)) else (),
        )
        return unique(value for value in read if value not in made and value not in constants)

    def _chain_updates(self) -> None:
        program = self._program
        moved = {value for stage in program.stages for each in stage.deliveries for value in (each.source, each.target)}
        for number, stage in reversed(list(enumerate(program.stages))):
            bases = {
                each.outputs[0]: each.base for each in stage.instructions if isinstance(each, Compute) and each.base
            }
            taken = set()
            for output in reversed(self.boundaries[number].outputs):
                root = output
                while root in bases:
                    root = bases[root]
                owner = self.owner[output]
                if root not in self.boundaries[number].inputs or self._last[root] != 2 * number + 1 or root in taken:
                    continue
                taken.add(root)
                if root in program.parameters:
                    self.donations |= {owner: root} if owner in program.results else {}
                elif root not in moved or owner not in program.results:
                    self.owner[root] = owner
