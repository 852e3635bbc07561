"""The inputs of `run`, from files or at random, and its outputs."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.signature import Signature, solve_sizes
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import DimVar, dim_vars, evaluate_dim
from tilefoundry.runtime import SafetensorsResource
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError, suggest

FORMATS = (".npy", ".npz", ".safetensors")
_DEFAULT_SIZE = 128


def read_inputs(specs: Sequence[str], signature: Signature) -> dict[str, Array]:
    """Archives name their tensors. A .npy file goes to `NAME=`, to its namesake, or to the next free parameter."""
    params = {param.name: param for param in signature.params}
    found: dict[str, Array] = {}
    unnamed: list[Array] = []
    for spec in specs:
        name, _, file = ("", "", spec) if Path(spec).exists() or "=" not in spec else spec.partition("=")
        tensors = _read(Path(file))
        if name and len(tensors) != 1:
            raise ArgumentError(
                f"{file} holds {len(tensors)} tensors, so it cannot be just {name}", fix=f"leave out {name}="
            )
        for own, array in tensors.items():
            if not name and own not in params and Path(file).suffix.lower() == ".npy":
                unnamed.append(array)
            elif (name or own) not in params:
                raise ArgumentError(
                    f"{signature.name} has no parameter {name or own!r}, which {file} gives",
                    fix=suggest(name or own, params),
                )
            elif found.setdefault(name or own, array) is not array:
                raise ArgumentError(f"{name or own} is given twice")
    free = [name for name in params if name not in found]
    if len(unnamed) > len(free):
        raise ArgumentError(f"there are more inputs than the {len(params)} parameters of {signature.name}")
    found |= dict(zip(free, unnamed, strict=False))
    return {name: _as_declared(array, params[name]) for name, array in found.items()}


def _read(path: Path) -> dict[str, Array]:
    if not path.is_file() or path.suffix.lower() not in FORMATS:
        raise ArgumentError(
            f"{path} is not a {', '.join(FORMATS[:-1])} or {FORMATS[-1]} file"
            if path.exists()
            else f"there is no file {path}"
        )
    if path.suffix.lower() == ".safetensors":
        resource = SafetensorsResource(path)
        return {name: resource.read(name) for name in resource.stored_names()}
    try:
        loaded = np.load(path, allow_pickle=False)
        return {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ArgumentError(
            f"cannot read {path}: {error}", fix="save it again with numpy.save or numpy.savez"
        ) from None


def _as_declared(array: Array, param: Var) -> Array:
    """NumPy's files have no name for bf16 or the 8-bit floats, and keep raw bytes. They may also be big-endian."""
    declared = param.type.dtype.numpy
    if array.dtype == np.dtype(f"V{declared.itemsize}") and declared.kind == "V":
        return array.view(declared)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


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
        sizes[var] = evaluate_dim(read.get(var, dims.get(var.name, min(max(_DEFAULT_SIZE, var.lo), var.hi - 1))), {})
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
