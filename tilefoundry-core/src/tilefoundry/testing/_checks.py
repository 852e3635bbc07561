"""Comparing a backend with the evaluator."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tilefoundry import driver
from tilefoundry.driver.lowered import LoweredModule
from tilefoundry.evaluator import evaluate
from tilefoundry.inspection import as_script, structural_equal
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.tir.verify import verify
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.passes import Pass, PassContext, run_passes
from tilefoundry.runtime import DictResource, RuntimeModule
from tilefoundry.target import Target, resolve_target
from tilefoundry.testing._programs import Body, Sizes, Spec, imported, inputs_for, program, specs_of
from tilefoundry.utils.arrays import Array

TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2, "float8_e4m3fn": 0.13}
TOLERANCES |= {"float8_e8m0fnu": 0, "float4_e2m1fn": 0}
_LEAST_SCALE, _MOST_SCALE = 0.1, 1e3  # so that a tensor of zeros has some slack, and a few huge values excuse little
_UNWRITTEN = 77  # what a result holds before the call


def check(
    target: Target | str,
    body: Body,
    *specs: Spec,
    sizes: Sequence[Sizes] = ({},),
    weights: Collection[int] = (),
    tolerance: float | None = None,
    emulate: bool = False,
) -> RuntimeModule:
    """Compile `body`, a Python callable over tensors, and assert that it agrees with the evaluator. Returns the kernel.

    Each of `specs` is an argument: a shape of random f32, a `(shape, dtype)`, or an array. It runs once for each of
    `sizes`, which give the DimVars. `weights` are the positions of the arguments that are bound at load.
    """
    return check_function(target, program(body, *specs, weights=weights), specs, sizes, weights, tolerance, emulate)


def check_function(
    target: Target | str,
    function: Function,
    specs: Sequence[Spec] | None = None,
    sizes: Sequence[Sizes] = ({},),
    weights: Collection[int] = (),
    tolerance: float | None = None,
    emulate: bool = False,
) -> RuntimeModule:
    """TIR is verified after every pass, and both HIR and TIR must parse back from their scripts."""
    specs = specs or specs_of(function)
    run_passes(function, context_for(target, sizes[-1], weights_bound=bool(weights)), observe=verify_tir)
    first = inputs_for(specs, sizes[0])
    bound = {function.params[number].name: first[number] for number in weights}
    loaded = as_module(function).load(DictResource(bound)) if weights else function
    kernel = driver.compile(loaded, target=target, emulate=emulate)
    assert_round_trip(function)
    assert_tir_round_trips(driver.lower(loaded, target=target))
    for each in sizes:
        arrays = inputs_for(specs, each)
        expected = evaluate(function, *arrays)
        out = tuple(fenced(np.full_like(result, _UNWRITTEN)) for result in flatten(expected))
        found = kernel(*(fenced(array) for number, array in enumerate(arrays) if number not in weights), out=out)
        assert_matches(found, expected, tolerance, "".join(f", with {var} = {size}" for var, size in each.items()))
    return kernel


def context_for(target: Target | str, sizes: Sizes, **settings: Any) -> PassContext:
    """The sizes are left open, unless the target needs them."""
    own = resolve_target(target)
    return PassContext(own, sizes if own.static_sizes else {}, **settings)


def verify_tir(done: Pass, result: Any) -> None:
    if hasattr(result, "tir"):
        verify(result.tir)


def fenced(array: Array) -> Array:
    """A copy that ends at a page which nothing may touch, so that reading past its end crashes."""
    if os.name != "posix" or "libasan" in os.environ.get("LD_PRELOAD", ""):
        return array.copy()  # AddressSanitizer watches both ends of what malloc gives
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mprotect(ctypes.c_void_p(memory.ctypes.data + size), ctypes.c_size_t(mmap.PAGESIZE), 0):
        raise OSError(ctypes.get_errno(), "cannot protect the page after an argument")
    copy: Array = np.ndarray(array.shape, array.dtype, memory, size - array.nbytes)
    copy[...] = array
    return copy


def assert_matches(found: Any, expected: Any, tolerance: float | None = None, where: str = "") -> None:
    """Floats are close on the scale of the whole tensor, with NaN and infinities alike. Other dtypes are equal."""
    __tracebackhide__ = True
    for number, (mine, theirs) in enumerate(zip(flatten(found), flatten(expected), strict=True)):
        what = f"result {number} is not the evaluator's{where}"
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype), what
        if mine.dtype.name not in TOLERANCES:
            np.testing.assert_array_equal(mine, theirs, what)
            continue
        limit = TOLERANCES[mine.dtype.name] if tolerance is None else tolerance
        with np.errstate(invalid="ignore"):
            mine, theirs = mine.astype(np.float64), theirs.astype(np.float64)
        scale = np.abs(theirs[np.isfinite(theirs)]).mean() if np.isfinite(theirs).any() else 0
        slack = limit * min(max(scale, _LEAST_SCALE), _MOST_SCALE)
        np.testing.assert_allclose(mine, theirs, rtol=limit, atol=slack, err_msg=what)


def assert_round_trip(program: Any) -> Any:
    """Its script parses back to equal IR, which prints the same."""
    text = as_script(program)
    again = imported(text)[program.name]
    assert structural_equal(again, program), text
    assert as_script(again) == text
    return again


def assert_tir_round_trips(lowered: LoweredModule) -> None:
    names = imported(as_script(lowered))
    classes = [value for name, value in names.items() if name.startswith("Lowered")]
    for module, parsed in zip(lowered.tir_modules(), classes, strict=True):
        for function in (*module.kernels, *module.hosts):
            assert structural_equal(parsed.lookup(function.name).tir, function), as_script(parsed.lookup(function.name))


def temporary_bytes(function: Function, target: Target | str, **dims: int) -> int:
    """All the memory that a call needs besides its arguments and results: its temporaries, and one unit's scratch.

    A memory of partitions is left out, since it is there to be filled.
    """
    sizes = {var: dims[var.name] for var in function.dim_vars}
    arenas = run_passes(function, PassContext(resolve_target(target), sizes)).tir.hosts[0].arenas
    return sum(size for storage, size in arenas.items() if not storage.partitions)


def kinds(kernel: RuntimeModule) -> list[str]:
    return [record.kind for record in kernel.kernels]
