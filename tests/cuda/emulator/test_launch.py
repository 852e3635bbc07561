import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.cuda.emulator.sources import aligned, cuda, ints, ptx, reports, run
from tilefoundry_cuda.emulator import TensorMap, launch


def test_the_manuals_example():
    page = (Path(__file__).parents[3] / "docs/emulator.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})


def test_every_kind_of_argument():
    source = """struct Pair { short a; double b; };
    extern "C" __global__ void other() { PTX("barrier.cluster.arrive;"); }  // only the launched kernel is translated
    KERNEL(signed char a, double *out, unsigned short b, float c, bool d, const int *null, Pair e, const int *empty) {
      double all[] = {(double)a, __uint_as_float(b << 16), c, (double)d, (double)!null, e.a + e.b, (double)!empty};
      out[tid] = all[tid];
    }"""
    pair = np.array((3, 0.25), np.dtype("i2,f8", align=True))[()]
    args = np.int8(-5), (out := np.zeros(7)), ml_dtypes.bfloat16(1.5), np.float32(2.5), np.True_, None, pair, ints(0)
    run(cuda(source), *args, block=7)
    assert out.tolist() == [-5, 1.5, 2.5, 1, 1, 3.25, 0]


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"kernel": "kk"}, "no kernel named 'kk'(?s:.*)did you mean 'k'"),
        ({"args": []}, "takes 1 arguments, but got 0"),
        ({"args": [np.int32(1)]}, "int32 of 4 bytes, but p0 has 8"),
        ({"args": [3]}, "argument 0 is a int"),
        ({"args": [np.array([None])]}, "argument 0"),
        ({"grid": 0}, "grid"),
        ({"grid": (1, 65536)}, "grid"),
        ({"grid": (1, 1, 1, 1)}, "up to three"),
        ({"block": 2.0}, "integer"),
        ({"block": (32, 33)}, "at most 1024 threads"),
        ({"ptx": ptx("", directives=".maxntid 2048"), "block": (32, 33)}, "at most 1024 threads"),
        ({"shared_bytes": -1}, "shared_bytes"),
        ({"shared_bytes": 227 * 1024 + 1}, "at most 232448 on sm_90"),
        ({"ptx": ptx("", target="sm_80"), "shared_bytes": 164 * 1024}, "at most 166912 on sm_80"),
        ({"ptx": ptx("", directives=".maxntid 16, 1, 1")}, "at most 16 threads"),
        ({"ptx": ptx("", directives=".reqntid 16, 2")}, r"requires the block \(16, 2, 1\)"),
    ],
)
def test_invalid_launches(changes, match):
    valid = {"ptx": ptx("ret;"), "kernel": "k", "grid": 1, "block": 32, "args": [None], "shared_bytes": 227 * 1024}
    launch(**valid)
    with reports("launch", match):
        launch(**valid | {"shared_bytes": 0} | changes)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("this is not PTX", "invalid-ptx"),
        (ptx("ret;")[:-1], "invalid-ptx"),
        (ptx("ret;", directives=".reqnctapercluster 2, 1, 1"), "unknown-instruction"),
    ],
)
def test_modules_that_cannot_be_translated(text, kind):
    with reports(kind) as caught:
        run(text, None)
    assert pickle.loads(pickle.dumps(caught.value)).kind == kind


BYTES = aligned(np.zeros((8, 512), np.uint8))


@pytest.mark.parametrize(
    ("array", "box", "swizzle", "match"),
    [
        ([1, 2], (16,), 0, "NumPy array"),
        (BYTES.reshape(1, 1, 1, 1, 8, 512), (1, 1, 1, 1, 1, 16), 0, "rank must be"),
        (BYTES.view(np.complex128), (1, 1), 0, "element"),
        (BYTES[:0], (1, 16), 0, "each extent"),
        (BYTES[:, ::2], (1, 16), 0, "contiguous"),
        (BYTES[:, 8:], (1, 16), 0, "address"),
        (BYTES.reshape(-1, 8), (1, 16), 0, "strides"),
        (BYTES[::-1], (1, 16), 0, "strides"),
        (BYTES, (16,), 0, "array's rank"),
        (BYTES, (1, 272), 0, "1 to 256"),
        (BYTES, (1, 24), 0, "multiple of 16"),
        (BYTES, (1, 16), 16, "swizzle must be"),
        (BYTES, (1, 128), 64, "more than the swizzle"),
        (BYTES, (1, 32), 64, "does not model"),
    ],
)
def test_invalid_tensor_maps(array, box, swizzle, match):
    with reports("tensor-map", match):
        TensorMap(array, box, swizzle)
