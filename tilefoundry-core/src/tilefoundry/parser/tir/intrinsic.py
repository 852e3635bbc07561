"""Statements that are not TileFoundry's own: a user's intrinsics, and a backend's instructions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from tilefoundry.ir.tile import Instruction, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import DimExpr, is_fixed_by_call
from tilefoundry.ir.types.shard import MeshAxis
from tilefoundry.parser.tir.values import Elementwise, View, condition, in_memory, integer
from tilefoundry.parser.tir.writer import writer
from tilefoundry.plugins import current_manager
from tilefoundry.utils.errors import CompileError, ProgramError, TileFoundryError, suggest


class Intrinsic:
    """What `@intrinsic` makes. `writes` has the positions of the arguments that it may change."""

    def __init__(self, verifier: Callable[..., Any], writes: frozenset[int]) -> None:
        self.name, self.verifier, self.writes = verifier.__name__, verifier, writes
        self.__doc__ = verifier.__doc__
        self.lowering: Callable[..., Any] | None = None
        self.emitters: dict[str, Callable[..., str]] = {}

    def __repr__(self) -> str:
        return f"<intrinsic {self.name}>"

    def __call__(self, *args: Any, **keywords: Any) -> None:
        own = writer()
        try:
            bound = inspect.signature(self.verifier).bind(*args, **keywords)
            bound.apply_defaults()
            parts = [_as_part(value) for value in bound.arguments.values()]
            self.verifier(*(View(part) if isinstance(part, Tile) else part for part in parts))
        except TileFoundryError:
            raise
        except Exception as error:
            raise ProgramError(f"{self.name} refuses this use: {str(error) or type(error).__name__}") from error
        own.emit(IntrinsicCall(self, tuple(parts)))

    def lower(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A decorator for what it does on any backend: a plain function that calls `T`, or a `@prim_func`."""
        self.lowering = function
        return function

    def emit(self, backend: str) -> Callable[[Callable[..., str]], Callable[..., str]]:
        """A decorator for the function that gives its source text on one backend, which then goes before `lower`.

        A tensor comes as its `address`, `shape` and `strides` in that text, and its `dtype`.
        """
        if not isinstance(backend, str):
            raise ProgramError("emit takes the name of a backend", fix=f'write @{self.name}.emit("cpu")')

        def add(function: Callable[..., str]) -> Callable[..., str]:
            self.emitters[backend] = function
            return function

        return add

    def text(self, backend: str, *args: Any) -> str:
        text = self.emitters[backend](*args)
        if not isinstance(text, str):
            raise CompileError(f"the {backend} emitter of {self.name} gave {text!r}", fix="return source text")
        return text


def _as_part(value: Any) -> Any:
    if isinstance(value, Elementwise):
        return in_memory(value)
    if isinstance(value, DimExpr | MeshAxis):
        return integer(value)
    if isinstance(value, tuple | list) and not any(isinstance(each, Elementwise) for each in value):
        return tuple(map(_as_part, value))
    if not isinstance(value, int | float | str | DType | None):
        raise ProgramError(f"an intrinsic takes tensors, numbers, strings and dtypes, not {value!r}")
    return value


def declare_intrinsic(verifier: Any, writes: Iterable[str] | None) -> Intrinsic:
    if not inspect.isfunction(verifier):
        raise ProgramError(f"@intrinsic decorates a function, not {verifier!r}")
    parameters = inspect.signature(verifier).parameters
    if any(each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters.values()):
        raise ProgramError(f"the intrinsic {verifier.__name__} must have plain positional parameters")
    written = list(parameters if writes is None else [writes] if isinstance(writes, str) else writes)
    for name in written:
        if name not in parameters:
            raise ProgramError(f"{verifier.__name__} has no parameter {name!r}", fix=suggest(str(name), parameters))
    intrinsic = Intrinsic(verifier, frozenset(map(list(parameters).index, written)))
    registry = current_manager().registry("intrinsic")
    registry.withdraw(verifier.__module__, intrinsic.name)
    registry.add(intrinsic.name, intrinsic, verifier.__module__)
    return intrinsic


def instruction_function(instruction: Instruction) -> Callable[..., None]:
    """`T.<backend>.tile.<name>`."""
    signature = _signature_of(instruction)

    def call(*args: Any, **keywords: Any) -> None:
        given = _arguments(instruction.name, signature, args, keywords)
        operands = [
            _as_operand(operand, given.pop(operand.name, signature.parameters[operand.name].default))
            for operand in instruction.operands
        ]
        try:
            writer().emit(instruction(*operands, **given))
        except CompileError as error:
            varies = not all(is_fixed_by_call(size) for each in operands for size in getattr(each, "shape", ()))
            fix = "sizes that vary must be the same expression: slice one operand by another's shape"
            raise ProgramError(error.message, fix=error.fix or (fix if varies else None)) from None

    call.__name__ = call.__qualname__ = instruction.name.rpartition(".")[2]
    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__doc__ = instruction.doc
    vars(call).update(instruction.fragments, takes_fragments=bool(instruction.fragments))
    return call


def _signature_of(instruction: Instruction) -> inspect.Signature:
    defaults = {each.name: None for each in instruction.operands if each.role == "workspace"}
    defaults |= {**instruction.defaults, "scope": None}

    def parameter(name: str, kind: Any) -> inspect.Parameter:
        return inspect.Parameter(name, kind, default=defaults.get(name, inspect.Parameter.empty))

    return inspect.Signature(
        [parameter(each.name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in instruction.operands]
        + [parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in (*instruction.attributes, "scope")]
    )


def _arguments(name: str, signature: inspect.Signature, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    for keyword in keywords:
        if keyword not in signature.parameters:
            raise ProgramError(f"{name} has no parameter {keyword!r}", fix=suggest(keyword, signature.parameters))
    try:
        return signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise ProgramError(f"{name}: {error}", fix=f"call it as T.{name}{signature}") from None


def _as_operand(operand: Operand, value: Any) -> Any:
    if operand.role == "scalar":
        return condition(value) if operand.is_condition else integer(value, operand.name)
    if operand.role == "read" and isinstance(value, Elementwise):
        return in_memory(value)
    return getattr(value, "tile", value)
