"""The high-level IR. Importing it registers the built-in ops."""

from tilefoundry.ir.hir import math, nn, shape, sharding, tensor

__all__ = ["math", "nn", "shape", "sharding", "tensor"]
