"""`@module`: its children, its weights and its Python members."""

import json

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support.module_programs import WEIGHTS, Block, Net, Row, X, expected
from tests.support.programs import random_array
from tilefoundry import DimVar, TileFoundryError, func, module
from tilefoundry.dsl import ConstTensor, Tensor
from tilefoundry.runtime import DictResource, SafetensorsResource


def test_childrens_weights_become_the_callers():
    assert list(WEIGHTS) == [f"block{i}.{name}" for i in (0, 1) for name in ("bias", "first.w", "second.w")]
    assert_allclose(Net(X, *WEIGHTS.values()), expected(X), rtol=1e-5)


def test_children_inherit_the_target_and_the_topologies():
    assert [child.name for child in Net.modules] == ["block0", "block1"]
    assert Net.block1.second.resolve_target().backend == "toy"
    assert Net.blocks[0].first.topologies == Net.topologies
    with pytest.raises(TileFoundryError, match="declares no target"):
        Block.resolve_target()


@pytest.mark.parametrize(
    "make",
    [
        Net.load,
        lambda weights: tilefoundry.compile(Net).load(weights),
        lambda weights: tilefoundry.compile(Net.load(weights)),
    ],
)
def test_a_loaded_module_mirrors_its_members(make):
    net = make(DictResource(WEIGHTS))
    assert_allclose(net(X), expected(X), rtol=1e-4)
    assert_allclose(net.twice(x=X), expected(expected(X)), rtol=1e-4)
    assert_allclose(net.blocks[1].second.apply(X), X @ WEIGHTS["block1.second.w"], rtol=1e-4)
    assert net.modules[0].name == "block0"
    with pytest.raises(TileFoundryError, match="did you mean 'twice'"):
        net.twise(X)


def test_forward_comes_before_the_entry():
    @module(entry="negate", target="toy")
    class Wrapped:
        @func
        def negate(x: Row):
            return -x

        def forward(self, x, times):
            return self.negate(x) * times

    assert_array_equal(Wrapped(X, 2), -2 * X)
    assert_array_equal(tilefoundry.compile(Wrapped)(X, times=2), -2 * X)


def test_a_function_with_a_target_is_a_module_and_needs_no_backend_until_it_is_compiled():
    @func(target="absent")
    def negate(x: Row):
        return -x

    assert_array_equal(negate(X), -X)
    assert_array_equal(tilefoundry.compile(negate, target="toy").negate(X), -X)
    with pytest.raises(TileFoundryError, match="no backend named 'absent'"):
        tilefoundry.compile(negate)


def test_weights_and_dims_fix_sizes():
    K, N = DimVar("k", 1, 9), DimVar("n", 1, 9)

    @module(target="toy")
    class Sized:
        @func
        def apply(x: Tensor[(N, K), "f32"], w: ConstTensor[(K, 2), "f32"]):
            return x @ w

    w = random_array((4, 2))
    kernel = tilefoundry.compile(Sized, dims={N: 1}).load(DictResource({"w": w}))
    assert_allclose(kernel(X), X @ w, rtol=1e-5)
    with pytest.raises(TileFoundryError, match=r"expected \(1, 4\)"):
        kernel(w)
    for dims, message in (({"m": 1}, "no DimVar 'm'"), ({"n": 9}, "its range")):
        with pytest.raises(TileFoundryError, match=message):
            tilefoundry.compile(Sized, dims=dims)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"block1.bias": np.zeros(5, "f4")}, r"block1.bias has shape \(5,\)"),
        ({"block0.first.w": np.zeros((4, 4))}, "block0.first.w has dtype f64, expected f32"),
        ({"block0.bias": [1, 2, 3, 4]}, "not a tensor"),
        ({"block1.second.w": None}, "'block1.second.w' is not in the resource"),
    ],
)
def test_load_checks_every_weight(change, message):
    with pytest.raises(TileFoundryError, match=message):
        Net.load(DictResource({name: value for name, value in (WEIGHTS | change).items() if value is not None}))


def test_a_definition_that_is_ambiguous_is_refused():
    for members, message in (({"layers": (Block, Block)}, "renamed"), ({"load": Block}, "every Module has")):
        with pytest.raises(TileFoundryError, match=message):
            module(type("Bad", (), members))
    with pytest.raises(TileFoundryError, match="no function 'step'"):
        module(entry="step")(type("Bad", (), {}))


@pytest.mark.parametrize("indexed", [False, True])
def test_sharded_safetensors_with_a_prefix_and_an_alias(tmp_path, indexed):
    stored = {"model." + name.replace("block1.bias", "last"): value for name, value in WEIGHTS.items()}
    shards = {name: f"part{number % 2}.safetensors" for number, name in enumerate(stored)}
    for shard in set(shards.values()):
        safetensors.numpy.save_file({name: stored[name] for name in stored if shards[name] == shard}, tmp_path / shard)
    if indexed:
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        safetensors.numpy.save_file(stored, tmp_path / "consolidated.safetensors")
    resource = SafetensorsResource(tmp_path, "model.", {"block1.bias": "last"})
    assert_allclose(tilefoundry.compile(Net.load(resource))(X), expected(X), rtol=1e-4)


def test_a_missing_or_damaged_checkpoint_is_refused(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(safetensors.numpy.save(WEIGHTS)[:-9])
    for path, message in ((tmp_path / "absent", "does not exist"), (tmp_path, "cannot read")):
        with pytest.raises(TileFoundryError, match=message):
            SafetensorsResource(path)
