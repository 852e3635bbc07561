from __future__ import annotations

from tilefoundry.utils.errors import TileFoundryError


class EmulationError(TileFoundryError):
    """A launch is invalid, or a kernel does what a GPU leaves undefined.

    `kind` is one of the short names in docs/emulator.md. `line` is the PTX line, if there is one.
    """

    def __init__(self, message: str, kind: str = "launch", *, line: int | None = None, fix: str | None = None) -> None:
        super().__init__(message, fix=fix)
        self.kind = kind
        self.line = line


class Untranslatable(Exception):
    """A statement cannot be translated. Whoever knows its line turns this into an EmulationError."""

    kind = "unknown-instruction"


class Malformed(Untranslatable):
    kind = "invalid-ptx"
