"""TileFoundry's backend for NVIDIA GPUs."""
