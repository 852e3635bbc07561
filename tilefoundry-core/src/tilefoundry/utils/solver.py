"""Integer problems, solved by CP-SAT.

A model is written in the solver's own text format, and handed to its native module. The usual Python layer over that
imports pandas, which takes longer than most of our solves.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from tilefoundry.utils.errors import InternalError

_HUGE = 2**62
Expression: TypeAlias = "Linear | int"


@attrs.frozen(eq=False)
class Linear:
    """A sum of variables, which are known by their numbers, each with a factor."""

    factors: Mapping[int, int]
    constant: int = 0

    def __add__(self, other: Expression) -> Linear:
        other, factors = _linear(other), dict(self.factors)
        for number, factor in other.factors.items():
            factors[number] = factors.get(number, 0) + factor
        return Linear(factors, self.constant + other.constant)

    def __mul__(self, scale: int) -> Linear:
        return Linear({number: factor * scale for number, factor in self.factors.items()}, self.constant * scale)

    def __sub__(self, other: Expression) -> Linear:
        return self + other * -1

    __radd__, __rmul__ = __add__, __mul__

    @property
    def number(self) -> int:
        (number,) = self.factors
        return number

    @property
    def terms(self) -> str:
        return " ".join(f"vars: {number} coeffs: {factor}" for number, factor in self.factors.items() if factor)


def _linear(value: Expression) -> Linear:
    return value if isinstance(value, Linear) else Linear({}, value)


def _text(value: Expression) -> str:
    return f"{{ {_linear(value).terms} offset: {_linear(value).constant} }}"


@attrs.frozen(kw_only=True)
class Effort:
    """`steps` limits a solve by the solver's own count of its work, in rough seconds, so that it is repeatable.

    With 0 `workers` it takes every core.
    """

    seconds: float = math.inf
    steps: float = math.inf
    workers: int = 1
    seed: int = 0
    first_solution: bool = False


@attrs.frozen
class Outcome:
    """`values` is None if nothing was found in time. No solution is below `bound`."""

    values: Sequence[int] | None
    bound: int
    is_optimal: bool

    def __getitem__(self, value: Expression) -> int:
        assert self.values is not None
        own = _linear(value)
        return own.constant + sum(factor * self.values[number] for number, factor in own.factors.items())


class Model:
    """A constraint holds `when` all of some flags are 1."""

    def __init__(self) -> None:
        self._variables: list[str] = []
        self._constraints: list[str] = []

    def __str__(self) -> str:
        return "\n".join([*self._variables, *self._constraints, ""])

    def integer(self, low: int, high: int) -> Linear:
        self._variables.append(f"variables {{ domain: [{low}, {high}] }}")
        return Linear({len(self._variables) - 1: 1})

    def flag(self) -> Linear:
        return self.integer(0, 1)

    def at_most(self, left: Expression, right: Expression, when: Iterable[Linear] = ()) -> None:
        own = _linear(left) - right
        self._add(f"linear {{ {own.terms} domain: [{-_HUGE}, {-own.constant}] }}", when)

    def equal(self, left: Expression, right: Expression) -> None:
        own = _linear(left) - right
        self._add(f"linear {{ {own.terms} domain: [{-own.constant}, {-own.constant}] }}")

    def one_of(self, values: Iterable[int]) -> tuple[Linear, dict[int, Linear]]:
        """A variable, and for each of its values a flag that is 1 when it has that."""
        flags = {value: self.flag() for value in values}
        chosen = self.integer(min(flags), max(flags))
        self.equal(sum(flags.values()), 1)
        self.equal(chosen, sum(flag * value for value, flag in flags.items()))
        return chosen, flags

    def interval(self, start: Linear, size: int) -> int:
        return self._add(f"interval {{ start {_text(start)} size {_text(size)} end {_text(start + size)} }}")

    def apart(self, intervals: Sequence[int]) -> None:
        self._add(f"no_overlap {{ intervals: {list(intervals)} }}")

    def within(self, demands: Mapping[int, int], capacity: int) -> None:
        """At no time do the intervals' demands add up to more than the capacity."""
        amounts = " ".join(f"demands {_text(each)}" for each in demands.values())
        self._add(f"cumulative {{ capacity {_text(capacity)} intervals: {list(demands)} {amounts} }}")

    def minimize(self, objective: Linear, effort: Effort, ties: Sequence[Linear] = ()) -> Outcome:
        """The model must have a solution. Of several optima, it gives the one whose variables `ties` are lowest.

        An optimum counts as proven only once that one is found, so a proven one is the same on every run.
        """
        deadline = time.monotonic() + effort.seconds
        limits = f"num_workers: {effort.workers} stop_after_first_solution: {str(effort.first_solution).lower()}"
        status, found = _solve(f"{self}objective {{ {objective.terms} }}", effort, limits)
        if status == "UNKNOWN":
            return Outcome(None, -_HUGE, False)
        outcome = Outcome(list(found.solution), math.ceil(found.best_objective_bound) + objective.constant, False)
        if status != "OPTIMAL" or not ties:
            return attrs.evolve(outcome, is_optimal=status == "OPTIMAL")
        best = outcome[objective] - objective.constant
        search = (
            f"{self}constraints {{ linear {{ {objective.terms} domain: [{best}, {best}] }} }}\n"
            f"search_strategy {{ variables: {[each.number for each in ties]} "
            "variable_selection_strategy: CHOOSE_FIRST domain_reduction_strategy: SELECT_LOWER_HALF }"
        )
        # Presolve and symmetry breaking may each drop the very solution that comes first.
        in_order = "num_workers: 1 search_branching: FIXED_SEARCH cp_model_presolve: false symmetry_level: 0"
        status, found = _solve(search, attrs.evolve(effort, seconds=deadline - time.monotonic()), in_order)
        return outcome if status == "UNKNOWN" else Outcome(list(found.solution), outcome[objective], True)

    def _add(self, text: str, when: Iterable[Linear] = ()) -> int:
        self._constraints.append(f"constraints {{ enforcement_literal: {[each.number for each in when]} {text} }}")
        return len(self._constraints) - 1


def _solve(text: str, effort: Effort, settings: str) -> tuple[str, Any]:
    from ortools.sat.python import cp_model_helper as native

    model, parameters = native.CpModelProto(), native.SatParameters()
    solver: Any = native.SolveWrapper()
    limits = f"max_time_in_seconds: {max(effort.seconds, 0)} max_deterministic_time: {effort.steps}"
    if not model.parse_text_format(text) or not parameters.parse_text_format(
        f"{limits} random_seed: {effort.seed} catch_sigint_signal: false {settings}"
    ):
        raise InternalError("CP-SAT cannot read a model")
    solver.set_parameters(parameters)
    found = solver.solve(model)
    if found.status.name in ("INFEASIBLE", "MODEL_INVALID"):
        raise InternalError(f"CP-SAT finds a model {found.status.name.lower()}: {found.solution_info}")
    return found.status.name, found
