import pytest

from tests.support import toy_backend
from tilefoundry.plugins import PluginManager, using


@pytest.fixture(autouse=True)
def manager():
    """Core's tests see the toy backend and no other, whatever is installed."""
    with using(PluginManager(discover=False)) as manager:
        manager.register(toy_backend, "toy")
        yield manager


@pytest.fixture
def target():
    return "toy"
