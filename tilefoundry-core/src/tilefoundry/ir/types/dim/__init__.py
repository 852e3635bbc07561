"""Integer expressions: sizes, index maps and offsets are all written in this one algebra.

An expression is an int, an atom, or a polynomial over atoms in a canonical form, so `==` is structural equality.
There is no remainder atom: `a % b` is `a - b * (a // b)`, which lets a reshape and its inverse cancel by arithmetic.
"""

from tilefoundry.ir.types.dim.algebra import (
    Atom,
    Axis,
    Dim,
    DimExpr,
    FloorDiv,
    Min,
    Polynomial,
    Symbol,
    atoms_of,
    bounds_of,
    ceildiv,
    divide_terms,
    floordiv,
    from_terms,
    highest,
    is_nonnegative,
    known_factor,
    linear_in,
    maximum,
    minimum,
    product,
    spell,
    terms_of,
    total,
)
from tilefoundry.ir.types.dim.sizes import LARGEST_SIZE, DimVar, as_dim, dim_vars, is_fixed_by_call
from tilefoundry.ir.types.dim.substitution import evaluate_dim, rewrite_dim, substitute

__all__ = [
    "LARGEST_SIZE",
    "Atom",
    "Axis",
    "Dim",
    "DimExpr",
    "DimVar",
    "FloorDiv",
    "Min",
    "Polynomial",
    "Symbol",
    "as_dim",
    "atoms_of",
    "bounds_of",
    "ceildiv",
    "dim_vars",
    "divide_terms",
    "evaluate_dim",
    "floordiv",
    "from_terms",
    "highest",
    "is_fixed_by_call",
    "is_nonnegative",
    "known_factor",
    "linear_in",
    "maximum",
    "minimum",
    "product",
    "rewrite_dim",
    "spell",
    "substitute",
    "terms_of",
    "total",
]
