"""The math suite."""

from tests.support.math_suite import *  # noqa: F403
