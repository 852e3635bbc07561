"""Saving and loading: what a package keeps of a module."""

import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support.module_programs import WEIGHTS, Net, X, expected
from tests.support.programs import program, random_array
from tests.support.variant_programs import base
from tilefoundry import DimVar, DType, func, module, prim_func
from tilefoundry.dsl import ConstTensor, T, Tensor, tf
from tilefoundry.ir.types.dim import DimExpr, evaluate_dim, minimum
from tilefoundry.package import PackageError, read_package
from tilefoundry.package.codec import Decoder, Encoder
from tilefoundry.runtime import DictResource, package_of
from tilefoundry.utils.errors import ArgumentError, ResourceError

N, M = DimVar("n", 0, 9), DimVar("m", 1, 7)


@pytest.fixture
def again(tmp_path):
    def save_and_load(runtime, **settings):
        runtime.save(tmp_path / "p.tfpkg", **settings)
        return tilefoundry.load(tmp_path / "p.tfpkg")

    return save_and_load


def compiled(program, **settings):
    return tilefoundry.compile(program, target="toy", **settings)


def test_a_loaded_module_comes_back_with_its_children_and_each_weight_once(again, tmp_path):
    net = again(compiled(Net).load(DictResource(WEIGHTS)))
    assert_allclose(net(X), expected(X), rtol=1e-5)
    assert_allclose(net.blocks[1].second(X), X @ WEIGHTS["block1.second.w"], rtol=1e-5)
    assert [each.name for each in net.modules] == ["block0", "block1"]
    package = read_package(tmp_path / "p.tfpkg")
    assert sorted(package.weights) == sorted(WEIGHTS) and len(package.functions) == 3


def test_a_child_is_saved_with_its_own_names_for_its_weights(again, tmp_path):
    block = compiled(Net).load(DictResource(WEIGHTS)).block1
    assert_array_equal(again(block)(X), block(X))
    assert sorted(read_package(tmp_path / "p.tfpkg").weights) == ["bias", "first.w", "second.w"]


def test_a_package_with_no_weights_takes_them_as_arguments_or_from_a_resource(again):
    net = again(compiled(Net))
    assert_allclose(net(X, *WEIGHTS.values()), expected(X), rtol=1e-5)
    bound = again(net.load(DictResource(WEIGHTS)))  # which also replaces the file that is open
    assert_allclose(bound(X), expected(X), rtol=1e-5)
    assert not bound.load(DictResource({name: 0 * each for name, each in WEIGHTS.items()}))(X).any()
    with pytest.raises(ResourceError, match=r"block0\.bias has shape \(3,\)"):
        net.load(DictResource(WEIGHTS | {"block0.bias": np.zeros(3, "f4")}))


def test_weights_whose_sizes_are_open_can_only_be_passed(again):
    function = program(lambda x, w: x * w, (N,), (N,), weights=[1])
    x, weights = random_array((3,)), DictResource({"p1": np.full(3, 2, "f4")})
    assert_array_equal(again(compiled(function))(x, x), x * x)
    with pytest.raises(PackageError, match="sizes of its weights left open"):
        again(compiled(function)).load(weights)
    assert_array_equal(again(compiled(function, dims={N: 3})).load(weights)(x), 2 * x)


def test_converted_weights_are_saved_converted_and_never_taken_unconverted(again):
    @func
    def scale(x: Tensor[(2,), "f32"], w: ConstTensor[(2,), "f32"]):
        return x * w

    @scale.converter("w")
    def _(w: ConstTensor[(2,), "f32"]):
        return w + 1.0

    ones, stored = np.ones(2, "f4"), DictResource({"w": np.array([1, 2], "f4")})
    bound = again(compiled(scale).load(stored))
    assert bound(ones).tolist() == [2, 3]
    for runtime in (bound, again(bound), again(compiled(scale))):
        with pytest.raises(PackageError, match="converters"):
            runtime.load(stored)


def test_python_members_say_that_they_were_left_out(again):
    @module
    class Twice:
        @func
        def once(x: Tensor[(2,), "f32"]):
            return x + 1.0

        def forward(self, x):
            return self.once(self.once(x))

    twice = again(again(compiled(Twice)))
    assert twice.once(np.zeros(2, "f4")).tolist() == [1, 1]
    with pytest.raises(PackageError, match=r"Twice\.forward is not in the package: it is Python"):
        twice(np.zeros(2, "f4"))


