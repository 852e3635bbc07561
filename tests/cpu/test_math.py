"""The math suite, on every ISA that can run here."""

from tests.support.math_suite import *  # noqa: F403
