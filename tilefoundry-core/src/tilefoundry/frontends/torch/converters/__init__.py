"""ATen ops in HIR, by family. An op that is not here goes through torch's decomposition of it."""

from tilefoundry.frontends.torch.converters import (  # noqa: F401
    attention,
    convolution,
    edges,
    indexing,
    layers,
    norms,
    pointwise,
    pooling,
    products,
    reductions,
    shapes,
    strided,
    transcendental,
)
from tilefoundry.frontends.torch.converters.registry import CONVERTERS

__all__ = ["CONVERTERS"]
