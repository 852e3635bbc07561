"""CPU targets: hardware documents, ISAs, and the plans that they lead to."""

import platform

import numpy as np
import pytest

import tilefoundry
from tests.cpu.machines import DOCUMENT, small_cpu
from tests.support.programs import check, program
from tilefoundry import DimVar, Mesh, TileFoundryError, func
from tilefoundry.codegen import Linkable
from tilefoundry.codegen.toolchain import find_compiler
from tilefoundry.dsl import Tensor, tf
from tilefoundry.target import CpuTarget, resolve_target
from tilefoundry_cpu import host
from tilefoundry_cpu.codegen.generator import runtime_headers
from tilefoundry_cpu.codegen.linker import compiler_flags

N = DimVar("n", 1, 2000)


def test_blocking_follows_a_users_own_document(tmp_path):
    target = small_cpu(tmp_path)
    assert (target.device.id, target.isa, target.threads) == ("acme.small", "portable", 3)
    assert "block_k=64" in tilefoundry.lower(program(tf.matmul, (200, 640), (640, 200)), target=target).regions
    for weights in ((), (1,)):
        check(
            target,
            lambda a, b: a @ b + 1,
            ((N, 333), "bf16"),
            ((333, 150), "bf16"),
            sizes=({N: 1}, {N: 9}, {N: 1100}),
            weights=weights,
        )


def test_the_digest_is_of_the_content_alone(tmp_path):
    digest = small_cpu(tmp_path).device.digest
    for encoding in ("utf-8-sig", "utf-16"):
        assert small_cpu(tmp_path, "# a comment\r\n" + DOCUMENT.replace("\n", "\r\n"), encoding).device.digest == digest
    assert small_cpu(tmp_path, DOCUMENT.replace("= 3", "= 4")).device.digest != digest


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("cores =", "corse =", "did you mean 'cores'"),
        ('4096, unit = "byte"', '4, unit = "KiB"', "give it in 'byte'"),
        ("value = 3", "value = 2.5", "positive integer"),
        ("value = 16384", "value = 2048", "at most cache.l2.bytes"),
        ('"estimated"', '"guessed"', "origin"),
        (', conditions = "a guess"', "", "source or conditions"),
        ("cores = {", "# {", "cores is required"),
        ("cores = {", "cores = 3 # {", "bare value"),
        ("device/1", "device/2", "upgrade"),
        ("cpu.portable", "cpu.sse", "no CPU architecture"),
        ("[facts]", "vendor = 1\n[facts]", "no key 'vendor'"),
        ("[facts]", "[facts", "not valid TOML"),
    ],
)
def test_a_wrong_document_is_refused(tmp_path, old, new, message):
    with pytest.raises(TileFoundryError, match=f"(?s)my cpu.toml.*{message}"):
        small_cpu(tmp_path, DOCUMENT.replace(old, new))


def test_code_for_a_better_cpu_is_emitted_but_never_run(monkeypatch):
    best = CpuTarget()
    monkeypatch.setattr(host, "_features", frozenset)
    assert CpuTarget().isa == "portable"
    lowered = tilefoundry.lower(program(tf.neg, (3,)), target=best)
    assert f"TF_ISA_{best.isa.upper()}" in lowered.source
    with pytest.raises(TileFoundryError, match="cannot run here: this CPU lacks"):
        tilefoundry.build(lowered)


@pytest.mark.parametrize(
    "name, message", [("cpu:avx3", "no device 'avx3'"), ("cpu:absent.toml", "cannot read"), (7, "a Target or a string")]
)
def test_an_unknown_target_is_explained(name, message):
    with pytest.raises(TileFoundryError, match=message):
        resolve_target(name)


def test_the_dot_product_instruction_is_used_and_compiles():
    target = CpuTarget("avx512_bf16" if platform.machine() == "x86_64" else "neon_bf16")
    function = program(lambda a, b: tf.softmax(a @ b, -1), ((50, 64), "bf16"), ((64, 70), "bf16"))
    source = tilefoundry.lower(function, target=target).source
    assert "tf_dot_pairs" in source
    assert find_compiler().shared_library(Linkable(source, runtime_headers()), compiler_flags(target))


def test_the_tuned_families_serve_the_common_programs():
    def families(body, *specs):
        regions = tilefoundry.lower(program(body, *specs)).regions
        return [line.split(": ")[1].split()[0] for line in regions.splitlines() if line.strip().startswith("plan")]

    product = families(tf.matmul, (N, 1024), (1024, 1024))
    assert (product[0], product[-1]) == ("streaming_gemm", "packed_gemm") and "general" not in product
    attention = families(tf.attention, (1, 8, N, 64), (1, 2, 999, 64), (1, 2, 999, 64))
    assert (attention[0], attention[-1]) == ("decode_attention", "flash_attention")


def test_a_modules_own_target_must_have_its_levels_and_an_override_need_not():
    def doubling(target):
        @func(target=target)
        def double(x: Tensor[(20, 20), "f32"]):
            return tf.reshard(x, (20 @ Mesh("cta", (4,)), 20)) * 2

        return double

    with pytest.raises(TileFoundryError, match="cpu backend has no level 'cta'"):
        tilefoundry.compile(doubling("cpu"))
    assert (tilefoundry.compile(doubling("cuda"), target="cpu")(np.ones((20, 20), "f4")) == 2).all()
