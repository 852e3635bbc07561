"""The rules for each slot of an op's file. A rule yields what is wrong, in words."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from tilefoundry.library._scaffold import PACKAGE, ROOT, op_path, returned_type
from tilefoundry.library.kernels.kernel_base import Call, Kernel, KernelInterface
from tilefoundry.library.manifest import Entry, entries
from tilefoundry.library.ops.op_base import Op

_Faults = Iterator[str]
_KERNEL_BASE, _OP_BASE = f"{PACKAGE}.kernels.kernel_base", f"{PACKAGE}.ops.op_base"
_REQUIRED = inspect.Parameter.empty
_LEFT_TO_KERNELS = ("is_cuda", "is_cpu", "reshape", "view", "flatten", "ravel")


class Violation(NamedTuple):
    op: str
    slot: str
    message: str


@attrs.frozen(slots=False)
class _File:
    entry: Entry
    text: str

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def definition(self) -> ast.ClassDef:
        return next(node for node in self.tree.body if isinstance(node, ast.ClassDef) and node.name == self.entry.name)

    @cached_property
    def namespace(self) -> dict[str, Any]:
        family = f"{PACKAGE}.ops.{self.entry.family}"
        namespace = {"__name__": f"{family}.{self.entry.module_name}", "__package__": family}
        exec(compile(self.tree, self.entry.module_name, "exec"), namespace)
        return namespace

    @property
    def op(self) -> Any:
        return self.namespace[self.entry.name]

    @cached_property
    def imports(self) -> list[tuple[str | None, str, str | None]]:
        """(module, name, alias) for each absolute `from` import."""
        found = [node for node in ast.walk(self.tree) if isinstance(node, ast.ImportFrom) and not node.level]
        return [(node.module, alias.name, alias.asname) for node in found for alias in node.names]

    def method(self, name: str) -> ast.FunctionDef:
        """An empty one stands for one that is missing."""
        own = (node for node in self.definition.body if isinstance(node, ast.FunctionDef) and node.name == name)
        return next(own, ast.parse(f"def {name}(): ...").body[0])  # type: ignore[return-value]


def _calls(node: ast.AST, pattern: str) -> list[ast.Call]:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return [call for call in calls if re.fullmatch(pattern, ast.unparse(call.func))]


def _stored(node: ast.AST) -> list[str]:
    """The attributes of `self` that it assigns."""
    found = (each for each in ast.walk(node) if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store))
    return [each.attr for each in found if ast.unparse(each.value) == "self"]


def _exported(tree: ast.Module) -> list[str]:
    found = (node for node in tree.body if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__")
    return next((list(ast.literal_eval(node.value)) for node in found), [])


def _is_kernel(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Kernel) and value is not Kernel


def _module_docstring(file: _File) -> _Faults:
    summary, *rest = (ast.get_docstring(file.tree) or "").split("\n\n")
    if not summary or "\n" in summary or not file.text.startswith('"""'):
        yield "the file must open with a triple-quoted docstring, whose summary is one line"
    for block in rest:
        if block.startswith("Provides:") and re.findall(r"^ +- (\w+): \S", block, re.MULTILINE) != [file.entry.name]:
            yield f"Provides: must list {file.entry.name} with its semantics, and nothing else"


def _kernel_base_import(file: _File) -> _Faults:
    if [each for each in file.imports if each[1] == "Kernel"] != [(_KERNEL_BASE, "Kernel", None)]:
        yield f"Kernel must be imported from {_KERNEL_BASE}, under its own name"


def _kernel_imports(file: _File) -> _Faults:
    imported = [
        file.namespace.get(alias or name)
        for module, name, alias in file.imports
        if module and module.startswith(f"{PACKAGE}.kernels.")
    ]
    listed = list(getattr(file.op, "kernel_types", {}).values())
    for kernel in filter(_is_kernel, listed):
        if kernel not in imported:
            yield f"{kernel.__name__} must be imported from a module of {PACKAGE}.kernels, by its absolute name"
    for name, value in file.namespace.items():
        if _is_kernel(value) and value not in listed:
            yield f"{name} is imported, and kernel_types does not list it"


def _op_base_import(file: _File) -> _Faults:
    if (_OP_BASE, "Op", None) not in file.imports:
        yield f"Op must be imported from {_OP_BASE}"
    if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(file.tree)):
        yield "every import must be absolute"


def _exports(file: _File) -> _Faults:
    if _exported(file.tree) != [file.entry.name]:
        yield f'__all__ must be ["{file.entry.name}"]'


def _class_name(file: _File) -> _Faults:
    classes = [node for node in file.tree.body if isinstance(node, ast.ClassDef)]
    if [node.name for node in classes if "Op" in map(ast.unparse, node.bases)] != [file.entry.name]:
        yield f"the file must define one subclass of Op, named {file.entry.name} as its entry is"


def _class_docstring(file: _File) -> _Faults:
    text = ast.get_docstring(file.definition) or ""
    if not text.split("\n\n")[0].endswith("."):
        yield "the class's docstring must open with a sentence"
    if "Args:" in text:
        yield "Args: belongs in the docstring of __init__"
    documented = re.findall(r"^ +(\w+): \S", (ast.get_docstring(file.method("__init__")) or ""), re.MULTILINE)
    if documented != (wanted := [*(param.name for param in file.entry.params), "target"]):
        yield f"the docstring of __init__ must have Args: for {', '.join(wanted)}"


