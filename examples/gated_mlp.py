"""The feed-forward block of a Llama layer. Try `tilefoundry run examples/gated_mlp.py`.

It compiles to two kernels, for any number of tokens: both first products with the activation, and then the last.
"""

from tilefoundry import DimVar, func
from tilefoundry.dsl import ConstTensor, Tensor, tf

HIDDEN, INNER = 576, 1536
N = DimVar("tokens", 1, 4097)


@func
def gated_mlp(
    x: Tensor[(N, HIDDEN), "f32"],
    gate: ConstTensor[(HIDDEN, INNER), "f32"],
    up: ConstTensor[(HIDDEN, INNER), "f32"],
    down: ConstTensor[(INNER, HIDDEN), "f32"],
):
    return (tf.silu(x @ gate) * (x @ up)) @ down
