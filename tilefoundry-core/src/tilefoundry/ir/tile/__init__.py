"""Tile instructions: a backend's own statements, each with a contract and one lowerer."""

from tilefoundry.ir.tile.instruction import DispatchContext, Instruction, Operand, TensorCall, ThreadScope

__all__ = ["DispatchContext", "Instruction", "Operand", "TensorCall", "ThreadScope"]
