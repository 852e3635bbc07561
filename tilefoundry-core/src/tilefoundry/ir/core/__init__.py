"""The node algebra that the dialects share, and modules."""
