from __future__ import annotations

from collections.abc import Mapping

import attrs


@attrs.frozen
class Linkable:
    """Emitted source, and the files that it includes, by name."""

    source: str
    headers: Mapping[str, str] = attrs.field(factory=dict, hash=False)


@attrs.frozen
class Linked:
    """The binaries that a backend's loader needs, by name."""

    binaries: Mapping[str, bytes] = attrs.field(hash=False, repr=False)
