"""The backend suite."""

from tests.support.options import WithOptions
from tilefoundry.testing import Conformance


class TestCuda(WithOptions, Conformance):
    pass
