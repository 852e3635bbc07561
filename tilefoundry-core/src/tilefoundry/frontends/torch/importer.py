"""A whole PyTorch model as one Module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from tilefoundry.frontends.torch.errors import CannotConvertError, UnsupportedOpError
from tilefoundry.frontends.torch.nodes import describe_lacking, is_field, stand_in, tensors_of
from tilefoundry.frontends.torch.part import Part, span_of
from tilefoundry.frontends.torch.tidying import drop_idle_nodes
from tilefoundry.frontends.torch.types import Sizes
from tilefoundry.ir.core.module import Module
from tilefoundry.runtime import DictResource
from tilefoundry.utils.errors import ArgumentError, ProgramError

_ENTRY = "run"


def import_module(model: Any, example_inputs: Any, *, dynamic_shapes: Any = None) -> tuple[Module, DictResource]:
    """A Module that does what the model does, and the resource that has its weights, under torch's names for them.

    `example_inputs` is a tensor, a tuple of arguments or a mapping of keywords. The Module takes the tensors among
    them, and gives the model's tensor, or a flat tuple of them. `dynamic_shapes` is as for `torch.export.export`.
    """
    # With oneDNN at hand, torch would decompose a recurrent layer into one op of that library's.
    with torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None):
        return _imported(type(model).__name__, _export(model, example_inputs, dynamic_shapes))


def _imported(name: str, exported: Any) -> tuple[Module, DictResource]:
    graph, signature = exported.graph, exported.graph_signature
    for spec in signature.output_specs:
        if spec.kind is not OutputKind.USER_OUTPUT:
            fix = "call model.eval() first, or have it return the new value"
            raise ProgramError(f"the model changes {spec.target} in place, and a Module cannot", fix=fix)
    drop_idle_nodes(graph)
    stored, sizes = exported.state_dict | exported.constants, Sizes()
    given = dict(zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True))
    passed = {node: node.name for node, spec in given.items() if spec.kind is InputKind.USER_INPUT and tensors_of(node)}
    weights = _weights(given, stored)
    for node in passed:
        for axis, size in enumerate(stand_in(node).shape):
            if isinstance(size, torch.SymInt) and (bounds := exported.range_constraints.get(size.node.expr)):
                # torch traces as if no size were 1, and then takes those that are.
                sizes.declare(size, _size_name(size, f"{node.name}_{axis}"), max(int(bounds.lower), 1))
    part, lacking = Part(sizes, (), weights), {}
    for node in graph.nodes:
        try:
            if node in passed or node in weights:
                part.declare(node, (passed | weights)[node])
            elif node.op == "call_function" and _is_work(node) and not (is_field(node) and node.args[0] in lacking):
                part.add(node)
        except CannotConvertError as reason:
            lacking[node] = str(reason)
    if lacking:
        fix = 'write it with other ops, or use torch.compile(model, backend="tilefoundry"), which can run it in eager'
        raise UnsupportedOpError(describe_lacking(lacking), fix=fix, span=span_of(next(iter(lacking))))
    results = tuple(each for each in graph.output_node().args[0] if isinstance(each, Node) and tensors_of(each))
    if not results:
        raise ProgramError("the model returns no tensor")
    function = part.function(_ENTRY, results if len(results) > 1 else results[0], [*passed, *weights])
    resource = DictResource({each: stored[each].detach() for each in weights.values()})
    return Module(name, {_ENTRY: function}, _ENTRY), resource


def _is_work(node: Node) -> bool:
    """The rest is arithmetic on sizes, which the types already hold."""
    return bool(tensors_of(node)) or torch.Tag.data_dependent_output in getattr(node.target, "tags", ())


def _export(model: Any, inputs: Any, dynamic_shapes: Any) -> Any:
    if not isinstance(model, torch.nn.Module):
        raise ArgumentError(f"import_module takes a torch.nn.Module, not {model!r}", fix="wrap a function in one")
    keywords = dict(inputs) if isinstance(inputs, Mapping) else {}
    args = () if isinstance(inputs, Mapping) else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    # Given one tensor twice, torch would take both arguments to be the same for ever.
    args, keywords = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (args, keywords))
    try:
        with torch.no_grad():
            return torch.export.export(model, args, keywords, dynamic_shapes=dynamic_shapes).run_decompositions({})
    except Exception as error:
        raise ProgramError(
            f"torch.export cannot trace {type(model).__name__}: {error}",
            fix="pass inputs that the model accepts; it must return tensors, and not branch on their values",
        ) from error


def _weights(given: Mapping[Node, Any], stored: Mapping[str, Any]) -> dict[Node, str]:
    """Those that are used. Tied parameters become one."""
    first: dict[Any, Node] = {}
    for node, spec in given.items():
        own = None if spec.kind is InputKind.USER_INPUT else stored.get(spec.target)
        if node.users and isinstance(own, torch.Tensor):
            node.replace_all_uses_with(first.setdefault((own.data_ptr(), own.shape, own.stride(), own.dtype), node))
    return {node: given[node].target for node in first.values()}


def _size_name(size: Any, default: str) -> str:
    """That of its `torch.export.Dim`, if it has one."""
    shapes = size.node.shape_env
    sources = shapes.var_to_sources.get(size.node.expr, ())
    return next(filter(None, (shapes.source_name_to_debug_name.get(each.name) for each in sources)), default)
