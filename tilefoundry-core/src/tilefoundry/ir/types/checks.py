"""Conditions on sizes. One that is false raises now; one that cannot be decided yet is kept for the call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs

from tilefoundry.ir.types.dim import Dim, bounds_of, is_nonnegative, substitute
from tilefoundry.utils.errors import InternalError, ProgramError, Span


@attrs.frozen
class SizeCheck:
    """`left == right` if `equal`, and otherwise `left <= right`. It applies where nothing in `when` is negative."""

    left: Dim
    right: Dim
    equal: bool
    message: str = attrs.field(eq=False)
    span: Span | None = attrs.field(default=None, eq=False)
    when: tuple[Dim, ...] = ()

    def verdict(self) -> bool | None:
        """True or False when that is certain, else None."""
        if any(is_nonnegative(-1 - condition) for condition in self.when):
            return True
        slack = self.right - self.left
        low, high = bounds_of(slack)
        if high < 0 or (self.equal and low > 0):
            return False if all(map(is_nonnegative, self.when)) else None
        return True if (low == high if self.equal else is_nonnegative(slack)) else None

    def substituted(self, values: Mapping[Any, Dim]) -> SizeCheck:
        left, right, *when = (substitute(dim, values) for dim in (self.left, self.right, *self.when))
        return attrs.evolve(self, left=left, right=right, when=tuple(when))

    def explain(self) -> str:
        return f"{self.message}: {self.left} {'is not' if self.equal else 'exceeds'} {self.right}"


_open: ContextVar[list[SizeCheck] | None] = ContextVar("size_checks", default=None)


@contextmanager
def collecting_checks() -> Iterator[list[SizeCheck]]:
    """Gather the checks that the block could not decide."""
    checks: list[SizeCheck] = []
    token = _open.set(checks)
    try:
        yield checks
    finally:
        _open.reset(token)


def require(check: SizeCheck) -> None:
    verdict = check.verdict()
    if verdict is False:
        raise ProgramError(check.explain(), span=check.span)
    if verdict is None:
        checks = _open.get()
        if checks is None:
            raise InternalError(f"nothing would enforce the size check {check.message!r}")
        checks.append(check)


def require_equal(left: Dim, right: Dim, message: str) -> Dim:
    """Demand that two sizes agree, and return the more definite one."""
    require(SizeCheck(left, right, True, message))
    return right if isinstance(right, int) else left


def require_at_most(left: Dim, right: Dim, message: str) -> None:
    require(SizeCheck(left, right, False, message))
