import zlib
from pathlib import Path

import pytest

from tests.cpu import foreign
from tests.cpu.machines import runnable_isas
from tilefoundry.plugins import PluginManager, using
from tilefoundry.target import CpuTarget
from tilefoundry_cpu.spec import ISAS

_SUITE = Path(__file__).with_name("test_kernels.py")


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        wants_foreign, here = metafunc.config.getoption("--foreign"), runnable_isas()
        metafunc.parametrize("isa", [isa for isa in ISAS if isa not in here] if wants_foreign else here)


def pytest_collection_modifyitems(config, items):
    """The best ISA runs every case of the backend suite, and the others share half of them.

    Only the best and the worst run the random programs.
    """
    if config.getoption("--foreign"):
        for item in items:
            if item.path == _SUITE and item.originalname.startswith("test_a_package_"):
                item.add_marker(pytest.mark.skip(reason="load refuses code that this CPU cannot run"))
    if config.getoption("--every-isa") or config.getoption("--foreign"):
        return
    here = runnable_isas()

    def is_repeat(item):
        if item.path == _SUITE and item.originalname == "test_random_programs_match_the_evaluator":
            return item.callspec.params["isa"] in here[1:-1]
        if item.path != _SUITE or item.originalname != "test_compiled_code_matches_the_evaluator":
            return False
        isa, name = item.callspec.params["isa"], item.callspec.params["name"]
        best, *others = here
        return isa != best and zlib.crc32(name.encode()) % (2 * len(others)) != others.index(isa)

    config.hook.pytest_deselected(items=list(filter(is_repeat, items)))
    items[:] = [item for item in items if not is_repeat(item)]


@pytest.fixture
def target(isa):
    """Three threads share work unevenly, which two do not."""
    if not CpuTarget(isa).why_not_runnable():
        yield CpuTarget(isa, threads=3)
        return
    with using(PluginManager(discover=False)) as manager:
        manager.register(foreign.Plugin(), "cpu")
        yield CpuTarget(isa, threads=3)


@pytest.fixture(scope="session")
def described(tmp_path_factory):
    """A described machine, so that no plan depends on what this one measures."""
    figures = {
        "cores": (4, "count"),
        "cache.line_bytes": (64, "byte"),
        "cache.l1.bytes": (32 << 10, "byte"),
        "cache.l2.bytes": (1 << 20, "byte"),
        "memory.bytes": (64 << 30, "byte"),
        "memory.bandwidth": (2e10, "byte/s"),
        "rate.f32": (2e11, "flop/s"),
    }
    path = tmp_path_factory.mktemp("hardware") / "box.toml"
    text = f'schema = "cpu.device/1"\nkind = "device"\nid = "box"\ncompatible = ["{CpuTarget().architecture.id}"]\n'
    for name, (value, unit) in figures.items():
        text += f'[facts.{name}]\nvalue = {value}\nunit = "{unit}"\norigin = "estimated"\nconditions = "made up"\n'
    path.write_text(text)
    return CpuTarget(threads=4, device=path)
