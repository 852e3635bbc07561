"""The tile-level IR: control flow around statements over whole tiles."""
