"""A whole program as one Python file: its imports, its DimVars, and each function and module after what it uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from tilefoundry.ir.calls import used_by
from tilefoundry.ir.core.module import Module, declarations_of, is_module_tuple
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.tir.prim_function import PrimFunction, TirModule
from tilefoundry.ir.tir.procedure import Procedure
from tilefoundry.ir.tir.uses import declared_by
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.plugins import current_manager
from tilefoundry.printer.hir import FunctionPrinter
from tilefoundry.printer.procedure import ProcedurePrinter
from tilefoundry.printer.spelling import Spelling, identifier, indented
from tilefoundry.utils.graph import postorder


def print_script(program: Function | Procedure | Module) -> str:
    parts = postorder([program], _uses)
    variables = {name for part in parts for name in _variables(part)}
    counts = Counter(identifier(part.name) for part in parts)
    spelling = Spelling({*variables, *counts})
    blocks: list[list[str]] = []
    for part in parts:
        name = identifier(part.name)
        is_clear = part is program or (counts[name] == 1 and name not in variables)
        reference = spelling.references[part] = name if is_clear else spelling.fresh(f"{name}_{len(blocks)}")
        blocks.append(_definition(part, spelling))
        after = [f"{reference} = {name}"] * (reference != name) + list(_additions(part, spelling))
        blocks += [after] * bool(after)
    return _file(spelling, blocks)


def print_tir_script(modules: Mapping[str, TirModule]) -> str:
    """The compiler's own TIR, as a class of `@prim_func`s under each name."""
    functions = {name: (*module.kernels, *module.hosts) for name, module in modules.items()}
    spelling = Spelling(
        {*modules, *(name for own in functions.values() for each in own for name in (each.name, *_variables(each)))}
    )
    blocks = []
    for name, own in functions.items():
        lines = [line for function in own for line in ("", *ProcedurePrinter(function, spelling).lines())]
        blocks.append([f'@{spelling.imported("module")}(entry="entry")', f"class {name}:", *indented(lines[1:])])
    return _file(spelling, blocks)


def _file(spelling: Spelling, blocks: list[list[str]]) -> str:
    return "\n\n\n".join("\n".join(block) for block in (list(spelling.header()), *blocks)) + "\n"


def _uses(part: Any) -> list[Any]:
    if isinstance(part, Module):
        members = declarations_of(part).members.values()
        own = (each for member in members for each in (member if is_module_tuple(member) else [member]))
        return [each for each in own if isinstance(each, Module | Function | Procedure)]
    return used_by(part)


def _variables(part: Any) -> list[str]:
    if isinstance(part, Module):
        return list(declarations_of(part).members)
    if isinstance(part, Function):
        return [identifier(param.name) for param in part.params]
    tir: PrimFunction = getattr(part, "tir", part)
    inner = (getattr(stmt, "axis", declared_by(stmt)) for stmt in walk_stmts(tir.body))
    declared = (*tir.buffers, *tir.scalars, tir.task, *inner)
    return [str(name) for name in declared if name is not None and not isinstance(name, DimVar)]


def _target(target: Any, spelling: Spelling) -> str | None:
    """A Target object is named by its backend and its device."""
    if target is None or isinstance(target, str):
        return target and spelling.value(target)
    is_named = current_manager().registry("hardware document").find(target.device.id)
    return spelling.value(f"{target.backend}:{target.device.id}" if is_named else target.backend)


def _definition(part: Any, spelling: Spelling) -> list[str]:
    if isinstance(part, Function):
        return FunctionPrinter(part, spelling).lines()
    if isinstance(part, Procedure):
        return ProcedurePrinter(part, spelling).lines(_target(part.target, spelling))
    members, entry, target, topologies = declarations_of(part)
    lines = [f"topologies = {spelling.value(topologies)}"] * (topologies is not None)
    for name, member in members.items():
        if is_module_tuple(member):
            children = (f"{spelling.references[child]}.renamed({spelling.value(child.name)})" for child in member)
            lines += [f"{name} = (", *indented(f"{child}," for child in children), ")"]
        elif isinstance(member, Module | Function | Procedure):
            lines.append(f"{name} = {spelling.references[member]}")
    left_out = [
        name
        for name, member in members.items()
        if not isinstance(member, Module | Function | Procedure) and not is_module_tuple(member)
    ]
    note = [f"# Not shown, since they are plain Python: {', '.join(left_out)}."] * bool(left_out)
    settings = {"entry": entry and spelling.value(entry), "target": _target(target, spelling)}
    arguments = ", ".join(f"{key}={value}" for key, value in settings.items() if value)
    return [*note, f"@{spelling.imported('module')}({arguments})", f"class {identifier(part.name)}:", *indented(lines)]


def _additions(part: Any, spelling: Spelling) -> Iterator[str]:
    own = spelling.references
    for case in getattr(part.body, "cases", ()) if isinstance(part, Function) else ():
        pattern = spelling.imported("DimVarRangePat") + spelling.value(attrs.astuple(case.pattern))
        yield f"{own[part]}.specialize({pattern})({own[case.call.function]})"
    for weight, converter in part.converters.items() if isinstance(part, Function) else ():
        prefix = f", prefix={spelling.value(converter.prefix)}" * bool(converter.prefix)
        yield f"{own[part]}.converter({spelling.value(weight)}{prefix})({own[converter.function]})"
