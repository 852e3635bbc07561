"""The scan ops, by the kernel that serves them."""

# ruff: noqa: I001

# --- DoublingScanKernel ops ---
from tilefoundry.library.ops.scan.log_cum_sum_exp import LogCumSumExpFwdOp

# --- OnePassScanKernel ops ---
from tilefoundry.library.ops.scan.cumprod import CumprodFwdOp
from tilefoundry.library.ops.scan.cumsum import CumsumFwdOp

__all__ = [
    "CumprodFwdOp",
    "CumsumFwdOp",
    "LogCumSumExpFwdOp",
]
