"""The size of the largest program. Each limit is far beyond any model, and is reported as soon as it is passed."""

from __future__ import annotations

import attrs

from tilefoundry.utils.errors import ProgramError

MOST_AXES = 32
# The compiler follows calls and loops, and only those, by recursion.
DEEPEST_CALLS = 128
DEEPEST_LOOPS = 32
MOST_OPS = 250_000  # in a function, once its calls are inlined and its Python loops unrolled


def require_rank(rank: int) -> None:
    if rank > MOST_AXES:
        raise ProgramError(f"a tensor has {rank} axes, and the limit is {MOST_AXES}", fix="merge some with tf.reshape")


@attrs.frozen
class Depth:
    """How many calls, and how many loops, something lies within."""

    calls: int = 0
    loops: int = 0

    def __attrs_post_init__(self) -> None:
        for what, depth, limit in (("calls", self.calls, DEEPEST_CALLS), ("loops", self.loops, DEEPEST_LOOPS)):
            if depth > limit:
                raise ProgramError(f"{what} nest beyond the limit of {limit}", fix="put them side by side instead")

    def __add__(self, other: Depth) -> Depth:
        return Depth(self.calls + other.calls, self.loops + other.loops)

    def joined(self, other: Depth) -> Depth:
        return Depth(max(self.calls, other.calls), max(self.loops, other.loops))


SHALLOWEST = Depth()


def require_size(ops: int) -> None:
    if ops > MOST_OPS:
        raise ProgramError(
            f"the function unrolls to more than the limit of {MOST_OPS:,} ops",
            fix="repeat work with `for i in range(n)`, which is not unrolled",
        )
