"""The inputs of `run`, from files or at random, and its outputs."""

from __future__ import annotations

import itertools
import math
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import safetensors.numpy

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.core.sizes import example_size
from tilefoundry.ir.hir.signature import Signature, solve_sizes
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import DimVar, dim_vars, evaluate_dim
from tilefoundry.runtime import SafetensorsResource
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError, suggest

FORMATS = (".npy", ".npz", ".safetensors")
_PICKLE_START = b"\x80"
_SAVE_ARRAYS = "save arrays of numbers with numpy.save, numpy.savez or safetensors"


def read_inputs(specs: Sequence[str], signature: Signature) -> dict[str, Array]:
    """What the files give for each parameter, in its dtype. An array with no name goes to the next free one."""
    params = {param.name: param for param in signature.params}
    found: dict[str, tuple[Array, str]] = {}
    unnamed: list[tuple[Array, str]] = []
    for spec in specs:
        name, _, file = ("", "", spec) if os.path.exists(spec) or "=" not in spec else spec.partition("=")
        tensors = _read(Path(os.path.expanduser(file)))
        if name and len(tensors) != 1:
            raise ArgumentError(
                f"{file} holds {len(tensors)} tensors, so it cannot be just {name}", fix=f"leave out {name}="
            )
        in_order = [] if name else [own for own in _positional_names(Path(file), tensors) if own not in params]
        unnamed += [(tensors.pop(own), file) for own in in_order]
        for own, array in tensors.items():
            if (name or own) not in params:
                raise ArgumentError(
                    f"{signature.name} has no parameter {name or own!r}, which {file} gives",
                    fix=suggest(name or own, params),
                )
            if (name or own) in found:
                raise ArgumentError(f"{name or own} is given twice, by {found[name or own][1]} and by {file}")
            found[name or own] = array, file
    free = [name for name in params if name not in found]
    if len(unnamed) > len(free):
        raise ArgumentError(f"there are more inputs than the {len(params)} parameters of {signature.name}")
    found |= dict(zip(free, unnamed, strict=False))
    return {
        name: _as_declared(array, params[name].type.dtype, f"{name}, from {file},")
        for name, (array, file) in found.items()
    }


def _positional_names(path: Path, tensors: Mapping[str, Array]) -> list[str]:
    """The names that nobody chose: a .npy file's own, and those that numpy.savez gives to positional arguments."""
    if path.suffix.lower() == ".npy" and list(tensors) == [path.stem]:
        return [path.stem]
    return list(itertools.takewhile(tensors.__contains__, (f"arr_{number}" for number in itertools.count())))


def _read(path: Path) -> dict[str, Array]:
    if not os.path.exists(path):
        raise ArgumentError(f"there is no file {path}")
    if not path.is_file() or path.suffix.lower() not in FORMATS:
        raise ArgumentError(f"{path} is not a {', '.join(FORMATS[:-1])} or {FORMATS[-1]} file", fix=_SAVE_ARRAYS)
    if path.suffix.lower() == ".safetensors":
        resource = SafetensorsResource(path)
        tensors = {name: resource.read(name) for name in resource.stored_names()}
    else:
        tensors = _read_numpy(path)
    if not tensors:
        raise ArgumentError(f"{path} holds no tensors", fix=_SAVE_ARRAYS)
    return tensors


