"""The packages in `packages/`, which every release must open, and the program that they were made from.

Each format version has its own. Never make one again: `python -m tests.support.released_programs` writes only those
that are missing.
"""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import tilefoundry
from tilefoundry import CompilerOptions, DimVar, Topology, func, module
from tilefoundry.dsl import ConstTensor, Tensor, tf, where
from tilefoundry.package import FORMAT_VERSION, read_package
from tilefoundry.runtime import DictResource, checkpoint_values
from tilefoundry.schedule import schedule

FOLDER = Path(__file__).with_name("packages")
ROWS = DimVar("rows", 1, 9)
BIAS = np.linspace(-1, 1, 8, dtype="f4")
W = np.sin(np.arange(128, dtype="f4")).reshape(16, 8)


@module(entry="classify")
class Model:
    @module
    class layer:
        @func
        def apply(x: Tensor[(ROWS, 16), "f32"], w: ConstTensor[(16, 8), "f32"]):
            own: where(layout=(_, _ @ rank)) = x @ w
            return own + BIAS

    @func
    def classify(x: Tensor[(ROWS, 16), "f32"]):
        return tf.softmax(layer(x), -1)


def make(name):
    options, model = CompilerOptions(profiling="full", checkpoints=True), Model.load(DictResource({"layer.w": W}))
    settings = {"target": name, "dims": {"rows": 4} if name == "trn" else None}
    if name == "cpu":
        settings["target"] = "cpu:portable"
    if name == "cpu-ranks":
        settings = {"plan": schedule(model, topology=Topology("rank", 2), target="cpu:portable", dims={"rows": 4}).plan}
    tilefoundry.compile(model, emulate=True, options=options, **settings).save(
        FOLDER / f"{name}-{FORMAT_VERSION}.tfpkg"
    )


def check(name, version=1):
    path = FOLDER / f"{name}-{version}.tfpkg"
    model, x = tilefoundry.load(path), np.cos(np.arange(64, dtype="f4")).reshape(4, 16)
    scores = x.astype("f8") @ W + BIAS
    assert_allclose(model(x), np.exp(scores) / np.exp(scores).sum(-1, keepdims=True), rtol=1e-4)
    assert_allclose(model.layer(x), scores, atol=1e-5)
    assert_allclose(model.load(DictResource({"layer.w": 0 * W})).layer(x), np.tile(BIAS, (4, 1)))
    assert_allclose({point.source.op: value for point, value in checkpoint_values(model, x)}["add"], scores, atol=1e-5)
    steps = model.profile(x, repeats=1).steps
    assert {"matmul", "softmax"} <= {source.op for step in steps for source in step.sources}
    assert any(step.kind == "exchange" for step in steps) == (name == "cpu-ranks") == (model.plan is not None)
    assert [each.name for each in read_package(path).tensors] == ["x", "layer.w", "out0"]


if __name__ == "__main__":
    for each in ("cpu", "cpu-ranks", "cuda", "trn"):
        if not (FOLDER / f"{each}-{FORMAT_VERSION}.tfpkg").exists():
            make(each)
