"""From TIR to a binary: what a backend's generator and linker produce, and the tools that they share."""

from tilefoundry.codegen.c_family import CONTROL_FLOW_EMITTERS, CPrinter, emit_intrinsic
from tilefoundry.codegen.cache import cached, cached_file
from tilefoundry.codegen.products import Linkable, Linked
from tilefoundry.codegen.scalar_statements import SCALAR_EMITTERS, SCALAR_FLAGS, scalar_headers
from tilefoundry.codegen.scalar_values import C_TYPES
from tilefoundry.codegen.toolchain import CCompiler, find_compiler
from tilefoundry.ir.tir.procedure import IntrinsicCall, Parallel
from tilefoundry.ir.tir.uses import declared_by, names_in, written_by
from tilefoundry.ir.visitor import tiles_of, walk_stmts
from tilefoundry.utils.errors import CompileError, IndexRangeError

__all__ = [
    "CONTROL_FLOW_EMITTERS",
    "C_TYPES",
    "SCALAR_EMITTERS",
    "SCALAR_FLAGS",
    "CCompiler",
    "CPrinter",
    "CompileError",
    "IndexRangeError",
    "IntrinsicCall",
    "Linkable",
    "Linked",
    "Parallel",
    "cached",
    "cached_file",
    "declared_by",
    "emit_intrinsic",
    "find_compiler",
    "names_in",
    "scalar_headers",
    "tiles_of",
    "walk_stmts",
    "written_by",
]
