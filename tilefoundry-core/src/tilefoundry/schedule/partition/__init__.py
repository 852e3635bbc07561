"""The partition family: how every op is divided among the units of a machine, and what they must then exchange.

Every backend's Facts import this package, so the rest of it is loaded only when it is used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tilefoundry.schedule.partition.facts import LevelFacts, Link, PartitionFacts
from tilefoundry.schedule.partition.systems import system_levels

if TYPE_CHECKING:
    from tilefoundry.schedule.partition.algorithm import schedule_partition
    from tilefoundry.schedule.partition.exchange import (
        AddressRegion,
        ByteSpan,
        PhysicalTransfer,
        ShardExtent,
        TensorRegion,
        TransferEndpoint,
    )
    from tilefoundry.schedule.partition.mapping import (
        IMPOSSIBLE,
        MappingProblem,
        MappingSolution,
        OverCapacityError,
        solve_mapping,
    )
    from tilefoundry.schedule.partition.plan import PartitionSchedulePlan
    from tilefoundry.schedule.partition.records import Collective, Edge, Operation
    from tilefoundry.schedule.partition.routes import CollectiveKind
    from tilefoundry.schedule.partition.routing import (
        ExchangePhase,
        MemoryMap,
        MemoryNeed,
        NeedKind,
        PhaseTransferTiming,
        ResolvedTransfer,
        Router,
    )

__all__ = [
    "IMPOSSIBLE",
    "AddressRegion",
    "ByteSpan",
    "Collective",
    "CollectiveKind",
    "Edge",
    "ExchangePhase",
    "LevelFacts",
    "Link",
    "MappingProblem",
    "MappingSolution",
    "MemoryMap",
    "MemoryNeed",
    "NeedKind",
    "Operation",
    "OverCapacityError",
    "PartitionFacts",
    "PartitionSchedulePlan",
    "PhaseTransferTiming",
    "PhysicalTransfer",
    "ResolvedTransfer",
    "Router",
    "ShardExtent",
    "TensorRegion",
    "TransferEndpoint",
    "schedule_partition",
    "solve_mapping",
    "system_levels",
]


def __getattr__(name: str) -> Any:
    modules = "mapping", "routes", "exchange", "routing", "records", "plan", "algorithm"
    for module in modules if name in __all__ else ():
        if name in (names := vars(importlib.import_module(f"{__name__}.{module}"))):
            return names[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
