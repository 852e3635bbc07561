"""The NumPy reference: what a program means. It needs no backend."""

from tilefoundry.evaluator.interpreter import evaluate
from tilefoundry.evaluator.value import to_torch_dtype
from tilefoundry.ir.core import services as _services

_services.evaluate = evaluate

__all__ = ["evaluate", "to_torch_dtype"]
