"""Warp collectives, barriers, mbarriers and fences. Modes are listed in the order of the runtime's enumerations."""

from __future__ import annotations

from tilefoundry_cuda.emulator.builder import Builder
from tilefoundry_cuda.emulator.errors import Malformed
from tilefoundry_cuda.emulator.instructions.memory import ORDERINGS, SCOPES, place
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import integer
from tilefoundry_cuda.emulator.steps import Operand, Written
from tilefoundry_cuda.emulator.syntax import elements

SHARED = ("shared", "shared::cta", "shared::cluster")
_DOMAINS = {"b32": 0, "u32": 0, "s32": 1, "f32": 2, "f32.NaN": 3}  # of a redux
_PLAIN_BARRIERS, _VOTING_BARRIERS = ("sync", "arrive"), ("popc", "and", "or")
_WHOLE_BLOCK = -1  # in place of a barrier's count of threads


def shared_place(builder: Builder, modifiers: Modifiers, address: str) -> list[Operand]:
    return place(builder, "shared" if modifiers.has(*SHARED) else "generic", address)


def _mode(modifiers: Modifiers, *modes: str) -> int:
    return modes.index(modifiers.need(*modes))


def _value_and_flag(builder: Builder, operand: str) -> tuple[Written, Written]:
    value, flag = [*elements(operand), "_"][:2]
    return builder.target(value, "b32"), builder.target(flag, "pred")


def _members(builder: Builder, modifiers: Modifiers, operand: str) -> Operand:
    modifiers.need("sync")
    return builder.source(operand, "b32")


def _shuffle(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    results, value, lane, bounds, members = operands
    mode, of_type = _mode(modifiers, "up", "down", "bfly", "idx"), modifiers.need("b32")
    inputs = [builder.source(operand, of_type) for operand in (value, lane, bounds)]
    builder.emit("shuffle", _members(builder, modifiers, members), mode, *_value_and_flag(builder, results), *inputs)


def _vote(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    result, predicate, members = operands
    mode = _mode(modifiers, "all", "any", "uni", "ballot")
    target = builder.target(result, modifiers.need("pred", "b32"))
    builder.emit("vote", _members(builder, modifiers, members), mode, target, builder.source(predicate, "pred"))


def _reduce(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    result, value, members = operands
    mode = _mode(modifiers, "add", "min", "max", "and", "or", "xor")
    of_type = modifiers.need("u32", "s32", "b32", "f32")
    source = builder.source(value, of_type)
    domain = _DOMAINS["f32.NaN" if of_type == "f32" and modifiers.has("NaN") else of_type]
    if of_type == "f32" and modifiers.has("abs"):
        source = builder.compute("abs.f32", builder.scratch(of_type), source)
    builder.emit("reduce", _members(builder, modifiers, members), mode, domain, builder.target(result, of_type), source)


def _match(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    results, value, members = operands
    mode, source = _mode(modifiers, "any", "all"), builder.source(value, modifiers.need("b32", "b64"))
    builder.emit("match", _members(builder, modifiers, members), mode, *_value_and_flag(builder, results), source)


def _elect(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    results, members = operands
    builder.emit("elect", _members(builder, modifiers, members), *_value_and_flag(builder, results))


def _active_mask(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    (result,) = operands
    builder.emit("active_mask", builder.target(result, modifiers.need("b32")))


def _barrier(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    if modifiers.has("warp"):
        (members,) = operands
        builder.emit("warp_barrier", _members(builder, modifiers, members))
        return
    modifiers.ignore("cta", "aligned")
    votes: list[Operand] = []
    if modifiers.has("red"):
        result, *operands, predicate = operands
        votes = [builder.target(result, modifiers.need("u32", "pred")), builder.source(predicate, "pred")]
    mode = len(_PLAIN_BARRIERS) + _mode(modifiers, *_VOTING_BARRIERS) if votes else _mode(modifiers, *_PLAIN_BARRIERS)
    modifiers.finish()
    if len(operands) not in (1, 2):
        raise Malformed("a barrier takes its number, and perhaps a count of threads")
    threads = builder.source(operands[1], "u32") if operands[1:] else _WHOLE_BLOCK
    builder.emit("barrier", mode, builder.source(operands[0], "u32"), threads, *votes)


def _mbarrier(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    releases = not modifiers.has("relaxed")
    modifiers.ignore("acquire", "release", "cta", "cluster")
    modifiers.need("b64")
    action = modifiers.need(
        "init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait"
    )
    result = operands.pop(0) if action.startswith("arrive") or action.endswith("wait") else "_"
    address, *values = operands
    where = shared_place(builder, modifiers, address)
    if action == "inval":
        builder.emit("mbarrier_invalidate", *where)
    elif action.endswith("wait"):  # a last operand may limit the time of one try
        parity = modifiers.has("parity")
        named = builder.source(values[0], "u32" if parity else "b64")
        builder.emit("mbarrier_test", *where, builder.target(result, "pred"), named, int(parity))
    elif action.startswith("arrive"):
        modifiers.ignore("noComplete")
        (value,) = values or ["1"]
        arrivals, expected_bytes = ("1", value) if modifiers.has("expect_tx") else (value, "0")
        counts = builder.source(arrivals, "u32"), builder.source(expected_bytes, "u32")
        state = builder.target(result, "b64")
        builder.emit("mbarrier_arrive", *where, state, *counts, int(action == "arrive_drop"), int(releases))
    elif action == "init":
        builder.emit("mbarrier_init", *where, builder.source(values[0], "u32"))
    else:
        builder.emit("mbarrier_transact", *where, builder.source(values[0], "u32"), 1 if action == "expect_tx" else -1)


def _fence(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    """The emulator's memory is sequentially consistent, so only the fence between proxies leaves a trace."""
    if not modifiers.has("proxy"):
        modifiers.ignore("sc", "mbarrier_init", *ORDERINGS)
        modifiers.need("gl", *SCOPES)
    elif modifiers.need("async", "alias", "tensormap::generic") != "async":
        modifiers.ignore(*ORDERINGS, *SCOPES)
    elif modifiers.take("global", *SHARED) != "global":
        builder.emit("proxy_fence")


def _set_register_limit(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    for choices in (("inc", "dec"), ("sync",), ("aligned",), ("u32",)):
        modifiers.need(*choices)
    (count,) = operands
    if integer(count) not in range(24, 257, 8):
        raise Malformed("setmaxnreg takes a multiple of 8 from 24 to 256")


def _order_grids(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    """Emulated launches never overlap."""
    modifiers.need("wait", "launch_dependents")


def _sleep(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    """A sleep may last no time at all."""
    modifiers.need("u32")


RULES = {
    **dict.fromkeys(("bar", "barrier"), _barrier),
    **dict.fromkeys(("fence", "membar"), _fence),
    "shfl": _shuffle,
    "vote": _vote,
    "redux": _reduce,
    "match": _match,
    "elect": _elect,
    "activemask": _active_mask,
    "mbarrier": _mbarrier,
    "setmaxnreg": _set_register_limit,
    "griddepcontrol": _order_grids,
    "nanosleep": _sleep,
}
