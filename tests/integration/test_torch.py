import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilefoundry
from tests.support.programs import program
from tilefoundry import DType, TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.evaluator import to_torch_dtype

QKV = [(2, 4, 9, 8), (2, 2, 9, 8), (2, 2, 9, 8)]
PAIRS = {
    "gelu": (tf.gelu, lambda x: F.gelu(x, approximate="tanh"), [(5, 9)]),
    "gelu-erf": (lambda x: tf.gelu(x, "none"), F.gelu, [(5, 9)]),
    "silu": (tf.silu, F.silu, [(5, 9)]),
    "sigmoid": (tf.sigmoid, torch.sigmoid, [(5, 9)]),
    "softplus": (tf.softplus, F.softplus, [(5, 9)]),
    "softmax": (lambda x: tf.softmax(x, 0), lambda x: x.softmax(0), [(5, 9)]),
    "rms_norm": (tf.rms_norm, lambda x, w: F.rms_norm(x, (9,), w, 1e-6), [(5, 9), (9,)]),
    "layer_norm": (
        lambda *all: tf.layer_norm(*all, 1),
        lambda x, w, b: F.layer_norm(x, (3, 9), w, b),
        [(5, 3, 9), (3, 9), (3, 9)],
    ),
    "matmul": (tf.matmul, torch.matmul, [(2, 1, 5, 9), (3, 9, 4)]),
    "attention": (
        lambda *qkv: tf.attention(*qkv, causal=True),
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
        QKV,
    ),
    "attention-mask": (
        tf.attention,
        lambda *all: F.scaled_dot_product_attention(*all, enable_gqa=True),
        [*QKV, (9, 9)],
    ),
    "pad": (lambda x: tf.pad(x, (1, 2), (0, 3), 0.1), lambda x: F.pad(x, (2, 3, 1, 0), value=0.1), [(5, 9)]),
}


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("name", PAIRS)
def test_the_evaluator_and_the_kernel_agree_with_torch(name, dtype):
    ours, theirs, shapes = PAIRS[name]
    torch.manual_seed(0)
    tensors = [torch.randn(shape).to(to_torch_dtype(dtype)) for shape in shapes]
    expected = theirs(*(tensor.float() for tensor in tensors)).to(tensors[0].dtype)
    function = program(ours, *((shape, dtype) for shape in shapes))
    torch.testing.assert_close(function(*tensors), expected)
    torch.testing.assert_close(tilefoundry.compile(function)(*tensors), expected)


def test_torch_tensors_in_and_out():
    kernel = tilefoundry.compile(program(lambda x, y: (x + y, x > y), ((2, 3), "bf16"), ((2, 3), "bf16")))
    x, out = torch.ones(3, 2, dtype=torch.bfloat16, requires_grad=True).T, torch.zeros(2, 3, dtype=torch.bfloat16)
    total, greater = kernel(x, np.ones((2, 3), DType.bf16.numpy), out=(out, None))
    assert total is out and (out == 2).all() and greater.dtype is torch.bool
    with pytest.raises(TileFoundryError, match="p1 is on the device meta"):
        kernel(x, x.to("meta"))
