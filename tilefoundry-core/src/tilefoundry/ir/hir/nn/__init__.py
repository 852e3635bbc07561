"""The ops of neural networks."""

from tilefoundry.ir.hir.nn.attention import Attention
from tilefoundry.ir.hir.nn.causal_mask import CausalMask
from tilefoundry.ir.hir.nn.conv2d import Conv2D
from tilefoundry.ir.hir.nn.gelu import Gelu
from tilefoundry.ir.hir.nn.layer_norm import LayerNorm
from tilefoundry.ir.hir.nn.matmul import MatMul
from tilefoundry.ir.hir.nn.quant import Quant
from tilefoundry.ir.hir.nn.relu import Relu
from tilefoundry.ir.hir.nn.rms_norm import RMSNorm
from tilefoundry.ir.hir.nn.rope import Rope
from tilefoundry.ir.hir.nn.sigmoid import Sigmoid
from tilefoundry.ir.hir.nn.silu import Silu
from tilefoundry.ir.hir.nn.softmax import Softmax
from tilefoundry.ir.hir.nn.softplus import Softplus

__all__ = [
    "Attention",
    "CausalMask",
    "Conv2D",
    "Gelu",
    "LayerNorm",
    "MatMul",
    "Quant",
    "RMSNorm",
    "Relu",
    "Rope",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softplus",
]
