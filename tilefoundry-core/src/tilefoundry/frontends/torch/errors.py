"""What the frontend raises and warns of."""

from __future__ import annotations

from tilefoundry.utils.errors import CompileError


class UnsupportedOpError(CompileError):
    """A model uses an op that cannot be compiled, where running it in eager is not allowed."""


class EagerOpWarning(UserWarning):
    """An op runs in eager, between compiled parts."""


class CannotConvertError(Exception):
    """One call has no form in HIR, for the reason given."""
