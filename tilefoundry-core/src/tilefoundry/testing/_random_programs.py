"""Random programs, as source text: views, broadcasts, reductions, products, updates and loops over shared values."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import attrs

from tilefoundry.dsl import tf
from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, DimVar, highest
from tilefoundry.target import Target
from tilefoundry.testing._checks import check_function
from tilefoundry.testing._programs import Sizes, imported

n, m = DimVar("n", 1, 20), DimVar("m", 1, 8)
HEADER = """from __future__ import annotations
from tilefoundry import DimVar, func
from tilefoundry.dsl import ConstTensor, Tensor, tf
n, m = DimVar("n", 1, 20), DimVar("m", 1, 8)
@func
"""
_SIZES: tuple[Dim, ...] = (1, 2, 3, 4, 6, 8, 17, n, n, m)
_MOST_AXES, _MOST_ELEMENTS = 4, 40_000  # a larger value is dropped, so that a program stays quick to check
_LOOP_CHANCE = 0.12
_DEEPEST_LOOPS = 2
_INDENT = "    "


@attrs.frozen(eq=False)
class Example:
    text: str
    sizes: tuple[Sizes, ...]

    def __repr__(self) -> str:
        return f"\n{self.text}\nat {self.sizes}"

    def parsed(self) -> Function:
        function: Function = imported(self.text)["program"]
        return function


def random_example(seed: object, steps: Sequence[int]) -> Example:
    """Each statement has a seed of its own, among `steps`, so a failing program shrinks by losing statements."""
    with tracing():
        writer = _Writer(random.Random(str(seed)))
        for step in steps:
            writer.dice = random.Random(f"{seed} {step}")
            writer.statement(_INDENT)
    dice = writer.dice
    results = [writer.pool[-1], *dice.choices(writer.pool, k=dice.randint(0, 2))]
    text = HEADER + "\n".join([*writer.lines, f"    return {', '.join(results)}", ""])
    return Example(text, ({n: 1, m: dice.randint(1, 7)}, {n: dice.randint(2, 19), m: dice.randint(1, 7)}))


def check_example(target: Target | str, example: Example, emulate: bool) -> None:
    function = example.parsed()
    weights = [number for number, param in enumerate(function.params) if param.is_weight]
    check_function(target, function, sizes=example.sizes, weights=weights, tolerance=1e-3, emulate=emulate)


class _Writer:
    """Each expression is also run on stand-ins, to learn its shape. All of them keep their values near 1."""

    def __init__(self, dice: random.Random) -> None:
        self.dice = dice
        self.values: dict[str, Any] = {"tf": tf, "n": n, "m": m, "min": tf.min}
        shapes = {f"p{number}": tuple(dice.choices(_SIZES, k=dice.randint(1, 3))) for number in range(3)}
        shapes["p3"] = (n, m)
        self.pool, self.count = list(shapes), 0
        self.indices: list[str] = []
        types = {name: TensorType(shape, DType.f32) for name, shape in (shapes | {"w": (24, 24)}).items()}
        types["picks"] = TensorType((5,), DType.i32)
        self.values |= {name: Traced(Var(type, name)) for name, type in types.items()}
        const = dice.choice(["", "Const"])
        params = (f"{name}: {const * (name == 'w')}{type}" for name, type in types.items())
        self.lines = [f"def program({', '.join(params)}):"]

    def shape(self, name: str) -> Any:
        return self.values[name].shape

    def add(self, indent: str, text: str) -> str:
        value = eval(text, self.values)
        if len(value.shape) > _MOST_AXES or highest(value.type.size) > _MOST_ELEMENTS:
            return self.pool[-1]
        name, self.count = f"v{self.count}", self.count + 1
        self.lines.append(f"{indent}{name} = {text}")
        self.values[name] = value
        self.pool.append(name)
        return name

    def statement(self, indent: str) -> None:
        x = self.dice.choice(self.pool[-3:] + self.pool)
        if not self.shape(x):
            self.add(indent, f"{x}[None] + {self.dice.choice(self.pool)}")
        elif self.dice.random() < _LOOP_CHANCE and indent.count(_INDENT) <= _DEEPEST_LOOPS:
            self.dice.choice([self.counted_loop, self.tiled_loop])(indent, x)
        else:
            self.add(indent, self.expression(x))

    def counted_loop(self, indent: str, x: str) -> None:
        dice, state, pool = self.dice, self.add(indent, f"{x} + 0.5"), list(self.pool)
        index, self.count = f"i{self.count}", self.count + 1
        bounds = [
            "3",
            "m",
            "1, m, 2",
            "m, 0, -1",
            "picks[0] % 4",
            "picks[1] % 3, 3",
            *(f"{each} % 3" for each in self.indices),
        ]
        self.lines.append(f"{indent}for {index} in range({dice.choice(bounds)}):")
        self.values[index] = Traced(Var(TensorType((), DType.i64), index))
        self.indices.append(index)
        for _ in range(dice.randint(1, 3)):
            self.statement(indent + _INDENT)
        latest = self.shaped(self.shape(state), self.pool[-1])
        self.lines.append(f"{indent}    {state} = {state} * 0.5 + tf.tanh({latest})")
        self.indices.pop()
        self.pool = pool

    def tiled_loop(self, indent: str, x: str) -> None:
        dice, shape = self.dice, self.shape(x)
        axis, state = dice.randrange(len(shape)), self.add(indent, f"{x} * 0.5")
        if self.shape(state) != shape:
            return
        index, self.count = f"i{self.count}", self.count + 1
        window = f"[{':, ' * axis}{index}]"
        offsets = ", ".join(index if each == axis else "0" for each in range(len(shape)))
        patch = dice.choice([f"tf.softmax({x}{window}, {axis})", f"tf.tanh({state}{window} - {x}{window})"])
        size = max(dice.randint(1, 5), highest(shape[axis]) // 20)  # for a few dozen trips at most
        self.lines.append(f"{indent}for {index} in tile({shape[axis]}, {size}):")
        self.lines.append(f"{indent}    {state} = tf.insert_slice({state}, {patch}, ({offsets},))")

    def shaped(self, shape: Sequence[Dim], source: str | None = None) -> str:
        """Something from the pool, brought to a shape by whatever means."""
        same = [each for each in ([source] if source else self.pool) if self.shape(each) == tuple(shape)]
        if same and (source or self.dice.random() < 0.8):
            return self.dice.choice(same)
        source = source or self.dice.choice(self.pool)
        wanted, held = TensorType(tuple(shape), DType.f32).size, self.values[source].type.size
        return f"tf.reshape(tf.reshape({source}, (-1,))[tf.arange({wanted}) % ({held})], {tuple(shape)})"

    def expression(self, x: str) -> str:
        dice, pick, shape = self.dice, self.dice.choice, self.shape(x)
        rank, axis = len(shape), dice.randrange(len(shape))
        size, before, after, last = shape[axis], ":, " * axis, rank - axis - 1, shape[-1]
        index = pick(self.indices or ["picks[2]"])

        def like(*changed: Dim) -> str:
            return self.shaped((*shape[:axis], *changed, *shape[axis + 1 :]))

        def attend() -> str:
            keys = pick(_SIZES)
            k, v = (f"tf.tanh({self.shaped((keys, last))})[None, None]" for _ in range(2))
            return f"tf.attention(tf.tanh({x})[None, None], {k}, {v}, causal={dice.random() < 0.5})[0, 0]"

        def convolve() -> str:
            weight = self.shaped(
                (shape[0] if dice.random() < 0.3 else dice.randint(1, 5), 1, dice.randint(1, 3), dice.randint(1, 3))
            )
            filters, stride = eval(weight, self.values).shape[0], (dice.randint(1, 2), dice.randint(1, 3))
            if filters == shape[0] and isinstance(filters, int):
                return f"tf.tanh(tf.conv2d({x}[None], {weight}, None, {stride}, 1, 1, {filters})[0])"
            weight = self.shaped((dice.randint(1, 9), shape[0], dice.randint(1, 3), dice.randint(1, 3)))
            return f"tf.tanh(tf.conv2d({x}[None], {weight}, None, {stride}, (1, 2), (1, 2))[0])"

        def some_axes() -> list[int]:
            return dice.sample(range(rank), dice.randint(1, rank))

        def amounts() -> list[int]:
            return [dice.randint(0, 2) for _ in range(rank)]

        return pick([
            lambda: f"tf.{pick(['tanh', 'neg', 'abs', 'sigmoid', 'sin', 'gelu'])}({x})",
            lambda: f"tf.{pick(['add', 'sub', 'max'])}({x}, {like(pick([size, 1]))})",
            lambda: f"{x} * 0.5 + tf.reduce({x}, {axis}, kind='{pick(['mean', 'max'])}')",
            lambda: f"tf.reduce({x}, {some_axes()}, {dice.random() < 0.5}, '{pick(['mean', 'min'])}')",
            lambda: f"tf.softmax({x}, {axis})",
            lambda: f"tf.transpose({x}, {dice.sample(range(rank), rank)})",
            lambda: f"tf.reshape({x}, {pick([(-1,), (size, -1), (-1, size), (1, *shape[::-1])])})",
            lambda: f"{x}[{before}{pick(['::2', '::-1', '-2:', ':3', '0', '-1', f'{index} % ({size})'])}]",
            lambda: f"tf.broadcast_to({x}[{before}None], {(*shape[:axis], pick(_SIZES), *shape[axis:])})",
            lambda: f"tf.pad({x}, {amounts()}, {amounts()}, 0.5)",
            lambda: f"tf.concat({x}, {like(pick(_SIZES))}, axis={axis})",
            lambda: f"tf.repeat_interleave({x}, {dice.randint(2, 4)}, {axis})",
            lambda: f"tf.gather({x}, picks % ({size}), {axis})",
            lambda: f"tf.where({like(1)} * 0 + tf.cast({index}, 'f32') > 1, {x}, 0.25)",
            lambda: f"tf.insert_slice({x}, {like(1)}, [{'0, ' * axis}{index} % ({size}){', 0' * after}])",
            lambda: f"tf.index_add({x}, picks % ({size}), {like(5)} * 0.25, {axis})",
            lambda: f"tf.cumsum({x}, {axis}) / ({size})",
            lambda: f"tf.topk({x}, min({size}, {dice.randint(1, 4)}), {axis}, {dice.random() < 0.5})[0]",
            lambda: f"tf.tanh(tf.reduce({x}[..., None] * {like(size)}[..., None, :], {axis}, kind='mean'))",
            *[lambda: f"tf.tanh({x} @ {self.shaped((last, pick(_SIZES)))} / ({last}))"] * 2 * (rank > 1),
            *[lambda: f"tf.tanh({x} @ w[:{last}, :{dice.randint(1, 24)}])"] * (rank > 1 and last in range(25)),
            *[attend] * (rank == 2),
            *[convolve] * 2 * (rank == 3),
        ])()  # fmt: skip
