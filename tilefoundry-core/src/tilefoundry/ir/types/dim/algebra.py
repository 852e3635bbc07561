"""Polynomials over atoms, and the rules that keep them canonical.

Division is simplified by proofs, and proofs divide, so the two are here together with the nodes that call them.
"""

from __future__ import annotations

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs

from tilefoundry.ir.types.dim.intervals import bounds_of_sum
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.interning import Interned

Dim: TypeAlias = "int | DimExpr"
Monomial: TypeAlias = "tuple[Atom, ...]"
_PROOF_DEPTH = 4  # atoms that one proof may replace, each of which can double its work
_memoized = lru_cache(maxsize=1 << 13)  # a program asks the same few questions about sizes over and over


def _operator(compute: Callable[[DimExpr, Dim], Dim]) -> Callable[[DimExpr, Dim], Dim]:
    """Makes a method take any integer, and leave tensors and floats to the other operand."""

    def method(self: DimExpr, other: Dim) -> Dim:
        if not isinstance(other, DimExpr):
            try:
                other = operator.index(other)
            except (TypeError, ProgramError):
                return NotImplemented  # type: ignore[no-any-return]
        return compute(self, other)

    return method


class DimExpr:
    """An integer that is not known at compile time."""

    __slots__ = ()
    __array_ufunc__ = None

    @_operator
    def __add__(self, other: Dim) -> Dim:
        return _add(self, other)

    @_operator
    def __sub__(self, other: Dim) -> Dim:
        return _add(self, -other)

    @_operator
    def __rsub__(self, other: Dim) -> Dim:
        return _add(other, -self)

    @_operator
    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other)

    @_operator
    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    @_operator
    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    @_operator
    def __mod__(self, other: Dim) -> Dim:
        return self - other * floordiv(self, other)

    @_operator
    def __rmod__(self, other: Dim) -> Dim:
        return other - self * floordiv(other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return _multiply(self, -1)

    def _unknown(self, *_: object) -> Any:
        raise ProgramError(
            f"{self} is known only at call time, so Python cannot compute with it",
            fix="use + - * // % or ceildiv, combine it with a tensor, or fix it with a plain int",
        )

    if not TYPE_CHECKING:
        __bool__ = __float__ = _unknown

    def __truediv__(self, other: object) -> Any:
        return self._unknown() if isinstance(other, int | float | DimExpr) else NotImplemented

    __rtruediv__ = __truediv__

    def __deepcopy__(self, memo: object) -> DimExpr:
        return self  # a copy would not be the interned one

    def __repr__(self) -> str:
        return self.text

    @property
    @abstractmethod
    def text(self) -> str:
        """The expression as Python source."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[int, int]:
        """The lowest and highest value that it can take, both included."""

    @property
    @abstractmethod
    def atoms(self) -> frozenset[Atom]:
        """Every atom in it, at any depth."""


class Atom(DimExpr):
    """A factor of a polynomial: a symbol, or a function of other expressions."""

    __slots__ = ()

    @property
    def operands(self) -> tuple[Dim, ...]:
        return ()

    def with_operands(self, operands: tuple[Dim, ...]) -> Dim:
        return self

    @property
    def _as_quotient(self) -> tuple[Dim, int]:
        """A number, and the constant by which this is its floor division."""
        return self, 1

    @property
    def atoms(self) -> frozenset[Atom]:
        return _atoms_under(self)


@attrs.frozen(eq=False, repr=False)
class Axis(Atom, metaclass=Interned):
    """An index that runs from 0 up to, but not including, `extent`."""

    name: str
    extent: Dim

    @property
    def text(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, max(bounds_of(self.extent)[1] - 1, 0)


@attrs.frozen(eq=False, repr=False)
class Symbol(Atom, metaclass=Interned):
    """A named integer of the compiler's own, from `lowest` to `highest` included."""

    name: str
    lowest: int
    highest: int

    @property
    def text(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[int, int]:
        return self.lowest, self.highest


@attrs.frozen(eq=False, repr=False)
class FloorDiv(Atom, metaclass=Interned):
    numerator: Dim
    denominator: Dim

    @property
    def operands(self) -> tuple[Dim, ...]:
        return self.numerator, self.denominator

    def with_operands(self, operands: tuple[Dim, ...]) -> Dim:
        return floordiv(*operands)

    @property
    def _as_quotient(self) -> tuple[Dim, int]:
        return (self.numerator, self.denominator) if isinstance(self.denominator, int) else (self, 1)

    @cached_property
    def text(self) -> str:
        left, right = (f"({part})" if isinstance(part, Polynomial) else str(part) for part in self.operands)
        return f"({left} // {right})"

    @cached_property
    def bounds(self) -> tuple[int, int]:
        (low, high), (least, most) = bounds_of(self.numerator), bounds_of(self.denominator)
        if least < 0:
            reach = max(abs(low), abs(high))
            return -reach, reach
        corners = [n // d if d else 0 for n in (low, high) for d in (least, max(least, 1), most)]
        return min(corners), max(corners)


@attrs.frozen(eq=False, repr=False)
class Min(Atom, metaclass=Interned):
    first: Dim
    second: Dim

    @property
    def operands(self) -> tuple[Dim, ...]:
        return self.first, self.second

    def with_operands(self, operands: tuple[Dim, ...]) -> Dim:
        return minimum(*operands)

    @cached_property
    def text(self) -> str:
        return f"min({self.first}, {self.second})"

    @cached_property
    def bounds(self) -> tuple[int, int]:
        (a, b), (c, d) = bounds_of(self.first), bounds_of(self.second)
        return min(a, c), min(b, d)


@attrs.frozen(eq=False, repr=False)
class Polynomial(DimExpr, metaclass=Interned):
    """A sum of products of atoms, with integer coefficients. Build one with the operators."""

    terms: tuple[tuple[Monomial, int], ...]

    @cached_property
    def text(self) -> str:
        return spell(self, str)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return bounds_of_sum(self.terms)

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset().union(*(atom.atoms for monomial, _ in self.terms for atom in monomial))


def terms_of(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    if isinstance(dim, Polynomial):
        return dim.terms
    if isinstance(dim, Atom):
        return (((dim,), 1),)
    assert isinstance(dim, int), dim
    return (((), dim),) if dim else ()


def bounds_of(dim: Dim) -> tuple[int, int]:
    return (dim, dim) if isinstance(dim, int) else dim.bounds


def highest(dim: Dim) -> int:
    return bounds_of(dim)[1]


def atoms_of(dim: Dim) -> frozenset[Atom]:
    return frozenset() if isinstance(dim, int) else dim.atoms


@_memoized
def _atoms_under(atom: Atom) -> frozenset[Atom]:
    return frozenset((atom,)).union(*map(atoms_of, atom.operands))


def spell(dim: Dim, spell_atom: Callable[[Atom], str]) -> str:
    """A sum of products, in the syntax that Python and C share."""
    text = ""
    for monomial, coefficient in sorted(terms_of(dim), key=lambda term: (term[1] < 0, not term[0])):
        factors = list(map(spell_atom, monomial))
        if abs(coefficient) != 1 or not monomial:
            factors.append(str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + " * ".join(factors)
    return text or "0"


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    merged: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        merged[monomial] = merged.get(monomial, 0) + coefficient
    kept = [term for term in merged.items() if term[1]]
    if not kept:
        return 0
    if len(kept) == 1:
        monomial, coefficient = kept[0]
        if not monomial:
            return coefficient
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    kept.sort(key=lambda term: [atom.text for atom in term[0]])
    return Polynomial(tuple(kept))


def total(dims: Iterable[Dim]) -> Dim:
    parts = [dim for dim in dims if dim != 0]
    return parts[0] if len(parts) == 1 else from_terms(term for dim in parts for term in terms_of(dim))


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


@_memoized
def _add(a: Dim, b: Dim) -> Dim:
    return a if b == 0 else b if a == 0 else total((a, b))


@_memoized
def _multiply(a: Dim, b: Dim) -> Dim:
    if b in (0, 1):
        return a if b == 1 else 0
    return from_terms(
        (tuple(sorted(left + right, key=str)) if left and right else left + right, c * d)
        for left, c in terms_of(a)
        for right, d in terms_of(b)
    )


def divide_terms(numerator: Dim, denominator: Dim) -> tuple[Dim, Dim]:
    """A quotient of the terms that `denominator` divides exactly, and the terms that are left."""
    if numerator == denominator:
        return 1, 0
    if len(terms_of(denominator)) != 1:
        return _divide_polynomial(numerator, denominator)
    ((factors, divisor),) = terms_of(denominator)
    quotient, rest = [], []
    for monomial, coefficient in terms_of(numerator):
        if coefficient % divisor == 0 and all(monomial.count(atom) >= factors.count(atom) for atom in factors):
            remaining = list(monomial)
            for atom in factors:
                remaining.remove(atom)
            quotient.append((tuple(remaining), coefficient // divisor))
        else:
            rest.append((monomial, coefficient))
    return from_terms(quotient), from_terms(rest)


def _divide_polynomial(numerator: Dim, denominator: Dim) -> tuple[Dim, Dim]:
    if denominator == 0:
        return 0, numerator
    quotient, rest = 0, numerator
    while rest != 0 and (part := divide_terms(_leading(rest), _leading(denominator))[0]) != 0:
        quotient, rest = quotient + part, rest - part * denominator  # type: ignore[assignment]
    if rest == 0:
        return quotient, 0
    # An offset into a tensor is a multiple of the divisor plus a few terms, which long division would mix up.
    leading = max(terms_of(denominator), key=lambda term: len(term[0]))
    whole, _ = divide_terms(numerator, from_terms([leading]))
    rest = numerator - whole * denominator
    return (whole, rest) if len(terms_of(rest)) < len(terms_of(numerator)) else (0, numerator)


def _leading(dim: Dim) -> Dim:
    return from_terms([max(terms_of(dim), key=lambda term: (len(term[0]), [atom.text for atom in term[0]]))])


@_memoized
def floordiv(numerator: Dim, denominator: Dim) -> Dim:
    """Floor division. By zero it gives 0, which only an empty tensor ever sees."""
    if denominator == 0:
        return 0
    if isinstance(denominator, int):
        if isinstance(numerator, int):
            return numerator // denominator
        if denominator < 0:
            return floordiv(-numerator, -denominator)
    quotient, rest = divide_terms(numerator, denominator)
    if rest == 0 or (is_nonnegative(rest) and is_nonnegative(denominator - 1 - rest)):
        return quotient
    if isinstance(denominator, int):
        return quotient + _divide_by_constant(rest, denominator)
    return quotient + (FloorDiv(rest, denominator) if quotient == 0 else floordiv(rest, denominator))


def _divide_by_constant(numerator: Dim, divisor: int) -> Dim:
    low, high = bounds_of(numerator)
    if low // divisor == high // divisor:
        return low // divisor
    if isinstance(numerator, FloorDiv) and isinstance(numerator.denominator, int):
        return floordiv(numerator.numerator, numerator.denominator * divisor)
    # (g * x + r) // (g * d) is x // d when 0 <= r < g.
    shared = {math.gcd(coefficient, divisor) for _, coefficient in terms_of(numerator)} - {1}
    for common in sorted(shared, reverse=True):
        whole, part = divide_terms(numerator, common)
        if is_nonnegative(part) and is_nonnegative(common - 1 - part):
            return floordiv(whole, divisor // common)
    return FloorDiv(numerator, divisor)


def ceildiv(numerator: Dim, denominator: Dim) -> Dim:
    """Division that rounds up."""
    return (numerator + denominator - 1) // denominator


def known_factor(dim: Dim, of: int) -> int:
    """The largest divisor of `of` that always divides `dim`."""
    return math.gcd(of, *(coefficient for _, coefficient in terms_of(dim)))


def minimum(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(b - a):
        return a
    return b if is_nonnegative(a - b) else Min(a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    return -minimum(-a, -b)


@_memoized
def linear_in(dim: Dim, atom: Atom) -> tuple[Dim, Dim] | None:
    """`(stride, rest)` such that `dim` is `stride * atom + rest` and neither mentions `atom`, if there are any."""
    if atom not in atoms_of(dim):
        return 0, dim
    stride, rest = divide_terms(dim, atom)
    return None if atom in atoms_of(stride) | atoms_of(rest) else (stride, rest)


@_memoized
def is_nonnegative(dim: Dim) -> bool:
    """Whether `dim >= 0` can be proven."""
    return _proves_nonnegative(dim, _PROOF_DEPTH)


@_memoized
def _proves_nonnegative(dim: Dim, depth: int) -> bool:
    """Replaces one atom at a time by its worst case."""
    low, high = bounds_of(dim)
    if low >= 0 or high < 0 or depth == 0:
        return low >= 0
    factors = dict.fromkeys(atom for monomial, _ in terms_of(dim) for atom in monomial)
    for atom in sorted(factors, key=lambda atom: -len(atom.atoms)):
        if isinstance(atom, Axis | FloorDiv | Min) and (parts := linear_in(dim, atom)):
            stride, rest = parts
            if worst := _worst_cases(atom, stride):
                proofs = (_proves_nonnegative(rest + case, depth - 1) for case in worst)
                return any(proofs) if highest(stride) <= 0 else all(proofs)
    return False


def _worst_cases(atom: Atom, stride: Dim) -> list[Dim]:
    """Lower bounds on `stride * atom`: for a falling stride each holds, and for a rising one at least one does."""
    low, high = bounds_of(stride)
    if low < 0 < high:
        return []
    match atom:
        case Axis(extent=extent):
            return [stride * (extent - 1) if low < 0 else 0]
        case Min(first=first, second=second):
            return [stride * first, stride * second]
        case FloorDiv(numerator=numerator, denominator=denominator) if bounds_of(denominator)[0] > 0:
            scale, left = divide_terms(stride, denominator)
            if left == 0:
                return [scale * (numerator if low < 0 else numerator - denominator + 1)]
    return []
