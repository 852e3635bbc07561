"""The manifest: what it refuses to read, and what it makes of an entry."""

import ast
import builtins

import numpy as np
import pytest

from tilefoundry import DType
from tilefoundry.library import Spec
from tilefoundry.library.attention import GroupedQueryAttentionFwdOp
from tilefoundry.library.convolution import Conv2dFwdOp
from tilefoundry.library.elementwise import AddFwdOp, GeluFwdOp, SiluAndMulFwdOp
from tilefoundry.library.gemm import GemmFp8FwdOp, GemmFwdOp
from tilefoundry.library.manifest import ManifestError, entries, parse
from tilefoundry.library.manifest.samples import dtypes_of
from tilefoundry.library.normalization import BatchNormFwdOp, LayerNormBwdOp, RMSNormFwdOp
from tilefoundry.library.pool import MaxPool2dFwdOp
from tilefoundry.library.reduction import AmaxFwdOp, SoftmaxFwdOp, SumFwdOp, TopKFwdOp
from tilefoundry.utils.errors import ArgumentError

ENTRY = """
[ScaleFwdOp]
summary = "Scales."
ref_api = "torch.mul"
signature.params.factor = { type = "float", default = 2, doc = "By how much." }
signature.inputs.x = { dtype = "float", shape = "[*B, N]" }
signature.inputs.w = { dtype = "same_as(x)", shape = "[N]", optional = true }
signature.let.half = "N // 2"
signature.rules."half > 0" = "x must have two columns"
signature.outputs.y = { dtype = "same_as(x)", shape = "[*B, half]" }
roofline.flops = "product(B) * N"
workloads = [{ x = [8, 8] }]
cases = [{ x = [2] }]
"""


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[ScaleFwdOp]", "[ScaleFwdOp", "Expected"),
        ("ScaleFwdOp", "ScaleOp", "ends in FwdOp or BwdOp"),
        ('summary = "Scales."', "", "ScaleFwdOp: summary is missing"),
        ("summary", "sumary", "no key 'sumary'\n.*did you mean 'summary'"),
        ("summary", 'like = "base"\nsummary', "no template 'base'"),
        ('"torch.mul"', "3", "ref_api is 3, expected a string"),
        ('"torch.mul"', '"x * 2"', "expected a dotted name"),
        ('type = "float"', 'type = "flaot"', "params.factor: there is no type 'flaot'"),
        ("default = 2", 'default = "2"', "factor is '2', expected a float"),
        ("params.factor", "params.target", "that name is taken"),
        ('dtype = "float"', 'dtype = "f33"', "inputs.x: unknown dtype 'f33'"),
        ('"same_as(x)", shape = "[N]"', '"same_as(y)", shape = "[N]"', "names no earlier input"),
        ("[*B, N]", "[*B, *N]", "two runs of unknown length"),
        ("[*B, N]", "N", "an input's shape is a list"),
        ("[*B, N]", "[*B, N", "is not an expression"),
        ('"[*B, N]" }', '"[*B, N]", optional = true }', "start with one that is required"),
        ("N // 2", "M // 2", "let.half: 'M // 2' uses M"),
        ("N // 2", "x.size", r"reads \.size"),
        ('half]" }', 'half]", buffer = "in" }', "expected 'out'"),
        ('half]" }', 'half]", when = "N > 1" }', "uses N"),
        ('half]" }', 'half]", when = "present(w)", buffer = "out" }', "may have a buffer"),
        ("signature.outputs", "# ", "no outputs and mutates no input"),
        ("roofline.flops", 'signature.dtype_combos = [{ z = "f32" }]\nroofline.flops', "no key 'z'"),
        ("product(B) * N", "Q", "roofline: 'Q' uses Q"),
        ("x = [8, 8]", "w = [8]", r"workloads\[0\]: x is missing"),
        ("x = [8, 8]", "x = [8, -1]", "an array of sizes"),
        ("[{ x = [2] }]", "[]", "cases is empty"),
    ],
)
def test_a_malformed_entry_is_reported_with_its_place(old, new, message):
    assert old in ENTRY
    with pytest.raises(ManifestError, match=f"^mine.toml: .*{message}"):
        parse(ENTRY.replace(old, new), "mine")


def test_an_entry_gives_shapes_and_a_roofline_and_parses_nothing_to_do_it(monkeypatch):
    entry = parse(ENTRY, "mine")["ScaleFwdOp"]
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        patch.delattr(builtins, "compile")
        binding = entry.bind(entry.checked_params({}), {"x": Spec((3, 5, 8), DType.bf16)})
        roofline = entry.roofline(binding)
    assert binding.outputs == (Spec((3, 5, 4), DType.bf16),)
    assert roofline == (120, 2 * (120 + 60))


