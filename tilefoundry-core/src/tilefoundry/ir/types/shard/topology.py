from __future__ import annotations

import attrs

from tilefoundry.utils.errors import ProgramError


@attrs.frozen
class Topology:
    """One level of a machine, such as `core`, and the number of units on it."""

    name: str
    size: int

    def __repr__(self) -> str:
        return f"Topology({self.name!r}, {self.size})"

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ProgramError(
                f"a topology's name must be a string, not {self.name!r}", fix='write Topology("core", 4)'
            )
        if not isinstance(self.size, int) or self.size < 1:
            raise ProgramError(f"the topology {self.name!r} needs a positive size, not {self.size!r}")
