"""Reading a window of a weight."""

import itertools
import json
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from tilefoundry import func
from tilefoundry.dsl import Tensor, tf
from tilefoundry.ir.core.converting import ConvertingResource
from tilefoundry.ir.types import DType
from tilefoundry.runtime.resource import DictResource, SafetensorsResource, read_part
from tilefoundry.utils.errors import ResourceError

WHOLE = np.arange(24, dtype=np.float32).reshape(4, 6)
WINDOW = np.s_[1:3, 2:5]
STORED_AS = {DType.fp8e4m3: "F8_E4M3", DType.f8e8m0: "F8_E8M0", DType.f4e2m1: "F4"}


def saved(path, array, stored_as):
    """Writes the format directly, since the library cannot write every dtype from NumPy."""
    data = np.frombuffer(array.tobytes(), np.uint8)
    data = (data[::2] | data[1::2] << 4 if stored_as == "F4" else data).tobytes()
    first = {"dtype": "U8", "shape": [3], "data_offsets": [0, 3]}
    weight = {"dtype": stored_as, "shape": array.shape, "data_offsets": [3, 3 + len(data)]}
    header = json.dumps({"first": first, "model.w": weight}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"abc" + data)
    return SafetensorsResource(path, "model.")


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_windows_of_a_file_in_every_dtype(tmp_path, dtype):
    shapes = [(4, 6), (2, 3, 5), (6,), (0, 2)]
    if dtype is not DType.f4e2m1:  # one element is half a byte
        shapes.append(())
    for index, shape in enumerate(shapes):
        below = {DType.bool: 2, DType.f4e2m1: 16}.get(dtype, 256)
        bits = np.random.default_rng(0).integers(below, size=(*shape, dtype.numpy.itemsize), dtype=np.uint8)
        whole = bits.view(dtype.numpy).reshape(shape)
        resource = saved(tmp_path / f"{index}.safetensors", whole, STORED_AS.get(dtype, dtype.name.upper()))
        assert (resource.read("w").shape, resource.read("w").tobytes()) == (shape, whole.tobytes())
        spans = [[(0, n), (n // 2, n), (n // 3, n // 2), (n, n)] for n in shape]
        for bounds in itertools.product(*spans):
            window = tuple(slice(*each) for each in bounds)
            part, expected = read_part(resource, "w", window), whole[(*window, ...)]
            assert (part.shape, part.dtype, part.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())
            assert type(part) is np.ndarray and part.flags.c_contiguous and part.flags.aligned


def test_a_window_of_a_file_takes_only_its_own_memory(tmp_path):
    resource = saved(tmp_path / "w.safetensors", np.zeros((1024, 1024), np.float32), "F32")
    tracemalloc.start()
    part = read_part(resource, "w", np.s_[0:1024, 64:128])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * part.nbytes


def test_a_window_of_a_file_has_the_errors_of_the_whole(tmp_path):
    path = tmp_path / "w.safetensors"
    safetensors.numpy.save_file({"w": WHOLE, "wide": np.zeros(2, np.complex64)}, path)
    resource = SafetensorsResource(path)
    path.write_bytes(path.read_bytes()[:-1])
    for name, message in (("absent", "not in the resource"), ("wide", "stored as C64"), ("w", "cannot read")):
        for read in (resource.read, lambda name: read_part(resource, name, WINDOW)):
            with pytest.raises(ResourceError, match=message):
                read(name)


@pytest.fixture(params=["dict", "file", "plain", "converting"])
def resource(request, tmp_path):
    stored = DictResource({"model.v": np.asfortranarray(WHOLE)}, "model.", {"w": "v"})
    plain = SimpleNamespace(describe=stored.describe, read=stored.read)
    file = saved(tmp_path / "w.safetensors", WHOLE, "F32")
    return {"dict": stored, "file": file, "plain": plain, "converting": ConvertingResource(plain, {})}[request.param]


@pytest.mark.parametrize("window", [WINDOW, np.s_[0:4, 0:6], np.s_[2:2, 0:6], np.s_[0:4, 1:2]])
def test_every_resource_gives_a_dense_part_that_does_not_keep_the_whole(resource, window):
    part = read_part(resource, "w", window)
    assert_array_equal(part, WHOLE[window], strict=True)
    assert part.flags.c_contiguous and part.base is None


@pytest.mark.parametrize(
    "window", [(slice(0, 1),), np.s_[0:5, 0:6], np.s_[:, 0:6], np.s_[0:4:2, 0:6], np.s_[-1:4, 0:6], np.s_[3:2, 0:6]]
)
def test_a_window_must_lie_within_the_weight(resource, window):
    with pytest.raises(ResourceError, match=r"'w', of shape \(4, 6\), has no window"):
        read_part(resource, "w", window)


def test_a_subclass_that_changes_what_is_read_is_not_bypassed():
    class Doubling(DictResource):
        def read(self, name):
            return 2 * super().read(name)

    assert_array_equal(read_part(Doubling({"w": WHOLE}), "w", WINDOW), 2 * WHOLE[WINDOW])


def test_only_the_window_leaves_a_device(monkeypatch):
    copied = []

    class OnDevice:
        is_cpu = is_meta = False

        def __init__(self, array):
            self.array, self.shape = array, array.shape

        def __getitem__(self, window):
            return OnDevice(self.array[window])

        def cpu(self):
            copied.append(self.shape)
            return self.array

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=OnDevice))
    assert_array_equal(read_part(DictResource({"w": OnDevice(WHOLE)}), "w", WINDOW), WHOLE[WINDOW])
    assert copied == [(2, 3)]


def test_a_converted_weight_is_made_whole_and_any_other_is_passed_through():
    @func
    def turned(v: Tensor[(6, 4), "f32"]):
        return tf.transpose(v, (1, 0))

    stored = SimpleNamespace(read={"v": WHOLE.T}.get, read_part=lambda name, window: -WHOLE[window])
    resource = ConvertingResource(stored, {"w": SimpleNamespace(function=turned, prefix="")})
    assert_array_equal(read_part(resource, "w", WINDOW), WHOLE[WINDOW])
    assert_array_equal(read_part(resource, "other", WINDOW), -WHOLE[WINDOW])
