"""The analyses against torch's count of flops, and across every backend at once."""

import codecs
import json

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tests.support.command_line import MLP, invoke
from tests.support.programs import blocks, program, run_script
from tilefoundry.analysis import AnalysisError, analyze, extract
from tilefoundry.dsl import tf
from tilefoundry.testing._cases import CASES
from tilefoundry_cuda.spec import installed_documents

SIZES, ALL = st.integers(1, 9), ("compute-cost", "memory", "roofline", "timeline")
SIZED_MLP = [MLP, "--dim", "tokens=128"]


def assert_counts_as_torch(ours, theirs, *shapes):
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # its fused CPU kernel has no count
        theirs(*map(torch.zeros, shapes))
    for dtype in ("f32", "bf16"):
        function = program(ours, *((shape, dtype) for shape in shapes))
        totals = analyze(function, analysis="compute-cost").report()["totals"]
        assert sum(totals["flops"].values()) == counter.get_total_flops() > 0
        assert totals["flops"] == totals["product_flops"] and list(totals["flops"]) == [dtype]


@settings(max_examples=20)
@given(SIZES, SIZES, SIZES, st.sampled_from([((), ()), ((3,), (3,)), ((2, 1), (4,)), ((5,), ())]))
def test_a_matmuls_flops_are_torchs(m, n, k, batches):
    assert_counts_as_torch(tf.matmul, torch.matmul, (*batches[0], m, k), (*batches[1], k, n))


@settings(max_examples=20)
@given(SIZES, SIZES, *[st.integers(1, 3)] * 5)
def test_a_convolutions_flops_are_torchs(inputs, outputs, taps, stride, padding, dilation, groups):
    attributes = stride, padding - 1, dilation, groups
    shapes = (2, inputs * groups, 11, 9), (outputs * groups, inputs, taps, 2), (outputs * groups,)
    assert_counts_as_torch(lambda *x: tf.conv2d(*x, *attributes), lambda *x: F.conv2d(*x, *attributes), *shapes)


@settings(max_examples=20)
@given(SIZES, SIZES, SIZES, SIZES, st.integers(1, 3), st.booleans())
def test_attentions_flops_are_torchs(queries, keys, depth, width, group, causal):
    assert_counts_as_torch(
        lambda *x: tf.attention(*x, causal=causal),
        lambda *x: F.scaled_dot_product_attention(*x, is_causal=causal, enable_gqa=True),
        *((2, 2 * group, queries, depth), (2, 2, keys, depth), (2, 2, keys, width)),
    )


@pytest.mark.parametrize("name", list(CASES)[::3])
def test_the_backend_suites_programs_can_be_analysed_and_extracted(name):
    case = CASES[name]
    function = program(case.body, *case.specs, weights=case.weights)
    dims = {var: size for var, size in case.sizes[-1].items() if var in function.dim_vars}
    for target, slack in (("cpu", 100), ("cuda", 1.001)):  # on the host, data may stay in a cache
        report = analyze(function, analysis=ALL, target=target, dims=dims).report()
        json.dumps(report, allow_nan=False)
        roofline, predicted = report["totals"]["roofline_ns"], report["totals"]["predicted_ns"]
        if roofline is None or predicted is None:
            assert report["unavailable"]
        else:
            assert roofline <= predicted * slack
    graph = extract(function, dims=dims)
    assert graph.writes.domain().is_subset(graph.domain)


def test_the_roofline_leaves_out_the_products_that_a_mask_hides():
    def totals(causal):
        function = program(lambda *x: tf.attention(*x, causal=causal), *[((1, 32, 4096, 128), "bf16")] * 3)
        return analyze(function, analysis=ALL, target="cuda").report()["totals"]

    full, causal = totals(False), totals(True)
    assert full["flops"] == causal["flops"] and full["roofline_ns"] == pytest.approx(full["flops"]["bf16"] / 989.4e3)
    assert causal["roofline_ns"] == pytest.approx(full["roofline_ns"] / 2, rel=0.01)


def run(*args, status=0):
    return invoke("analyze", *args, status=status)


