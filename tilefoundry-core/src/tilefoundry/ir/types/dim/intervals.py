"""The range of a sum of products, from the ranges of their factors."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Protocol


class Factor(Protocol):
    @property
    def bounds(self) -> tuple[int, int]: ...

    @property
    def _as_quotient(self) -> tuple[Hashable, int]: ...


def bounds_of_sum(terms: Sequence[tuple[Sequence[Factor], int]]) -> tuple[int, int]:
    """Each term is its factors and a coefficient."""
    ranges = []
    quotients: dict[Hashable, dict[int, tuple[Factor, int]]] = {}
    for factors, coefficient in terms:
        if len(factors) == 1:
            number, divisor = factors[0]._as_quotient
            quotients.setdefault(number, {})[divisor] = factors[0], coefficient
        else:
            ranges.append(_product(coefficient, *(each.bounds for each in factors)))
    for chain in quotients.values():
        low, high = _sum([_product(coefficient, factor.bounds) for factor, coefficient in chain.values()])
        least, most = _sum(list(_by_digits(chain))) if len(chain) > 1 else (low, high)
        ranges.append((max(low, least), min(high, most)))
    return _sum(ranges)


def _sum(ranges: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return sum(low for low, _ in ranges), sum(high for _, high in ranges)


def _product(coefficient: int, *ranges: tuple[int, int]) -> tuple[int, int]:
    low = high = coefficient
    for ends in ranges:
        corners = [own * other for own in (low, high) for other in ends]
        low, high = min(corners), max(corners)
    return low, high


def _by_digits(chain: Mapping[int, tuple[Factor, int]]) -> Iterator[tuple[int, int]]:
    """Ranges that add up to that of some quotients of one number, each with its coefficient, by their divisors.

    Where a divisor divides the next, its quotient is a digit plus a multiple of the next one. Digits vary on their own,
    which is how `a % 8` is known to be below 8.
    """
    carried = 0
    for divisor, above in itertools.pairwise([*sorted(chain), 0]):
        factor, coefficient = chain[divisor]
        base = above // divisor if above % divisor == 0 else 0
        yield _product(coefficient + carried, (0, base - 1) if base else factor.bounds)
        carried = (coefficient + carried) * base
