"""The scalar functions. They are the whole vocabulary that a backend has to compute."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from tilefoundry.ir.types.dtype import DType
from tilefoundry.utils.errors import ProgramError, suggest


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
_SLOW_COST = 8  # one instruction, of low throughput
_POLYNOMIAL_COST = 16  # a range reduction and a polynomial


def cost_of(kind: ScalarKind) -> int:
    """The rough price of a function, in additions. Fusion and planning weigh work with it."""
    if kind is SpecialKind.CONVERT:
        return 0
    if kind in TRANSCENDENTALS or kind in (BinaryKind.POW, SpecialKind.DECAY):
        return _POLYNOMIAL_COST
    return _SLOW_COST if kind in _SLOW else 1


_BY_NAME: dict[str, ScalarKind] = {kind.value: kind for kind in (*UnaryKind, *BinaryKind, SpecialKind.DECAY)}
_ON_FLOATS = TRANSCENDENTALS | {UnaryKind.SQRT, UnaryKind.RSQRT, BinaryKind.DIV}
_ON_BOOLS = frozenset(kind for name, kind in _BY_NAME.items() if name.startswith("logical_"))
_ON_BITS = frozenset(kind for name, kind in _BY_NAME.items() if name.startswith("bitwise_"))
_ALSO_ON_BOOLS = _ON_BOOLS | _ON_BITS | COMPARISONS | {BinaryKind.MIN, BinaryKind.MAX}


def kind_named(name: str, operands: Sequence[DType]) -> ScalarKind:
    """The function of that name, if it takes operands of these dtypes."""
    kind = _BY_NAME.get(name)
    if kind is None:
        raise ProgramError(f"unknown kind {name!r}", fix=suggest(str(name), _BY_NAME))
    if len(operands) != 1 + isinstance(kind, BinaryKind):
        raise ProgramError(f"{kind} takes {1 + isinstance(kind, BinaryKind)} operands, and got {len(operands)}")
    dtype = operands[0]
    if operands[-1].compute is not dtype.compute:
        raise ProgramError(f"the operands have the dtypes {dtype} and {operands[-1]}", fix="convert one of them")
    if kind in _ON_FLOATS and not dtype.is_float:
        fix = (
            "use // (floor_div), or tf.cast to a float" if kind is BinaryKind.DIV else 'convert with tf.cast(x, "f32")'
        )
        raise ProgramError(f"it needs floats, and got {dtype}", fix=fix)
    if kind in _ON_BOOLS and dtype is not DType.bool:
        raise ProgramError(f"it needs bools, and got {dtype}", fix="compare first, as in x != 0")
    if kind in _ON_BITS and dtype.is_float:
        raise ProgramError(f"it needs integers or bools, and got {dtype}", fix='convert with tf.cast(x, "i32")')
    if dtype is DType.bool and kind not in _ALSO_ON_BOOLS:
        raise ProgramError("it needs numbers, and got bool", fix='convert with tf.cast(x, "i32")')
    return kind
