"""The evaluator's values in torch's terms."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.types import DType
from tilefoundry.utils.errors import TileFoundryError


def to_torch_dtype(dtype: DType | str) -> Any:
    """The torch dtype with the same bits."""
    try:
        import torch
    except ImportError:
        raise TileFoundryError("to_torch_dtype needs torch", fix="pip install torch") from None
    found = getattr(torch, DType.from_name(dtype).numpy.name, None)
    if found is None:
        raise TileFoundryError(f"torch has no dtype like {dtype}", fix="pass these tensors as NumPy arrays")
    return found
