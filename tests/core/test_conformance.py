"""The conformance suite fails a backend that is wrong, or that does not refuse what it says that it refuses."""

import os
import subprocess
import sys

import attrs
import pytest

from tests.support.plugins import plugin
from tests.support.programs import ROOT, run_script
from tests.support.toy_backend import ToyTarget
from tilefoundry import DType, TileFoundryError
from tilefoundry.ir.structured import Combiner
from tilefoundry.ir.tir.stmts import Sequential
from tilefoundry.ir.tir.tile_stmts import Copy, Map, Mma, Reduce, Scan
from tilefoundry.testing import Conformance, MathConformance
from tilefoundry.utils.errors import CompileError, InternalError


def replacing(statement_type, change):
    """A plugin that makes the toy backend do something else for one kind of statement."""

    def hook(registry):
        registry.selector(ToyTarget, statement_type, lambda stmt, target, fresh_name: change(stmt))

    return plugin(instructions=hook)


def suite(**claims):
    return type("TestMine", (Conformance,), claims)()


def short_of_a_column(stmt):
    return attrs.evolve(stmt, acc=stmt.acc.window(1, 0, 1), rhs=stmt.rhs.window(1, 0, 1))


def least_for_most(stmt):
    return attrs.evolve(stmt, combiner=Combiner.MIN) if stmt.combiner is Combiner.MAX else None


@pytest.mark.parametrize(
    "statement_type, change, name, message",
    [
        (Mma, short_of_a_column, "matmul-f32", "result 0 is not the evaluator's"),
        (Reduce, least_for_most, "reduce-i32", "result 0 is not the evaluator's, with n = 1"),
        (Copy, lambda stmt: Sequential(), "broadcast", "result 0 is not the evaluator's"),
    ],
)
def test_a_wrong_backend_fails(manager, statement_type, change, name, message):
    suite().test_compiled_code_matches_the_evaluator("toy", name)
    manager.register(replacing(statement_type, change), "wrong")
    with pytest.raises(AssertionError, match=message):
        suite().test_compiled_code_matches_the_evaluator("toy", name)


def test_a_failing_random_program_is_shown_with_few_statements(manager):
    manager.register(replacing(Map, lambda stmt: Sequential()), "wrong")
    with pytest.raises(AssertionError, match="def program") as failure:
        suite().test_random_programs_match_the_evaluator("toy")
    assert str(failure.value).count(" = tf.") <= 1


def test_a_rough_function_fails_the_math_suite(manager):
    manager.register(replacing(Map, lambda stmt: attrs.evolve(stmt, body=stmt.body * 1.000001)), "wrong")
    with pytest.raises(AssertionError, match=r"power.* at \["):
        MathConformance().test_powers("toy", "f32")


def refusing(error, statement_type=Copy, dtype=DType.f16):
    def refuse(stmt):
        if stmt.dst.dtype is dtype:
            raise error

    return replacing(statement_type, refuse)


def test_a_clear_refusal_passes_only_if_it_is_declared(manager):
    manager.register(refusing(CompileError("this chip has no f16")), "narrow")
    for refuses in (["f16"], {"f16": "chip has no"}):
        for name in ("where-f16", "where-f32", "cast-f32"):
            suite(refuses=refuses).test_compiled_code_matches_the_evaluator("toy", name)
    with pytest.raises(CompileError):
        suite().test_compiled_code_matches_the_evaluator("toy", "where-f16")
    with pytest.raises(AssertionError, match="does not hold 'half'"):
        suite(refuses={"f16": "half"}).test_compiled_code_matches_the_evaluator("toy", "where-f16")


def test_a_feature_is_refused_in_just_the_programs_that_use_it(manager):
    manager.register(refusing(CompileError("no scans"), Scan, DType.i32), "narrow")
    for name in ("long-cumsum", "product"):
        suite(refuses=["cumsum"]).test_compiled_code_matches_the_evaluator("toy", name)
    with pytest.raises(CompileError, match="no scans"):
        suite(refuses=["topk", "loops"]).test_compiled_code_matches_the_evaluator("toy", "long-cumsum")


@pytest.mark.parametrize(
    "error, message",
    [
        (KeyError("f16"), "calls for a TileFoundryError, and not for KeyError"),
        (InternalError("f16"), "not for InternalError"),
        (CompileError("unsupported"), "'unsupported' does not hold 'f16'"),
        (None, "TestMine refuses f16, and yet this program compiled"),
    ],
)
def test_an_unclear_or_missing_refusal_fails(manager, error, message):
    if error:
        manager.register(refusing(error), "narrow")
    with pytest.raises(AssertionError, match=message):
        suite(refuses=["f16"]).test_compiled_code_matches_the_evaluator("toy", "where-f16")


@pytest.mark.parametrize(
    "refuses, fix", [(["fp16"], "did you mean 'f16'"), (["f32"], "cannot refuse"), ("f64", "write")]
)
def test_what_cannot_be_refused_is_reported(refuses, fix):
    with pytest.raises(TileFoundryError, match=fix):
        suite(refuses=refuses)


def test_outside_this_repository_a_failure_shows_its_values(tmp_path):
    (tmp_path / "test_mine.py").write_text("""
import pytest
from tests.core.test_conformance import Reduce, least_for_most, replacing
from tests.support import toy_backend
from tilefoundry.plugins import PluginManager, using
from tilefoundry.testing import Conformance

@pytest.fixture(autouse=True)
def wrong():
    with using(PluginManager(discover=False)) as manager:
        manager.register(toy_backend, "toy")
        manager.register(replacing(Reduce, least_for_most), "wrong")
        yield

class TestMine(Conformance):
    target = "toy"
""")
    command = [sys.executable, "-m", "pytest", "-q", "-k", "padding_stays or empty_dimensions"]
    paths = os.pathsep.join([str(ROOT), *sys.path])
    environment = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "1 failed, 1 passed" in done.stdout, done.stdout
    assert "assert array(-inf, dtype=float32) == -2" in done.stdout.replace("[-inf]", "-inf")


def test_only_the_suites_need_pytest(tmp_path):
    script = """
    import sys
    import tilefoundry.cli
    from tilefoundry.testing import check
    assert "pytest" not in sys.modules
    sys.modules["pytest"] = None
    try:
        from tilefoundry.testing import Conformance
    except ImportError as error:
        print(error)
    """
    assert run_script(tmp_path / "script.py", script) == "Conformance needs pytest: run `pip install pytest`"
