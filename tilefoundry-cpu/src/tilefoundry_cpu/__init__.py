"""TileFoundry's backend for x86-64 and AArch64 CPUs. Reach it as `target="cpu"` or `tilefoundry.target.CpuTarget`."""
