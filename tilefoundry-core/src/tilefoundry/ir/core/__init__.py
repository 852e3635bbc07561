"""The node algebra that the dialects share, modules, and the registry of ops."""

from tilefoundry.ir.core.op import Op, register_alias, register_op

__all__ = ["Op", "register_alias", "register_op"]
