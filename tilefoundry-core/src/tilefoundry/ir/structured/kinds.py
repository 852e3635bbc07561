"""The scalar functions. They are the whole vocabulary that a backend has to compute."""

from __future__ import annotations

import enum


class UnaryKind(enum.StrEnum):
    NEG = "neg"
    ABS = "abs"
    SIGN = "sign"
    LOGICAL_NOT = "logical_not"
    SQRT = "sqrt"
    RSQRT = "rsqrt"
    SQUARE = "square"
    EXP = "exp"
    EXP2 = "exp2"
    EXPM1 = "expm1"
    LOG = "log"
    LOG2 = "log2"
    LOG1P = "log1p"
    SIN = "sin"
    COS = "cos"
    TANH = "tanh"
    ERF = "erf"
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND = "round"
    ISNAN = "isnan"


class BinaryKind(enum.StrEnum):
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    FLOOR_DIV = "floor_div"
    MOD = "mod"
    POW = "pow"
    MIN = "min"
    MAX = "max"
    CMP_EQ = "cmp_eq"
    CMP_NE = "cmp_ne"
    CMP_LT = "cmp_lt"
    CMP_LE = "cmp_le"
    CMP_GT = "cmp_gt"
    CMP_GE = "cmp_ge"
    LOGICAL_AND = "logical_and"
    LOGICAL_OR = "logical_or"
    BITWISE_AND = "bitwise_and"
    BITWISE_OR = "bitwise_or"
    BITWISE_XOR = "bitwise_xor"


class SpecialKind(enum.StrEnum):
    SELECT = "select"
    CAST = "cast"  # rounds to the new dtype, always
    CONVERT = "convert"  # between floats; the extra precision may be kept
    DECAY = "decay"  # exp of what is never positive, for weights beside a 1: tiny results may be rough, or 0


ScalarKind = UnaryKind | BinaryKind | SpecialKind

COMPARISONS = frozenset(kind for kind in BinaryKind if kind.startswith("cmp_"))
TRANSCENDENTALS = frozenset(
    map(UnaryKind, ("exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh", "erf"))
)
_SLOW = frozenset((UnaryKind.SQRT, UnaryKind.RSQRT, BinaryKind.DIV, BinaryKind.FLOOR_DIV, BinaryKind.MOD))


def cost_of(kind: ScalarKind) -> int:
    """The rough price of a function, in additions. Fusion and planning weigh work with it."""
    if kind is SpecialKind.CONVERT:
        return 0
    return 16 if kind in TRANSCENDENTALS or kind in (BinaryKind.POW, SpecialKind.DECAY) else 8 if kind in _SLOW else 1
