"""From TOML to entries. Whatever is malformed is reported here, with its place."""

from __future__ import annotations

import keyword
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tilefoundry.ir.types.dtype import DType
from tilefoundry.library.manifest.entries import Entry, Input, Output, Step, Workload
from tilefoundry.library.manifest.expressions import VOCABULARY, ManifestError, expression, pattern
from tilefoundry.library.manifest.params import Param
from tilefoundry.library.manifest.samples import DISTRIBUTIONS
from tilefoundry.utils.errors import TileFoundryError, suggest

_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9]*(Fwd|Bwd)Op")
_DTYPE_SETS = {"float": ("f32", "bf16", "f16", "f64"), "int": ("i32", "i64", "i8", "u8"), "index": ("i32", "i64")}
_TOML_NAMES = {str: "a string", bool: "true or false", dict: "a table", list: "an array"}


@cache
def entries() -> Mapping[str, Entry]:
    """Every entry by its op's name, family by family."""
    found: dict[str, Entry] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        for name, entry in parse(path.read_text(encoding="utf-8"), path.stem).items():
            if found.setdefault(name, entry) is not entry:
                raise ManifestError(f"{name} is in both {found[name].family}.toml and {path.name}")
    return MappingProxyType(found)


def entry_named(name: str) -> Entry:
    if name not in entries():
        raise ManifestError(f"the manifest has no entry {name!r}", fix=suggest(name, entries()))
    return entries()[name]


def parse(text: str, family: str) -> dict[str, Entry]:
    """The entries in the text of one family's file."""
    with _within(f"{family}.toml"):
        try:
            tables = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ManifestError(str(error)) from None
        templates, found = _table(tables.pop("templates", {})), {}
        for name, table in tables.items():
            with _within(name):
                found[name] = _entry(name, family, _expanded(_table(table), templates))
        return found


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except TileFoundryError as error:
        raise ManifestError(f"{place}: {error.message.removeprefix(f'{place}: ')}", fix=error.fix) from None


def _table(table: Any, required: Collection[str] = (), /, **types: type) -> dict[str, Any]:
    """A table, which has only the keys of `types` if any are given."""
    if not isinstance(table, dict):
        raise ManifestError(f"expected a table, and got {table!r}")
    for key, value in table.items() if types else ():
        if key not in types:
            raise ManifestError(f"there is no key {key!r}", fix=suggest(key, types))
        if not isinstance(value, types[key]):
            raise ManifestError(f"{key} is {value!r}, expected {_TOML_NAMES[types[key]]}")
    if missing := [key for key in required if key not in table]:
        raise ManifestError(f"{missing[0]} is missing")
    return table


