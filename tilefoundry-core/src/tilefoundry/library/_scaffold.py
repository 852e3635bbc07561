"""Writing an op's files from its entry in the manifest."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tilefoundry.ir.types.dtype import DType
from tilefoundry.library.manifest import Entry
from tilefoundry.library.manifest.params import Param
from tilefoundry.utils.errors import ArgumentError

PACKAGE = "tilefoundry.library"
ROOT = Path(__file__).parent
_WIDTH = 120


class Wiring(NamedTuple):
    """What the manifest does not know of an op: its interface, its kernels by their keys, and the body of `forward`.

    The classes' modules have the name `module`.
    """

    module: str
    key: str
    stem: str
    kernels: dict[str, str]
    body: Sequence[str]


def op_path(entry: Entry, root: Path = ROOT) -> Path:
    return root / "ops" / entry.family / f"{entry.module_name}.py"


def scaffold(entry: Entry, root: Path = ROOT) -> list[Path]:
    """Write the op, its interface and a kernel to fill in, and register the op. Returns the files that changed."""
    stem, name = entry.name.removesuffix("Op"), entry.snake_name
    fields = [f"spec_of({each.name})" for each in entry.inputs] + [_setting(entry, each) for each in entry.params]
    body = [
        f"call = {stem}Call({', '.join(fields)})",
        f'return self.kernel_for("{name}", call)({", ".join(_handed(entry))})',
    ]
    files = {
        op_path(entry, root): op_source(entry, Wiring(name, name, stem, {name: f"{stem}Kernel"}, body)),
        root / "interfaces" / f"{name}.py": _interface_source(entry, stem),
        root / "kernels" / f"{name}.py": _kernel_source(entry, stem),
    }
    for path in files:
        if path.exists():
            raise ArgumentError(f"{path} exists already", fix="edit it, or scaffold into another folder")
    files |= registrations(entry, f"{stem}Kernel", root)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(files)


def _setting(entry: Entry, param: Param) -> str:
    if param.name != "dim":
        return f"self.{param.name}"
    return f"normalize_{'axis' if param.kinds == ('int',) else 'axes'}(self.dim, {entry.inputs[0].name}.ndim)"


def _handed(entry: Entry) -> list[str]:
    return [*(each.name for each in entry.inputs), *["out"] * entry.has_buffer]


def _docstring(indent: int, *paragraphs: str) -> str:
    text = "\n\n".join(filter(None, paragraphs))
    lines = [
        textwrap.fill(line, _WIDTH - indent - 3, subsequent_indent=" " * (8 if line.startswith(" ") else 0))
        for line in text.splitlines()
    ]
    closed = "\n".join(lines) + ('\n"""' if len(lines) > 1 or "\n" in lines[0] else '"""')
    return textwrap.indent(f'"""{closed}', " " * indent)


def returned_type(entry: Entry) -> str:
    types = ["Tensor | None" if each.when else "Tensor" for each in entry.outputs]
    return f"tuple[{', '.join(types)}]" if len(types) > 1 else next(iter(types), "None")


def _constructor(entry: Entry) -> list[str]:
    declared: dict[bool, list[str]] = {False: [], True: []}
    for param in entry.params:
        default = repr(str(param.default) if isinstance(param.default, DType) else param.default).replace("'", '"')
        declared[param.kw_only].append(f"{param.name}: {param.annotation}" + f" = {default}" * (not param.is_required))
    docs = [f"    {param.name}: {param.doc}" for param in entry.params]
    docs.append("    target: Where it runs. None is where its inputs lie.")
    taken = ["self", *declared[False], "*", *declared[True], "target: Target = None"]
    return [
        f"    def __init__({', '.join(taken)}) -> None:",
        _docstring(8, "Fix the op's parameters.", "\n".join(["Args:", *docs])),
        *(f"        self.{param.name} = {param.name}" for param in entry.params),
        "        super().__init__(target=target)",
    ]


def op_source(entry: Entry, wiring: Wiring) -> str:
    required = {each.name for each in entry.inputs if not each.optional}
    names = [*entry.positional, *["*"] * bool(entry.keywords), *entry.keywords]
    taken = [name if name == "*" else f"{name}: Tensor" + " | None = None" * (name not in required) for name in names]
    results = ", ".join(each.name for each in entry.outputs)
    arguments = ", ".join([each.name for each in entry.inputs] + [each.name for each in entry.params])
    semantics = f"  - {entry.name}: {f'{results} = ' * bool(results)}{entry.ref_api.rpartition('.')[2]}({arguments})"
    constructor, body = _constructor(entry), "\n".join(wiring.body)
    axis_rules = sorted(set(re.findall(r"normalize_ax[ie]s", body)))
    kernels = ", ".join(f'"{key}": {kernel}' for key, kernel in wiring.kernels.items())
    imports = {
        f"interfaces.{wiring.module}": [f"{wiring.stem}Call", f"{wiring.stem}Interface"],
        f"kernels.{wiring.module}": sorted(wiring.kernels.values()),
        "kernels.kernel_base": ["Kernel", "KernelInterface"],
        "ops.op_base": ["Op"],
        "placement": ["Target"],
        "shapes": axis_rules,
        "tensors": ["Tensor", "spec_of"],
    }
    return _lines(
        _docstring(0, entry.summary, f"Provides:\n{semantics}"),
        f"\nfrom collections.abc import Mapping{', Sequence' * ('Sequence' in constructor[0])}",
        "from typing import ClassVar\n",
        *(f"from {PACKAGE}.{module} import {', '.join(own)}" for module, own in sorted(imports.items()) if own),
        f'\n__all__ = ["{entry.name}"]\n\n',
        f"class {entry.name}(Op):",
        _docstring(4, entry.summary, entry.notes),
        f"\n    kernel_types: ClassVar[Mapping[str, type[Kernel]]] = {{{kernels}}}",
        f'    interfaces: ClassVar[Mapping[str, type[KernelInterface]]] = {{"{wiring.key}": {wiring.stem}Interface}}\n',
        *constructor,
        f"\n    def forward({', '.join(['self', *taken])}) -> {returned_type(entry)}:",
        textwrap.indent(body, " " * 8),
    )


