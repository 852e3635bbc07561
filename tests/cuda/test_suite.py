"""The backend suite."""

from tests.support.backend_suite import *  # noqa: F403
