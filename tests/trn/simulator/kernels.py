"""Kernels made of a few statements, and the tables that list them."""

import re
import textwrap

import ml_dtypes
import numpy as np
import pytest

from tilefoundry_trn import simulator
from tilefoundry_trn.simulator import SimulatorError

# `sb`, `ps` and `hbm` give a tensor that is full of `value`. DMAs fill SBUF, and the Scalar engine fills PSUM.
_PRELUDE = """\
import nki, nki.isa as nisa, nki.language as nl, numpy as np
from nki.isa import *
from nki.language import float32 as f32, tfloat32 as tf32, bfloat16 as bf16, float16 as f16, float8_e4m3 as f8
from nki.language import int32 as i32, uint32 as u32, int16 as i16, uint16 as u16, int8 as i8, uint8 as u8
def filled(buffer, shape, dtype, value, **options):
    tensor = nl.ndarray(shape, dtype, buffer, **options)
    dma_copy(tensor, nl.shared_constant(np.full(shape, value, np.float32)))
    return tensor
def sb(*shape, dtype=f32, value=1, **options):
    return filled(nl.sbuf, shape, dtype, value, **options)
def hbm(*shape, dtype=f32, value=1):
    return filled(nl.shared_hbm, shape, dtype, value)
def ps(*shape, dtype=f32, value=1, **options):
    tile = nl.ndarray(shape, dtype, nl.psum, **options)
    activation(tile, nl.copy, sb(*shape, value=value))
    return tile
def new(*shape, dtype=f32, buffer=nl.sbuf, **options):
    return nl.ndarray(shape, dtype, buffer, **options)
def stored(tile):
    result = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nl.store(result, tile) if nl.is_on_chip(tile.buffer) else dma_copy(result, tile)
    return result
"""
_RANDOM = np.random.default_rng(0)
ARRAYS = {
    **{name: _RANDOM.normal(size=(4, 6)).astype(np.float32) for name in "xy"},
    **{name: _RANDOM.normal(size=(4, 1)).astype(np.float32) for name in "cd"},
    **{name: _RANDOM.integers(-(2**31), 2**31, (4, 6), np.int32) for name in "ij"},
    "z": _RANDOM.normal(size=(4, 2, 3, 4)).astype(np.float32),
    "w": _RANDOM.normal(size=(128, 40)).astype(np.float32),
    "p": _RANDOM.uniform(0.1, 1.5, (4, 6)).astype(np.float32),
    "m": _RANDOM.integers(0, 2, (4, 6), np.uint8),
    "n": _RANDOM.integers(0, 3, (4, 6)).astype(np.float32),
    "k": _RANDOM.integers(0, 6, (4, 6), np.uint32),
    "r": np.int32([[2], [0], [3], [1]]),
}
_NUMPY = {"np": np, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f8": ml_dtypes.float8_e4m3}


def kernel(statements, parameters="", target="trn2"):
    body = textwrap.indent(textwrap.dedent(statements), "    ")
    return simulator.load(f"{_PRELUDE}@nki.jit\ndef kernel({parameters}):\n{body}\n", target).kernel


def timeline(statements, target="trn2", cores=1):
    function = kernel(statements, target=target)
    function[cores]()
    return function.timeline


def rows(table):
    """Each row of `left => right`. A line that starts with spaces goes on from the last, and # starts a heading."""
    lines = re.sub(r"\n +", " ", table).splitlines()
    pairs = [line.split(" => ") for line in lines if line and not line.startswith("#")]
    return pytest.mark.parametrize("left, right", pairs, ids=[left for left, _ in pairs])


def split_target(statements):
    """A row that starts with `trn1: ` is for that chip."""
    target, rest = re.fullmatch(r"(?:(trn\d): )?(.*)", statements, re.DOTALL).groups()
    return rest, target or "trn2"


def check_rule(template, message):
    """Each `{legal|illegal}` is a choice. The first choices must run, and the second must raise the message."""
    legal, illegal = (split_target(re.sub(r"\{([^{}|]*)\|([^{}|]*)\}", side, template)) for side in (r"\1", r"\2"))
    if legal != illegal:
        assert np.isfinite(timeline(*legal).total_ns)
    with pytest.raises(SimulatorError, match=message) as caught:
        timeline(*illegal)
    assert caught.value.span and caught.value.fix


def check_result(statements, expression, **arrays):
    """The statements fill or replace the tile `out`. Arrays are in SBUF, and under their capitals in HBM."""
    arrays = ARRAYS | arrays
    expected = np.asarray(eval(expression, _NUMPY | arrays) if isinstance(expression, str) else expression)
    if expected.dtype in (np.float64, np.int64, np.bool_):
        expected = expected.astype(np.int32 if expected.dtype == np.int64 else np.float32)
    statements, target = split_target(statements)
    names = [name for name in arrays if re.search(rf"\b{name}\b", statements, re.IGNORECASE)]
    loads = [f"{name} = nl.load({name.upper()})" for name in names]
    lines = [*loads, statements, "return stored(out)"]
    if expected.ndim > 1:  # No tile has fewer axes, so then the statements must give `out` themselves.
        lines.insert(len(loads), f"out = new(*{expected.shape}, dtype='{expected.dtype}')")
    function = kernel("\n".join(lines), ", ".join(names).upper(), target)
    found = function(*(arrays[name].copy() for name in names))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype == np.float32:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-6 * min(1, np.abs(expected).max()))
    else:
        assert found.tobytes() == expected.tobytes(), (found, expected)