def _expanded(table: dict[str, Any], templates: Mapping[str, Any]) -> dict[str, Any]:
    if "like" not in table:
        return table
    own, name = {key: value for key, value in table.items() if key != "like"}, str(table["like"])
    if name not in templates:
        raise ManifestError(f"there is no template {name!r}", fix=suggest(name, templates))
    others = {key: value for key, value in templates.items() if key != name}
    return _merged(_expanded(_table(templates[name]), others), own)


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    shared = [key for key, value in own.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return base | own | {key: _merged(base[key], own[key]) for key in shared}


def _entry(name: str, family: str, table: dict[str, Any]) -> Entry:
    if not _OP_NAME.fullmatch(name):
        raise ManifestError("an op's name is in PascalCase, and ends in FwdOp or BwdOp")
    required = ("summary", "ref_api", "signature", "roofline", "workloads", "cases")
    _table(
        table, required, summary=str, notes=str, ref_api=str, signature=dict, roofline=dict, workloads=list, cases=list
    )
    if not re.fullmatch(r"\w+(\.\w+)+", table["ref_api"]):
        raise ManifestError(f"ref_api is {table['ref_api']!r}, expected a dotted name")
    with _within("signature"):
        signature = _Signature(name, table["signature"])
    with _within("roofline"):
        roofline = _table(table["roofline"], ["flops"], flops=str, bytes=str)
        known = [*signature.known, "traffic"]
        flops, moved = expression(roofline["flops"], known), expression(roofline.get("bytes", "traffic"), known)
    return Entry(
        name=name,
        family=family,
        summary=table["summary"],
        notes=table.get("notes", ""),
        ref_api=table["ref_api"],
        params=tuple(signature.params),
        inputs=tuple(signature.inputs),
        outputs=tuple(signature.outputs),
        dtype_combos=tuple(signature.combos),
        param_rules=tuple(signature.param_rules),
        steps=tuple(signature.steps),
        flops=flops,
        bytes=moved,
        workloads=signature.workloads("workloads", table["workloads"]),
        cases=signature.workloads("cases", table["cases"]),
    )


class _Signature:
    """Reads the parts in the order in which they may use each other's names."""

    def __init__(self, op: str, table: dict[str, Any]) -> None:
        _table(table, ["inputs"], params=dict, inputs=dict, outputs=dict, let=dict, rules=dict, dtype_combos=list)
        self._op, self.known = op, list[str]()
        self.params = self._each(table, "params", self._param)
        self.inputs = self._each(table, "inputs", self._input)
        self._presences = [each.name for each in (*self.params, *self.inputs)]
        lets = self._each(table, "let", lambda name, text: Step(expression(text, self.known), defines=name))
        with _within("rules"):
            rules = [Step(expression(text, self.known), str(why)) for text, why in table.get("rules", {}).items()]
        self.outputs = self._each(table, "outputs", self._output)
        with _within("dtype_combos"):
            self.combos = [self._combo(combo) for combo in table.get("dtype_combos", ())]
        # A rule runs as soon as it can, so that the definitions after it may rely on it.
        self.param_rules = [rule for rule in rules if {*rule.value.names} <= {each.name for each in self.params}]
        position = {let.defines: number for number, let in enumerate(lets)}
        self.steps = sorted(
            (step for step in lets + rules if step not in self.param_rules),
            key=lambda step: max(position.get(name, -1) for name in (step.defines, *step.value.names)),
        )
        self._check_order()

    def _each(self, table: dict[str, Any], part: str, read: Any) -> list[Any]:
        found = []
        for name, value in table.get(part, {}).items():
            with _within(f"{part}.{name}"):
                if not name.isidentifier() or keyword.iskeyword(name):
                    raise ManifestError("that is no Python name")
                if name in (*self.known, *VOCABULARY, "self", "target", "out", "traffic"):
                    raise ManifestError("that name is taken")
                found.append(read(name, value))
                self.known.append(name)
        return found

    def _param(self, name: str, table: Any) -> Param:
        _table(table, ["type", "doc"], type=str, doc=str, default=object, required=bool, kw_only=bool)
        kinds = tuple(kind.strip() for kind in table["type"].split("|"))
        is_required = table.get("required", "default" not in table and "None" not in kinds)
        param = Param(name, kinds, table["doc"], table.get("default"), is_required, table.get("kw_only", False))
        if not is_required:
            param.checked("the default", param.default)
        return param

    def _input(self, name: str, table: Any) -> Input:
        _table(table, ["dtype", "shape"], dtype=str, shape=str, optional=bool, kw_only=bool, mutated=bool, sample=str)
        dtypes, same_as = list[DType](), list[str]()
        for part in map(str.strip, table["dtype"].split("|")):
            if other := re.fullmatch(r"same_as\((\w+)\)", part):
                if other[1] not in self.known or other[1] in (param.name for param in self.params):
                    raise ManifestError(f"{part} names no earlier input")
                same_as.append(other[1])
            else:
                dtypes += map(DType.from_name, _DTYPE_SETS.get(part, (part,)))
        shape = pattern(table["shape"], self.known)
        self.known += shape.defines
        sample = expression(table["sample"], [*self.known, *DISTRIBUTIONS]) if "sample" in table else None
        kw_only, mutated = table.get("kw_only", False), table.get("mutated", False)
        optional = table.get("optional", False) or kw_only
        return Input(name, tuple(dtypes), tuple(same_as), shape, optional, kw_only, mutated, sample)

    def _output(self, name: str, table: Any) -> Output:
        _table(table, ["dtype", "shape"], dtype=str, shape=str, when=str, buffer=str)
        if table.get("buffer", "out") != "out":
            raise ManifestError(f"buffer is {table['buffer']!r}, expected 'out'")
        when = expression(table["when"], self._presences) if "when" in table else None
        dtype, shape = (expression(table[key], self.known) for key in ("dtype", "shape"))
        return Output(name, dtype, shape, when, "buffer" in table)

    def _combo(self, table: Any) -> dict[str, DType]:
        _table(table, **{each.name: str for each in self.inputs})
        return {name: DType.from_name(dtype) for name, dtype in table.items()}

    def _check_order(self) -> None:
        optional = [each.optional for each in self.inputs if not each.kw_only]
        if not optional or optional[0] or optional != sorted(optional):
            raise ManifestError("inputs must start with one that is required, and the optional ones must come last")
        defaults = [not each.is_required for each in self.params if not each.kw_only]
        if defaults != sorted(defaults):
            raise ManifestError("params with a default must come after those without one")
        if any(each.has_buffer and (each.when or len(self.outputs) > 1) for each in self.outputs):
            raise ManifestError("only an op's one output may have a buffer, and only if it is always there")
        if not self.outputs and not any(each.mutated for each in self.inputs):
            raise ManifestError("the op has no outputs and mutates no input")
        if any(combo.keys() != self.combos[0].keys() for combo in self.combos):
            raise ManifestError("dtype_combos must all name the same inputs")

    def workloads(self, part: str, tables: list[Any]) -> tuple[Workload, ...]:
        if not tables:
            raise ManifestError(f"{part} is empty")
        needed = [each.name for each in self.inputs if not each.optional]
        needed += [each.name for each in self.params if each.is_required]
        types: dict[str, type] = {each.name: list for each in self.inputs} | {each.name: object for each in self.params}
        found = []
        for number, table in enumerate(tables):
            with _within(f"{part}[{number}]"):
                _table(table, needed, **types)
                shapes = {each.name: tuple(table[each.name]) for each in self.inputs if each.name in table}
                if not all(type(size) is int and size >= 0 for shape in shapes.values() for size in shape):
                    raise ManifestError("a shape is an array of sizes")
                params = {p.name: p.checked(self._op, table[p.name]) for p in self.params if p.name in table}
                found.append(Workload(shapes, params))
        return tuple(found)
