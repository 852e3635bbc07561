"""The math suite, on every ISA that can run here."""

from tests.support.options import WithOptions
from tilefoundry.testing import MathConformance


class TestCpu(WithOptions, MathConformance):
    pass
