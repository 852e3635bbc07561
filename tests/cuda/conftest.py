import re
from pathlib import Path

import pytest

from tests.cuda.machines import DEVICES, architectures
from tilefoundry.target import CudaTarget

_SUITE = Path(__file__).with_name("test_suite.py")
# Other programs get the same source on every architecture, so only --every-gpu repeats them.
_ON_TENSOR_CORES = re.compile(
    r"(matmul|linear|deep|batched|split-depth|every-size|gated|left-tr|attention|conv2d).*(f16|fp8)"
)


def pytest_generate_tests(metafunc):
    if "architecture" in metafunc.fixturenames:
        differ = not metafunc.module.__name__.endswith("test_math")
        metafunc.parametrize("architecture", architectures(metafunc.config, differ))


def pytest_collection_modifyitems(config, items):
    def is_repeat(item):
        if item.path != _SUITE or _ON_TENSOR_CORES.search(item.name):
            return False
        return item.callspec.params["architecture"] not in architectures(config, differ=False)

    config.hook.pytest_deselected(items=list(filter(is_repeat, items)))
    items[:] = [item for item in items if not is_repeat(item)]


@pytest.fixture
def target(architecture):
    return CudaTarget(DEVICES[architecture])
