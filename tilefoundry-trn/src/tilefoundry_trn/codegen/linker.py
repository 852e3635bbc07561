"""Packs the generated source with its interface."""

from __future__ import annotations

from tilefoundry.codegen import Linkable, Linked
from tilefoundry_trn.codegen.interface import INTERFACE_NAME, SOURCE_NAME
from tilefoundry_trn.target import TrnTarget


def link(unit: Linkable, target: TrnTarget) -> Linked:
    """There is nothing to build: AWS's compiler takes the source at the first call, as the simulator does."""
    return Linked({SOURCE_NAME: unit.source.encode(), INTERFACE_NAME: unit.headers[INTERFACE_NAME].encode()})
