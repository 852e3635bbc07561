import gc
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# The tests make millions of IR nodes, and few cycles. With the default, collecting takes a tenth of their time.
gc.set_threshold(50_000, 10, 10)
pytest.register_assert_rewrite("tests.support")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests on this machine's GPU, and not emulated")
    parser.addoption("--every-isa", action="store_true", help="run every case of the backend suite on every ISA")
    parser.addoption("--every-gpu", action="store_true", help="emulate every CUDA test on every architecture")
    parser.addoption("--every-chip", action="store_true", help="simulate every Trainium test on Trainium1 too")
    parser.addoption("--whole-scaffold", action="store_true", help="run all of conformance on what new-backend writes")
    parser.addoption("--every-op", action="store_true", help="test every op in every dtype on every backend")
    parser.addoption(
        "--foreign", action="store_true", help="run the CPU's kernel tests on the ISAs that the host lacks"
    )
    parser.addoption(
        "--programs", type=int, default=0, help="how many random programs to compile, if not the usual few"
    )
    parser.addoption("--refresh-interface", action="store_true", help="record the public interface as it is now")


def pytest_configure(config):
    from tests.support import programs

    programs.ON_DEVICE = config.getoption("--gpu")
    if programs.ON_DEVICE:
        from tests.cuda.machines import architectures
        from tilefoundry.target import CudaTarget

        if not architectures(config, differ=True):
            raise pytest.UsageError(f"--gpu needs one: {CudaTarget().why_not_runnable()}")
    config.addinivalue_line("markers", "gpu: needs a real GPU, and so --gpu")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--gpu"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks what has been imported, torch above all


def pytest_unconfigure():
    gc.unfreeze()  # or extension modules report their objects as leaked


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """It starts empty, and the workers of one run share it."""
    own = tmp_path_factory.getbasetemp()
    os.environ["TILEFOUNDRY_CACHE_DIR"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")
    os.environ.pop("TILEFOUNDRY_NUM_THREADS", None)
