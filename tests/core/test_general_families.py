"""A backend that has only the neutral statements runs every program."""

from tests.support.options import WithOptions
from tilefoundry.testing import Conformance


class TestToy(WithOptions, Conformance):
    target = "toy"