def test_functions_names_those_to_keep(again):
    net = again(compiled(Net).load(DictResource(WEIGHTS)), functions=["block1.step"])
    assert net(X).shape == net.block1(X).shape == (1, 4)
    with pytest.raises(PackageError, match="not among the functions that were saved"):
        net.block0.step(X)
    with pytest.raises(PackageError, match="not among the functions that were saved"):
        net.block0(X)
    with pytest.raises(ArgumentError, match=r"did you mean 'block1\.step'"):
        again(compiled(Net), functions=["block1.steps"])


def test_variants_size_checks_nested_results_and_updates_in_place_survive(again):
    scale = again(compiled(base((1, 2), (2, 8), (8, 20))))
    assert [scale(np.ones(size, "f4"))[0] for size in (1, 2, 7, 8)] == [1, 2, 2, 3]

    table = random_array((5,))
    function = program(lambda x, y: (x * table, (tf.insert_slice(x, y, (0, 0)), y)), (N, 5), (M, 5))
    kernel, x, y = again(compiled(function)), random_array((4, 5)), random_array((2, 5), seed=1)
    wanted = function(x, y)
    scaled, (updated, copy) = kernel(x, y, out=(None, (x, None)))
    assert updated is x
    for found, own in ((scaled, wanted[0]), (x, wanted[1][0]), (copy, y)):
        assert_array_equal(found, own)
    with pytest.raises(ArgumentError, match=r"n is 9, outside its range"):
        kernel(np.zeros((9, 5), "f4"), y)
    with pytest.raises(ArgumentError, match=r"is not .* with m = 2, n = 4"):
        again(compiled(program(lambda x, y: x + y, (N,), (M + 1,))))(np.ones(4, "f4"), np.ones(3, "f4"))


@pytest.mark.parametrize("dtype", DType)
def test_weights_and_constants_of_every_dtype_keep_their_bits(again, dtype):
    w = np.abs(random_array((3, 2), dtype)).T
    function = program(lambda own: tf.concat(own, w, axis=0), w, weights=[0])
    kernel = again(compiled(function).load(DictResource({"p0": w})))
    assert kernel().tobytes() == np.concatenate([w, w]).tobytes()


def test_a_prim_func_is_saved_with_its_weights(again):
    @prim_func
    def add(x: Tensor[(N,), "f32"], w: ConstTensor[(N,), "f32"], y: Tensor[(N,), "f32"]):
        T.binary(x, w, y, "add")

    x, y = random_array((3,)), np.zeros(3, "f4")
    assert again(compiled(add).load(DictResource({"w": x})))(x, y) is None
    assert_array_equal(y, 2 * x)


def test_the_manifest_has_the_tensors_and_the_hardware_and_no_folder_of_this_machine(tmp_path):
    kernel = compiled(Net, options=tilefoundry.CompilerOptions(profiling="full", checkpoints=True))
    kernel.save(tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "a") as archive:
        text = archive.read("manifest.json").decode()
    manifest, target = json.loads(text), tilefoundry.target.resolve_target("toy")
    assert (manifest["format"], manifest["version"]) == ("tilefoundry.package", 1)
    assert manifest["targets"][0]["device"]["digest"] == target.device.digest
    assert "module_programs.py" in text and "tests/support" not in text
    for package in (package_of(kernel), read_package(tmp_path / "a")):
        roles = [(each.name, each.role) for each in package.tensors]
        assert roles[:2] == [("x", "argument"), ("block0.bias", "weight")]
        bindings = [(each.position, each.bytes, each.is_written) for each in package.bindings]
        assert bindings[-2:] == [(6, 64, False), (7, 16, True)]
    kernel.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


_OPERATORS = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a // b if b != 0 else a, minimum]
_DIMS = st.recursive(
    st.sampled_from([N, M]) | st.integers(-9, 9),
    lambda inner: st.builds(lambda operate, a, b: operate(a, b), st.sampled_from(_OPERATORS), inner, inner),
    max_leaves=8,
)


@given(_DIMS, st.integers(0, 8), st.integers(1, 6))
def test_a_size_keeps_its_value(dim, n, m):
    kind = int | DimExpr
    back = Decoder(bytes).decode(json.loads(json.dumps(Encoder().encode(dim, kind))), kind)
    assert evaluate_dim(back, {N: n, M: m}) == evaluate_dim(dim, {N: n, M: m})
