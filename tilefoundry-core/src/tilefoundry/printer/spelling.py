"""The names of one script, and how its types, sizes and attributes are spelled."""

from __future__ import annotations

import enum
import keyword
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs

from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.types import TensorType, TupleType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, DimExpr, DimVar, FloorDiv, Min, Polynomial, Symbol, spell
from tilefoundry.ir.types.shard import Layout, Mesh, MeshAxis, ShardAttr, Swizzle, Topology
from tilefoundry.ir.types.shard.shard_layout import AnyLayout
from tilefoundry.ir.types.storage import StorageKind

_LONGEST_LINE = 120
_IN_DSL = frozenset(("tf", "T", "Tensor", "ConstTensor", "launch"))


def identifier(name: str) -> str:
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    own = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return own if own.isidentifier() and not keyword.iskeyword(own) else f"_{own}"


class Spelling:
    """`taken` are the user's own names, which the script's imports and globals stay clear of."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = {"_", "where", *taken}
        self.references: dict[Any, str] = {}  # to functions and modules
        self._imports: dict[str, dict[str, str]] = {}
        self._plain_imports: set[str] = set()
        self._globals: dict[Any, tuple[str, str]] = {}

    def fresh(self, hint: str) -> str:
        name = identifier(hint)
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def imported(self, name: str, module: str | None = None) -> str:
        if module == "builtins" and name not in self.taken:
            return name
        own = self._imports.setdefault(module or ("tilefoundry.dsl" if name in _IN_DSL else "tilefoundry"), {})
        if name not in own:
            own[name] = self.fresh(name)
        return own[name]

    def needs(self, module: str) -> None:
        """Import the module that registers an op, where it can be imported."""
        if module != "__main__" and module in sys.modules and all(map(str.isidentifier, module.split("."))):
            self._plain_imports.add(module)

    def header(self) -> Iterator[str]:
        for module in sorted(self._plain_imports):
            yield f"import {module} as {self.fresh('_registers')}"
        for module, names in sorted(self._imports.items()):
            yield f"from {module} import " + ", ".join(
                name if own == name else f"{name} as {own}" for name, own in sorted(names.items())
            )
        yield from [""] * bool(self._globals)
        yield from (f"{name} = {value}" for name, value in sorted(self._globals.values()))

    def _global(self, key: Any, hint: str, value: Callable[[], str]) -> str:
        if key not in self._globals:
            text = value()
            self._globals[key] = self.fresh(hint), text
        return self._globals[key][0]

    def dim(self, dim: Dim, local: Iterable[Any] = ()) -> str:
        """`local` are the integers that have variables of their own."""

        def atom(part: Atom) -> str:
            match part:
                case DimVar():
                    return self._global(part, part.name, lambda: self._call(part))
                case FloorDiv():
                    return f"({' // '.join(self.grouped(each, local) for each in part.operands)})"
                case Min():
                    return f"{self.imported('tf')}.min({self.dim(part.first, local)}, {self.dim(part.second, local)})"
                case Symbol() | Axis() if part not in local:
                    if part.name.startswith("program_id") and isinstance(part, Symbol):
                        return f"{self.imported('T')}.program_id({part.name[-1]})"
                    fields = self.value(attrs.astuple(part, recurse=False))
                    return f"{self.imported('T')}.raw.{type(part).__name__.lower()}{fields}"
            return str(part)

        return spell(dim, atom)

    def grouped(self, dim: Dim, local: Iterable[Any] = ()) -> str:
        return f"({self.dim(dim, local)})" if isinstance(dim, Polynomial) else self.dim(dim, local)

    def _call(self, record: Any, *args: Any) -> str:
        parts = args or attrs.astuple(record, recurse=False)
        return f"{self.imported(type(record).__name__)}({', '.join(map(self.value, parts))})"

    def value(self, value: Any, local: Iterable[Any] = ()) -> str:
        match value:
            case tuple():
                return f"({', '.join(self.value(item, local) for item in value)}{',' * (len(value) == 1)})"
            case list():
                return f"[{', '.join(map(self.value, value))}]"
            case DimExpr():
                return self.dim(value, local)
            case enum.Enum():
                return self.value(value.value)
            case StorageKind():
                return self.value(value.name)
            case str() if not re.search(r"""['"]""", value):
                return f'"{repr(value)[1:-1]}"'
            case float() if not math.isfinite(value):
                return (
                    self.imported("nan", "math")
                    if math.isnan(value)
                    else "-" * (value < 0) + self.imported("inf", "math")
                )
            case Mesh():
                offset = "" if value.offset is None else f", offset={value.offset}"
                parts = (value.topologies, value.layout, *[value.names] * bool(value.names))
                return self._global(value, "mesh", lambda: f"{self._call(value, *parts)[:-1]}{offset})")
            case MeshAxis():
                return f"{self.value(value.mesh)}.axes[{value.index}]"
            case Layout() if value == Layout(value.shape):
                return self._call(value, value.shape)
            case Topology() | ShardAttr() | Swizzle():
                return self._call(value)
        return self._call(value) if isinstance(value, AnyLayout) else repr(value)

    def annotation(self, type: TensorType | TupleType, *, is_weight: bool = False) -> str:
        if isinstance(type, TupleType):
            return f"{self.imported('tuple', 'builtins')}[{', '.join(map(self.annotation, type.fields))}]"
        count = 4 if type.storage != StorageKind.GMEM else 2 if type.layout is None else 3
        parts = ", ".join(map(self.value, attrs.astuple(type, recurse=False)[:count]))
        return f"{self.imported('ConstTensor' if is_weight else 'Tensor')}[{parts}]"

    def parameter(self, param: Var, name: str) -> str:
        renamed = f".named({self.value(param.name)})" if name != param.name else ""
        return f"{name}: {self.annotation(param.type, is_weight=param.is_weight)}{renamed}"

    def assertions(self, function: Definition) -> list[str]:
        """The checks on sizes. Those that apply only to some variant come back when that is called."""
        own = (check for check in function.checks if not check.when)
        return sorted(
            f"assert {self.dim(check.left)} {'==' if check.equal else '<='} {self.dim(check.right)}, "
            + self.value(check.message)
            for check in own
        )


def definition(decorator: str, name: str, params: list[str], returns: str, body: Iterable[str]) -> list[str]:
    head = [f"def {name}({', '.join(params)}){returns}:"]
    if len(head[0]) > _LONGEST_LINE and params:
        head = [f"def {name}(", *(f"    {param}," for param in params), f"){returns}:"]
    return [decorator, *head, *indented(body)]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines] or ["    pass"]
