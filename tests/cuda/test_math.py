"""The math suite."""

from tests.support.options import WithOptions
from tilefoundry.testing import MathConformance


class TestCuda(WithOptions, MathConformance):
    pass
