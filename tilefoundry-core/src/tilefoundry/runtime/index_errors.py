"""What a loader raises when a kernel's `CheckIndex` has failed."""

from __future__ import annotations

from tilefoundry.utils.errors import IndexRangeError


def out_of_range(what: str, index: int, extent: int) -> IndexRangeError:
    """From the check's `what`, and the values that its index and its extent had."""
    return IndexRangeError(f"{what} {index} is out of range: there are {max(extent, 0)} positions")
