"""From its second call on, a function takes torch tensors by a shorter way, which must give the same."""

import numpy as np
import pytest
import torch

import tilefoundry
from tests.support.programs import program
from tilefoundry import TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.evaluator import to_torch_dtype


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