def test_one_program_is_compared_across_machines_that_are_not_here():
    names = ["cuda:nvidia.h100_sxm", "cuda:nvidia.b200_sxm", "trn:aws.trainium2", "cpu:host"]
    arguments = [*SIZED_MLP, "--target", ",".join(names[:2]), "--target", "trn", "--target", "cpu"]
    assert run(*arguments).stdout.splitlines()[0].split()[-4:] == names
    reports = json.loads(run(*arguments, "--json").stdout)["reports"]
    assert [each["target"]["name"] for each in reports] == names
    h100 = reports[0]["totals"]
    assert h100["roofline_ns"] == pytest.approx(3 * 2 * 128 * 576 * 1536 / 66.9e3) and h100["bound_by"] == "compute"
    assert all(each["totals"]["flops"] == h100["flops"] and each["totals"]["predicted_ns"] > 0 for each in reports)


def test_flags_choose_the_families_and_no_target_is_assumed():
    assert set(json.loads(run(*SIZED_MLP, "--compute-cost", "--json").stdout)["totals"]) == {
        prefix + each for prefix in ("", "fused_") for each in ("flops", "product_flops", "bytes")
    }
    report = json.loads(run(*SIZED_MLP, "--roofline", "--target", "trn", "--json").stdout)
    assert report["analyses"] == ["compute-cost", "roofline"]
    assert "peak, gmem" in run(*SIZED_MLP, "--memory", "--target", "trn").stdout
    assert "none is assumed" in run(*SIZED_MLP, status=1).stderr
    assert "--dim tokens=128" in run(MLP, "--target", "cuda,trn", status=1).stderr


def my_gpu(old, new):
    """The H100's document under another name, with one change."""
    text = next(each for each in installed_documents() if each.name == "nvidia.h100_sxm.toml").read_text()
    assert old in text
    return text.replace("nvidia.h100_sxm", "mine").replace(old, new, 1)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(" = ", "\t=\t").rstrip().encode("utf-16"),
    ],
)
def test_a_users_document_is_taken_by_path_as_editors_save_it(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my gpu, v2.toml").write_bytes(save(my_gpu("value = 66.9e12", "value = 1e12")))
    report = json.loads(run(*SIZED_MLP, "--target", "cuda:./my gpu, v2.toml", "--json").stdout)
    assert report["target"]["name"] == "cuda:mine" and report["totals"]["roofline_ns"] == pytest.approx(679477.248)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("facts.memory.bandwidth", "facts.memory.bandwith", "did you mean 'memory.bandwidth'"),
        ('"byte/s"', '"GB/s"', "memory.bandwidth is in 'GB/s'"),
    ],
)
def test_a_wrong_key_or_unit_is_named(tmp_path, old, new, message):
    (tmp_path / "gpu.toml").write_text(my_gpu(old, new))
    assert message in run(*SIZED_MLP, "--target", f"cuda:{tmp_path / 'gpu.toml'}", status=1).stderr


def test_another_backends_device_is_refused():
    assert "is not a Trainium chip" in run(*SIZED_MLP, "--target", "trn:nvidia.h100_sxm", status=1).stderr


def test_a_machine_that_is_too_small_leaves_the_others_compared(tmp_path):
    (tmp_path / "gpu.toml").write_text(my_gpu("85899345920", "1000000"))
    done = run(*SIZED_MLP, "--target", f"cuda:{tmp_path / 'gpu.toml'}", "--target", "trn", status=1)
    assert "cuda:mine: gated_mlp needs" in done.stdout and "roofline" in done.stdout
    assert "fails for cuda:mine" in done.stderr


def test_what_a_backend_refuses_is_an_analysis_error():
    with pytest.raises(AnalysisError, match="Trainium has no f64"):
        analyze(program(tf.exp, ((4,), "f64")), analysis="memory", target="trn")


def test_importing_and_compiling_load_neither_solver(tmp_path):
    script = f"""import sys, tilefoundry
from tilefoundry.cli.source import load_program
for target in ("cpu", "cuda", "trn"):
    tilefoundry.lower(load_program({MLP!r}), target=target)
assert not {{"islpy", "ortools"}} & set(sys.modules)"""
    run_script(tmp_path / "script.py", script)


@pytest.mark.parametrize("page", ["analysis", "scheduling"])
def test_the_docs_run(page, tmp_path):
    run_script(tmp_path / "page.py", blocks(f"docs/{page}.md", "python"))
