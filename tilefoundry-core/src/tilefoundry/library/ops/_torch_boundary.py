"""Ops under torch.compile. Each is one custom operator, `torch.ops.tilefoundry.<name>`, made when it is first traced.

An operator takes the op's tensors and a recipe: a string that stands for its class, parameters and target. Equal ops
have equal recipes, so they share compiled graphs. torch is only ever taken from `sys.modules`.
"""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilefoundry.evaluator import to_torch_dtype
from tilefoundry.library.manifest import Entry
from tilefoundry.library.manifest.entries import Binding
from tilefoundry.library.manifest.expressions import VOCABULARY
from tilefoundry.library.tensors import Tensor, spec_of
from tilefoundry.utils.errors import ArgumentError

_NAMESPACE = "tilefoundry"
_F = TypeVar("_F", bound=Callable[..., Any])


class _Ingredients(NamedTuple):
    """What a recipe stands for: the arguments of `constructed`."""

    op_type: Any
    params: Mapping[str, Any]
    target: Any
    tune: bool


_recipes: dict[str, _Ingredients] = {}
_ops: dict[str, Any] = {}
_libraries: dict[str, Any] = {}  # an operator lasts as long as its Library
_lock = threading.Lock()


class Form(NamedTuple):
    """What a call needs of an entry, as plain values that torch.compile can trace through."""

    name: str
    params: tuple[str, ...]
    arguments: tuple[str, ...]
    positional: int
    written: tuple[int, ...]
    usage: str


def form_of(entry: Entry) -> Form:
    usage = ", ".join([*entry.positional, *["*"] * bool(entry.keywords), *entry.keywords])
    params, written = tuple(param.name for param in entry.params), tuple(map(entry.arguments.index, entry.written))
    return Form(entry.name, params, entry.arguments, len(entry.positional), written, f"({usage})")


def _untraced(function: _F) -> _F:
    """`torch.compiler.assume_constant_result`, without importing torch: the tracer calls it, and keeps the result."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_tracing() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


def constructed(op_type: Any, params: Mapping[str, Any], target: Any, tune: bool) -> Any:
    op = op_type(**params, target=target)
    return op.request_tune() if tune else op


def recipe(op_type: Any, params: Mapping[str, Any], target: Any, tune: bool) -> str:
    place = "" if target is None else hashlib.sha256(repr(target).encode()).hexdigest()[:16]
    text = f"{op_type.__module__}.{op_type.__qualname__}{dict(params)}{place}{' tuned' * tune}"
    if text in _recipes and _recipes[text].op_type is not op_type:  # the class has been defined again
        _ops.pop(text, None)
    _recipes[text] = _Ingredients(op_type, params, target, tune)
    return text


def recipe_while_tracing(op_type: Any, values: tuple[Any, ...], target: Any) -> str:
    """For an op that is constructed inside a compiled function."""
    return _recipe_of(op_type, _concrete(values), target)


def _concrete(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple([_concrete(each) for each in value])
    if isinstance(value, int | float):
        return sys.modules["torch"].fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


@_untraced
def _recipe_of(op_type: Any, values: tuple[Any, ...], target: Any) -> str:
    params = op_type.entry.checked_params(dict(zip(op_type._form.params, values, strict=True)))
    return recipe(op_type, params, target, tune=False)


def latest_binding(recipe: str) -> Binding | None:
    """Of the calls that compiled graphs have made."""
    return getattr(_ops.get(recipe), "_last", None)


def refuse_gradients(form: Form, tensors: Sequence[Tensor | None]) -> None:
    torch = sys.modules["torch"]
    for position, tensor in enumerate(tensors):
        if isinstance(tensor, torch.Tensor) and tensor.requires_grad:
            _refuse(
                f"{form.name}: {form.arguments[position]} requires grad, and the op records no gradient",
                "call it under torch.no_grad(), or in a torch.autograd.Function whose backward calls a Bwd op",
            )


@_untraced
def _refuse(message: str, fix: str) -> None:
    raise ArgumentError(message, fix=fix)


def note_writes(form: Form, tensors: Sequence[Tensor | None]) -> None:
    """Kernels write behind autograd's back, so it is told."""
    torch = sys.modules["torch"]
    for position in form.written:
        if isinstance(tensors[position], torch.Tensor):
            torch.autograd.graph.increment_version(tensors[position])