def _interface_source(entry: Entry, stem: str) -> str:
    required = {each.name for each in entry.inputs if not each.optional}
    taken = ", ".join(f"{name}: Tensor{' | None' * (name not in required)}" for name in _handed(entry))
    return _lines(
        f'"""What {entry.name} asks of a kernel."""\n\nimport abc\nfrom typing import Any\n\nimport attrs\n',
        f"from {PACKAGE}.kernels.kernel_base import Call, KernelInterface",
        f"from {PACKAGE}.tensors import Spec, Tensor\n\n",
        f"@attrs.frozen\nclass {stem}Call(Call):",
        *(f"    {each.name}: Spec{' | None' * each.optional}" for each in entry.inputs),
        *(f"    {each.name}: Any" for each in entry.params),
        f"\n\nclass {stem}Interface(KernelInterface):\n    call_type = {stem}Call\n",
        f"    @abc.abstractmethod\n    def forward(self, {taken}) -> Any:",
        _docstring(8, entry.summary),
    )


def _kernel_source(entry: Entry, stem: str) -> str:
    operands = ", ".join(f"whole(call.{each.name})" for each in entry.inputs)
    settings = "".join(f", {each.name}=call.{each.name}" for each in entry.params)
    taken = [f"{each.name}: Value" for each in entry.inputs]
    taken += [*["*"] * bool(entry.params), *(f"{each.name}: Any" for each in entry.params)]
    shapes = ", ".join([f"call.{entry.inputs[0].name}.shape"] * len(entry.outputs))
    return _lines(
        f'"""The kernel of {entry.name}."""\n' + "\nfrom typing import Any\n" * bool(entry.params),
        f"from {PACKAGE}.interfaces.{entry.snake_name} import {stem}Call, {stem}Interface",
        f"from {PACKAGE}.kernels._arithmetic import Value",
        f"from {PACKAGE}.kernels._views import whole",
        f"from {PACKAGE}.kernels.launch import Launch, ProgramKernel\n\n",
        f"def _{entry.snake_name}({', '.join(taken)}) -> Value:",
        '    raise NotImplementedError("write this with tf ops, and give the shapes of the results below")\n\n',
        f"class {stem}Kernel(ProgramKernel, {stem}Interface):",
        f"    def launch(self, call: {stem}Call) -> Launch:",
        f"        return Launch(_{entry.snake_name}, [{operands}], [{shapes}]{settings})",
    )


def registrations(entry: Entry, kernel: str, root: Path) -> dict[Path, str]:
    """The family's package and its public module, each with the op added to what is there."""
    package, public = root / "ops" / entry.family / "__init__.py", root / f"{entry.family}.py"
    family, title = f"{PACKAGE}.ops.{entry.family}", entry.family.replace("_", " ")
    line, group = f"from {family}.{entry.module_name} import {entry.name}\n", f"# --- {kernel} ops ---\n"
    inner = _text_of(package, f'"""The {title} ops, by the kernel that serves them."""\n\n# ruff: noqa: I001\n')
    if group in inner:
        inner = inner.replace(group, group + line)
    else:
        inner = inner.replace("\n__all__", f"\n{group}{line}\n__all__")
    outer = _text_of(public, f'"""The {title} ops."""\n\nfrom {family} import ()\n')
    imported = re.search(rf"from {re.escape(family)} import (\([^)]*\)|.*)", outer)
    names = _listed([entry.name, *re.findall(r"\w+", imported[1] if imported else "")], "()", "")
    if imported:
        outer = outer.replace(imported[1], names, 1)
    else:
        outer = outer.replace("\n__all__", f"from {family} import {names}\n\n__all__")
    return {package: _exporting(inner, entry.name), public: _exporting(outer, entry.name)}


def _text_of(path: Path, head: str) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else f"{head}\n__all__ = []\n"


def _exporting(text: str, name: str) -> str:
    return re.sub(
        r"(?<=__all__ = )\[[^]]*\]", lambda old: _listed([name, *re.findall(r"\w+", old[0])], "[]", '"'), text
    )


def _listed(names: Iterable[str], brackets: str, quote: str) -> str:
    return _lines(brackets[0], *(f"    {quote}{name}{quote}," for name in sorted(set(names)))) + brackets[1]


def _lines(*lines: str) -> str:
    return "\n".join(lines) + "\n"