class _Parameter(NamedTuple):
    name: str
    is_keyword: bool
    default: Any


def _parameters(function: Any) -> list[_Parameter]:
    """Those after `self`."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return [_Parameter(each.name, each.kind is each.KEYWORD_ONLY, each.default) for each in parameters]


def _starts_with(found: list[_Parameter], wanted: list[_Parameter]) -> bool:
    """Whatever follows must be keyword-only."""
    return found[: len(wanted)] == wanted and all(each.is_keyword for each in found[len(wanted) :])


def _spelled(parameters: list[_Parameter]) -> str:
    parts: dict[bool, list[str]] = {False: ["self"], True: []}
    for name, is_keyword, default in parameters:
        parts[is_keyword].append(name if default is _REQUIRED else f"{name}={default!r}")
    return f"({', '.join([*parts[False], *['*'] * bool(parts[True]), *parts[True]])})"


def _init_signature(file: _File) -> _Faults:
    params = sorted(file.entry.params, key=lambda param: param.kw_only)
    wanted = [_Parameter(p.name, p.kw_only, _REQUIRED if p.is_required else p.default) for p in params]
    wanted.append(_Parameter("target", True, None))
    found = _parameters(file.op.__init__)
    if not _starts_with(found, wanted):
        yield f"__init__ must take {_spelled(wanted)}"
    for name, _, default in found[len(wanted) :]:
        if default is not None or re.search("tun|dtype", name):
            yield f"{name} is not in the manifest; only an injected implementation, None by default, may follow target"


def _init_body(file: _File) -> _Faults:
    init = file.method("__init__")
    statements = [ast.unparse(node) for node in init.body[ast.get_docstring(init) is not None :]]
    wanted = [*(f"self.{param.name} = {param.name}" for param in file.entry.params), "super().__init__(target=target)"]
    if statements[: len(wanted)] != wanted:
        yield f"__init__ must start with: {'; '.join(wanted)}"
    for name in _stored(init):
        if name in ("target", "dtype") or "cache" in name:
            yield f"__init__ must not assign self.{name}"
    if _calls(init, r".*Kernel|self\.kernel_for"):
        yield "__init__ must make no kernel"


def _kernel_types(file: _File) -> _Faults:
    kernels, interfaces = (vars(file.op).get(name) for name in ("kernel_types", "interfaces"))
    if not kernels or not interfaces:
        yield "the class must declare kernel_types and interfaces"
        return
    if {"kernel_types", "interfaces"} & {*_stored(file.definition)}:
        yield "an instance must not choose its own kernel_types or interfaces"
    for key in (*kernels, *interfaces):
        if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", key):
            yield f"the key {key!r} must be in snake_case"
    for key, interface in interfaces.items():
        is_whole = issubclass(interface, KernelInterface) and "forward" in interface.__abstractmethods__
        if not is_whole or not issubclass(getattr(interface, "call_type", object), Call):
            yield f"the interface {key!r} must be a KernelInterface, with an abstract forward and a call_type"
    for key, kernel in kernels.items():
        if not _is_kernel(kernel) or not issubclass(kernel, tuple(interfaces.values())):
            yield f"the kernel {key!r} must inherit Kernel, and one of the interfaces"


def _forward_signature(file: _File) -> _Faults:
    entry = file.entry
    required = {each.name for each in entry.inputs if not each.optional}
    wanted = [_Parameter(n, n in entry.keywords, _REQUIRED if n in required else None) for n in entry.arguments]
    found = _parameters(file.op.forward) if "forward" in vars(file.op) else []
    if not _starts_with(found, wanted):
        yield f"forward must take {_spelled(wanted)}"
    for argument in file.method("forward").args.kwonlyargs[len(entry.keywords) :]:
        is_tensor = argument.annotation and "Tensor" in ast.unparse(argument.annotation)
        if is_tensor or argument.arg in (param.name for param in entry.params):
            yield f"{argument.arg} must be declared in the manifest, or be taken by __init__"
    returns = file.method("forward").returns
    if (ast.unparse(returns) if returns else "") != returned_type(entry):
        yield f"forward must be annotated as returning {returned_type(entry)}"


def _forward_body(file: _File) -> _Faults:
    forward = file.method("forward")
    fetches = _calls(forward, r"self\.kernel_for")
    if not fetches or _calls(forward, r".*Kernel|.*entry_for"):
        yield "forward must get its kernel from self.kernel_for"
    for name in _stored(forward):
        yield f"forward must not assign self.{name}"
    for node in ast.walk(forward):
        if isinstance(node, ast.Attribute) and node.attr in _LEFT_TO_KERNELS:
            yield f"forward must leave devices and reshaping to the kernel, and uses .{node.attr}"
    normalized = [ast.unparse(call.args[0]) for call in _calls(forward, "normalize_ax[ie]s") if call.args]
    if len(re.findall(r"self\.dim\b", ast.unparse(forward))) > normalized.count("self.dim"):
        yield "self.dim must go through normalize_axis or normalize_axes"
    for name in file.entry.written:
        if _calls(forward, rf"{name}\.(contiguous|copy|clone)"):
            yield f"{name} is written in place, so it must not be copied"
    for fetch in fetches:
        yield from _handover(file, forward, fetch)


def _handover(file: _File, forward: ast.FunctionDef, fetch: ast.Call) -> _Faults:
    key = getattr(fetch.args[0], "value", None) if fetch.args else None
    interface = getattr(file.op, "interfaces", {}).get(key)
    if interface is None:
        yield f"the first argument of kernel_for must be a key of interfaces, and is {key!r}"
        return
    declared = [each.name for each in _parameters(interface.forward)]
    holders = [node.targets[0] for node in ast.walk(forward) if isinstance(node, ast.Assign) and node.value is fetch]
    calls = _calls(forward, "|".join(re.escape(ast.unparse(each)) for each in (fetch, *holders)))
    for given in [[ast.unparse(arg) for arg in call.args] for call in calls] or [[]]:
        if len(given) != len(declared) or any(a != b and a in declared for a, b in zip(given, declared, strict=True)):
            yield f"the kernel must be called with ({', '.join(declared)}), in that order"


def _not_defined(*names: str) -> Callable[[_File], _Faults]:
    def rule(file: _File) -> _Faults:
        yield from (f"{name} is generated from the manifest" for name in names if name in vars(file.op))

    return rule


def _signature_check(file: _File) -> _Faults:
    yield from _not_defined("_check")(file)
    if any(isinstance(node, ast.FunctionDef) and node.name == "__call__" for node in file.definition.body):
        yield "__call__ is generated from the manifest"
    if any(isinstance(node, ast.Raise | ast.Assert) for node in ast.walk(file.method("forward"))):
        yield "forward must reject nothing: state the condition in the signature, or in a kernel's refusal"


def _roofline(file: _File) -> _Faults:
    yield from _not_defined("eval_roofline")(file)
    if _calls(file.tree, r"eval|ast\.parse|.*safe_eval"):
        yield "an op must parse no expression"


_RULES: dict[str, Callable[[_File], _Faults]] = {
    "S1": _module_docstring,
    "S2": _kernel_base_import,
    "S3": _kernel_imports,
    "S4": _op_base_import,
    "S5": _exports,
    "S7": _class_docstring,
    "S12": _init_signature,
    "S13": _init_body,
    "S14": _kernel_types,
    "S15": _forward_signature,
    "S16": _forward_body,
    "S17": _not_defined("_infer_output_shapes"),
    "S18": _signature_check,
    "S19": _roofline,
}


def check_source(entry: Entry, text: str) -> list[Violation]:
    """What is wrong with the text of an op's file, which is run."""
    file = _File(entry, text)
    try:
        if not (faults := list(_class_name(file))) and not issubclass(file.op, Op):
            faults.append(f"{entry.name} is no Op")
    except Exception as error:
        faults = [f"the file does not load: {type(error).__name__}: {error}"]
    if faults:  # the other rules need the class
        return [Violation(entry.name, "S6", fault) for fault in faults]
    return [Violation(entry.name, slot, fault) for slot, rule in _RULES.items() for fault in rule(file)]


