import os
from pathlib import Path

import pytest

SPREAD = 12  # without --every-case, one in so many of the conformance suite's tests runs


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run all of the conformance suite")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--every-case"):
        suite = [item for item in items if item.path == Path(__file__).with_name("test_conformance.py")]
        left_out = set(suite) - set(suite[::SPREAD])
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["TILEFOUNDRY_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
