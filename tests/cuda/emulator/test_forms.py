"""Each lanewise instruction against its definition, on edge cases and random bits."""

import math
import random

import numpy as np
import pytest

from tests.cuda.emulator.definitions import CASES, bits, signed
from tests.cuda.emulator.exact import FORMATS, decode
from tests.cuda.emulator.sources import ptx, run

THREADS = 160
REGISTERS = {1: "%p", 8: "%h", 16: "%h", 32: "%r", 64: "%d"}
EDGE_COUNTS = (0, 1, 15, 16, 31, 32, 33, 63, 64, 255, 256, 2**32 - 1)


def sample(name, rng):
    n = bits(name)
    if name.endswith("x2"):
        return sample(name[:-2], rng) << n // 2 | sample(name[:-2], rng)
    if name == "count":
        return rng.choice([*EDGE_COUNTS, *(rng.randrange(64) for _ in range(9))])
    if name not in FORMATS:
        edges = [0, 1, -1, 2 ** (n - 1), 2 ** (n - 1) - 1]
        return rng.choice([*edges, rng.getrandbits(n), rng.getrandbits(n) >> rng.randrange(n)]) % 2**n
    exponents, fraction = FORMATS[name]
    one, infinity = 2 ** (exponents - 1) - 1 << fraction, 2**exponents - 1 << fraction
    tidy = rng.randrange(fraction + 1)  # trailing zeros make ties likely
    near = (one + rng.randrange(-30 << fraction, 66 << fraction) // rng.choice([1, 8]) >> tidy << tidy) % infinity
    edge = rng.choice([0, 0, 1, 1 << fraction, one, infinity - 1, infinity, infinity + 1, rng.getrandbits(fraction)])
    return rng.getrandbits(1) << n - 1 | rng.choice([near, near, near, edge, rng.getrandbits(n - 1)])


def statement(index, opcode, types):
    """Loads the inputs from their rows of %a0, runs the instruction, and stores to its row of %a1."""
    names = [f"{REGISTERS[bits(t)]}{at}" for at, t in enumerate(types)]
    lines = []
    for at, (name, t) in enumerate(zip(names[1:], types[1:], strict=True)):
        place = f"[%a0+{(4 * index + at) * THREADS * 8}]"
        if t == "pred":
            lines.append(f"ld.b32 %r7, {place}; setp.ne.b32 {name}, %r7, 0;")
        else:
            lines.append(f"ld.b{bits(t)} {name}, {place};")
    spelling, _, extra = opcode.partition(" ")
    operands = [*names, extra] if extra.startswith("0x") else names
    lines.append(f"{spelling} {', '.join(operands)};")
    place = f"[%a1+{index * THREADS * 8}]"
    lines.append(f"@%p0 st.b32 {place}, 1;" if types[0] == "pred" else f"st.b{bits(types[0])} {place}, {names[0]};")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def results():
    """One kernel runs every case, which takes one call of the C compiler."""
    inputs, outputs = np.zeros((len(CASES), 4, THREADS), np.uint64), np.zeros((len(CASES), THREADS), np.uint64)
    body = ["mad.wide.u32 %a0, %t, 8, %a0; mad.wide.u32 %a1, %t, 8, %a1;"]
    for index, (opcode, (types, _)) in enumerate(CASES.items()):
        rng = random.Random(opcode)
        for at, name in enumerate(types[1:]):
            inputs[index, at] = np.array([sample(name, rng) for _ in range(THREADS)], np.uint64)
        body.append(statement(index, opcode, types))
    run(ptx("\n".join(body), 2, target="sm_100a"), inputs, outputs, block=THREADS)
    return dict(zip(CASES, zip(inputs.tolist(), outputs.tolist(), strict=True), strict=True))


@pytest.mark.parametrize("opcode", CASES)
def test_an_instruction_follows_its_definition(opcode, results):
    (output, *types), reference = CASES[opcode]
    inputs, outputs = results[opcode]
    for found, *codes in zip(outputs, *inputs[: len(types)], strict=True):
        values = [signed(code, bits(t)) if t[0] == "s" else code for code, t in zip(codes, types, strict=True)]
        expected = reference(*values) % 2 ** bits(output)
        both_nan = output in FORMATS and math.isnan(decode(found, output)) and math.isnan(decode(expected, output))
        assert found == expected or both_nan, f"{list(map(hex, codes))} gave {found:#x}, not {expected:#x}"


def test_carries_chain_through_wide_sums_and_products():
    rng = random.Random(0)
    words = np.array([[sample("u32", rng) for _ in range(4)] for _ in range(THREADS)], np.uint32)
    found = np.zeros((THREADS, 8), np.uint32)
    body = """mad.wide.u32 %a0, %t, 16, %a0; mad.wide.u32 %a1, %t, 32, %a1; ld.v4.u32 {%r0, %r1, %r2, %r3}, [%a0];
    add.cc.u32 %r4, %r0, %r2; addc.cc.u32 %r5, %r1, %r3; addc.u32 %r6, 0, 0; st.v4.u32 [%a1], {%r4, %r5, %r6, %r6};
    sub.cc.u32 %r4, %r0, %r2; subc.u32 %r5, %r1, %r3;
    mad.lo.cc.u32 %r6, %r0, %r1, %r2; madc.hi.u32 %r7, %r0, %r1, %r3; st.v4.u32 [%a1+16], {%r4, %r5, %r6, %r7};"""
    run(ptx(body, 2), words, found, block=THREADS)
    for (a, b), (total, carry, difference, product) in zip(
        words.view(np.uint64).tolist(), found.view(np.uint64).tolist(), strict=True
    ):
        assert total + (carry >> 32 << 64) == a + b
        assert difference == (a - b) % 2**64
        assert product == (a % 2**32 * (a >> 32) + b) % 2**64


def test_packing_widening_and_paired_predicates():
    found = np.zeros(5, np.int64)
    body = """mov.b64 %d3, 0x1111222233338044; mov.b64 {%h0, %h1, %h2, _}, %d3;
    mov.b32 %r0, {%h2, %h0}; mov.b64 %d0, {%r0, %t};
    st.b64 [%a0], %d0; cvt.s8.s32 %d1, %r0; st.b64 [%a0+8], %d1; ld.s16 %d2, [%a0+2]; st.b64 [%a0+16], %d2;
    setp.eq.u32 %p0, %t, 1; setp.lt.and.s32 %p1|%p2, %r0, 0, !%p0;
    @%p1 st.b64 [%a0+24], 1; @!%p2 st.b64 [%a0+32], 010;"""
    run(ptx(body), found, block=1)
    assert found.tolist() == [0x80442222, 0x22, 0x8044 - 2**16, 1, 8]
