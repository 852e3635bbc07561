"""Comparisons and selections."""

from __future__ import annotations

import attrs

from tilefoundry_cuda.emulator.forms import floating
from tilefoundry_cuda.emulator.forms.floating import Format
from tilefoundry_cuda.emulator.forms.form import LOGIC, Form, Rule, Shape, expression
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS, INTEGERS

_TYPES = (*INTEGERS, *floating.TYPES)
_ORDERED = {"eq": "{a} == {b}", "lt": "{a} < {b}", "le": "{a} <= {b}", "gt": "{a} > {b}", "ge": "{a} >= {b}"}
_INTEGER = _ORDERED | {"ne": "{a} != {b}"}
_UNSIGNED = _INTEGER | {"lo": "{a} < {b}", "ls": "{a} <= {b}", "hi": "{a} > {b}", "hs": "{a} >= {b}"}
_FLOAT = _ORDERED | {"ne": "({a} < {b}) | ({a} > {b})", "num": "({a} == {a}) & ({b} == {b})"}
_OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}
_FLOAT |= {name: f"!({_FLOAT[opposite]})" for name, opposite in _OPPOSITES.items()}
_ONE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000}


@attrs.frozen
class _Comparison:
    """`tests` has one for each element of the type. `combination` joins a test with the predicate input, if any."""

    inputs: tuple[str, ...]
    tests: list[str]
    combination: str

    def result(self, test: str) -> str:
        return f"({test}){self.combination}"


def _comparison(modifiers: Modifiers) -> _Comparison:
    of_type = modifiers.need(*_TYPES)
    if of_type in INTEGERS:
        table = _INTEGER if of_type[0] == "s" else _UNSIGNED
        tests = [table[modifiers.need(*table)].format(a="a", b="b")]
    else:
        f, template = Format(of_type, modifiers.has("ftz")), _FLOAT[modifiers.need(*_FLOAT)]
        tests = [template.format(a=f.value(a), b=f.value(b)) for a, b in f.halves(2)]
    if logic := modifiers.take(*LOGIC):
        return _Comparison((of_type, of_type, "pred"), tests, f" {LOGIC[logic]} c")
    return _Comparison((of_type, of_type), tests, "")


def _set_predicate(modifiers: Modifiers, shape: Shape) -> Form:
    own = _comparison(modifiers)
    first = own.tests[0]
    if shape.outputs == 1:
        return expression("pred", own.inputs, own.result(first))
    second = own.tests[1] if len(own.tests) == 2 else f"!({first})"
    return Form(("pred", "pred"), own.inputs, f"d = {own.result(first)}; q = {own.result(second)};")


def _set(modifiers: Modifiers, shape: Shape) -> Form:
    output = modifiers.need("u16", "s16", "u32", "s32", "f16", "bf16", "f32", "f16x2", "bf16x2")
    own = _comparison(modifiers)
    all_ones = 2 ** (BITS[output] // len(own.tests)) - 1
    true = _ONE.get(output.removesuffix("x2"), all_ones)
    parts = (f"({own.result(test)} ? {true << 16 * index}u : 0)" for index, test in enumerate(own.tests))
    return expression(output, own.inputs, " | ".join(parts))


def _select(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need(*_TYPES)
    if modifiers.name == "selp":
        return expression(of_type, (of_type, of_type, "pred"), "c ? a : b")
    chooser = modifiers.need("s32", "f32")
    value = "c" if chooser == "s32" else Format(chooser, modifiers.has("ftz")).value("c")
    return expression(of_type, (of_type, of_type, chooser), f"{value} >= 0 ? a : b")


def _classify(modifiers: Modifiers, shape: Shape) -> Form:
    f = Format(modifiers.need("f32", "f64"))
    size, infinity = f"(a & ~{f.sign})", f"{floating.infinity(f.type)}u"
    least = f"{1 << floating.FIELDS[f.type].fraction}u"  # of the normal numbers
    tests = {
        "finite": f"{size} < {infinity}",
        "infinite": f"{size} == {infinity}",
        "number": f"{size} <= {infinity}",
        "notanumber": f"{size} > {infinity}",
        "normal": f"{size} < {infinity} && ({size} >= {least} || !{size})",  # PTX counts zero as normal
        "subnormal": f"{size} && {size} < {least}",
    }
    return expression("pred", (f.type,), tests[modifiers.need(*tests)])


RULES: dict[str, Rule] = {"setp": _set_predicate, "set": _set, "selp": _select, "slct": _select, "testp": _classify}
