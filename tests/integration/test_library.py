"""Every library op against its `ref_api`, as the manifest says. `--every-op` runs the whole matrix."""

import random
import warnings

import numpy as np
import pytest
import torch

from tests.integration import library_support as support
from tests.integration.library_cases import compare, referenced, tensors_of
from tests.support import programs
from tilefoundry import DType
from tilefoundry.library import Emulated
from tilefoundry.library.manifest import entries
from tilefoundry.library.manifest.samples import dtypes_of, sample_inputs

EMULATED_OPS = 8  # for each backend, without --every-op
# Their references define what NaN and the infinities give, element by element.
WITH_SPECIAL_VALUES = ("elementwise", "reduction", "scan", "pool")
WITHOUT_SPECIAL_VALUES = ("TopKFwdOp", "VarMeanFwdOp")  # here, torch's results depend on the order in which it works
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, -2.5]


def rotated(entry, turn):
    """One of its dtypes, so that neighbouring ops and cases cover different ones."""
    dtypes = dtypes_of(entry)
    return dtypes[turn % len(dtypes)]


def cpu_cells(everything):
    """(op, the number of its case, dtype) for each test."""
    for position, entry in enumerate(entries().values()):
        cells = [(0, rotated(entry, position))]
        if everything:
            cells = [(0, dtype) for dtype in dtypes_of(entry)]
            cells += [(number, rotated(entry, position + number)) for number in range(1, len(entry.cases))]
        yield from ((entry.name, number, dtype) for number, dtype in cells)


def device_cells(everything):
    for backend in support.BACKENDS:
        supported = [
            (entry.name, dtype, backend)
            for entry in entries().values()
            for dtype in dtypes_of(entry)
            if not support.is_listed_as_refused(entry, dtype, backend)
        ]
        yield from supported if everything else random.Random(backend).sample(supported, EMULATED_OPS)


def pytest_generate_tests(metafunc):
    everything = metafunc.config.getoption("--every-op")
    if "number" in metafunc.fixturenames:
        metafunc.parametrize(("name", "number", "dtype"), list(cpu_cells(everything)), ids=str)
    elif "dtype" in metafunc.fixturenames:
        metafunc.parametrize(("name", "dtype", "backend"), list(device_cells(everything)), ids=str)


def test_an_op_agrees_with_its_reference_on_the_cpu(name, number, dtype):
    entry = entries()[name]
    case = entry.cases[number]
    arrays = sample_inputs(entry, case, dtype)
    compare(entry, case.params, arrays)
    compare(entry, case.params, arrays, use_torch=True, strided=True)
    if entry.family in WITH_SPECIAL_VALUES and dtype.is_float and name not in WITHOUT_SPECIAL_VALUES:
        generator = np.random.default_rng(1)
        for array in arrays.values():
            places = generator.permutation(array.size)[: len(SPECIAL_VALUES)]
            array.flat[places] = SPECIAL_VALUES[: len(places)]
        with warnings.catch_warnings(action="ignore", category=UserWarning), torch.backends.mkldnn.flags(enabled=False):
            compare(entry, case.params, arrays, strided=True)  # oneDNN's GELU of infinity is NaN


def test_an_op_agrees_with_its_reference_on_another_backend(name, dtype, backend):
    entry = entries()[name]
    case = entry.cases[0]
    target = backend if programs.ON_DEVICE and backend == "cuda" else Emulated(backend)
    compare(entry, case.params, sample_inputs(entry, case, dtype), target)


@pytest.mark.parametrize(
    "name", ["GroupedGemmFwdOp", "FusedMoeFwdOp", "MultiHeadAttentionFwdOp", "GemmInt8WeightFwdOp"]
)
def test_an_ops_second_kernel_agrees_too(name):
    entry = entries()[name]
    compare(entry, entry.cases[1].params, sample_inputs(entry, entry.cases[1], DType.f32))


def test_the_manifest_infers_the_references_shapes_in_every_case():
    for entry in entries().values():
        for case in entry.cases:
            results = referenced(entry, case.params, tensors_of(sample_inputs(entry, case, dtypes_of(entry)[0])))
            inferred = entry.op_type()(**case.params)._infer_output_shapes(**case.shapes)
            shapes = [None if each is None else each.shape for each in results[: len(inferred)]]
            assert list(inferred.values()) == shapes, entry.name


def test_the_table_of_ops_is_what_the_manifest_gives():
    assert support.PAGE.read_text(encoding="utf-8") == support.page(support.is_listed_as_refused), "run nox -s docs"


@pytest.mark.parametrize("backend", support.BACKENDS)
def test_a_backend_refuses_by_name_just_what_the_table_says(backend, request):
    for position, entry in enumerate(entries().values()):
        for dtype in dtypes_of(entry) if request.config.getoption("--every-op") else [rotated(entry, position + 1)]:
            message = support.refusal(entry, dtype, backend)
            assert bool(message) == support.is_listed_as_refused(entry, dtype, backend), (entry.name, "run nox -s docs")
            if message:
                assert message.startswith(entry.name)
                assert f"has no {dtype}" in message or "has no i64" in message


def test_decoding_ignores_what_lies_beyond_a_sequence():
    entry = entries()["PagedDecodeAttentionFwdOp"]
    arrays = sample_inputs(entry, entry.cases[0], DType.f32)
    arrays["cache_seqlens"][:] = 5, 0
    op = entry.op_type()()
    clean = op(**arrays)
    for cache in ("key_cache", "value_cache"):
        arrays[cache][arrays["block_table"][0, 1], :, 1:] = np.nan
    arrays["block_table"][0, 2] = arrays["block_table"][1] = 10**6
    np.testing.assert_array_equal(op(**arrays), clean)
    assert clean[0].all()
    assert not clean[1].any()


def test_the_default_eps_of_an_rms_norm_is_torchs():
    tiny = np.full((2, 37), 1e-4, np.float32)
    for dtype in (DType.f32, DType.bf16):
        compare(entries()["RMSNormFwdOp"], {"normalized_shape": 37}, {"input": tiny.astype(dtype.numpy)})
    x = tensors_of({"input": tiny.astype(DType.bf16.numpy)})
    assert referenced(entries()["RMSNormFwdOp"], {"normalized_shape": 37}, x)[0][0, 0] > 0.25
