from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.ir.types.dim import Dim, DimVar
from tilefoundry.planning.decisions import Decisions
from tilefoundry.target import Target


@attrs.frozen
class PassContext:
    """What the function is compiled for: a target, whether its weights are bound at load, and one of its versions."""

    target: Target
    sizes: Mapping[DimVar, Dim] = attrs.field(factory=dict)
    weights_bound: bool = False
    assumed: tuple[Dim, ...] = ()
    decisions: Decisions = attrs.Factory(Decisions)
    is_profiled: bool = False


@attrs.frozen
class Pass:
    """A pure function from one form of the program to the next, and how to print what it gives."""

    name: str
    run: Callable[[Any, PassContext], Any]
    show: Callable[[Any], str]
