"""`run --input` reads files as people save them, or names the cause."""

import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tilefoundry import DType, TensorType, TileFoundryError
from tilefoundry.cli.tensors import read_inputs
from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.signature import Signature

X = np.array([[0.1, -2.5, 3.7], [400.0, 1e-3, -0.0]])
WHOLE = np.array([[0, 1, 1], [0, 0, 1]])
BF16 = DType.bf16.numpy


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*specs, **dtypes):
    params = tuple(Var(TensorType((2, 3), dtype), name) for name, dtype in (dtypes or {"x": "f32"}).items())
    return read_inputs(specs, Signature("f", params))


def saved(*arrays, save=np.save, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def assert_same(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    assert found.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["f64", "f32", "f16", "bf16", "fp8e4m3"])
@pytest.mark.parametrize("stored", ["<f8", ">f8", "<f4", ">f4", "longdouble"])
@pytest.mark.parametrize("order", "CF")
def test_floats_are_rounded_to_the_parameters_dtype(dtype, stored, order):
    values = X.astype(np.float32) if "4" in stored else X
    np.save("x.npy", values.astype(stored, order=order))
    assert_same(read("x.npy", x=dtype)["x"], values.astype(DType[dtype].numpy))


@pytest.mark.parametrize("dtype", ["i64", "i32", "i8", "u8", "bool", "f32", "f16"])
@pytest.mark.parametrize("stored", ["<i8", ">i8", ">i4", "i2", "u8", "u1", "f8", ">f4", "f2", "bool"])
def test_whole_numbers_fit_any_dtype(dtype, stored):
    np.save("x.npy", WHOLE.astype(stored, order="F"))
    assert_same(read("x.npy", x=dtype)["x"], WHOLE.astype(DType[dtype].numpy))


@pytest.mark.parametrize(
    "dtype, values",
    [
        ("i32", [-(2**31), 2**31 - 1]),
        ("i64", np.array([0, 2**63 - 1], "u8")),
        ("i64", [-(2.0**63)]),
        ("f16", [np.nan, np.inf, -np.inf, 65504, 1e-30]),
        ("f8e8m0", [0.25, np.nan]),
        ("f4e2m1", [-6, 0.5]),
        ("i32", []),
        ("f32", 0.1),
    ],
)
def test_values_at_the_edges_are_kept(dtype, values):
    np.save("x.npy", values)
    assert_same(read("x.npy", x=dtype)["x"], np.array(values).astype(DType[dtype].numpy))


@pytest.mark.parametrize(
    "dtype, value",
    [
        ("i32", 2**31),
        ("i32", -(2**31) - 1),
        ("i32", np.float32(2**31)),
        ("i32", np.float16("-inf")),
        ("i64", np.uint64(2**63)),
        ("i64", 2.0**63),
        ("i32", 1.5),
        ("i32", np.nan),
        ("u8", np.int8(-1)),
        ("i8", np.uint8(200)),
        ("bool", 2),
        ("bool", 0.5),
        ("f32", 1e39),
        ("f16", 70000),
        ("bf16", -1e39),
        ("fp8e4m3", 500.0),
        ("fp8e4m3", np.inf),
        ("f8e8m0", 3.0),
        ("f4e2m1", 7.0),
        ("f4e2m1", np.nan),
    ],
)
def test_a_value_that_does_not_fit_is_named_with_its_place(dtype, value):
    array = np.ones((2, 3), np.array(value).dtype, order="F")
    array[1, 0] = value
    np.save("data.npy", array)
    with pytest.raises(TileFoundryError) as caught:
        read("data.npy", x=dtype)
    assert caught.value.message == f"x, from data.npy, has {value!s} at [1, 0], which {dtype} cannot hold"


@pytest.mark.parametrize("dtype", ["bf16", "fp8e4m3", "f4e2m1"])
def test_narrow_floats_come_back_from_their_raw_bytes(dtype):
    array = X.astype(DType[dtype].numpy)
    np.save("x.npy", np.asfortranarray(array))
    assert_same(read("x.npy", x=dtype)["x"], array)


@pytest.mark.parametrize("stored, dtype", [("f64", "bf16"), ("bf16", "f32"), ("bf16", "f16"), ("i64", "i32")])
def test_safetensors_are_converted_too(stored, dtype):
    array = X.astype(DType[stored].numpy)
    safetensors.numpy.save_file({"x": array}, "all.safetensors")
    assert_same(read("all.safetensors", x=dtype)["x"], array.astype("f8").astype(DType[dtype].numpy))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("key", ["p{}", "arr_{}"])
@pytest.mark.parametrize("arrange", [list, sorted, reversed])
def test_the_order_of_an_archives_keys_changes_nothing(save, key, arrange):
    arrays = {key.format(number): np.array(number) for number in range(12)}
    save("all.npz", **{name: arrays[name] for name in arrange(arrays)})
    expected = {f"p{number}": number for number in range(12)}
    assert read("all.npz", **dict.fromkeys(expected, "i32")) == expected


def test_unnamed_arrays_fill_what_named_ones_leave():
    np.savez("some.npz", 1, 3, b=2)
    np.save("other.npy", 4)
    np.save("e.npy", 5)
    found = read("some.npz", "e.npy", "other.npy", **dict.fromkeys("abcde", "i32"))
    assert found == {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}


@pytest.mark.parametrize(
    "name, spec, content",
    [
        ("X.NPY", "X.NPY", saved(X)),
        ("lr=0.1 é.npy", "lr=0.1 é.npy", saved(X)),
        ("lr=0.1.npy", "x=lr=0.1.npy", saved(X)),
        ("data.npy", "x=~/data.npy", saved(X)),
        ("data.npz", "x=data.npz", saved(out0=X, save=np.savez)),
        ("archive.npy", "archive.npy", saved(x=X, save=np.savez)),
        ("array.npz", "x=array.npz", saved(X)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_may_have_any_name(tmp_path, monkeypatch, name, spec, content):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(name).write_bytes(content)
    assert_same(read(spec)["x"], X.astype("f4"))


REFUSED = {
    "complex": ("a.npy", saved(X + 1j), "x, from a.npy, holds complex128, not real numbers"),
    "text": ("a.npy", saved(X.astype("U4")), "holds <U4, not real numbers"),
    "records": ("a.npy", saved(np.zeros(2, "f2,f2")), "not real numbers"),
    "dates": ("a.npy", saved(WHOLE.astype("M8[D]")), "not real numbers"),
    "raw": ("a.npy", saved(X.astype(BF16)), "raw 2-byte elements, as NumPy saves bf16"),
    "empty": ("a.npy", b"", "a.npy is empty"),
    "csv": ("a.npy", b"1,2,3\n4,5,6\n", "not in NumPy's format: it starts with b'1,2,3"),
    "appended": ("a.npy", saved(X) * 2, "goes on after its first array"),
    "nothing": ("a.npz", saved(save=np.savez), "holds no tensors"),
    "misspelt": ("a.npz", saved(X=X, save=np.savez), "no parameter 'X', which a.npz gives"),
    "gap": ("a.npz", saved(arr_1=X, save=np.savez), "no parameter 'arr_1'"),
    "surplus": ("a.npz", saved(X, X, save=np.savez), "more inputs than the 1 parameters"),
    "other member": ("a.npz", zipped({"x.npy": saved(X), "notes.txt": "hi"}), "notes.txt in a.npz is not in NumPy's"),
    "other format": ("a.pt", b"", "not a .npy, .npz or .safetensors file"),
    "cut": ("a.safetensors", safetensors.numpy.save({"x": X})[:-1], "cannot read .*a.safetensors"),
}


@pytest.mark.parametrize("name, content, message", REFUSED.values(), ids=REFUSED)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(TileFoundryError, match=message):
        read(name)


def test_integers_are_not_guessed_to_be_bits():
    np.save("x.npy", X.astype(BF16).view("u2"))
    with pytest.raises(TileFoundryError, match="numbers or the bits of bf16"):
        read("x.npy", x="bf16")
    np.save("x.npy", np.load("x.npy").view("V2"))
    assert_same(read("x.npy", x="bf16")["x"], X.astype(BF16))


def test_a_missing_or_repeated_file_is_named():
    np.save("x.npy", X)
    np.savez("all.npz", x=X)
    with pytest.raises(TileFoundryError, match=r"x is given twice, by x\.npy and by all\.npz"):
        read("x.npy", "all.npz")
    for name in ("y.npy", "y" * 300 + ".npy"):
        with pytest.raises(TileFoundryError, match=f"there is no file {name}"):
            read(name)


@pytest.mark.parametrize("name, save", [("x.npy", np.save), ("x.npz", np.savez), ("x.npz", np.savez_compressed)])
def test_a_file_cut_anywhere_is_refused(name, save):
    content = saved(X, save=save)
    for length in range(len(content)):
        Path(name).write_bytes(content[:length])
        with pytest.raises(TileFoundryError, match="cut short" if length >= 6 else name):
            read(name)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_never_gives_other_numbers(save):
    content, refused = saved(x=X, save=save), 0
    for at in range(len(content)):
        Path("x.npz").write_bytes(content[:at] + bytes([content[at] ^ 0x41]) + content[at + 1 :])
        try:
            assert_same(read("x.npz")["x"], X.astype("f4"))
        except TileFoundryError:
            refused += 1
    assert refused > len(content) / 2


class LeavesAMark:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


PICKLES = {
    "objects.npy": saved({"x": LeavesAMark()}),
    "objects.npz": saved(x=np.array([LeavesAMark()]), save=np.savez),
    "plain.npy": pickle.dumps(LeavesAMark()),
    "checkpoint.npz": zipped({"checkpoint/data.pkl": pickle.dumps(LeavesAMark(), 2)}),
}


@pytest.mark.parametrize("name", PICKLES)
def test_nothing_is_unpickled(name):
    Path(name).write_bytes(PICKLES[name])
    with pytest.raises(TileFoundryError, match=f"{name} .*pickle.* can run any code"):
        read(name)
    assert not Path("unpickled").exists()
