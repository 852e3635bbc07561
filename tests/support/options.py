"""Applies this repository's pytest options to a conformance suite."""

import pytest

from tests.support import programs


class WithOptions:
    @pytest.fixture(autouse=True)
    def _apply_options(self, request):
        self.emulate = not programs.ON_DEVICE
        if count := request.config.getoption("--programs"):
            self.random_programs = count
