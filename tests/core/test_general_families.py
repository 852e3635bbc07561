"""A backend that has only the neutral statements runs every program."""

from tests.support.backend_suite import *  # noqa: F403
