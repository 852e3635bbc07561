"""Every op against torch, and its compiled form against the evaluator, over dtypes and awkward sizes.

The backends' suites compile most of these ops in every dtype, so only `--every-op` compiles them all here too.
"""

import zlib

import numpy as np
import pytest
import torch

from tests.cuda.machines import DEVICES, architectures
from tests.integration import trainium_support
from tests.integration.op_table import OPS, SIZES, program_for
from tests.support.programs import ROOT, assert_matches, compiled, fenced, random_array
from tilefoundry import DType
from tilefoundry.dsl import tf
from tilefoundry.ir.core.op import find_op
from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.ir.types.tensor import flatten

ON_TENSOR_CORES = ("matmul", "conv2d", "attention")


def widened(array):
    return torch.tensor(array if array.dtype == bool else array.astype("i8" if array.dtype.kind in "iu" else "f8"))


def arguments(every, sizes):
    return [
        np.asarray(fit(random_array([evaluate_dim(size, sizes) for size in shape], dtype, seed), sizes))
        for seed, (shape, dtype, fit) in enumerate(every)
    ]


def dtypes_to_compile(name, dtypes, config, turn):
    """One, which differs with the op and the `turn`. The kinds of `unary` and `binary` are left to the suites."""
    if any(map(config.getoption, ("--every-op", "--every-gpu", "--gpu"))):
        return dtypes
    if "kind" in find_op(name).fixed:
        return []
    return ["bf16" if name in ON_TENSOR_CORES else dtypes[(zlib.crc32(name.encode()) + turn) % len(dtypes)]]


def assert_compiles_to_the_same(name, dtypes, target):
    function, every = program_for(name, dtypes)
    kernel = compiled(function, target)
    for sizes in SIZES:
        arrays = arguments(every, sizes)
        assert_matches(kernel(*map(fenced, arrays)), function(*arrays))


@pytest.mark.parametrize("name", tf.__all__)
def test_an_op_agrees_with_torch_and_compiles_to_the_same(name, pytestconfig):
    _, theirs, dtypes, specs, result = OPS[name]
    function, every = program_for(name, dtypes)
    for sizes in SIZES:
        arrays = arguments(every, sizes)
        evaluated = function(*arrays)
        for at, dtype, found in zip(range(0, len(every), len(specs)), dtypes, evaluated, strict=True):
            exact = flatten(theirs(*map(widened, arrays[at : at + len(specs)])))
            results = result if isinstance(result, tuple) else [result] * len(exact)
            rounded = [x.numpy().astype(DType[own or dtype].numpy) for x, own in zip(exact, results, strict=True)]
            assert_matches(found, rounded)
    targets = [] if pytestconfig.getoption("--gpu") else ["cpu"]
    targets += [f"cuda:{DEVICES[each]}" for each in architectures(pytestconfig, differ=name in ON_TENSOR_CORES)]
    for turn, target in enumerate(targets):
        if chosen := dtypes_to_compile(name, dtypes, pytestconfig, turn):
            assert_compiles_to_the_same(name, chosen, target)


@pytest.mark.parametrize("name", tf.__all__)
def test_an_op_runs_on_trainium_as_its_support_table_says(name, pytestconfig):
    if pytestconfig.getoption("--gpu"):
        pytest.skip("this run is for the GPU")
    runs, refused = trainium_support.sorted_dtypes(name)
    page = (ROOT / "docs" / "trainium-support.md").read_text(encoding="utf-8")
    assert trainium_support.row(name, runs, refused) in page.splitlines(), "run `nox -s docs`"
    if chosen := dtypes_to_compile(name, runs, pytestconfig, turn=2):
        assert_compiles_to_the_same(name, chosen, "trn")
