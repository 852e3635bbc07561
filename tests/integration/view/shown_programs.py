"""The programs that the tests of the HTML report show."""

import json
import re

from tilefoundry import DimVar, func
from tilefoundry.dsl import ConstTensor, Tensor, tf

N = DimVar("tokens", 1, 4097)
HOSTILE = "</script><!--<script>window.ran=1</script><img src=x onerror='window.ran=1'>\"&amp;$data\u2028"


@func
def mlp(x: Tensor[(N, 256), "bf16"], up: ConstTensor[(256, 512), "bf16"], down: ConstTensor[(512, 256), "bf16"]):
    hidden = tf.relu(x @ up)
    return tf.softmax(hidden @ down, axis=-1)


@func
def decayed_sum(x: Tensor[(7, 64), "f32"]):
    state = tf.zeros((64,), "f32")
    for i in range(7):
        state = state * 0.5 + x[i]
    return state


def content_of(page):
    return json.loads(re.search(r'<script id="content" type="application/json">(.*?)</script>', page, re.S)[1])
