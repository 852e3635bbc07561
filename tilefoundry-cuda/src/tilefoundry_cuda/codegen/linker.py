"""Builds the generated source."""

from __future__ import annotations

from tilefoundry.codegen.products import Linkable, Linked
from tilefoundry_cuda.codegen.generator import HOST_FILE
from tilefoundry_cuda.codegen.nvrtc import compile_source
from tilefoundry_cuda.target import CudaTarget


def link(unit: Linkable, target: CudaTarget) -> Linked:
    headers = {name: text for name, text in unit.headers.items() if name != HOST_FILE}
    compiled = compile_source(unit.source, headers, target.architecture["isa.name"])
    texts = {"host": unit.headers[HOST_FILE], "ptx": compiled.ptx, "log": compiled.log}
    return Linked({name: text.encode() for name, text in texts.items()} | {"cubin": compiled.cubin})
