"""Calls with torch tensors. From the second on, they go by a shorter way, which must give the same."""

import numpy as np
import pytest
import torch

import tilefoundry
from tests.support.programs import program
from tilefoundry import DType, TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.evaluator import to_torch_dtype


def test_torch_tensors_in_and_out():
    kernel = tilefoundry.compile(program(lambda x, y: (x + y, x > y), ((2, 3), "bf16"), ((2, 3), "bf16")))
    x, out = torch.ones(3, 2, dtype=torch.bfloat16, requires_grad=True).T, torch.zeros(2, 3, dtype=torch.bfloat16)
    total, greater = kernel(x, np.ones((2, 3), DType.bf16.numpy), out=(out, None))
    assert total is out and (out == 2).all() and greater.dtype is torch.bool
    with pytest.raises(TileFoundryError, match="p1 is on the device meta"):
        kernel(x, x.to("meta"))


@pytest.mark.parametrize("dtype", ["f32", "bf16", "fp8e4m3", "i64", "bool"])
def test_a_later_call_gives_what_the_first_did(dtype):
    both = program(lambda x: (tf.transpose(x, (1, 0)), tf.cast(x, "f32")), ((3, 3), dtype))
    kernel, x = tilefoundry.compile(both, target="cpu"), torch.arange(9).reshape(3, 3).to(to_torch_dtype(dtype))
    for given in (x, x, x.T):
        turned, widened = kernel(given)
        assert turned.dtype == x.dtype
        assert torch.equal(turned.float(), given.float().T)
        assert torch.equal(widened, given.float())


def test_a_later_call_still_takes_and_refuses_unusual_tensors():
    kernel, x = tilefoundry.compile(program(tf.neg, ()), target="cpu"), torch.tensor(2.0)
    for given in (x, x, x.clone().requires_grad_(), torch.nn.Parameter(x), torch._neg_view(-x)):
        assert torch.equal(kernel(given), -x)
    assert isinstance(kernel(np.float32(2)), np.ndarray)
    for given, cause in ((x.double(), "dtype f64"), (x.to("meta"), "device meta"), (x[None], "shape")):
        with pytest.raises(TileFoundryError, match=cause):
            kernel(given)
