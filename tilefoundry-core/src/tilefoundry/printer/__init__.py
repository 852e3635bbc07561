"""IR as text, for people."""

from tilefoundry.printer.hir import print_hir
from tilefoundry.printer.tir import print_part, print_tir

__all__ = ["print_hir", "print_part", "print_tir"]