def enter(form: Form, recipe: str, tensors: Sequence[Tensor | None], settings: Sequence[str]) -> Any:
    """Call the op's operator. This is what torch.compile traces."""
    torch = sys.modules["torch"]
    if settings:
        _refuse(f"{form.name}: {settings[0]} cannot be given under torch.compile", "leave it out")
    from_numpy = all(tensor is None or isinstance(tensor, np.ndarray) for tensor in tensors)
    operands = [torch.from_numpy(tensor) if isinstance(tensor, np.ndarray) else tensor for tensor in tensors]
    name, out, given = _operator(recipe, tuple([tensor is not None for tensor in tensors]))
    operator = getattr(getattr(torch.ops, _NAMESPACE), name)
    if out >= 0 and tensors[out] is not None:
        operator(*operands, recipe)
        return tensors[out]
    results = operator(*[each for position, each in enumerate(operands) if position != out], recipe)
    if not given:
        return None
    results = [results] if len(given) == 1 else results
    results = [(each.numpy() if from_numpy else each) if given[at] else None for at, each in enumerate(results)]
    return results[0] if len(given) == 1 else tuple(results)


@_untraced
def _operator(recipe: str, present: tuple[bool, ...]) -> tuple[str, int, tuple[bool, ...]]:
    """The operator's name, the position of `out` or -1, and which of the outputs are not None."""
    entry: Entry = _recipes[recipe].op_type.entry
    scope = VOCABULARY | dict(_recipes[recipe].params)
    scope |= {name: flag or None for name, flag in zip(entry.arguments, present, strict=True)}
    for each in entry.inputs:
        if not each.optional and scope[each.name] is None:
            raise ArgumentError(f"{entry.name}: {each.name} is missing")
    into = entry.has_buffer and scope["out"] is not None
    name = entry.snake_name + "_out" * into
    with _lock:
        if name not in _libraries:
            _libraries[name] = _define(entry, name, into)
    given = tuple(output.when is None or bool(output.when(scope)) for output in entry.outputs)
    return name, entry.arguments.index("out") if entry.has_buffer else -1, given


def _define(entry: Entry, name: str, into: bool) -> Any:
    torch = sys.modules["torch"]
    names = [each for each in entry.arguments if into or each != "out"]
    optional = [each.name for each in entry.inputs if each.optional]
    count = 0 if into else len(entry.outputs)
    declared = [
        f"Tensor{f'(a{number}!)' * (each in entry.written)}{'?' * (each in optional)} {each}"
        for number, each in enumerate(names)
    ]

    def returned(results: Sequence[Any], like: Any) -> Any:
        # An operator that mutates can return only tensors, so an empty one stands for None.
        tensors = tuple(like.new_empty(0) if result is None else result for result in results[:count])
        return tensors[0] if count == 1 else tensors or None

    def run(*args: Any) -> Any:
        *tensors, recipe = args
        op = _ops.get(recipe) or _ops.setdefault(recipe, constructed(*_recipes[recipe]))
        with torch.no_grad():
            results = op._run(dict(zip(names, tensors, strict=True)))
        return returned(results if isinstance(results, tuple) else (results,), args[0])

    def infer(*args: Any) -> Any:
        *tensors, recipe = args
        specs = dict(zip(names, map(spec_of, tensors), strict=True))
        outputs = entry.bind(_recipes[recipe].params, specs).outputs
        return returned([s and args[0].new_empty(s.shape, dtype=to_torch_dtype(s.dtype)) for s in outputs], args[0])

    library = torch.library.Library(_NAMESPACE, "FRAGMENT")
    schema = f"{name}({', '.join(declared)}, str recipe) -> ({', '.join(['Tensor'] * count)})"
    library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    library.impl(name, torch.compiler.disable(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"{_NAMESPACE}::{name}", infer, lib=library)
    return library
