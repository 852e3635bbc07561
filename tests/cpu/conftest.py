import pytest

from tests.cpu import foreign
from tilefoundry.plugins import PluginManager, using
from tilefoundry.target import CpuTarget
from tilefoundry_cpu.spec import ISAS


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        wants_foreign = metafunc.config.getoption("--foreign")
        metafunc.parametrize("isa", [isa for isa in ISAS if bool(CpuTarget(isa).why_not_runnable()) == wants_foreign])


@pytest.fixture
def target(isa):
    """Three threads share work unevenly, which two do not."""
    if not CpuTarget(isa).why_not_runnable():
        yield CpuTarget(isa, threads=3)
        return
    with using(PluginManager(discover=False)) as manager:
        manager.register(foreign.Plugin(), "cpu")
        yield CpuTarget(isa, threads=3)
