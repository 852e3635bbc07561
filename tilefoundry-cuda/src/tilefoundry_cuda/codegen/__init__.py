"""TIR to CUDA C++ for the kernels, and to a host program that launches them."""
