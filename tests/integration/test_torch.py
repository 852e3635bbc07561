import numpy as np
import pytest
import torch

import tilefoundry
from tests.support.programs import program
from tilefoundry import DType, TileFoundryError


def test_torch_tensors_in_and_out():
    kernel = tilefoundry.compile(program(lambda x, y: (x + y, x > y), ((2, 3), "bf16"), ((2, 3), "bf16")))
    x, out = torch.ones(3, 2, dtype=torch.bfloat16, requires_grad=True).T, torch.zeros(2, 3, dtype=torch.bfloat16)
    total, greater = kernel(x, np.ones((2, 3), DType.bf16.numpy), out=(out, None))
    assert total is out and (out == 2).all() and greater.dtype is torch.bool
    with pytest.raises(TileFoundryError, match="p1 is on the device meta"):
        kernel(x, x.to("meta"))
