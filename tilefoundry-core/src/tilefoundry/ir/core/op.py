"""What an op is, and the registry of ops."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import attrs

from tilefoundry.ir.types.dtype import DType
from tilefoundry.plugins import current_manager
from tilefoundry.registry import Registry
from tilefoundry.utils.errors import PluginError

_OpType = TypeVar("_OpType", bound="type[Op]")


class Op:
    """An op is a frozen attrs class whose fields are its attributes. It defines:

    - `infer(*operand types)`, the type rule. Its parameters name the operands.
    - `reference(*arrays)`, the meaning in NumPy. The evaluator rounds the result to the inferred dtype.
    - `structure(*values, result)`, its structured form, or `expand(*tensors)`, the same thing in other ops.
      An op with both returns None from `expand` where the form applies.
    """

    __slots__ = ()
    name: ClassVar[str]

    if TYPE_CHECKING:
        infer: Callable[..., Any]
        reference: Callable[..., Any]
        structure: Callable[..., Any]
        expand: Callable[..., Any]

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        """The dtype that a Python number takes as an operand. `others` has None for each operand that is a number."""
        return next((dtype for dtype in others if dtype), None)


@attrs.frozen
class OpSchema:
    """A name under `tf`. An alias is a schema that fixes some attributes of another op."""

    name: str
    op_type: type[Op]
    operands: tuple[inspect.Parameter, ...]
    attributes: tuple[inspect.Parameter, ...]
    fixed: dict[str, Any]


_built_in: Registry[OpSchema] = Registry("op")


def register_op(name: str) -> Callable[[_OpType], _OpType]:
    """Make an op class available as `tf.<name>`."""

    def register(op_type: _OpType) -> _OpType:
        missing = [part for part in ("infer", "reference") if not hasattr(op_type, part)]
        if not hasattr(op_type, "structure") and not hasattr(op_type, "expand"):
            missing.append("structure or expand")
        if missing:
            raise PluginError(f"the op {name!r} does not define {', '.join(missing)}")
        op_type.name = name
        _add(name, op_type, {})
        return op_type

    return register


def add_alias(name: str, op_type: type[Op], **fixed: Any) -> None:
    """Make `tf.<name>` stand for an op with some attributes fixed."""
    _add(name, op_type, fixed)


def _add(name: str, op_type: type[Op], fixed: dict[str, Any]) -> None:
    owner = op_type.__module__
    if taken := find_op(name):
        raise PluginError(f"the op {name!r} is registered by {taken.op_type.__module__!r} and by {owner!r}")
    operands = tuple(inspect.signature(op_type.infer).parameters.values())[1:]
    attributes = tuple(part for part in inspect.signature(op_type).parameters.values() if part.name not in fixed)
    registry = _built_in if owner.startswith("tilefoundry.ir.") else current_manager().registry("op")
    registry.add(name, OpSchema(name, op_type, operands, attributes, fixed), owner)


def find_op(name: str) -> OpSchema | None:
    return _built_in.find(name) or current_manager().registry("op").find(name)


def op_names() -> list[str]:
    """The public ops. Those that start with an underscore are for expansions."""
    names = [*_built_in.names(), *current_manager().registry("op").names()]
    return sorted(name for name in names if not name.startswith("_"))
