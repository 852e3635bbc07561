"""From the source of a Python function to HIR."""

from tilefoundry.parser.hir_parser import parse_function

__all__ = ["parse_function"]
