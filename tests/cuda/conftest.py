import pytest

from tilefoundry.target import CudaTarget

DEVICES = {"sm_80": "nvidia.a100_sxm", "sm_90": "nvidia.h100_sxm", "sm_100": "nvidia.b200_sxm"}


def pytest_generate_tests(metafunc):
    if "architecture" not in metafunc.fixturenames:
        return
    chosen = list(DEVICES) if metafunc.config.getoption("--every-gpu") else ["sm_80", "sm_90"]
    if metafunc.config.getoption("--gpu"):
        chosen = [name for name, device in DEVICES.items() if not CudaTarget(device).why_not_runnable()][-1:]
        assert chosen, CudaTarget().why_not_runnable()
    metafunc.parametrize("architecture", chosen)


@pytest.fixture
def target(architecture):
    return CudaTarget(DEVICES[architecture])
