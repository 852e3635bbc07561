"""The backend suite, on every ISA that can run here."""

from tests.support.backend_suite import *  # noqa: F403
