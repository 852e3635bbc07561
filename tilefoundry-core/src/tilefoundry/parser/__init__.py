"""From the source of a Python function to HIR, or to TIR."""

from tilefoundry.ir.core import services as _services
from tilefoundry.parser.hir_parser import parse_function
from tilefoundry.parser.tir_parser import parse_procedure

_services.parse_function = parse_function

__all__ = ["parse_function", "parse_procedure"]