def _read_numpy(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            if not file.peek(2).startswith(b"PK"):
                return {path.stem: _read_array(file, str(path))}
            tensors = {}
            with zipfile.ZipFile(file) as archive:
                for name in archive.namelist():
                    with archive.open(name) as member:
                        tensors[name.removesuffix(".npy")] = _read_array(member, f"{name} in {path}")
            return tensors
    except ArgumentError:
        raise
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # damage shows as an error of NumPy, tokenize, zipfile or any of its decompressors
        raise ArgumentError(
            f"cannot read {path}, which is cut short or damaged: {error}", fix="copy or save it again"
        ) from None


def _read_array(file: IO[bytes], where: str) -> Array:
    start = file.read(24)
    if start.startswith(_PICKLE_START):
        raise ArgumentError(f"{where} is a pickle, and loading one can run any code", fix=_SAVE_ARRAYS)
    if not start.startswith(np.lib.format.MAGIC_PREFIX):
        cause = f"is not in NumPy's format: it starts with {start!r}" if start else "is empty"
        raise ArgumentError(f"{where} {cause}", fix=_SAVE_ARRAYS)
    file.seek(0)
    try:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "Object arrays" not in str(error):
            raise
        raise ArgumentError(
            f"{where} holds pickled Python objects, such as a dict or a ragged list, and loading them can run any code",
            fix=_SAVE_ARRAYS,
        ) from None
    if file.read(1):
        raise ArgumentError(f"{where} goes on after its first array", fix="save several arrays with numpy.savez")
    return array


def _as_declared(array: Array, dtype: DType, what: str) -> Array:
    """The same numbers in C order and in `dtype`. A float may be rounded; any other change is an error."""
    declared = dtype.numpy
    # NumPy's files have no name for bf16 or the 8-bit floats, and keep raw bytes.
    could_be_bits = declared.kind == "V" and array.itemsize == declared.itemsize
    is_raw = array.dtype == np.dtype(f"V{array.itemsize}")
    if array.dtype == declared or (could_be_bits and is_raw):
        return np.asarray(array.view(declared), order="C")
    if is_raw:
        raise ArgumentError(
            f"{what} holds raw {array.itemsize}-byte elements, as NumPy saves bf16 and the 8-bit floats, not {dtype}",
            fix=f"convert it to {declared} before saving it",
        )
    if could_be_bits and array.dtype.kind in "iu":
        raise ArgumentError(
            f"{what} holds {array.dtype.name}, which could be numbers or the bits of {dtype}",
            fix=f"save numbers as float32, and bits as `.view('V{array.itemsize}')`",
        )
    if array.dtype.kind not in "biuf" and DType.from_numpy(array.dtype) is None:
        raise ArgumentError(f"{what} holds {array.dtype}, not real numbers", fix=f"save it as {declared}")
    numbers = array.astype(np.float32) if array.dtype.kind == "V" else array
    with np.errstate(all="ignore"):
        converted = numbers.astype(declared, order="C")
        kept = _is_kept(numbers, converted, dtype)
    if not kept.all():
        index = tuple(map(int, np.unravel_index(kept.argmin(), kept.shape)))
        raise ArgumentError(
            f"{what} has {numbers[index]!s} at {list(index)}, which {dtype} cannot hold",
            fix="correct the values, or change the parameter's dtype",
        )
    return converted


def _is_kept(numbers: Array, converted: Array, dtype: DType) -> Array:
    if not dtype.is_float:
        low, high = dtype.limits
        wide = numbers.astype(np.float64) if numbers.dtype.kind in "bf" and numbers.itemsize < 8 else numbers
        return np.asarray((wide >= int(low)) & (wide < int(high) + 1) & (converted == wide))
    if dtype.is_storage_only:
        return np.asarray((exact(converted) == numbers) | (np.isnan(converted) & np.isnan(numbers)))
    return np.asarray((np.isinf(converted) == np.isinf(numbers)) & (np.isnan(converted) == np.isnan(numbers)))


def complete_inputs(signature: Signature, given: Mapping[str, Array], dims: Mapping[str, int]) -> list[Array]:
    """An array for each parameter. Those that were not given are random, from a fixed seed."""
    pairs = (
        pair
        for param in signature.params
        if param.name in given
        for pair in zip(param.type.shape, given[param.name].shape, strict=False)
    )
    read = solve_sizes(pairs)
    sizes: dict[DimVar, int] = {}
    for var in dim_vars(dim for param in signature.params for dim in param.type.shape):
        sizes[var] = evaluate_dim(read.get(var, dims.get(var.name, example_size(var))), {})
        if sizes[var] != dims.get(var.name, sizes[var]):
            raise ArgumentError(f"--dim makes {var} {dims[var.name]}, and the inputs make it {sizes[var]}")
    random = np.random.default_rng(0)
    return [given[param.name] if param.name in given else _random(param, sizes, random) for param in signature.params]


def _random(param: Var, sizes: Mapping[DimVar, int], random: np.random.Generator) -> Array:
    shape, dtype = tuple(max(evaluate_dim(dim, sizes), 0) for dim in param.type.shape), param.type.dtype
    if not dtype.is_float:  # 0 and 1, which are valid for nearly anything that they index
        return np.asarray(random.integers(0, 2, shape)).astype(dtype.numpy)
    # Weight matrices are scaled as they are initialised, so that a deep program stays in range.
    scale = 1 / math.sqrt(max(*shape[-2:], 1)) if param.is_weight and len(shape) > 1 else 1
    return np.asarray(random.standard_normal(shape, np.float32) * scale).astype(dtype.numpy)


def write_outputs(path: Path, results: Sequence[Array]) -> None:
    named = {f"out{number}": result for number, result in enumerate(results)}
    if path.suffix.lower() == ".safetensors" and any(DType.from_numpy(each.dtype) is DType.f4e2m1 for each in results):
        raise ArgumentError(f"{path} cannot hold f4e2m1 at a byte an element", fix="write to a .npz file")
    try:
        with path.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, results[0])
            elif path.suffix.lower() == ".npz":
                np.savez(file, **named)  # type: ignore[arg-type]
            else:
                file.write(safetensors.numpy.save(named))
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
