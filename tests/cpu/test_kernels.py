"""The backend suite, on every ISA that can run here."""

from tests.support.options import WithOptions
from tilefoundry.testing import Conformance


class TestCpu(WithOptions, Conformance):
    pass
