"""A module with children two deep, with an input, its weights and its result."""

import numpy as np

from tests.support.programs import random_array
from tilefoundry import Topology, func, module
from tilefoundry.dsl import ConstTensor, Tensor, tf

Row = Tensor[(1, 4), "f32"]
X = random_array((1, 4))


def linear(size):
    @module
    class Linear:
        @func
        def apply(x: Tensor[(1, size), "f32"], w: ConstTensor[(size, size), "f32"]):
            return x @ w

    return Linear


@module(entry="step")
class Block:
    first = second = linear(4)

    @func
    def step(x: Row, bias: ConstTensor[(4,), "f32"]):
        return second.apply(tf.relu(first(x))) + bias


@module(entry="run", target="toy")
class Net:
    topologies = (Topology("core", 2),)
    blocks = tuple(Block.renamed(f"block{i}") for i in range(2))
    repeats = 2

    @func
    def run(x: Row):
        for block in blocks:
            x = block(x)
        return blocks[0].first(x)

    def twice(self, x):
        for _ in range(self.repeats):
            x = self.run(x)
        return x


WEIGHTS = {
    param.name: random_array(param.type.shape, seed=seed) for seed, param in enumerate(Net.lookup("run").params[1:])
}


def expected(x):
    """What `Net` gives with `WEIGHTS`, in NumPy."""
    for name in ("block0", "block1"):
        x = np.maximum(x @ WEIGHTS[f"{name}.first.w"], 0) @ WEIGHTS[f"{name}.second.w"] + WEIGHTS[f"{name}.bias"]
    return x @ WEIGHTS["block0.first.w"]