def check_registration(entry: Entry, package: str, public: str) -> list[Violation]:
    """What is wrong with the texts of the family's package and of its public module."""
    family, faults = f"{PACKAGE}.ops.{entry.family}", []
    places = (
        (f"ops/{entry.family}/__init__.py", package, f"{family}.{entry.module_name}"),
        (f"{entry.family}.py", public, family),
    )
    for name, text, module in places:
        file = _File(entry, text)
        if (module, entry.name, None) not in file.imports:
            faults.append(f"{name} must import it from {module}")
        if entry.name not in _exported(file.tree):
            faults.append(f"{name} must list it in __all__")
    if not re.search(rf"^# --- .+ ---\n(.+\n)*.*\b{entry.name}\b", package, re.MULTILINE):
        faults.append(f"{places[0][0]} must import it under a grouping comment")
    return [Violation(entry.name, "S20", fault) for fault in faults]


def check_library() -> list[Violation]:
    """What is wrong with any op."""
    found = []
    for entry in entries().values():
        path = op_path(entry, ROOT)
        if path.exists():
            found += check_source(entry, path.read_text(encoding="utf-8"))
        else:
            found.append(Violation(entry.name, "S6", f"it has no file; run `tilefoundry library new {entry.name}`"))
        listings = path.with_name("__init__.py"), ROOT / f"{entry.family}.py"
        found += check_registration(
            entry, *(own.read_text(encoding="utf-8") if own.exists() else "" for own in listings)
        )
    known = {op_path(entry, ROOT) for entry in entries().values()}
    strays = (path for path in sorted(ROOT.glob("ops/*/*.py")) if path not in known and path.name != "__init__.py")
    return found + [
        Violation(f"{path.parent.name}/{path.name}", "S6", "the manifest has no entry for it") for path in strays
    ]
