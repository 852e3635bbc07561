"""From TIR to a binary: what a backend's generator and linker produce, and the tools that they share."""

from tilefoundry.codegen.products import Linkable, Linked

__all__ = ["Linkable", "Linked"]
