"""The passes from HIR to TIR that is ready to emit, and the manager that runs them."""

from tilefoundry.passes.pass_base import Pass, PassContext
from tilefoundry.passes.pass_manager import PIPELINE, PROCEDURE_PIPELINE, run_passes

__all__ = ["PIPELINE", "PROCEDURE_PIPELINE", "Pass", "PassContext", "run_passes"]
