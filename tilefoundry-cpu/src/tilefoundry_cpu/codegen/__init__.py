"""TIR to C with GNU vector types, and that to a shared library."""
