"""How a machine's units are arranged."""

from tilefoundry.ir.types.shard.topology import Topology

__all__ = ["Topology"]
