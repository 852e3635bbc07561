"""Looking at programs: as source, as a graph, and side by side."""

from tilefoundry.inspection.checking import Departure, EachChecked, check_each
from tilefoundry.inspection.dot import as_dot
from tilefoundry.inspection.equality import structural_equal
from tilefoundry.inspection.script import as_script

__all__ = ["Departure", "EachChecked", "as_dot", "as_script", "check_each", "structural_equal"]
