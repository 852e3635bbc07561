"""Loads, stores, atomics and address conversions."""

from __future__ import annotations

from tilefoundry_cuda.emulator.builder import Builder
from tilefoundry_cuda.emulator.errors import Malformed, Untranslatable
from tilefoundry_cuda.emulator.forms import Form, Shape, expression, find_form
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS
from tilefoundry_cuda.emulator.spaces import Symbol
from tilefoundry_cuda.emulator.steps import SPACES, WINDOW_BITS, Operand, window
from tilefoundry_cuda.emulator.syntax import elements

SCOPES = ("cta", "cluster", "gpu", "sys")
ORDERINGS = ("relaxed", "acquire", "release", "acq_rel")
PREFETCH_SIZES = ("L2::64B", "L2::128B", "L2::256B")
_EVICTIONS = tuple(
    f"{level}::{policy}"
    for level in ("L1", "L2")
    for policy in ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
)
_HINTS = ("weak", "volatile", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", *_EVICTIONS, *PREFETCH_SIZES)
_SPELLINGS = {
    **{space: space for space in SPACES if space != "generic"},
    "const": "global",  # a read-only array like any other
    "shared::cta": "shared",
    "shared::cluster": "shared",
    "param::entry": "param",
    "param::func": "param",
}
_SIZED = tuple(name for name, bits in BITS.items() if bits >= 8)
_UPDATES = {"inc": "a >= b ? 0 : a + 1", "dec": "a == 0 || a > b ? b : a - 1", "exch": "b", "cas": "a == b ? c : a"}


def take_space(modifiers: Modifiers) -> str:
    return _SPELLINGS.get(modifiers.take(*_SPELLINGS) or "", "generic")


def place(builder: Builder, space: str, address: str) -> list[Operand]:
    """The space and address operands. A variable is in its own space, and a call's parameters are in local memory."""
    base, _ = builder.base_and_offset(address)
    if isinstance(base, Symbol) and space != base.space:
        if space != "generic" and (space, base.space) != ("param", "local"):
            raise Malformed(f"{address} is not in {space} memory")
        space = base.space
    return [SPACES.index(space), *builder.address(address)]


def without_cache_policy(modifiers: Modifiers, operands: list[str]) -> list[str]:
    return operands[:-1] if modifiers.has("L2::cache_hint") else operands


def _vector(modifiers: Modifiers, operand: str) -> list[str]:
    count, parts = int((modifiers.take("v2", "v4", "v8") or "v1")[1]), elements(operand)
    if len(parts) != count:
        raise Malformed(f"expected {count} values, but found {operand}")
    return parts


def _parameter_offset(builder: Builder, address: str, size: int) -> int | None:
    """Where an access lies in the kernel's parameters, if it is known to need no check when it runs."""
    base, offset = builder.base_and_offset(address)
    if isinstance(base, Symbol) and base.space == "param" and 0 <= offset <= base.size - size and offset % size == 0:
        return base.offset + offset
    return None


def _access(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    modifiers.ignore(*_HINTS, *ORDERINGS, *SCOPES)
    space, of_type, storing = take_space(modifiers), modifiers.need(*_SIZED), modifiers.name == "st"
    first, second = without_cache_policy(modifiers, operands)
    address, values = (first, second) if storing else (second, first)
    parts, size, signed = _vector(modifiers, values), BITS[of_type] // 8, int(of_type[0] == "s")
    if size * len(parts) > (32 if space == "global" else 16):
        raise Untranslatable(f"the emulator does not know a {space} access of {size * len(parts)} bytes")
    registers = [(builder.source if storing else builder.target)(part, of_type, widens=True) for part in parts]
    offset = _parameter_offset(builder, address, size) if space == "param" and not storing else None
    if offset is not None and len(parts) == 1:
        builder.emit("load_parameter", offset, size, signed, *registers)
    else:
        handler = "store" if storing else "load"
        builder.emit(handler, *place(builder, space, address), size, len(parts), signed, *registers)


def _update(modifiers: Modifiers, space: str) -> Form:
    operation, of_type = modifiers.need("add", "min", "max", "and", "or", "xor", *_UPDATES), modifiers.need(*_SIZED)
    modifiers.ignore("noftz")
    if operation in _UPDATES:
        return expression(of_type, (of_type,) * (3 if operation == "cas" else 2), _UPDATES[operation])
    flush = ".ftz" if of_type == "f32" and space != "shared" else ""
    return find_form(f"{operation}{flush}.{of_type}", Shape(1, 2))


def _atomic(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    modifiers.ignore(*ORDERINGS, *SCOPES)
    space, operands = take_space(modifiers), without_cache_policy(modifiers, operands)
    form = _update(modifiers, space)
    (of_type,) = form.outputs
    results = elements(operands.pop(0)) if modifiers.name == "atom" else None
    address, values, *others = operands
    *where, offset = place(builder, space, address)
    assert isinstance(offset, int)
    size, olds = BITS[of_type] // 8, []
    for index, value in enumerate(_vector(modifiers, values)):
        inputs = [builder.source(*operand) for operand in zip([value, *others], form.inputs[1:], strict=True)]
        olds.append(builder.scratch(of_type))
        builder.emit("atomic", *where, offset + index * size, size, form, builder.scratch(of_type), olds[-1], *inputs)
    if results:  # only now, since a result may be in the register of an input
        for result, old in zip(results, olds, strict=True):
            builder.compute(f"mov.{of_type}", builder.target(result, of_type), old.register)


def _convert_address(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    result, address = operands
    start = builder.constant(window(_SPELLINGS[modifiers.need(*_SPELLINGS)]), wide=True)
    opcode = f"{'sub' if modifiers.has('to') else 'add'}.{modifiers.need('u64')}"
    builder.compute(opcode, builder.target(result, "u64"), builder.source(address, "u64"), start)


def _is_in_space(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    result, address = operands
    space = _SPELLINGS[modifiers.need(*(name for name in _SPELLINGS if name != "const"))]
    start = window("shared" if space == "global" else space)  # global memory is all below the first window
    test = f"a < {start}ull" if space == "global" else f"a >> {WINDOW_BITS} == {start >> WINDOW_BITS}"
    form = expression("pred", ("u64",), test)
    builder.emit(form, builder.target(result, "pred"), builder.source(address, "u64"))


def _prefetch(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    """A prefetch changes nothing, and does not fault."""
    take_space(modifiers)
    modifiers.need("L1", "L2", "tensormap", *_EVICTIONS)


def _create_policy(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    modifiers.ignore("fractional", "range", "global", *_EVICTIONS)
    builder.compute("mov.b64", builder.target(operands[0], modifiers.need("b64")), builder.constant(0, wide=True))


RULES = {
    **dict.fromkeys(("ld", "ldu", "st"), _access),
    **dict.fromkeys(("atom", "red"), _atomic),
    **dict.fromkeys(("prefetch", "prefetchu"), _prefetch),
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "createpolicy": _create_policy,
}
