"""IR as text: a listing of TIR for people, and source that parses back."""

from tilefoundry.printer.script import print_script, print_tir_script
from tilefoundry.printer.tir import print_part, print_tir

__all__ = ["print_part", "print_script", "print_tir", "print_tir_script"]
