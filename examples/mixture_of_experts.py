"""A mixture-of-experts layer, as in Qwen3-MoE and Mixtral. `tilefoundry run examples/mixture_of_experts.py` runs it."""

from tilefoundry import DimVar, func
from tilefoundry.dsl import ConstTensor, Tensor, tf

TOKENS = DimVar("tokens", 1, 65)


def sparse_mlp(hidden, inner, experts, chosen):
    """Each token goes through its own `chosen` experts. Their weights are multiplied where they lie, not gathered."""

    @func
    def layer(
        x: Tensor[(TOKENS, hidden), "f32"],
        router: ConstTensor[(experts, hidden), "f32"],
        gate_up: ConstTensor[(experts, 2 * inner, hidden), "f32"],
        down: ConstTensor[(experts, hidden, inner), "f32"],
    ):
        scores, picks = tf.topk(tf.softmax(x @ tf.transpose(router, (1, 0)), -1), chosen)
        shares = scores / tf.reduce(scores, -1, kind="sum")
        gate, up = tf.split(tf.gather(gate_up, picks, axis=0) @ x[:, None, :, None], 2, 2)
        answers = tf.gather(down, picks, axis=0) @ (tf.silu(gate) * up)
        return tf.reduce(answers[..., 0] * shares[..., None], 1, keepdim=False, kind="sum")

    return layer


small = sparse_mlp(hidden=256, inner=64, experts=16, chosen=4)
