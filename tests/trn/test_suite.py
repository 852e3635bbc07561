"""The backend suite. What Trainium cannot do must be refused at compile time, by name."""

from tests.support.options import WithOptions
from tilefoundry.testing import Conformance

REFUSALS = {
    "f64": "Trainium has no f64",
    "i64 arithmetic": "Trainium has no i64",
    "branches on data": "a value in memory cannot decide",
}


class TestTrainium(WithOptions, Conformance):
    refuses = REFUSALS
    exact_division = False
