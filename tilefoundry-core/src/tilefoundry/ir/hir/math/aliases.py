"""A name of its own for each kind of `binary` and `unary`."""

from __future__ import annotations

from tilefoundry.ir.core.op import add_alias
from tilefoundry.ir.hir.math.binary import Binary
from tilefoundry.ir.hir.math.unary import Unary
from tilefoundry.ir.structured import BinaryKind, UnaryKind

for _binary in BinaryKind:
    add_alias(_binary.value, Binary, kind=_binary)
add_alias("minimum", Binary, kind=BinaryKind.MIN)
add_alias("maximum", Binary, kind=BinaryKind.MAX)

for _unary in UnaryKind:
    add_alias(_unary.value, Unary, kind=_unary)
