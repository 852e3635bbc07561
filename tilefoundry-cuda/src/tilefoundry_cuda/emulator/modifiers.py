from __future__ import annotations

from tilefoundry_cuda.emulator.errors import Untranslatable

_MOST_SHOWN = 16  # choices in an error; wgmma has nearly a hundred shapes


class Modifiers:
    """The dotted parts of an opcode. A translation takes those that it understands, and none may be left over."""

    def __init__(self, opcode: str) -> None:
        self.name, *self._left = opcode.split(".")

    def take(self, *choices: str) -> str | None:
        """Removes the first part that is one of `choices`."""
        for index, part in enumerate(self._left):
            if part in choices:
                return self._left.pop(index)
        return None

    def has(self, *choices: str) -> bool:
        return self.take(*choices) is not None

    def need(self, *choices: str) -> str:
        if (found := self.take(*choices)) is None:
            shown = ", ".join(f".{choice}" for choice in choices[:_MOST_SHOWN])
            wanted = f"one of {shown}" if len(choices) > 1 else shown
            raise Untranslatable(f"the emulator knows {self.name} only with {wanted}")
        return found

    def ignore(self, *hints: str) -> None:
        """Removes parts that do not change what the emulator does."""
        self._left = [part for part in self._left if part not in hints]

    def finish(self) -> None:
        if self._left:
            raise Untranslatable(f"the emulator does not know .{self._left[0]} on this {self.name}")
