"""The tests that any backend must pass, for its author to run with pytest.

    class TestMine(Conformance):
        target = "mine"

The two suites need pytest, which the extra `testing` installs. `check` does not.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if "pytest" in sys.modules:  # so that a failed assertion shows its values, although it is in no test file
    sys.modules["pytest"].register_assert_rewrite(
        *(f"{__name__}._{name}" for name in ("checks", "conformance", "math", "suite"))
    )

from tilefoundry.testing._checks import check

if TYPE_CHECKING:
    from tilefoundry.testing._conformance import Conformance
    from tilefoundry.testing._math import MathConformance

__all__ = ["Conformance", "MathConformance", "check"]

_SUITES = {"Conformance": "_conformance", "MathConformance": "_math"}


def __getattr__(name: str) -> Any:
    if name not in _SUITES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{_SUITES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name != "pytest":
            raise
        raise ModuleNotFoundError(f"{name} needs pytest: run `pip install pytest`", name="pytest") from None
