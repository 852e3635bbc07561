"""From a kernel's text to a list of steps and labels, with calls inlined."""

from __future__ import annotations

import attrs

from tilefoundry_cuda.emulator.builder import Builder, Names
from tilefoundry_cuda.emulator.errors import EmulationError, Malformed, Untranslatable
from tilefoundry_cuda.emulator.instructions import translate_instruction
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import Declaration, parse_declaration
from tilefoundry_cuda.emulator.spaces import Symbol
from tilefoundry_cuda.emulator.steps import Label
from tilefoundry_cuda.emulator.syntax import Function, Module, Scope, Statement, elements, parse_body, split_operands

_CONTROL = frozenset(("bra", "brx", "call", "ret", "exit", "trap"))


def describe(module: Module, statement: Statement, lead: str = "at") -> str:
    """Lines for the end of an error message."""
    text = f"\n  {lead} PTX line {statement.line}: {statement.one_line()[:200]}"
    if statement.origin and statement.origin.file in module.files:
        text += f"\n  from {module.files[statement.origin.file]}:{statement.origin.line}"
    return text


class Translation:
    def __init__(self, module: Module, kernel: Function) -> None:
        self._module = module
        self._globals = Names()
        self._calls: dict[str, Label] = {}  # the functions being inlined, and where each returns to
        header = Statement(kernel.line, f".entry {kernel.name}", None, ".entry", "")
        self.builder = Builder(Names(self._globals), header)
        self.parameters: list[tuple[Declaration, int]] = []
        try:
            self._declare(kernel)
            self._scope(parse_body(kernel))
        except Untranslatable as error:
            statement = self.builder.statement
            message = f"{error.kind} in kernel {kernel.name}: {error}{describe(module, statement)}"
            raise EmulationError(message, error.kind, line=statement.line) from None
        self.builder.begin(header)
        self.builder.emit("exit_threads")

    def _declare(self, kernel: Function) -> None:
        for text in kernel.parameters:
            declaration = parse_declaration(text)
            if declaration.space != "param":
                raise Malformed(f"{declaration.name} is not a .param")
            self.builder.names.known[declaration.name] = symbol = self.builder.spaces.place(declaration)
            self.parameters.append((declaration, symbol.offset))
        for statement in self._module.variables:
            self.builder.begin(statement)
            declaration = parse_declaration(statement.text)
            self._globals.known[declaration.name] = declaration

    def _scope(self, scope: Scope) -> None:
        builder = self.builder
        outer = builder.names
        builder.names = Names(outer, {item: Label() for item in scope.items if isinstance(item, str)})
        label = None
        for item in scope.items:
            if isinstance(item, Statement):
                builder.begin(item)
                try:
                    self._statement(item, label)
                except (ValueError, IndexError, OverflowError):  # each rule unpacks the operands that it expects
                    raise Malformed(f"the operands do not fit {item.opcode}") from None
            elif isinstance(item, Scope):
                self._scope(item)
            else:
                builder.items.append(label := builder.label(item))
        builder.names = outer

    def _statement(self, statement: Statement, label: Label | None) -> None:
        opcode = statement.opcode
        if opcode[0] == ".":
            self._directive(statement, label)
        elif opcode.partition(".")[0] in _CONTROL:
            self._control(Modifiers(opcode), split_operands(statement.operands))
        else:
            translate_instruction(self.builder, opcode, split_operands(statement.operands))

    def _directive(self, statement: Statement, label: Label | None) -> None:
        names, directive = self.builder.names, statement.opcode.split(".")[1]
        if directive == "reg":
            names.declare_registers(statement.text.removeprefix(".reg"))
        elif directive in ("local", "param", "shared", "global", "const"):
            declaration = parse_declaration(statement.text)
            space = "local" if directive == "param" else directive
            names.known[declaration.name] = attrs.evolve(declaration, space=space)
        elif directive == "branchtargets" and label:
            label.targets = tuple(map(self.builder.label, split_operands(statement.operands)))
        elif directive != "pragma":
            raise Untranslatable(f"the emulator does not know the directive .{directive}")

    def _control(self, modifiers: Modifiers, operands: list[str]) -> None:
        builder, name = self.builder, modifiers.name
        modifiers.ignore("uni")
        if name == "brx":
            modifiers.ignore("idx")
        modifiers.finish()
        if name == "bra":
            (target,) = operands
            builder.emit("branch", builder.label(target))
        elif name == "brx":
            index, table = operands
            targets = builder.label(table).targets
            builder.emit("branch_indexed", builder.source(index, "u32"), len(targets), *targets)
        elif name == "call":
            self._call(operands)
        elif name == "ret" and self._calls:
            builder.emit("branch", next(reversed(self._calls.values())))
        else:
            builder.emit("trap" if name == "trap" else "exit_threads")

    def _call(self, operands: list[str]) -> None:
        builder, statement = self.builder, self.builder.statement
        results = elements(operands.pop(0)) if operands[0][0] == "(" else []
        name, arguments = operands[0], elements(operands[1]) if operands[1:] else []
        function = self._module.functions.get(name)
        if name == "__assertfail":
            builder.emit("trap")
            return
        if function is None or name in self._calls:
            raise Untranslatable(f"the emulator cannot call {name}, which is external, indirect or recursive")
        callee = Names(self._globals)
        for formal, actual in zip(function.results + function.parameters, results + arguments, strict=True):
            if not isinstance(symbol := builder.find(actual), Symbol):
                raise Untranslatable("the emulator knows only calls whose arguments are .param variables")
            callee.known[parse_declaration(formal).name] = symbol
        self._calls[name] = end = Label()
        if guard := statement.guard:
            builder.begin(attrs.evolve(statement, guard=guard[1:] if guard[0] == "!" else f"!{guard}"))
            builder.emit("branch", end)
        caller, builder.names = builder.names, callee
        self._scope(parse_body(function))
        builder.names = caller
        builder.items.append(self._calls.pop(name))
