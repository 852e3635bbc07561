"""The cache of built code, and the C compiler that fills it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import check, program, run_script
from tilefoundry import TileFoundryError
from tilefoundry.codegen import cache
from tilefoundry.dsl import tf
from tilefoundry.plugins import PluginManager, using
from tilefoundry_cpu import plugin

SCRIPT = """
import numpy as np, tilefoundry
from tilefoundry.dsl import Tensor
C = {constant}
@tilefoundry.func
def callee(x: Tensor[(), "f32"]):
    return {callee}
@tilefoundry.func
def f(x: Tensor[(), "f32"]):
    return C * callee(x)
print(tilefoundry.compile(f)(1.0))
"""


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEFOUNDRY_CACHE_DIR", str(tmp_path / "the cache"))


def negate():
    return tilefoundry.compile(program(tf.neg, ()), target="cpu:portable")


def test_a_changed_global_or_callee_gets_its_own_result(tmp_path):
    versions = [(2, "x"), (3, "x"), (3, "-x"), (2, "x")]
    outputs = [
        run_script(tmp_path / "f.py", SCRIPT.format(constant=constant, callee=callee)) for constant, callee in versions
    ]
    assert outputs == ["2.0", "3.0", "-3.0", "2.0"]
    assert len(cache.entries()) == 3 + 2  # and the thread pool, and the declarations that call it


def test_a_new_compiler_or_plugin_version_builds_again(tmp_path, monkeypatch):
    wrapper, log = tmp_path / "my cc", tmp_path / "log"
    monkeypatch.setenv("CC", str(wrapper))

    def builds(compiler_version, plugin_version):
        text = f'#!/bin/sh\n# {compiler_version}\necho "$@" >> {log}\nexec cc "$@"\n'
        if not wrapper.exists() or wrapper.read_text() != text:
            wrapper.write_text(text)
            wrapper.chmod(0o755)
        log.write_text("")
        with using(PluginManager(discover=False)) as manager:
            manager.register(plugin, "cpu", plugin_version)
            assert negate()(1.0) == -1
        return "-shared" in log.read_text()

    assert [builds(*each) for each in (("1", "1"), ("1", "1"), ("2.0", "1"), ("2.0", "2"))] == [True, False, True, True]


def test_racing_writers_all_succeed_and_a_damaged_entry_is_rebuilt(tmp_path):
    path = tmp_path / "f.py"
    path.write_text(SCRIPT.format(constant=2, callee="x"))
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: subprocess.check_output([sys.executable, path]), range(8))) == {b"2.0\n"}
    running = negate()
    sizes = {entry: entry.stat().st_size for entry in cache.entries()}
    for entry, size in sizes.items():
        os.truncate(entry, size // 2)
    assert running(1.0) == negate()(1.0) == -1
    assert subprocess.check_output([sys.executable, path]) == b"2.0\n"
    assert {entry: entry.stat().st_size for entry in cache.entries()} == sizes


@pytest.mark.parametrize(
    "variable, value, message",
    [
        ("PATH", "", "(?s)no C compiler was found.*(apt install gcc|xcode-select)"),
        ("CC", "no-such-cc", "CC names 'no-such-cc'"),
        ("CC", "false", "not a working C compiler"),
        ("CC", "cc -include absent.h", "(?s)the C compiler .* failed.*absent.h"),
        ("TILEFOUNDRY_CACHE_DIR", f"{os.devnull}/cache", "cannot write to the cache"),
    ],
)
def test_a_broken_environment_says_how_to_fix_it(monkeypatch, variable, value, message):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(TileFoundryError, match=message):
        negate()


@pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")
def test_clang_builds_kernels_that_match_the_evaluator(monkeypatch, target):
    def body(x, w):
        return (
            tf.attention(*[tf.gelu(x @ w)] * 3, causal=True),
            tf.transpose(tf.cast(x, "f32"), (0, 1, 3, 2)),
            tf.argmax(x),
        )

    monkeypatch.setenv("CC", "clang")
    check(target, body, ((1, 1, 37, 20), "bf16"), np.eye(20, dtype=tilefoundry.DType.bf16.numpy))