def test_every_workload_passes_its_ops_checks():
    assert len(entries()) >= 80
    for entry in entries().values():
        dtypes = {}
        for each in entry.inputs:
            dtypes[each.name] = each.allowed(dtypes)[0] if dtypes else dtypes_of(entry)[0]
        for workload in entry.workloads:
            specs = {name: Spec(shape, dtypes[name]) for name, shape in workload.shapes.items()}
            flops, moved = entry.roofline(entry.bind(entry.checked_params(workload.params), specs))
            assert flops >= 0 and moved > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: SoftmaxFwdOp()(ones(2, dtype=np.int32)),
            "SoftmaxFwdOp: input has dtype i32, expected f32 or bf16 or f16 or f64",
        ),
        (lambda: SoftmaxFwdOp()(ones(2, dtype=np.int16)), "input has dtype int16, expected f32"),
        (lambda: SoftmaxFwdOp()(ones(2, dtype=">f4")), "input has dtype >f4, expected f32"),
        (lambda: SoftmaxFwdOp()([1.0]), "SoftmaxFwdOp: input is a list, not a tensor"),
        (lambda: SoftmaxFwdOp()(), "SoftmaxFwdOp: input is missing"),
        (lambda: SoftmaxFwdOp()(ones(2), ones(2)), r"takes \(input\), and got 2"),
        (lambda: SoftmaxFwdOp()(ones(2), dim=0), "unexpected argument 'dim'"),
        (lambda: SoftmaxFwdOp(2)(ones(2, 3)), r"dim must be an axis of the tensor, where dim is 2, S is \(2, 3\)"),
        (lambda: SoftmaxFwdOp(dim=1.5), "SoftmaxFwdOp: dim is 1.5, expected an int"),
        (lambda: setattr(SoftmaxFwdOp(), "dim", 0), "dim is fixed at construction"),
        (lambda: SoftmaxFwdOp(7).eval_roofline(), "before its first call"),  # equal ops share compiled calls
        (lambda: GeluFwdOp("fast"), "approximate is 'fast', expected 'none' or 'tanh'"),
        (lambda: SumFwdOp((0, -2))(ones(2, 3)), "each once"),
        (lambda: AmaxFwdOp(1)(ones(2, 0)), "must have elements along dim"),
        (lambda: TopKFwdOp(4)(ones(2, 3)), "k must be between"),
        (lambda: SiluAndMulFwdOp()(ones(2, 3)), "even size, where N is 3"),
        (lambda: AddFwdOp()(ones(2, 3), ones(2)), "input and other must broadcast"),
        (
            lambda: AddFwdOp()(ones(3), ones(3), out=ones(1, 3)),
            r"out has shape \(1, 3\) and dtype f32, expected \(3,\)",
        ),
        (lambda: GemmFwdOp()(ones(2, 3), ones(4, 5)), r"mat2 has shape \(4, 5\), expected \[K, N\], where K is 3"),
        (lambda: GemmFwdOp()(ones(2, 3), ones(3, 5, dtype=np.float16)), r"mat2 has dtype f16, expected f32 \(as input"),
        (lambda: GemmFp8FwdOp()(*[ones(1, 1)] * 5), r"takes \(input, mat2, scale_a, scale_b, \*, bias\)"),
        (lambda: RMSNormFwdOp([4])(ones(2, 3)), r"input has shape \(2, 3\), .* where normalized_shape is \(4,\)"),
        (
            lambda: BatchNormFwdOp()(ones(2, 3), ones(3), ones(3, dtype=np.float16)),
            r"\(f32, f32, f16, None, None\), expected",
        ),
        (lambda: BatchNormFwdOp()(ones(2, 3)), "running_mean and running_var must be given"),
        (lambda: GroupedQueryAttentionFwdOp()(ones(3, 1, 4), ones(2, 1, 4), ones(2, 1, 4)), "heads of key must divide"),
        (lambda: Conv2dFwdOp(stride=2, padding="same"), "stride must be 1"),
        (lambda: Conv2dFwdOp(stride=0)(ones(1, 2, 2), ones(1, 1, 1, 1)), "stride and dilation must be positive"),
        (lambda: Conv2dFwdOp()(ones(1, 2, 2), ones(1, 1, 3, 3)), "must fit in the padded input"),
        (lambda: MaxPool2dFwdOp(2, padding=2)(ones(1, 4, 4)), "at most half"),
    ],
)
def test_a_wrong_call_names_the_op_the_argument_and_what_is_allowed(call, message):
    with pytest.raises(ArgumentError, match=message) as caught:
        call()
    assert caught.value.message.split()[0].rstrip(":") in entries()


def test_output_shapes_are_inferred_by_name():
    shapes = LayerNormBwdOp([4])._infer_output_shapes((3, 4), (3, 4), bias=(4,))
    assert shapes == {"grad_input": (3, 4), "grad_weight": None, "grad_bias": (4,)}


def test_an_op_runs_on_a_backend_that_core_has_never_heard_of(target):
    op = GemmFwdOp(target=target)
    np.testing.assert_array_equal(op(ones(2, 3), ones(3, 4)), 3 * ones(2, 4))
    assert op.eval_roofline() == (48, 4 * (6 + 12 + 8))
