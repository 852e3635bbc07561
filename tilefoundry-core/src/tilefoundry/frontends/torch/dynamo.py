"""What `torch.compile(model, backend="tilefoundry")` calls."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node
from torch.nn.attention import SDPBackend, sdpa_kernel

from tilefoundry.driver import CompilerOptions
from tilefoundry.frontends.torch.errors import EagerOpWarning, UnsupportedOpError
from tilefoundry.frontends.torch.nodes import describe_lacking, name_of, stand_in
from tilefoundry.frontends.torch.part import span_of
from tilefoundry.frontends.torch.running import CompiledPart
from tilefoundry.frontends.torch.stages import Stages
from tilefoundry.frontends.torch.tidying import drop_idle_nodes, free_from_values
from tilefoundry.target import Target, resolve_target
from tilefoundry.target.holding import target_holding
from tilefoundry.utils.errors import ArgumentError, suggest

_TUNING_MODES = ("max-autotune", "max-autotune-no-cudagraphs")
_MODES = ("default", "reduce-overhead", *_TUNING_MODES)


@attrs.frozen(kw_only=True)
class _Options:
    strict: bool = False
    freeze: bool = True
    target: Target | str | None = None
    emulate: bool = False
    tune: bool = False
    tf32: bool = False
    dump_dir: Any = None


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile one graph of Dynamo's. AOTAutograd makes it functional, and gives its backward graph."""
    compiler = _Compiler(_read(mode, options or {}))
    for each in example_inputs:
        # A DimVar is never negative, so Dynamo is asked to compile again for a number that is.
        if isinstance(each, torch.SymInt) and each.node.hint is not None and not each >= 0:
            int(each)  # which makes its value a guard
    is_on_host = all(each.is_cpu for each in example_inputs if isinstance(each, torch.Tensor))
    # Other devices have attention ops of their own. Fusion makes the spelled-out form whole again.
    with contextlib.nullcontext() if is_on_host else sdpa_kernel(SDPBackend.MATH):
        return aot_autograd(  # type: ignore[no-any-return]
            fw_compiler=partial(compiler.compile, "forward"),
            bw_compiler=partial(compiler.compile, "backward"),
            inference_compiler=partial(compiler.compile, "inference"),
            partition_fn=min_cut_rematerialization_partition,
        )(module, example_inputs)


def _read(mode: str | None, options: Mapping[str, Any]) -> _Options:
    if mode is not None and mode not in _MODES:
        raise ArgumentError(f"the tilefoundry backend has no mode {mode!r}", fix=suggest(mode, _MODES))
    known = attrs.fields_dict(_Options)
    for name, value in options.items():
        if name not in known:
            raise ArgumentError(f"the tilefoundry backend has no option {name!r}", fix=suggest(str(name), known))
        if isinstance(known[name].default, bool) and not isinstance(value, bool):
            raise ArgumentError(f"the option {name} is {value!r}", fix="give True or False")
    return _Options(**{"tune": mode in _TUNING_MODES, **options})


class _Compiler:
    def __init__(self, options: _Options) -> None:
        self._options = options
        self._named: set[str] = set()

    def compile(self, kind: str, module: GraphModule, example_inputs: Sequence[Any]) -> Any:
        options = self._options
        drop_idle_nodes(module.graph)
        free_from_values(module.graph)
        stages = Stages(module, _weights_of(module) if kind == "inference" and options.freeze else ())
        self._report(stages.lacking)
        device = None if stages.device.type == "cpu" else str(stages.device)
        target = resolve_target(options.target) if options.target else target_holding(device)
        settings = CompilerOptions(tune=options.tune, tf32=options.tf32, dump_dir=options.dump_dir)
        return make_boxed_func(stages.runner(kind, lambda each: CompiledPart(each, target, options.emulate, settings)))

    def _report(self, lacking: Mapping[Node, str]) -> None:
        if lacking and self._options.strict:
            fix = 'leave out options={"strict": True}, and it runs in eager between the compiled parts'
            raise UnsupportedOpError(describe_lacking(lacking), fix=fix, span=span_of(next(iter(lacking))))
        for node, reason in lacking.items():
            if name_of(node) not in self._named:
                self._named.add(name_of(node))
                warnings.warn(f"{describe_lacking({node: reason})}, so it runs in eager", EagerOpWarning, stacklevel=1)


def _weights_of(module: GraphModule) -> set[Node]:
    """The model's parameters and buffers, but for those that the graph itself changes."""
    facts, given = torch._guards.TracingContext.get().fw_metadata, module.graph.find_nodes(op="placeholder")
    if len(facts.input_info) != len(given):  # tensor subclasses, or the tokens of effects, have moved the positions
        return set()
    fixed = (given[at] for at in facts.static_input_indices if not facts.input_info[at].mutates_data)
    return {
        node
        for node in fixed
        if isinstance(own := stand_in(node), torch.Tensor) and all(isinstance(size, int) for size in own.shape)
    }
