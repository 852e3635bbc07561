import os
import shlex
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    """Once a process has loaded this, asking for libcuda.so.1 by name gives it, whatever else is installed."""
    if sys.platform != "linux":
        pytest.skip("the mock driver is a Linux library")
    from tests.cuda.runtime.mock_driver import SOURCE

    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    command = [*shlex.split(os.environ.get("CC", "cc")), "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-"]
    subprocess.run([*command, "-o", path], input=SOURCE, text=True, check=True)
    return str(path)
