"""Making a function's constants at load: reading weights, and running the work that depends on nothing else."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, MutableMapping, Sequence
from typing import Any

import numpy as np

from tilefoundry.fusion.regions import Role, Storage
from tilefoundry.ir.core.services import Resource
from tilefoundry.ir.types.dim import highest
from tilefoundry.passes.products import LoweredFunction
from tilefoundry.runtime.executable import Executable
from tilefoundry.utils import progress
from tilefoundry.utils.arrays import Array, aligned_bytes
from tilefoundry.utils.errors import ResourceError

_ALIGNMENT = 128


def make_constants(
    lowered: LoweredFunction,
    executable: Executable,
    weights: tuple[Resource, str] | None,
    shared: MutableMapping[Hashable, Array],
) -> list[Array]:
    """The entry's constants. `shared` holds those of the module's other functions, which are not made again.

    Weights are read one step at a time and dropped after their last use, so the peak is little above what is kept.
    """
    keys = _keys(lowered, weights[1] if weights else "")
    missing = [storage for storage in lowered.constants if keys[storage] not in shared]
    kept = _one_allocation(missing)
    wanted, steps = set(missing), []
    for step in reversed(lowered.load_steps):
        if any(slot.storage in wanted and slot.storage.role is Role.PREPARED for slot in step.slots):
            wanted.update(slot.storage for slot in step.slots)
            steps.append(step)
    uses = Counter(slot.storage for step in steps for slot in step.slots)
    live = dict(kept)
    for storage in missing:
        if storage.role is not Role.PREPARED:
            kept[storage][:] = _fetch(storage, weights)
    hosts = {host.name: executable.bind(host, ())({}) for host in lowered.tir.hosts[1:]}
    for number, step in enumerate(reversed(steps), 1):
        progress.report(f"packing weights ({number} of {len(steps)})")
        for slot in step.slots:
            if slot.storage not in live:
                live[slot.storage] = _fetch(slot.storage, weights)
        hosts[step.host]([live[slot.storage][highest(slot.offset) :] for slot in step.slots])
        uses.subtract(slot.storage for slot in step.slots)
        live = {storage: array for storage, array in live.items() if uses[storage]}
    shared.update({keys[storage]: array for storage, array in kept.items()})
    return [shared[keys[storage]] for storage in lowered.constants]


def _keys(lowered: LoweredFunction, prefix: str) -> dict[Storage, Hashable]:
    """For each constant, a key that says how it is made, and so is the same in another function."""
    keys: dict[Storage, Any] = {}

    def known(storage: Storage) -> Hashable:
        return keys.get(storage) or {Role.WEIGHT: prefix + storage.name, Role.TABLE: storage}.get(storage.role)

    for step in lowered.load_steps:
        recipe = step.work, tuple((known(slot.storage), slot.offset) for slot in step.slots)
        keys |= {slot.storage: known(slot.storage) or (recipe, number) for number, slot in enumerate(step.slots)}
    return {storage: known(storage) for storage in lowered.constants}


def _one_allocation(storages: Sequence[Storage]) -> dict[Storage, Array]:
    """Flat arrays in one block, which the system can back with huge pages."""
    sizes = [highest(storage.size) * storage.dtype.bytes for storage in storages]
    starts = list(itertools.accumulate((-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes), initial=0))
    block = aligned_bytes(starts[-1])
    return {
        storage: block[start : start + size].view(storage.dtype.numpy)
        for storage, start, size in zip(storages, starts, sizes, strict=False)
    }


def _fetch(storage: Storage, weights: tuple[Resource, str] | None) -> Array:
    if storage.role is Role.PREPARED:
        return np.empty(highest(storage.size), storage.dtype.numpy)
    if storage.table is not None:
        return storage.table.reshape(-1)
    assert weights is not None
    array = weights[0].read(weights[1] + storage.name)
    if (array.size, array.dtype) != (storage.size, storage.dtype.numpy):
        raise ResourceError(f"the weight {weights[1] + storage.name!r} changed its shape or dtype after load")
    return np.require(array, requirements=["C", "A"]).reshape(-1)
