"""The public interface is what the files in recorded/ say. `nox -s interface` writes them again.

A line that a change adds is a new promise. A line that it removes or alters may break someone's program.
"""

import difflib
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import attrs
import pytest

from tests.interface.spelling import class_lines, command_lines, function_line, signature, spelled
from tilefoundry.cli import main
from tilefoundry.dsl import T, tf
from tilefoundry.dsl._namespaces import InstructionNamespace
from tilefoundry.ir.core.op import find_op
from tilefoundry.library import interfaces
from tilefoundry.library.manifest import entries
from tilefoundry.plugins import PluginManager, current_manager, hooks, using

HERE = Path(__file__).parent
BACKENDS = ("cpu", "cuda", "trn")
TORCH = "tilefoundry.frontends.torch"
# What is public of each module: these names, or else its `__all__`. Those in the table of docs/language.md are added.
CORE = {
    "tilefoundry.cli": "showing_progress",
    "tilefoundry.evaluator.value": "to_torch_dtype",
    "tilefoundry.ir.core.module": "Module",
    "tilefoundry.ir.core.pattern": "DimVarRangePat",
    "tilefoundry.ir.hir.function": "Function",
    "tilefoundry.ir.tile": None,
    "tilefoundry.ir.types.dim": "DimVar ceildiv",
    "tilefoundry.ir.types.shard": None,
    "tilefoundry.ir.types.storage": "StorageKind",
}
PLUGIN_API = ("codegen", "ir.tir", "planning", "plugins", "schedule.pipeline", "target.hardware", "utils")
OF_BACKENDS = {"cuda": ("runtime", "emulator"), "trn": ("runtime", "simulator")}


@pytest.fixture(autouse=True)
def _only_our_backends():
    with using(PluginManager(discover=False)) as manager:
        for name in BACKENDS:
            manager.register(pytest.importorskip(f"tilefoundry_{name}.plugin"), name)
        yield


def documented_modules():
    page = (HERE.parents[1] / "docs" / "language.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*?) \|", page.partition("## Public names")[2].partition("\n## ")[0], re.MULTILINE)
    return re.findall(r"`(tilefoundry(?:\.[\w.]+)?)`", " ".join(rows))


def exported(module, names=None):
    found = importlib.import_module(module)
    own = (name for name, value in vars(found).items() if getattr(value, "__module__", None) == module)
    names = names.split() if names else getattr(found, "__all__", None) or [name for name in own if name[0] != "_"]
    return {name: getattr(found, name) for name in sorted(names)}


def core_modules():
    modules = dict.fromkeys(name for name in documented_modules() if name != TORCH) | CORE
    return {module: exported(module, modules[module]) for module in sorted(modules)}


def listing(modules):
    """Each object in full where it is first met, and by that name afterwards."""
    every = [value for names in (*core_modules().values(), *modules.values()) for value in names.values()]
    public, seen, lines = set(filter(inspect.isclass, every)), {}, []
    for module, names in modules.items():
        lines += ["", f"[{module}]"]
        for name, value in names.items():
            if inspect.ismodule(value):
                lines.append(f"module {name}")
            elif not inspect.isclass(value) and not inspect.isroutine(inspect.unwrap(value)):
                lines.append(f"{name} = {spelled(value)}")
            elif seen.setdefault(value, f"{module}.{name}") != f"{module}.{name}":
                lines.append(f"{name} = {seen[value]}")
            else:
                lines += class_lines(name, value, public) if inspect.isclass(value) else [function_line(name, value)]
    return lines[1:]


def core():
    """With the classes that callers are given but never import."""
    results = exported("tilefoundry.driver.lazy", "Jit") | exported("tilefoundry.driver.lowered", "LoweredModule")
    results |= exported("tilefoundry.passes.products", "KernelRecord")
    return listing(core_modules() | {"results": results})


def ops():
    def under(path, namespace):
        for name in dir(namespace):
            member = getattr(namespace, name)
            if isinstance(member, InstructionNamespace):
                yield from under(f"{path}.{name}", member)
            elif name != "raw":
                yield function_line(f"{path}.{name}", member) if callable(member) else f"module {path}.{name}"

    schemas = map(find_op, sorted(tf.__all__))
    return [*(f"tf.{each.name}{signature(each.operands + each.attributes)}" for each in schemas), "", *under("T", T)]


def library():
    modules = sorted({f"tilefoundry.library.{entry.family}" for entry in entries().values()})
    modules += [f"{interfaces.__name__}.{each.name}" for each in pkgutil.iter_modules(interfaces.__path__)]
    return listing({module: exported(module) for module in modules})


def plugins():
    modules = {f"tilefoundry.{name}": exported(f"tilefoundry.{name}") for name in PLUGIN_API}
    return listing(modules | {"hooks": exported(hooks.__name__)})


def backends():
    targets = " ".join(current_manager().registry("target type").names())
    modules = [f"tilefoundry_{backend}.{name}" for backend, names in OF_BACKENDS.items() for name in names]
    lines = listing({"tilefoundry.target": exported("tilefoundry.target", targets)} | {m: exported(m) for m in modules})
    for what in ("backend", "hardware document", "storage kind", "thread scope"):
        lines += ["", f"[each {what}]", *current_manager().registry(what).names()]
    return lines


def command_line():
    return command_lines(main, ("tilefoundry",))


def torch_frontend():
    pytest.importorskip("torch")
    return listing({TORCH: exported(TORCH)})


@pytest.mark.parametrize("part", [core, ops, library, plugins, backends, command_line, torch_frontend])
def test_the_interface_is_as_recorded(part, pytestconfig):
    path, lines = HERE / "recorded" / f"{part.__name__}.txt", part()
    if pytestconfig.getoption("--refresh-interface"):
        path.write_text("\n".join([*lines, ""]), encoding="utf-8")
    recorded = path.read_text(encoding="utf-8").splitlines()
    if changes := "\n".join(difflib.unified_diff(recorded, lines, path.name, "now", lineterm="")):
        pytest.fail(f"{changes}\n\nIf no line that goes breaks a caller, run `nox -s interface`.", pytrace=False)


def test_the_record_shows_what_a_caller_depends_on():
    @attrs.frozen
    class Hidden:
        size: int = 3

    class Shown(Hidden):
        def __init__(self, a: int, /, b=frozenset("xy"), *, c=object()):  # noqa: B008
            self.total, self._own = a, b

        def __call__(self, *args): ...

        @staticmethod
        def make(x=None): ...

        def _inner(self): ...

    Hidden.__module__ = Shown.__module__ = Shown.__init__.__module__ = "tilefoundry"
    header = "class Shown(a, /, b={'x', 'y'}, *, c=...)"
    members = ["    __call__(*args)", "    make(x=None)", "    size", "    total"]
    assert class_lines("Shown", Shown, set()) == [header, *members]
    assert class_lines("Shown", Shown, {Hidden}) == [f"{header} < Hidden", *members[:2], members[3]]
