"""Nodes of an FX graph that become one Function."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from tilefoundry.frontends.torch.calls import Conversion
from tilefoundry.frontends.torch.converters.registry import Number
from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.frontends.torch.nodes import is_field, stand_in
from tilefoundry.frontends.torch.types import Sizes, inverse, reordering
from tilefoundry.ir.core.expr import Call, Var
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing, unwrap
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import SizeCheck
from tilefoundry.ir.types.dim import DimVar, dim_vars
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.errors import Span

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = str(Path(torch.__file__).parent)
_NUMBER_DTYPES = {torch.SymInt: DType.i64, torch.SymFloat: DType.f64, torch.SymBool: DType.bool}


@attrs.frozen
class Input:
    """`param` is the value of `node`, with its axes in `order`, in which they lie in memory."""

    node: Node
    param: Var
    order: tuple[int, ...] | None


@attrs.frozen
class Program:
    """The function takes `inputs`, and then for each of `sizes` a tensor of the shape (that size, 0).

    It gives each output with its axes in the order that torch lays them out in.
    """

    function: Function
    inputs: tuple[Input, ...]
    sizes: tuple[DimVar, ...]
    outputs: tuple[Node, ...]


class Part:
    """A node that was not added to it is a parameter, unless it is one of `views`, which any part may repeat."""

    def __init__(self, sizes: Sizes, views: Collection[Node], weights: Collection[Node]) -> None:
        self._sizes, self._views, self._weights = sizes, views, weights
        self._values: dict[Node, Any] = {}
        self._inputs: dict[Node, Input] = {}
        self._checks: list[SizeCheck] = []

    def declare(self, node: Node, name: str) -> None:
        """Make it a parameter, as it is and whether or not it is used."""
        param = Var(self._sizes.type(stand_in(node)), name, node in self._weights)
        self._inputs[node], self._values[node] = Input(node, param, None), Traced(param)

    def add(self, node: Node) -> None:
        """Raises CannotConvertError if it cannot."""
        if is_field(node):
            self._values[node] = self._value(node.args[0])[node.args[1]]
            return
        with tracing() as trace:
            trace.span = span_of(node)
            values = [(stand_in(each), self._value(each)) for each in node.all_input_nodes]
            args, keywords = map_arg((node.args, node.kwargs), stand_in)
            value = Conversion(self._sizes, values).call(node.target, args, keywords, stand_in(node))
        if any(is_field(each) and value[each.args[1]] is None and stand_in(each) is not None for each in node.users):
            raise CannotConvertError("only its first result can be")
        self._values[node] = value
        self._checks += trace.checks

    def function(self, name: str, outputs: Any, params: Iterable[Node]) -> Function:
        """`outputs` is a node, or a tuple of them."""
        with tracing() as trace:
            body = unwrap(map_arg(outputs, self._value))
        own = tuple(self._inputs[each].param for each in params)
        return Function(name, own, body, tuple(dict.fromkeys(self._checks + trace.checks)))

    def program(self, name: str, outputs: Sequence[Node]) -> Program:
        with tracing():
            body = unwrap([_permuted(self._value(each), reordering(stand_in(each))) for each in outputs])
        exprs = set(walk_exprs([body]))
        inputs = tuple(each for each in self._inputs.values() if each.param in exprs)
        checks = tuple(dict.fromkeys(self._checks))
        used = atoms_in((checks, *(each.op for each in exprs if isinstance(each, Call)))).union(
            dim_vars(size for each in exprs if isinstance(each.type, TensorType) for size in each.type.shape)
        )
        shown = {size for each in inputs for size in each.param.type.shape}
        sizes = tuple(sorted((each for each in used if isinstance(each, DimVar) and each not in shown), key=str))
        carriers = (Var(TensorType((each, 0), DType.u8), f"size_{each}") for each in sizes)
        function = Function(name, (*(each.param for each in inputs), *carriers), body, checks)
        return Program(function, inputs, sizes, tuple(outputs))

    def _value(self, node: Node) -> Any:
        if node not in self._values:
            if node in self._views:
                self.add(node)
            else:
                self._values[node] = self._outside(node)
        return self._values[node]

    def _outside(self, node: Node) -> Any:
        own = stand_in(node)
        if isinstance(own, torch.Tensor):
            type, order = self._sizes.type(own), None if node in self._weights else reordering(own)
            stored = TensorType([type.shape[axis] for axis in order], type.dtype) if order else type
            self._inputs[node] = Input(node, Var(stored, node.name, node in self._weights), order)
            return _permuted(Traced(self._inputs[node].param), order and inverse(order))
        if isinstance(own, torch.SymInt):
            try:
                return self._sizes.dim(own)
            except CannotConvertError:
                pass  # it is no size, and so is passed as a number
        if dtype := _NUMBER_DTYPES.get(own.__class__):
            self._inputs[node] = Input(node, Var(TensorType((), dtype), node.name), None)
            return Number(self._inputs[node].param)
        if isinstance(own, int | float):
            return own
        raise CannotConvertError("it takes something that is no tensor and no number")


def _permuted(x: Traced, order: Sequence[int] | None) -> Any:
    return ops.transpose(x, order) if order else x


def span_of(node: Node) -> Span | None:
    """The innermost line that is the model's, and not torch's."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return next((Span(file, int(line)) for file, line in reversed(frames) if not file.startswith(_TORCH)), None)
