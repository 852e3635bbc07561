"""The structure of PTX text. Only the functions that a launch needs are split into statements."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

import attrs

from tilefoundry_cuda.emulator.errors import EmulationError

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TOP_LEVEL = re.compile(
    r"""\s*(?:
      \.target\s+sm_(?P<target>\d+)[^\n]*?(?=\n|\s\.)
    | \.version\s+[\d.]+ | \.address_size\s+64 | \.pragma[^;]*;
    | \.file\s+(?P<file>\d+)\s+"(?P<path>[^"]*)"[^\n]*
    | \.section[^{]*\{[^}]*\}
    | (?:\.(?:visible|weak|extern|common)\s+)*
      (?: \.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*
          (?:\((?P<parameters>[^)]*)\))?(?P<directives>(?:\.pragma[^;]*;|[^{;])*)(?P<opens>[{;])
        | (?P<variable>\.(?:global|const|shared)\b[^;]*);
      ))""",
    re.VERBOSE,
)
_BRACE = re.compile(r"[{}]")
_IN_BODY = re.compile(
    r"""\s*(?:
      (?P<brace>[{}])
    | \.loc\s+(?P<file>\d+)\s+(?P<source_line>\d+)[^\n]*
    | (?P<label>[\w$]+)\s*:
    | (?P<statement>(?:@(?P<guard>!?\s*[\w$%]+)\s+)?(?P<opcode>[\w.:]+)(?P<operands>[^;]*));
    )""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s](?:[^,]*[^,\s])?")


class Origin(NamedTuple):
    """A line of what the PTX was compiled from. `file` is a key of `Module.files`."""

    file: int
    line: int


@attrs.define
class Statement:
    """An instruction, or a directive if the opcode starts with a dot."""

    line: int
    text: str
    guard: str | None
    opcode: str
    operands: str
    origin: Origin | None = None

    def one_line(self) -> str:
        return " ".join(self.text.split())


@attrs.define
class Scope:
    """What lies between two braces. A string is a label."""

    items: list[Statement | Scope | str] = attrs.Factory(list)


@attrs.frozen
class Function:
    name: str
    is_kernel: bool
    results: tuple[str, ...]
    parameters: tuple[str, ...]
    directives: str
    body: str
    line: int


@attrs.define
class Module:
    target: int = 0
    functions: dict[str, Function] = attrs.Factory(dict)
    variables: list[Statement] = attrs.Factory(list)
    files: dict[int, str] = attrs.Factory(dict)


def split_operands(text: str) -> list[str]:
    return _OPERAND.findall(text)


def elements(operand: str) -> list[str]:
    """The parts of `{a, b}`, `(a, b)` or `a|b`, or else the operand alone."""
    if operand[0] in "{(":
        return split_operands(operand[1:-1])
    return [part.strip() for part in operand.split("|")] if "|" in operand else [operand]


@lru_cache(maxsize=64)
def parse_module(ptx: str) -> Module:
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), ptx).rstrip("\0 \t\r\n") + "\n"
    module, position, line = Module(), 0, 1
    while found := _TOP_LEVEL.match(text, position):
        line += text.count("\n", position, found.end())
        position = found.end()
        if found["target"]:
            module.target = int(found["target"])
        elif found["file"]:
            module.files[int(found["file"])] = found["path"]
        elif found["variable"]:
            module.variables.append(Statement(line, found["variable"], None, "", ""))
        elif found["opens"] == "{":
            body = text[position : _closing_brace(text, position, line)]
            results, parameters = (tuple(split_operands(found[part] or "")) for part in ("results", "parameters"))
            module.functions[found["name"]] = Function(
                found["name"], found["kind"] == "entry", results, parameters, found["directives"], body, line
            )
            line += body.count("\n")
            position += len(body) + 1
    _check_consumed(text, position, line)
    return module


def parse_body(function: Function) -> Scope:
    text, position, counted, line = function.body, 0, 0, function.line
    scopes, origin = [Scope()], None
    while found := _IN_BODY.match(text, position):
        position = found.end()
        brace, file, source_line, label, statement, guard, opcode, operands = found.groups()
        if statement:
            start = found.start("statement")
            line, counted = line + text.count("\n", counted, start), start
            scopes[-1].items.append(Statement(line, statement, guard, opcode, operands, origin))
        elif label:
            scopes[-1].items.append(label)
        elif file:
            origin = Origin(int(file), int(source_line))
        elif brace == "{":
            scopes[-1].items.append(inner := Scope())
            scopes.append(inner)
        elif len(scopes) > 1:
            scopes.pop()
    _check_consumed(text, position, line + text.count("\n", counted, position))
    return scopes[0]


def _closing_brace(text: str, start: int, line: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise EmulationError(f"the brace at PTX line {line} is never closed", "invalid-ptx", line=line)


def _check_consumed(text: str, position: int, line: int) -> None:
    if rest := text[position:].lstrip():
        line += text.count("\n", position, len(text) - len(rest))
        raise EmulationError(f"cannot parse PTX line {line}: {rest.splitlines()[0][:120]}", "invalid-ptx", line=line)
