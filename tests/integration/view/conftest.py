"""The pages and plans that the tests of the HTML report share."""

import pytest

import tilefoundry
from tests.integration.view.shown_programs import HOSTILE, mlp
from tilefoundry import Topology
from tilefoundry.cli.source import load_program
from tilefoundry.schedule import ScheduleOptions, schedule


@pytest.fixture(scope="session")
def planned():
    return tilefoundry.view(mlp, plan=schedule(mlp, topology="thread", target="cuda", dims={"tokens": 64}).plan)


@pytest.fixture(scope="session")
def divided():
    """With too little memory for a gpu to hold both weights whole."""
    levels, options = (Topology("node", 1), Topology("gpu", 4)), ScheduleOptions(memory_limit=256 << 10)
    return schedule(mlp, topology=levels, target="cuda", typical={"tokens": 16}, options=options).plan


@pytest.fixture
def hostile(tmp_path):
    """A page whose program has markup in its file's name and in a source line."""
    path = tmp_path / "<img src=x onerror=window.ran=1>.py"
    path.write_text(
        "from tilefoundry import DimVar, func\n"
        "from tilefoundry.dsl import Tensor, tf\n"
        "@func\n"
        "def f(x: Tensor[(DimVar('n', 1, 9),), 'f32']):\n"
        f"    return tf.exp(x)  # {HOSTILE}\n",
        encoding="utf-8",
    )
    return tilefoundry.view(load_program(str(path)), target="cuda")
