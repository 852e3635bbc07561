"""A `@func` as source, one op to a line."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tilefoundry.ir.core.expr import Call, Constant, Dispatch, Expr, FunctionCall, Loop, LoopVar, Tuple, TupleItem
from tilefoundry.ir.core.op import OpSchema, find_op, is_built_in, op_names
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.sharding import Constrain
from tilefoundry.ir.hir.variants import UNDECLARED
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.shard.mesh import AxisState, Level, SplitExtent
from tilefoundry.ir.types.tensor import tensor_leaves
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.printer.spelling import Spelling, definition, identifier, indented


class FunctionPrinter:
    def __init__(self, function: Function, spelling: Spelling) -> None:
        self.function, self.spelling = function, spelling
        self.names: dict[Expr, str] = {}
        self._numbers = itertools.count()
        self._aliases = [schema for schema in map(find_op, op_names()) if schema and schema.fixed]

    def lines(self) -> list[str]:
        function, spelling, body = self.function, self.spelling, self.function.body
        # A function with variants gets its child modules' weights back from them.
        params = [param for param in function.params if not (function.variants and param.is_of_child)]
        own = {param.name for param in params}
        for param in params:
            name = identifier(param.name)
            while name != param.name and name in own:
                name += "_"
            own.add(name)
            self.names[param] = name
        spelling.taken |= own
        statements: list[str] = []
        if not isinstance(body, Dispatch):
            statements = [
                *spelling.assertions(function),
                *self._block([body], frozenset()),
                f"return {self._name(body)}",
            ]
        return definition(
            f"@{spelling.imported('func')}",
            function.name,
            [spelling.parameter(param, self.names[param]) for param in params],
            "" if body.type == UNDECLARED else f" -> {spelling.annotation(body.type)}",
            statements,
        )

    def _fresh(self) -> str:
        return next(name for number in self._numbers if (name := f"v{number}") not in self.spelling.taken)

    def _block(self, roots: Sequence[Expr], bound: frozenset[LoopVar]) -> Iterator[str]:
        names = self.names
        for node in walk_exprs(roots, names):
            if not node.loop_vars <= bound or node in names:
                continue
            match node:
                case Loop():
                    yield from self._loop(node, bound)
                case Call(op=Constrain() as constraint):
                    names[node] = self._fresh()
                    yield f"{names[node]}: {self._where(constraint)} = {self._name(node.args[0])}"
                case Call() | FunctionCall():
                    names[node] = self._fresh()
                    shown = ", ".join(f"{leaf.dtype}{list(leaf.shape)}" for leaf in tensor_leaves(node.type))
                    yield f"{names[node]} = {self._call(node)}  # {' '.join(shown.split())}"
                case TupleItem(args=(Loop() as loop,)):
                    names[node] = names[loop.carried[node.index]]
                case TupleItem():
                    names[node] = f"{names[node.args[0]]}[{node.index}]"
                case Tuple():
                    names[node] = f"({self._listed(node.args)}{',' * (len(node.args) == 1)})"

    def _loop(self, loop: Loop, bound: frozenset[LoopVar]) -> Iterator[str]:
        self.names |= {variable: self._fresh() for variable in (loop.index, *loop.carried)}
        self.names[loop] = state = self._listed(loop.carried)
        stop = self._name(loop.stop) if isinstance(loop.stop, Expr) else self.spelling.dim(loop.stop)
        bounds = stop if (loop.start, loop.step) == (0, 1) else f"{self.spelling.dim(loop.start)}, {stop}, {loop.step}"
        yield f"{state} = {self._listed(loop.initial)}"
        yield f"for {self.names[loop.index]} in {self.spelling.imported('range', 'builtins')}({bounds}):"
        body = list(self._block(loop.updated, bound | {loop.index, *loop.carried}))
        yield from indented([*body, f"{state} = {self._listed(loop.updated)}"])

    def _listed(self, nodes: Sequence[Expr]) -> str:
        return ", ".join(map(self._name, nodes))

    def _name(self, node: Expr) -> str:
        if not isinstance(node, Constant):
            return self.names[node]
        parts = [exact(node.value).tolist(), node.type.dtype, *[node.type.shape] * (node.value.size == 0)]
        return f"{self.spelling.imported('tf')}.constant({', '.join(map(self.spelling.value, parts))})"

    def _call(self, node: Call | FunctionCall) -> str:
        if isinstance(node, FunctionCall):
            return f"{self.spelling.references[node.function]}({self._listed(node.args)})"
        op, schema = node.op, self._schema(node.op)
        if not is_built_in(op):
            self.spelling.needs(type(op).__module__)
        numbers = {at: arg for at, arg in enumerate(node.args) if isinstance(arg, Constant) and arg.value.ndim == 0}
        dtypes = [None if at in numbers else tensor_leaves(arg.type)[0].dtype for at, arg in enumerate(node.args)]
        is_listed = bool(schema.attributes) and any(each.kind is each.VAR_POSITIONAL for each in schema.operands)
        keep_their_dtypes = all(op.number_dtype(at, dtypes) is arg.type.dtype for at, arg in numbers.items())
        bare = numbers if any(dtypes) and keep_their_dtypes and not is_listed else {}
        args = [
            self.spelling.value(exact(bare[at].value).item()) if at in bare else self._name(arg)
            for at, arg in enumerate(node.args)
        ]
        for attribute in schema.attributes:
            if (text := self.spelling.value(getattr(op, attribute.name))) != self.spelling.value(attribute.default):
                args.append(f"{attribute.name}={text}")
        return f"{self.spelling.imported('tf')}.{schema.name}({', '.join(args)})"

    def _schema(self, op: Any) -> OpSchema:
        fitting = (
            each
            for each in self._aliases
            if each.source is type(op) and all(getattr(op, k) == v for k, v in each.fixed.items())
        )
        schema = next(fitting, None) or find_op(op.name)
        assert schema is not None
        return schema

    def _where(self, constraint: Constrain) -> str:
        def entry(item: Any) -> str:
            if isinstance(item, AxisState):
                return f"{entry(item.axis)} @ {self.spelling.value(item.attr)}"
            if isinstance(item, SplitExtent):
                return " @ ".join(
                    ["_" if item.extent is None else self.spelling.grouped(item.extent), *map(entry, item.axes)]
                )
            return item.name if isinstance(item, Level) else "_" if item is None else self.spelling.value(item)

        parts = [
            f"{name}={self.spelling.value(value)}"
            for name in ("mesh", "storage")
            if (value := getattr(constraint, name))
        ]
        if constraint.layout is not None:
            entries = [entry(item) for item in constraint.layout if not isinstance(item, AxisState)]
            states = [entry(item) for item in constraint.layout if isinstance(item, AxisState)]
            entries += [f"{{{', '.join(states)}}}"] * bool(states)
            parts.insert(0, f"layout=({', '.join(entries)}{',' * (len(entries) == 1)})")
        return f"where({', '.join(parts)})"
